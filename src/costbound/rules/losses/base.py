"""What every loss provides."""

from typing import ClassVar, Literal

import numpy as np

from costbound.core.errors import InputError
from costbound.data.batch import Batch
from costbound.data.columns import UNBOUNDED, make_label_columns
from costbound.data.dataset import Dataset
from costbound.data.predictions import PredictionFormat
from costbound.data.specification import DatasetSpec
from costbound.maths.arrays import FloatArray
from costbound.maths.reductions import sum_squares
from costbound.rules.costs import Costs

type Bounds = tuple[float, float]
type LossInput = Literal["numbers", "probabilities"]


class Loss:
    """A loss, computed in two steps.

    ``transform_predictions`` maps predictions to points, and commutes with averaging.
    ``compute_losses`` maps points to losses.
    """

    name: str
    convex: bool = True
    takes: LossInput = "numbers"
    # Whether the loss is a point's squared norm, so that the variance identity holds.
    is_quadratic: ClassVar[bool] = False

    def make_dataset_spec(
        self, y: object, prediction_format: PredictionFormat, bounds: Bounds | None = None
    ) -> DatasetSpec:
        """Describe the predictions and the outcomes that this loss takes."""
        is_numeric = self.takes == "numbers"
        columns = make_label_columns(y, (bounds or UNBOUNDED) if is_numeric else None)
        return DatasetSpec(prediction_format, None, columns, has_numeric_predictions=is_numeric)

    def bind_classes(self, dataset: Dataset) -> Loss:
        """Return the loss for the classes that were found in ``dataset``."""
        return self

    def get_costs(self, dataset: Dataset) -> Costs | None:
        """Return the equivalent cost table, if the loss is the cost of a decision."""
        return None

    def transform_predictions(self, batch: Batch) -> FloatArray:
        """Return a new float64 array of shape (n_members, n_dimensions, n_rows)."""
        raise NotImplementedError

    def transform_tile(self, tile: Batch, first_tile: Batch) -> FloatArray:
        """Return points that are only summed: possibly float32, and in the input's class order.

        ``first_tile`` has the same rows, and caches what depends only on the labels.
        """
        return self.transform_predictions(tile)

    def compute_losses(self, points: FloatArray, batch: Batch) -> FloatArray:
        """Return the loss of each point, with shape (n_members, n_rows)."""
        raise NotImplementedError

    def sum_losses(self, points: FloatArray, batch: Batch) -> FloatArray:
        """Return each member's loss, summed over the rows."""
        if not self.is_quadratic:
            return np.asarray(self.compute_losses(points, batch).sum(axis=1))
        return sum_squares(points)

    def clip_points(self, points: FloatArray, batch: Batch, bounds: Bounds | None) -> FloatArray:
        """Return the points of the predictions after they are clipped to ``bounds``."""
        return points

    def get_range(self, bounds: Bounds | None, dimension_count: int) -> Bounds:
        """Return the minimum and maximum loss, which a certificate requires."""
        raise InputError(
            f"The {self.name} loss has no maximum, so no valid certificate exists. Certify "
            "'brier' or a cost table instead; a function of your own needs custom(..., range=)."
        )

    def check_convexity(self, points: FloatArray, weights: FloatArray, batch: Batch) -> None:
        """Reject rows that contradict a user's declaration of convexity."""

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What a certificate for this loss assumes without checking."""
        return ()

    def __repr__(self) -> str:
        return f"Loss({self.name}, {'convex' if self.convex else 'not convex'})"
