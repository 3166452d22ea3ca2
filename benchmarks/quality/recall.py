"""The true cost of a policy with a guaranteed recall, against MAPIE's on the same rows."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mapie.risk_control import BinaryClassificationController

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.quality.scored_rows import Population, make_population
from benchmarks.quality.tables import compute_geometric_mean
from costbound.maths.arrays import IntArray

MIN_RECALL = 0.9
CONFIDENCE = 0.95
ROW_COUNT = 5000
SAMPLE_COUNT = 200
# Each data set, and whether its costs are by row.
SETTINGS = (
    ("adult", False),
    ("credit_pakdd", False),
    ("bank_marketing", False),
    ("credit_pakdd", True),
    ("bank_marketing", True),
)
TARGETS_BY_FWER_METHOD = frozendict(bonferroni_holm="at most 0.9", fixed_sequence="at most 0.93")

type Method = Callable[[Population, Population], IntArray | None]


class MethodSummary(NamedTuple):
    """``mean_cost`` is over the samples that gave a policy, and the rates are over all samples."""

    mean_cost: float
    miss_rate: float
    no_policy_rate: float


def decide_with_costbound(sample: Population, population: Population) -> IntArray | None:
    try:
        policy = sample.fit_policy(constraints=[cb.constraints.min_recall(1, 1, MIN_RECALL)])
    except cb.ConstraintError:
        return None
    return policy.decide(population.probabilities, data=population.data).codes


def decide_with_mapie(
    fwer_method: str, sample: Population, population: Population
) -> IntArray | None:
    controller = BinaryClassificationController(
        np.asarray,  # The inputs are already probabilities.
        risk="recall",
        target_level=MIN_RECALL,
        confidence_level=CONFIDENCE,
        best_predict_param_choice="precision",
        fwer_method=fwer_method,
    )
    controller.calibrate(sample.probabilities, sample.y)
    if controller.best_predict_param is None:
        return None
    return np.asarray(controller.predict(population.probabilities))


def evaluate_method(method: Method, population: Population, seed: int = 0) -> MethodSummary:
    """Every method gets the same samples for the same ``seed``."""
    rng = np.random.default_rng(seed)
    true_costs, miss_count = [], 0
    for _ in range(SAMPLE_COUNT):
        actions = method(population.sample_rows(ROW_COUNT, rng), population)
        if actions is not None:
            true_costs.append(population.compute_row_costs(actions).mean())
            miss_count += actions[population.y == 1].mean() < MIN_RECALL
    return MethodSummary(
        float(np.mean(true_costs)), miss_count / SAMPLE_COUNT, 1 - len(true_costs) / SAMPLE_COUNT
    )


def run_suite(data_directory: Path) -> Iterator[Measurement]:
    our_costs = []
    peer_costs: dict[str, list[float]] = {name: [] for name in TARGETS_BY_FWER_METHOD}
    for name, by_row in SETTINGS:
        population = make_population(data_directory, name, by_row=by_row)
        setting = f"{name}, {'by row' if by_row else 'zero-one'}"
        ours = evaluate_method(decide_with_costbound, population)
        our_costs.append(ours.mean_cost)
        for fwer_method, costs in peer_costs.items():
            peer = evaluate_method(partial(decide_with_mapie, fwer_method), population)
            costs.append(peer.mean_cost)
            for title, candidate, baseline, target in (
                ("Cost", ours.mean_cost, peer.mean_cost, "at most 1.02"),
                ("Miss rate", ours.miss_rate, peer.miss_rate, "ours at most 0.05"),
                ("No policy", ours.no_policy_rate, peer.no_policy_rate, ""),
            ):
                yield Measurement(
                    f"{title} on {setting}", candidate, baseline, f"MAPIE {fwer_method}", target
                )
    for fwer_method, target in TARGETS_BY_FWER_METHOD.items():
        yield Measurement(
            "Cost, geometric mean",
            compute_geometric_mean(our_costs),
            compute_geometric_mean(peer_costs[fwer_method]),
            f"MAPIE {fwer_method}",
            target,
        )
