"""Losses of predicted numbers and scores."""

from dataclasses import dataclass

import numpy as np

from costbound.core.errors import InputError
from costbound.core.names import Names
from costbound.core.validation import check_number
from costbound.data.batch import Batch
from costbound.data.columns import make_label_columns
from costbound.data.dataset import Dataset
from costbound.data.predictions import PredictionFormat
from costbound.data.specification import DatasetSpec
from costbound.maths.arrays import FloatArray
from costbound.rules.losses.base import Bounds, Loss


def _require_bounds(bounds: Bounds | None, quantity: str) -> Bounds:
    if bounds is None:
        raise InputError(
            f"A certificate for this loss needs bounds=(low, high) of {quantity}. They must hold "
            "for every possible row; values computed from the sample invalidate the bound."
        )
    return bounds


class _ResidualLoss(Loss):
    """A loss of prediction minus outcome. Subtracting first avoids rounding at large offsets."""

    def apply_elementwise(self, residuals: FloatArray) -> FloatArray:
        raise NotImplementedError

    def transform_predictions(self, batch: Batch) -> FloatArray:
        dimension_count = batch.raw_predictions.shape[1]
        if len(batch.labels) != dimension_count:
            raise InputError(
                f"Each prediction has {dimension_count} values, but each outcome has "
                f"{len(batch.labels)}. Give both the same number."
            )
        if batch.raw_predictions.itemsize == 8:
            return np.subtract(batch.raw_predictions, batch.labels, order="C")
        # Converting first is faster than a subtraction that converts in buffers.
        residuals = batch.raw_predictions.astype(np.float64, order="C")
        residuals -= batch.labels
        return residuals

    def compute_losses(self, points: FloatArray, batch: Batch) -> FloatArray:
        losses = self.apply_elementwise(points)
        return losses[:, 0] if losses.shape[1] == 1 else losses.sum(axis=1)

    def clip_points(self, points: FloatArray, batch: Batch, bounds: Bounds | None) -> FloatArray:
        low, high = _require_bounds(bounds, "the outcome")
        return np.clip(points, low - batch.labels, high - batch.labels, out=points)

    def get_range(self, bounds: Bounds | None, dimension_count: int) -> Bounds:
        low, high = _require_bounds(bounds, "the outcome")
        max_loss = float(self.apply_elementwise(np.array([low - high, high - low])).max())
        return 0.0, dimension_count * max_loss


class SquaredLoss(_ResidualLoss):
    name, is_quadratic = "squared", True

    def apply_elementwise(self, residuals: FloatArray) -> FloatArray:
        return np.square(residuals)


class AbsoluteLoss(_ResidualLoss):
    name = "absolute"

    def apply_elementwise(self, residuals: FloatArray) -> FloatArray:
        return np.abs(residuals)


class PinballLoss(_ResidualLoss):
    def __init__(self, quantile: float) -> None:
        self.quantile = check_number("The quantile", quantile, 0, 1, 0.9)
        self.name = f"pinball:{self.quantile:g}"

    def apply_elementwise(self, residuals: FloatArray) -> FloatArray:
        return np.maximum((1 - self.quantile) * residuals, -self.quantile * residuals)


class HuberLoss(_ResidualLoss):
    def __init__(self, delta: float = 1.0) -> None:
        self.delta = check_number("Huber's delta", delta, 1e-100, 1e100, 1.0)
        self.name = f"huber:{self.delta:g}"

    def apply_elementwise(self, residuals: FloatArray) -> FloatArray:
        clipped = np.clip(residuals, -self.delta, self.delta)
        losses: FloatArray = clipped * (residuals - clipped / 2)
        return losses


@dataclass(repr=False)
class HingeLoss(Loss):
    positive_index: int = 1
    name = "hinge"

    def make_dataset_spec(
        self, y: object, prediction_format: PredictionFormat, bounds: Bounds | None = None
    ) -> DatasetSpec:
        classes = None
        if prediction_format.positive is None:
            classes, prediction_format = Names([-1, 1]), prediction_format._replace(positive=1)
        columns = make_label_columns(y)
        return DatasetSpec(prediction_format, classes, columns, has_numeric_predictions=True)

    def bind_classes(self, dataset: Dataset) -> Loss:
        assert dataset.shape.positive_index is not None
        return HingeLoss(dataset.shape.positive_index)

    def transform_predictions(self, batch: Batch) -> FloatArray:
        return batch.raw_predictions.astype(np.float64)

    def compute_losses(self, points: FloatArray, batch: Batch) -> FloatArray:
        signs = np.where(batch.labels == self.positive_index, 1, -1)
        return np.asarray(np.maximum(1 - points[:, 0] * signs, 0))

    def clip_points(self, points: FloatArray, batch: Batch, bounds: Bounds | None) -> FloatArray:
        return np.clip(points, *_require_bounds(bounds, "the scores"), out=points)

    def get_range(self, bounds: Bounds | None, dimension_count: int) -> Bounds:
        return 0.0, 1 + max(map(abs, _require_bounds(bounds, "the scores")))
