"""Margins and miss rates on logs in which an old rule's action decided which labels are known."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measurement import Measurement
from benchmarks.quality.log_peers import VALID_PEERS, Log, check_vw_bounds, compute_peer_bounds
from benchmarks.quality.populations import Population, build_population
from benchmarks.quality.tables import compute_geometric_mean

EXPLORATION_RATE = 0.05
# For each set: the old rule's action that hides the label, the rows in a log, and the runs.
SETTINGS = frozendict(
    credit_pakdd=(1, 20_000, 500),
    bank_marketing=(0, 20_000, 500),
    adult=(1, 20_000, 1000),
    cards=(1, 200_000, 200),
)


def compute_bounds(
    sample: Population, hiding_action: int, rng: np.random.Generator, *, checks_peers: bool
) -> dict[str, float]:
    """Hide labels, and return each method's upper bound on the new rule's cost."""
    propensities = np.where(sample.old_actions == hiding_action, EXPLORATION_RATE, 1.0)
    is_labelled = rng.random(len(propensities)) < propensities
    certificate = sample.policy.certify(
        sample.probabilities,
        np.where(is_labelled, sample.y, np.nan),
        data=sample.data,
        propensity=propensities,
        duplicates="independent",
    )
    log = Log(
        costs=sample.compute_realized_costs() * is_labelled,
        weights=is_labelled / propensities,
        predicted_costs=np.einsum("nk,nk->n", sample.probabilities, sample.class_costs),
        max_costs=np.maximum.reduce(sample.class_costs.T.copy()),
        cost_limit=certificate.bounds[1],
        max_weight=1 / EXPLORATION_RATE,
    )
    if checks_peers:
        check_vw_bounds(log)
    return {"costbound": certificate.upper} | compute_peer_bounds(log)


def run_suite(data_directory: Path) -> Iterator[Measurement]:
    """A margin is the mean bound minus the true cost."""
    margins_by_set, best_margins_by_set = [], []
    for name, (hiding_action, row_count, run_count) in SETTINGS.items():
        population, rng = build_population(data_directory, name), np.random.default_rng(0)
        runs = [
            compute_bounds(
                population.draw_sample(row_count, rng), hiding_action, rng, checks_peers=index == 0
            )
            for index in range(run_count)
        ]
        excesses = pd.DataFrame(runs) - population.compute_realized_costs().mean()
        margins, miss_rates = excesses.mean(), 100 * (excesses < 0).mean()
        for peer in margins.index.drop("costbound"):
            yield Measurement(
                f"Margin on {name}",
                margins["costbound"],
                margins[peer],
                peer,
                "at least 0.952" if peer in VALID_PEERS else "",
                ratio_order="peer/ours",
            )
            yield Measurement(
                f"Miss rate on {name}", miss_rates["costbound"], miss_rates[peer], peer, unit="%"
            )
        margins_by_set.append(margins["costbound"])
        best_margins_by_set.append(margins[list(VALID_PEERS)].min())
    yield Measurement(
        "Margin, geometric mean",
        compute_geometric_mean(margins_by_set),
        compute_geometric_mean(best_margins_by_set),
        "the best valid peer on each set",
        "at least 4",
        ratio_order="peer/ours",
    )
