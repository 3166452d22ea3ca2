"""Bounds on the total cost of future credit applications, against the true totals."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.quality.scored_rows import make_population

ROW_COUNT = 5000
SAMPLE_COUNT = 200
TOTAL_COUNT = 2000
TARGETS_BY_FUTURE_COUNT = frozendict({500: "at most 1.8", 3000: "at most 1.35", 50_000: ""})


def run_suite(data_directory: Path) -> Iterator[Measurement]:
    """An exceedance rate is over all pairs of a certificate and a simulated future total."""
    population = make_population(data_directory, "credit_pakdd", by_row=True)
    decisions = cb.decide(population.probabilities, population.costs, data=population.data)
    row_costs = population.compute_row_costs(decisions.codes)
    rng = np.random.default_rng(0)
    samples = (population.sample_rows(ROW_COUNT, rng) for _ in range(SAMPLE_COUNT))
    certificates = [
        cb.certify(
            sample.probabilities, sample.y, sample.costs, data=sample.data, duplicates="independent"
        )
        for sample in samples
    ]
    mean_bounds = np.array([certificate.upper for certificate in certificates])
    for future_count, target in TARGETS_BY_FUTURE_COUNT.items():
        bounds = np.array([certificate.bound_total(future_count) for certificate in certificates])
        totals = np.array([rng.choice(row_costs, future_count).sum() for _ in range(TOTAL_COUNT)])
        title, mean_bound = f"Total of {future_count:,} rows", float(bounds.mean())
        yield Measurement(title, mean_bound, future_count * row_costs.mean(), "mean total", target)
        yield Measurement(title, mean_bound, float(np.quantile(totals, 0.95)), "true 95% quantile")
        yield Measurement(
            f"Exceedance rate over {future_count:,} rows",
            float(np.mean(totals > bounds[:, None])),
            float(np.mean(totals > future_count * mean_bounds[:, None])),
            "rows times `upper`",
            "ours at most 0.05",
        )
