"""Tests for problems that the rows can suggest but not prove, on an evenly spaced sample."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costbound.core.errors import InputError
from costbound.core.formatting import format_number
from costbound.data.batch import PARTITION_STRIDE, Batch, Role
from costbound.evaluation.accumulators import ActionCache
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.findings import Check
from costbound.evaluation.key_sample import has_probabilities, locate_predictions
from costbound.evaluation.metrics import Metric
from costbound.maths.arrays import Array, BoolArray, FloatArray, IntArray
from costbound.maths.hashing import to_label_words
from costbound.maths.significance import bound_count_tail

_MAX_ROWS = 2**15
_MAX_CELLS = 2**21
_MAX_SORT_KEYS = 8
# The two-sided normal quantile for a significance level of 0.003.
_TREND_Z_SCORE = 2.97
_MIN_TREND_ROWS = 30
_ERROR_SIGNIFICANCE_LEVEL = 1e-4
# Forests are underconfident on new rows too, by a factor of up to about 7.
_MAX_ERROR_RATIO = 1 / 8
_INVERSION_Z_SCORE = 4.0


class OrderedRows(NamedTuple):
    """Columns in row order, on the last axis. ``sort_keys`` are those a file may be sorted by."""

    indices: IntArray
    values: FloatArray
    labels: IntArray
    groups: IntArray
    predicted: IntArray
    scores: FloatArray
    sort_keys: FloatArray


@dataclass(frozen=True)
class SystematicSample:
    """The rows whose index is a multiple of ``stride``, a power of two."""

    row_count: int
    stride: int
    max_size: int
    blocks: tuple[OrderedRows, ...]
    # The number of classes, or 0 if the predictions are not probabilities.
    class_count: int

    def merge(self, other: SystematicSample) -> SystematicSample:
        row_count, blocks = self.row_count + other.row_count, self.blocks + other.blocks
        stride = max(self.stride, other.stride, _compute_stride(row_count, self.max_size))
        merged = SystematicSample(row_count, stride, self.max_size, blocks, self.class_count)
        if len(blocks) > 256 or sum(len(block.indices) for block in blocks) > 3 * self.max_size:
            return SystematicSample(
                row_count, stride, self.max_size, (merged.select_rows(),), self.class_count
            )
        return merged

    def select_rows(self) -> OrderedRows:
        columns = [np.concatenate(parts, axis=-1) for parts in zip(*self.blocks, strict=True)]
        is_kept = columns[0] & np.uint64(self.stride - 1) == 0
        return OrderedRows(*(column.compress(is_kept, axis=-1) for column in columns))


def _compute_stride(row_count: int, max_size: int) -> int:
    return 1 << (max(row_count - 1, 0) // max_size).bit_length()


@dataclass(frozen=True)
class SystematicSampler:
    """``row_count`` is the size of the dataset, if it is known."""

    metric: Metric
    row_count: int | None
    ignores_filter: bool = False
    skips_unlabelled: bool = False

    def __call__(self, batch: Batch, actions: ActionCache) -> SystematicSample:
        member_count, class_count, batch_size = batch.raw_predictions.shape
        max_size = min(_MAX_ROWS, max(_MAX_CELLS // (member_count * class_count or 1), 256))
        stride = _compute_stride(
            self.row_count or batch.start % PARTITION_STRIDE + batch_size, max_size
        )
        if stride > 1:
            if batch.selected_indices is None:
                indices = np.arange(-batch.start % stride, batch_size, stride)
            else:
                indices = np.flatnonzero(batch.selected_indices & np.uint64(stride - 1) == 0)
            actions = actions.take_rows(indices)
            batch = actions.batch
        if self.skips_unlabelled:
            actions = actions.take_rows(np.flatnonzero(batch.labels >= 0))
            batch = actions.batch
        predicted, scores = locate_predictions(batch)
        outcomes = batch.labels[:1] if batch.labels.ndim > 1 else np.empty((0, len(batch)))
        sort_keys = [scores[None], outcomes, batch.cost_data]
        if member_count:
            sort_keys.append(batch.members[:_MAX_SORT_KEYS, -1])
        rows = OrderedRows(
            batch.row_indices,
            self.metric.compute_values(batch, actions) if len(batch) else np.empty(0),
            to_label_words(batch.labels),
            batch.columns.get(Role.GROUP, batch.row_indices),
            predicted,
            scores,
            np.concatenate(sort_keys),
        )
        class_count = class_count if has_probabilities(batch) else 0
        return SystematicSample(batch_size, stride, max_size, (rows,), class_count)


def check_no_trend(rows: OrderedRows, design: SamplingDesign, quantity: str) -> Check:
    if len(rows.values) < _MIN_TREND_ROWS:
        return Check("trend", "skipped", "There are too few rows to test for a trend.")
    residuals = rows.values - rows.values.mean()
    if design.priors is not None:  # The class frequencies are free to vary.
        _, labels = np.unique(rows.labels, return_inverse=True)
        residuals = rows.values - (np.bincount(labels, rows.values) / np.bincount(labels))[labels]
    positions = np.linspace(-1, 1, len(residuals))
    if design.unit == "row":
        variance = float(residuals @ residuals) * float(positions.var())
    else:
        _, groups = np.unique(rows.groups, return_inverse=True)
        variance = float(np.square(np.bincount(groups, residuals * positions)).sum())
    is_constant = np.ptp(residuals) <= 1e-12 * np.abs(rows.values).max()
    if is_constant or abs(float(residuals @ positions)) <= _TREND_Z_SCORE * variance**0.5:
        return Check("trend", "passed", f"The {quantity} shows no trend along the rows.")
    if _is_sorted(rows):
        return Check(
            "trend",
            "skipped",
            "The rows are sorted by label, prediction or amount, which hides any trend.",
        )
    third = len(rows.values) // 3
    first, last = (
        format_number(rows.values[:third].mean()),
        format_number(rows.values[-third:].mean()),
    )
    return Check(
        "trend",
        "caution",
        f"The {quantity} goes from {first} in the first third of the rows to {last} in the last. "
        "If they are in time order, future rows may not be like them, and the bound may not "
        "hold. Certify on the latest period only, and monitor the cost.",
    )


def _is_sorted(rows: OrderedRows) -> bool:
    is_regression = len(np.unique(rows.labels)) > len(rows.labels) // 2
    categories = [rows.predicted] if is_regression else [rows.labels, rows.predicted]
    return any(map(_has_long_runs, categories)) or any(map(_is_monotone, rows.sort_keys))


def _has_long_runs(values: Array) -> bool:
    """Return whether equal values are adjacent far more often than in a random order."""
    _, counts = np.unique(values, return_counts=True)
    expected_changes = len(values) * (1 - np.square(counts / len(values)).sum())
    return bool(np.count_nonzero(values[1:] != values[:-1]) < expected_changes / 10)


def _is_monotone(values: FloatArray) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).any() != (steps < 0).any())


def check_out_of_sample(rows: OrderedRows) -> Check:
    error_count = int(np.count_nonzero(rows.predicted != rows.labels))
    implied_count = float(rows.scores.sum(dtype=np.float64))
    is_significant = bound_count_tail(error_count, implied_count) < _ERROR_SIGNIFICANCE_LEVEL
    if error_count > _MAX_ERROR_RATIO * implied_count or not is_significant:
        return Check(
            "in-sample", "passed", "The errors are not far fewer than the probabilities imply."
        )
    return Check(
        "in-sample",
        "caution",
        f"The most likely class is wrong on {error_count:,} of {len(rows.labels):,} rows, where "
        f"the probabilities imply about {implied_count:,.0f}. If the model was trained on these "
        "rows, the bound is too low. Use predictions for rows that it has never seen.",
    )


def _compute_correlation(scores: FloatArray, is_positive: BoolArray) -> float:
    """Return Pearson's correlation, or 0 if either argument is constant."""
    if not len(scores) or np.ptp(scores) == 0 or is_positive.all() or not is_positive.any():
        return 0.0
    return float(np.corrcoef(scores, is_positive)[0, 1])


def check_not_inverted(rows: OrderedRows) -> Check:
    """Test two classes' probabilities for a negative correlation with the labels."""
    scores = np.where(rows.predicted == 1, 1 - rows.scores, rows.scores)
    if _compute_correlation(scores, rows.labels == 1) * len(scores) ** 0.5 < -_INVERSION_Z_SCORE:
        return Check(
            "inversion",
            "caution",
            "Each class gets a lower probability on its own rows than on the other's, so the "
            "classes look swapped. Check `positive`, the order of the columns and the labels.",
        )
    return Check("inversion", "passed", "The two classes do not look swapped.")


def check_not_confidence_score(rows: Batch, positive_index: int) -> None:
    """Reject a single score that the labels show to be ``max(p, 1 - p)``, not one class's."""
    scores = rows.members[:, positive_index]
    if not len(rows) or not 0.5 <= scores.min() < 0.7:
        return
    scores, is_positive = scores.mean(axis=0), rows.labels == positive_index
    is_confident = scores >= 0.9
    error_count = int(np.count_nonzero(is_confident & ~is_positive))
    implied_count = float((1 - scores[is_confident]).sum())
    is_contradicted = error_count >= max(10, 3 * implied_count, is_confident.sum() / 10)
    # Rows that were selected for a high score also start at 0.5, but their labels follow it.
    correlation_limit = 0.1 + 2 / len(rows) ** 0.5
    if is_contradicted and _compute_correlation(scores, is_positive) <= correlation_limit:
        raise InputError(
            f"No score is below 0.5, and {error_count:,} of the {is_confident.sum():,} fitting "
            "rows with a score of 0.9 or more are not of the positive class. The score looks "
            "like the probability of the predicted label. Replace it by 1 - score where the "
            "predicted label is the other class."
        )
