"""Losses of predicted probabilities."""

import numpy as np

from costbound.data.batch import Batch, Role
from costbound.data.columns import make_label_columns
from costbound.data.dataset import Dataset
from costbound.data.predictions import PredictionFormat
from costbound.data.specification import DatasetSpec
from costbound.maths.argmin import find_argmax
from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.averaging import normalize_members
from costbound.maths.reductions import (
    flatten_members,
    is_row_major,
    sum_logarithms,
    sum_over_classes,
)
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.losses.base import Bounds, Loss

# `take` gathers faster than indexing does, but first copies every class to a contiguous array.
_MAX_COPIED_CLASSES = 8


class LogLoss(Loss):
    name, takes = "log", "probabilities"

    def transform_predictions(self, batch: Batch) -> FloatArray:
        predictions = batch.raw_predictions.astype(np.float64, copy=False)
        return _take_label_cells(predictions, batch) / sum_over_classes(predictions)[:, None]

    def transform_tile(self, tile: Batch, first_tile: Batch) -> FloatArray:
        if not tile.is_normalized:
            return self.transform_predictions(tile)
        points = _take_label_cells(tile.raw_predictions, first_tile)
        return points.astype(np.float64, order="C", copy=False)

    def sum_losses(self, points: FloatArray, batch: Batch) -> FloatArray:
        # A probability that was not normalized can exceed 1 by a rounding error.
        return np.asarray(np.maximum(0.0 - sum_logarithms(points[:, 0]), 0.0))

    def compute_losses(self, points: FloatArray, batch: Batch) -> FloatArray:
        with np.errstate(divide="ignore"):  # Zero probability for the true class is infinite loss.
            return np.negative(np.log(points[:, 0]))


class BrierLoss(Loss):
    name, takes, is_quadratic = "brier", "probabilities", True

    def transform_predictions(self, batch: Batch) -> FloatArray:
        errors = normalize_members(batch.members)
        errors -= _encode_one_hot(batch, errors)
        return errors

    def transform_tile(self, tile: Batch, first_tile: Batch) -> FloatArray:
        predictions = tile.normalize_predictions()
        is_copy = not tile.is_normalized
        if not is_copy and predictions.strides[0] < predictions.strides[2]:
            # Interleaved members would make every inner loop short.
            predictions, is_copy = predictions.copy(order="C"), True
        one_hot = _encode_one_hot(first_tile, predictions)
        errors: FloatArray = np.subtract(predictions, one_hot, out=predictions if is_copy else None)
        return errors

    def compute_losses(self, points: FloatArray, batch: Batch) -> FloatArray:
        return np.asarray(np.einsum("mkn,mkn->mn", points, points))

    def get_range(self, bounds: Bounds | None, dimension_count: int) -> Bounds:
        return 0.0, 2.0


class _DecisionLoss(Loss):
    """The cost of an action that is chosen from the probabilities."""

    takes, convex = "probabilities", False

    def transform_predictions(self, batch: Batch) -> FloatArray:
        return normalize_members(batch.members)


class ZeroOneLoss(_DecisionLoss):
    name = "zero_one"

    def get_costs(self, dataset: Dataset) -> Costs:
        assert dataset.classes is not None
        return Costs.zero_one(dataset.classes.values)

    def compute_losses(self, points: FloatArray, batch: Batch) -> FloatArray:
        predicted = find_argmax(_concatenate_members(points)).reshape(len(points), -1)
        return np.asarray(predicted != batch.labels, dtype=np.float64)


class TableLoss(_DecisionLoss):
    """The cost of the cheapest action under the predicted probabilities."""

    name = "cost"

    def __init__(self, costs: Costs) -> None:
        self.costs = costs
        self._rule = ExpectedCostRule(costs)

    def make_dataset_spec(
        self, y: object, prediction_format: PredictionFormat, bounds: Bounds | None = None
    ) -> DatasetSpec:
        return self.costs.make_dataset_spec(prediction_format, make_label_columns(y))

    def get_costs(self, dataset: Dataset) -> Costs:
        return self.costs

    def compute_losses(self, points: FloatArray, batch: Batch) -> FloatArray:
        member_count = len(points)
        cost_data = np.tile(batch.cost_data, member_count)
        labels = np.tile(batch.labels, member_count)
        rows = Batch.from_predictions(
            _concatenate_members(points)[None], {Role.COST_DATA: cost_data}
        )
        actions = self._rule.choose_actions(rows)
        costs = self.costs.table.compute_realized_costs(actions, labels, cost_data)
        return costs.reshape(member_count, -1)


def _get_label_cell_indices(batch: Batch, predictions: FloatArray) -> IntArray:
    """Return the index of each row's true class in ``flatten_members(predictions)``."""
    _, class_count, row_count = predictions.shape
    has_adjacent_classes = is_row_major(predictions)

    def compute_indices() -> IntArray:
        order = batch.class_order
        columns = batch.labels if order is None else order[batch.labels]
        row_stride, class_stride = (class_count, 1) if has_adjacent_classes else (1, row_count)
        indices: IntArray = np.multiply(columns, class_stride, dtype=np.intp)
        indices += np.arange(row_count) * row_stride
        return indices

    key = ("label cells", has_adjacent_classes, batch.class_order is None)
    return batch.memoize(key, compute_indices)


def _take_label_cells(predictions: FloatArray, batch: Batch) -> FloatArray:
    """Return the values for the true classes of ``batch``, as (n_members, 1, n_rows)."""
    indices = _get_label_cell_indices(batch, predictions)
    cells = flatten_members(predictions)
    if predictions.shape[1] > _MAX_COPIED_CLASSES:
        return cells[:, None, indices]
    return cells.take(indices, axis=1, mode="wrap")[:, None]


def _encode_one_hot(batch: Batch, predictions: FloatArray) -> FloatArray:
    """Return the labels of ``batch`` as one member with the dtype and layout of ``predictions``."""
    _, class_count, row_count = predictions.shape
    has_adjacent_classes = is_row_major(predictions)

    def encode_labels() -> FloatArray:
        cells = np.zeros(class_count * row_count, dtype=predictions.dtype)
        cells[_get_label_cell_indices(batch, predictions)] = 1
        if has_adjacent_classes:
            return cells.reshape(row_count, class_count).T
        return cells.reshape(class_count, row_count)

    key = ("one-hot", predictions.dtype, has_adjacent_classes, batch.class_order is None)
    return batch.memoize(key, encode_labels)


def _concatenate_members(points: FloatArray) -> FloatArray:
    """Reshape to (n_classes, n_members * n_rows)."""
    return points.swapaxes(0, 1).reshape(points.shape[1], -1)
