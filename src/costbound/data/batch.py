"""Validated rows, in the one layout that every computation takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
lazy import polars as pl

from costbound.data.segment_column import SegmentColumn, concatenate_segments
from costbound.maths.arithmetic import FAST, Arithmetic
from costbound.maths.arrays import Array, FloatArray, IntArray
from costbound.maths.averaging import (
    average_normalized_members,
    compute_weighted_mean,
    normalize_members,
)
from costbound.maths.hashing import hash_float_columns
from costbound.maths.reductions import is_row_major

# An alias is evaluated lazily. In a dataclass field, the annotation would import polars.
type KeptColumns = Sequence[pl.Series]
# A range of member indices, and a batch that holds only those members.
type Tile = tuple[slice, Batch]

# Until the rows are counted, the row indices of consecutive partitions start this far apart.
PARTITION_STRIDE = 2**40
MISSING_LABEL = -1
_MAX_STACKED_CLASSES = 16
# By item size, the deviation of a sum over classes from 1 that is attributed to rounding.
_ROUNDING_TOLERANCES = frozendict({4: 1e-6, 8: 1e-13})


class Role(StrEnum):
    """The purpose of a column. The value is the name of its Python parameter, if it has one."""

    LABEL = "y"
    GROUP = "groups"
    ROW_ID = "row_id"
    PROPENSITY = "propensity"
    SELECTED = "selected"
    SEGMENT = "by"
    HOLDOUT = "holdout"
    ACTION = "actions"
    BASELINE_ACTION = "baseline_actions"
    COST_DATA = "data"
    UNSCORED = "unscored"


@dataclass(slots=True)
class Batch:
    """Validated rows. Every array has the rows on its last axis.

    Attributes
    ----------
    raw_predictions : ndarray of shape (n_members, n_classes, n_rows)
        The predictions, with the classes in the user's order.
    class_order : ndarray of shape (n_classes,) or None
        The permutation into the cost table's order, or None for the identity.
    max_sum_error : float
        The largest deviation from 1 of any member's sum over classes.
    columns : dict of Role to ndarray
        The other encoded columns.
    start : int
        The index of the first row in the dataset.
    alternatives : mapping of str to Batch
        Other prediction sets for the same rows.
    kept_columns : sequence of polars.Series
        Columns that are copied to the output unchanged.
    selected_indices : ndarray of shape (n_rows,) or None
        The rows' indices in the dataset, if they are not consecutive.
    segments : SegmentColumn or None
        The column ``Role.SEGMENT``, which is not an array.
    """

    raw_predictions: FloatArray
    class_order: IntArray | None
    max_sum_error: float
    columns: dict[Role, Array]
    start: int = 0
    alternatives: Mapping[str, Batch] = frozendict()
    kept_columns: KeptColumns = ()
    selected_indices: IntArray | None = None
    segments: SegmentColumn | None = None
    _cached_average: tuple[FloatArray | None, FloatArray] | None = None
    _cached_values: dict[object, Any] | None = None

    @classmethod
    def from_predictions(cls, predictions: FloatArray, columns: dict[Role, Array]) -> Batch:
        """Wrap normalized predictions that are already in the cost table's order."""
        return cls(predictions, None, 0.0, columns)

    def __len__(self) -> int:
        return int(self.raw_predictions.shape[2])

    @property
    def members(self) -> FloatArray:
        """The predictions, with the classes in the cost table's order."""
        if self.class_order is not None:
            self.raw_predictions = _reorder_classes(self.raw_predictions, self.class_order)
            self.class_order = None
        return self.raw_predictions

    @property
    def labels(self) -> Array:
        """The outcomes, or class indices with ``MISSING_LABEL`` where a row has none."""
        labels = self.columns.get(Role.LABEL)
        return np.full(len(self), MISSING_LABEL, dtype=np.int16) if labels is None else labels

    @property
    def cost_data(self) -> FloatArray:
        """The columns that the costs depend on, with shape (n_columns, n_rows)."""
        cost_data = self.columns.get(Role.COST_DATA)
        return np.empty((0, len(self))) if cost_data is None else cost_data

    @property
    def row_indices(self) -> IntArray:
        if self.selected_indices is not None:
            return self.selected_indices
        return np.arange(self.start, self.start + len(self), dtype=np.uint64)

    @property
    def is_normalized(self) -> bool:
        """Whether every row sums to 1, within the rounding error of its dtype."""
        return self.max_sum_error < _ROUNDING_TOLERANCES[self.raw_predictions.itemsize]

    @property
    def _is_normalized_float64(self) -> bool:
        return self.raw_predictions.itemsize == 8 and self.is_normalized

    def normalize_predictions(self) -> FloatArray:
        """Return ``raw_predictions`` if ``is_normalized``, and else a normalized float64 copy."""
        predictions = self.raw_predictions
        return predictions if self.is_normalized else normalize_members(predictions)

    def iter_tiles(self) -> Iterator[Tile]:
        """Yield this batch as one tile, so that it can be used as a ``ChunkSlice``."""
        yield slice(None), self

    def compute_average(
        self, weights: FloatArray | None, arithmetic: Arithmetic = FAST
    ) -> FloatArray:
        """Return the average of the normalized members, as float64 (n_classes, n_rows)."""
        if arithmetic is FAST and len(self.raw_predictions) > 1 and self._is_normalized_float64:
            mean = compute_weighted_mean(self.raw_predictions, weights)
            if self.class_order is not None:
                mean = mean[self.class_order]
            return np.ascontiguousarray(mean)
        return average_normalized_members(self.members, weights, arithmetic)

    def has_cached_average(self, weights: FloatArray | None) -> bool:
        return self._cached_average is not None and self._cached_average[0] is weights

    def get_cached_average(self, weights: FloatArray | None) -> FloatArray:
        """Return ``compute_average(weights)``, which several rules share. Do not modify it."""
        if self._cached_average is None or self._cached_average[0] is not weights:
            if len(self.raw_predictions) == 1 and self._is_normalized_float64:
                # The member is the average. Later passes also gain from the contiguous layout.
                self.raw_predictions = np.ascontiguousarray(self.members)
                self._cached_average = (weights, self.raw_predictions[0])
            else:
                self._cached_average = (weights, self.compute_average(weights))
        return self._cached_average[1]

    def hash_predictions(self) -> IntArray:
        """Return a hash of each row's predictions, which several checks share. Do not modify it."""
        return self.memoize("hashes", lambda: hash_float_columns(self.members))

    def memoize[T](self, key: object, compute: Callable[[], T]) -> T:
        """Return ``compute()``, which runs once for each ``key``. Do not modify the result."""
        if self._cached_values is None:
            self._cached_values = {}
        if key not in self._cached_values:
            self._cached_values[key] = compute()
        value: T = self._cached_values[key]
        return value

    def take_labelled_rows(self) -> Batch:
        indices = np.flatnonzero(self.labels != MISSING_LABEL)
        return self if len(indices) == len(self) else self.take_rows(indices)

    def take_rows(self, indices: IntArray) -> Batch:
        """Return the rows at ``indices``, which count from the start of this batch."""
        source = self.raw_predictions
        if is_row_major(source):
            by_row = source.swapaxes(1, 2)
            # `take` is several times faster, but first copies an array that is not contiguous.
            taken = (
                by_row.take(indices, axis=1) if by_row.flags.c_contiguous else by_row[:, indices]
            )
            predictions = taken.swapaxes(1, 2)
        else:
            predictions = source.take(indices, axis=2)
        if self.selected_indices is None:
            row_indices = indices.astype(np.uint64) + np.uint64(self.start)
        else:
            row_indices = self.selected_indices[indices]
        return Batch(
            predictions,
            self.class_order,
            self.max_sum_error,
            {role: values[..., indices] for role, values in self.columns.items()},
            self.start,
            {name: batch.take_rows(indices) for name, batch in self.alternatives.items()},
            selected_indices=row_indices,
            segments=self.segments and self.segments[indices],
        )


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    columns = {
        role: np.concatenate([batch.columns[role] for batch in batches], axis=-1)
        for role in batches[0].columns
    }
    alternatives = {
        name: concatenate_batches([batch.alternatives[name] for batch in batches])
        for name in batches[0].alternatives
    }
    segments = [batch.segments for batch in batches if batch.segments]
    return Batch(
        np.concatenate([batch.members for batch in batches], axis=-1),
        None,
        max(batch.max_sum_error for batch in batches),
        columns,
        alternatives=alternatives,
        selected_indices=np.concatenate([batch.row_indices for batch in batches]),
        segments=concatenate_segments(segments) if segments else None,
    )


def _reorder_classes(predictions: FloatArray, order: IntArray) -> FloatArray:
    if len(order) > _MAX_STACKED_CLASSES:
        return predictions[:, order]
    return np.stack([predictions[:, index] for index in order], axis=1)
