"""Finite populations with a new and an old rule. Sampling with replacement keeps the cost known."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit

import costbound as cb
from benchmarks.quality.scored_rows import MAX_COSTS, read_row_costs, score_held_out_rows
from benchmarks.quality.tables import make_review_tables
from benchmarks.quality.trials import make_logistic_regression
from costbound.maths.arrays import FloatArray, IntArray

CARD_ROW_COUNT = 2_000_000
MAX_CARD_AMOUNT = 5000


@dataclass(frozen=True)
class Population:
    """``class_costs[i, k]`` is the new rule's cost on row ``i`` if its class is ``k``."""

    policy: cb.Policy
    probabilities: FloatArray
    y: IntArray
    data: dict[str, FloatArray] | None
    old_actions: IntArray
    class_costs: FloatArray

    def compute_realized_costs(self) -> FloatArray:
        return self.class_costs[np.arange(len(self.y)), self.y]

    def take_rows(self, indices: IntArray) -> Population:
        return replace(
            self,
            probabilities=self.probabilities.take(indices, axis=0),
            y=self.y[indices],
            data=self.data and {name: column[indices] for name, column in self.data.items()},
            old_actions=self.old_actions[indices],
            class_costs=self.class_costs.take(indices, axis=0),
        )

    def draw_sample(self, row_count: int, rng: np.random.Generator) -> Population:
        return self.take_rows(rng.integers(len(self.y), size=row_count))


@cache
def build_population(data_directory: Path, name: str, seed: int = 0) -> Population:
    """Train both models on 40% of a data set, and return the rest. "cards" is simulated."""
    if name == "cards":
        return _simulate_cards(np.random.default_rng(seed))
    frame, y, probabilities = score_held_out_rows(
        data_directory, name, seed, make_logistic_regression()
    )
    if name not in MAX_COSTS:
        costs = make_review_tables(probabilities[0].shape[1])[seed]
        return _make_population(costs, costs.matrix[None], *probabilities, y, None)
    costs, data = read_row_costs(frame, name)
    cells = np.column_stack(list(data.values())).reshape(-1, 2, 2)
    return _make_population(costs, cells, *probabilities, y, data)


def _simulate_cards(rng: np.random.Generator) -> Population:
    logits = rng.normal(-7.3, 2, CARD_ROW_COUNT)
    y = (rng.random(CARD_ROW_COUNT) < expit(logits)).astype(np.intp)
    scores = [expit(rng.normal(logits, noise)) for noise in (0.3, 1.0)]
    probabilities = [np.column_stack([1 - score, score]) for score in scores]
    amounts = rng.lognormal(3.7, 1.2, CARD_ROW_COUNT).clip(max=MAX_CARD_AMOUNT)
    costs = cb.Costs(
        by_action={0: {0: 0, 1: "amount + 15"}, 1: {0: "0.1*amount + 2", 1: 0}},
        ranges={"amount": (0, MAX_CARD_AMOUNT)},
    )
    cells = np.zeros((CARD_ROW_COUNT, 2, 2))
    cells[:, 0, 1], cells[:, 1, 0] = amounts + 15, 0.1 * amounts + 2
    return _make_population(costs, cells, *probabilities, y, {"amount": amounts})


def _make_population(
    costs: cb.Costs,
    cells: FloatArray,
    probabilities: FloatArray,
    old_probabilities: FloatArray,
    y: IntArray,
    data: dict[str, FloatArray] | None,
) -> Population:
    """``cells`` has shape (n_rows or 1, n_actions, n_classes)."""
    cells = np.broadcast_to(cells, (len(y), *cells.shape[1:]))
    policy = _make_uncalibrated_policy(costs, data, probabilities.shape[1])
    actions = policy.decide(probabilities, data=data).codes
    old_actions = policy.decide(old_probabilities, data=data).codes
    class_costs = cells[np.arange(len(y)), actions]
    return Population(policy, probabilities, y, data, old_actions, class_costs)


def _make_uncalibrated_policy(
    costs: cb.Costs, data: dict[str, FloatArray] | None, class_count: int
) -> cb.Policy:
    """Return the cheapest-action rule. Nothing is learned, so the fitting rows are arbitrary."""
    rng, row_count = np.random.default_rng(0), 200
    return cb.fit(
        rng.dirichlet(np.ones(class_count), row_count),
        np.arange(row_count) % class_count,
        costs,
        data=data and {name: column[:row_count] for name, column in data.items()},
        calibration=None,
    )
