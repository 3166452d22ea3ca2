"""The data sets, their splits and the cost tables that the suites share."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from costbound import Costs
from costbound.maths.arrays import Array, FloatArray, IntArray


class Subset(NamedTuple):
    X: FloatArray
    y: Array


def extract_features(frame: pd.DataFrame) -> FloatArray:
    """Return every column except the label and the costs, with strings one-hot encoded."""
    feature_columns = [
        name for name in frame.columns if name != "label" and not name.startswith("cost_")
    ]
    return np.asarray(pd.get_dummies(frame[feature_columns]), dtype=np.float64)


def encode_labels(frame: pd.DataFrame) -> IntArray:
    """Return each row's index among the sorted classes."""
    return np.unique(frame["label"].to_numpy(), return_inverse=True)[1]


def read_table(data_directory: Path, name: str) -> pd.DataFrame:
    return pd.read_parquet(data_directory / "tables" / f"{name}.parquet")


def split_row_indices(row_count: int, seed: int, max_rows: int | None = None) -> list[IntArray]:
    """Return the row indices for training (40%), fitting the rule (30%) and testing (30%)."""
    order = np.random.default_rng(seed).permutation(row_count)[:max_rows]
    return np.split(order, [len(order) * 4 // 10, len(order) * 7 // 10])


def make_review_tables(class_count: int) -> list[Costs]:
    """Return five tables with log-uniform error costs in [1, 20] and a review action."""
    tables = []
    for seed in range(5):
        error_costs = 20 ** np.random.default_rng(seed).random(class_count)
        review_costs = np.full(class_count, 0.6 * error_costs.min())
        matrix = np.vstack([(1 - np.eye(class_count)) * error_costs, review_costs])
        tables.append(Costs.from_matrix(matrix, rows="action"))
    return tables


def compute_mean_cost(costs: Costs, actions: IntArray, y: IntArray) -> float:
    return float(costs.matrix[actions, y].mean())


def choose_min_cost_actions(costs: Costs, probabilities: FloatArray) -> IntArray:
    """Return the actions of a baseline, computed without costbound."""
    expected_costs = probabilities @ costs.matrix.T
    return np.asarray(expected_costs.argmin(axis=1))


def compute_geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))
