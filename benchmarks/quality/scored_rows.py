"""A model's scores on held-out rows. Sampling them with replacement makes true values known."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import costbound as cb
from benchmarks.quality.tables import encode_labels, extract_features, read_table
from costbound.maths.arrays import FloatArray, IntArray

MAX_COSTS = frozendict(credit_pakdd=6200, bank_marketing=1000)
COST_COLUMNS = frozendict({0: {0: "cost_tn", 1: "cost_fn"}, 1: {0: "cost_fp", 1: "cost_tp"}})


class Population(NamedTuple):
    """``cell_costs`` has shape (n_actions, n_classes, n_rows). ``data`` has the cost columns."""

    probabilities: FloatArray
    y: IntArray
    costs: cb.Costs
    cell_costs: FloatArray
    data: dict[str, FloatArray] | None

    def sample_rows(self, row_count: int, rng: np.random.Generator) -> Population:
        rows = rng.integers(len(self.y), size=row_count)
        data = self.data and {name: column[rows] for name, column in self.data.items()}
        return Population(
            self.probabilities[rows], self.y[rows], self.costs, self.cell_costs[..., rows], data
        )

    def compute_row_costs(self, actions: IntArray) -> FloatArray:
        return self.cell_costs[actions, self.y, np.arange(len(self.y))]

    def fit_policy(self, **options: Any) -> cb.Policy:
        return cb.fit(
            self.probabilities,
            self.y,
            self.costs,
            data=self.data,
            duplicates="independent",
            **options,
        )


class HeldOutScores(NamedTuple):
    """The 60% of a data set that did not train, with each model's probabilities."""

    frame: pd.DataFrame
    y: IntArray
    probabilities: list[FloatArray]


def score_held_out_rows(
    data_directory: Path, name: str, seed: int, *other_models: Any
) -> HeldOutScores:
    """Train histogram boosting, and then ``other_models``, on 40% of a data set."""
    frame = read_table(data_directory, name)
    X, y = extract_features(frame), encode_labels(frame)
    order = np.random.default_rng(seed).permutation(len(y))
    training_rows, rows = np.split(order, [len(y) * 4 // 10])
    models = (HistGradientBoostingClassifier(max_iter=60, random_state=seed), *other_models)
    probabilities = [
        model.fit(X[training_rows], y[training_rows]).predict_proba(X[rows]) for model in models
    ]
    return HeldOutScores(frame.iloc[rows], y[rows], probabilities)


def read_row_costs(frame: pd.DataFrame, name: str) -> tuple[cb.Costs, dict[str, FloatArray]]:
    """Return the cost table and its columns, ordered by action and then by class."""
    columns = [*by_class.values() for by_class in COST_COLUMNS.values()]
    data = {column: frame[column].to_numpy(np.float64) for column in columns}
    return cb.Costs(by_action=COST_COLUMNS, ranges=dict.fromkeys(data, (0, MAX_COSTS[name]))), data


@cache
def make_population(data_directory: Path, name: str, *, by_row: bool, seed: int = 0) -> Population:
    """Train on 40% of a binary set, and return the other rows. Costs are by row or zero-one."""
    frame, y, (probabilities,) = score_held_out_rows(data_directory, name, seed)
    if not by_row:
        costs = cb.Costs.zero_one([0, 1])
        cell_costs = np.repeat(costs.matrix[..., None], len(y), axis=2)
        return Population(probabilities, y, costs, cell_costs, None)
    costs, data = read_row_costs(frame, name)
    return Population(probabilities, y, costs, np.reshape(list(data.values()), (2, 2, -1)), data)
