"""A user's own function as a loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy from numpy.typing import ArrayLike

from costbound.core.errors import InputError
from costbound.data.batch import PARTITION_STRIDE, Batch
from costbound.maths.arrays import Array, FloatArray
from costbound.maths.averaging import compute_weighted_mean, normalize_members
from costbound.rules.losses.base import Bounds, Loss, LossInput

type LossFunction = Callable[[FloatArray, Array], ArrayLike]


@dataclass(repr=False)
class CustomLoss(Loss):
    function: LossFunction
    convex: bool = False
    takes: LossInput = "numbers"
    declared_range: Bounds | None = None
    name: str = "custom"

    def transform_predictions(self, batch: Batch) -> FloatArray:
        if self.takes == "numbers":
            return batch.raw_predictions.astype(np.float64)
        return normalize_members(batch.members)

    def compute_losses(self, points: FloatArray, batch: Batch) -> FloatArray:
        outcomes = batch.labels if self.takes == "numbers" else batch.labels.astype(np.intp)
        results = [self.function(_copy_by_row(member), _copy_by_row(outcomes)) for member in points]
        losses = np.array(results, dtype=np.float64)
        if losses.shape != (len(points), len(batch)):
            raise InputError(
                f"The loss {self.name} must return one number for each row. Do not sum or "
                "average inside it."
            )
        low, high = self.declared_range or (-1e300, math.inf)
        if not ((losses >= low) & (losses <= high)).all():
            raise InputError(
                f"The loss {self.name} returned NaN, or a value outside {low:g} to {high:g}. "
                "Correct the function, or its range."
            )
        return losses

    def clip_points(self, points: FloatArray, batch: Batch, bounds: Bounds | None) -> FloatArray:
        return points if bounds is None or self.takes != "numbers" else points.clip(*bounds)

    def get_range(self, bounds: Bounds | None, dimension_count: int) -> Bounds:
        return self.declared_range or super().get_range(bounds, dimension_count)

    def check_convexity(self, points: FloatArray, weights: FloatArray, batch: Batch) -> None:
        if not self.convex:
            return
        has_weight = weights > 0
        member_losses = self.compute_losses(points, batch)[has_weight]
        mean = compute_weighted_mean(points, weights)
        average_losses = self.compute_losses(mean[None], batch)[0]
        gibbs_losses = weights[has_weight] @ member_losses
        max_losses = gibbs_losses + 1e-9 * np.abs(member_losses).max(axis=0) + 1e-300
        if (average_losses > max_losses).any() and np.isfinite(average_losses).all():
            # Rounding the average can itself raise its loss, as when the members agree.
            rounding_error = np.spacing(np.abs(points).max(axis=0)) * (len(points) + 2)
            neighbors = np.clip(
                [mean - rounding_error, mean + rounding_error],
                points.min(axis=0),
                points.max(axis=0),
            )
            max_losses += np.abs(self.compute_losses(neighbors, batch) - average_losses).max(axis=0)
        is_violated = average_losses > max_losses
        if is_violated.any():
            row = int(is_violated.argmax())
            raise InputError(
                f"The loss {self.name} is declared convex, but on row "
                f"{(batch.start + row) % PARTITION_STRIDE} the average's loss, "
                f"{average_losses[row]:.6g}, exceeds the members' mean loss, "
                f"{gibbs_losses[row]:.6g}. Remove the declaration."
            )

    @property
    def assumptions(self) -> tuple[str, ...]:
        if self.declared_range is None:
            return ()
        low, high = self.declared_range
        return (f"The loss lies from {low:,.15g} to {high:,.15g} on every future row.",)


def _copy_by_row(values: Array) -> Array:
    """Return a copy with the rows on the first axis, and no axis for a single dimension."""
    return np.array(values[0] if values.ndim == 2 and len(values) == 1 else values.T)
