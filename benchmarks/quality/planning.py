"""Margins from 1,000 planned labels among 100,000 rows, against those of a uniform sample."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.quality.populations import Population, build_population
from benchmarks.quality.tables import compute_geometric_mean

ROW_COUNT = 100_000
BUDGET = 1000
PLAN_COUNT = 20
UNIFORM_SAMPLE_COUNT = 200
SETS_BY_TABLE_TYPE = frozendict(
    {
        "costs by row": ("credit_pakdd", "bank_marketing", "cards"),
        "fixed tables": ("adult", "letter", "satimage"),
    }
)
# The target ratios for each set, and for their geometric mean.
TARGETS = frozendict(
    {
        ("certify", "costs by row"): ("at least 3", ""),
        ("certify", "fixed tables"): ("", "at least 1.4"),
        ("compare", "costs by row"): ("at least 15", ""),
        ("compare", "fixed tables"): ("", "at least 2.5"),
    }
)


def compute_margin(rows: Population, y: np.ndarray, task: str, **keywords: object) -> float:
    """Return a margin whose expectation is at least the mean bound's distance from the truth.

    The distance from the lowest mean that the rows allow varies far less between runs than the
    distance from the truth. For ``compare``, the margin is half the interval's width.
    """
    keywords |= {"data": rows.data, "duplicates": "independent"}
    if task == "compare":
        comparison = rows.policy.compare(rows.probabilities, y, rows.old_actions, **keywords)
        return (comparison.upper - comparison.lower) / 2
    certificate = rows.policy.certify(rows.probabilities, y, **keywords)
    missing = certificate.missing_labels
    return certificate.upper - (missing.interval[0] if missing else certificate.estimate)


def run_plan(
    population: Population, task: str, rng: np.random.Generator
) -> tuple[float, cb.LabelPlan]:
    pool = population.draw_sample(ROW_COUNT, rng)
    against = pool.old_actions if task == "compare" else None
    plan = pool.policy.plan_labels(pool.probabilities, BUDGET, against=against, data=pool.data)
    rows = pool.take_rows(plan.indices)
    y = np.where(plan.selected, rows.y, np.nan)
    return compute_margin(rows, y, task, propensity=plan.propensity, selected=plan.selected), plan


def measure_set(population: Population, name: str, task: str, target: str) -> list[Measurement]:
    """Return the margin against a uniform sample's and the plan's, and the label count."""
    rng = np.random.default_rng(0)
    runs = (run_plan(population, task, rng) for _ in range(PLAN_COUNT))
    margin, predicted_margin, label_count = np.mean(
        [(margin, plan.expected_margin, plan.selected_count) for margin, plan in runs], axis=0
    )
    samples = (population.draw_sample(BUDGET, rng) for _ in range(UNIFORM_SAMPLE_COUNT))
    uniform_margin = np.mean([compute_margin(sample, sample.y, task) for sample in samples])
    title = f"{task} on {name}"
    return [
        Measurement(title, margin, uniform_margin, "uniform sample", target, "", "peer/ours"),
        Measurement(title, margin, predicted_margin, "the plan's prediction"),
        Measurement(f"{title}, labels", label_count, BUDGET, "the budget"),
    ]


def run_suite(data_directory: Path) -> Iterator[Measurement]:
    for (task, table_type), (set_target, mean_target) in TARGETS.items():
        margins = []
        for name in SETS_BY_TABLE_TYPE[table_type]:
            population = build_population(data_directory, name)
            measurements = measure_set(population, name, task, set_target)
            margins.append(measurements[0])
            yield from measurements
        yield Measurement(
            f"{task}, {table_type}, geometric mean",
            compute_geometric_mean([each.candidate for each in margins]),
            compute_geometric_mean([each.baseline for each in margins]),
            "uniform sample",
            mean_target,
            ratio_order="peer/ours",
        )
