"""A bounded sample of rows by a hash of their content or id, so that equal rows stay together."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from costbound.data.batch import PARTITION_STRIDE, Batch, Role
from costbound.evaluation.accumulators import ActionCache
from costbound.maths.argmin import find_first_true
from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.hashing import (
    compute_hash_threshold,
    hash_float_columns,
    spread_words,
    to_label_words,
)

SAMPLE_SIZE = 2**15
_ACTION_ROLES = (Role.ACTION, Role.BASELINE_ACTION)
_MAX_BLOCKS = 512


class SampledRows(NamedTuple):
    """One entry for each distinct key, group and label, with its number of rows.

    ``groups`` is zero without groups. ``predicted`` and ``scores`` locate an entry among similar
    ones: the most likely class and the probability of any other, or 0 and a predicted number.
    """

    keys: IntArray
    groups: IntArray
    labels: IntArray
    counts: IntArray
    predicted: IntArray
    scores: FloatArray

    def take_entries(self, indices: IntArray) -> SampledRows:
        return SampledRows(*(column[indices] for column in self))


def find_run_starts(*sorted_columns: IntArray) -> IntArray:
    """Return the index of the first entry of each run of equal tuples."""
    is_start = np.zeros(len(sorted_columns[0]), dtype=bool)
    is_start[:1] = True
    for column in sorted_columns:
        is_start[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_start)


@dataclass(frozen=True)
class KeySample:
    """The rows whose key is at most ``threshold``: about ``SAMPLE_SIZE`` of ``row_count``."""

    row_count: int
    blocks: tuple[SampledRows, ...]
    is_grouped: bool
    has_probabilities: bool

    @property
    def threshold(self) -> int:
        return int(compute_hash_threshold(SAMPLE_SIZE / max(self.row_count, 1)))

    @property
    def is_complete(self) -> bool:
        return self.row_count <= SAMPLE_SIZE

    @property
    def rows(self) -> SampledRows:
        """The entries, sorted by key. The sample must have been compacted."""
        (rows,) = self.blocks
        return rows

    def merge(self, other: KeySample) -> KeySample:
        blocks = self.blocks + other.blocks
        merged = KeySample(
            self.row_count + other.row_count, blocks, self.is_grouped, self.has_probabilities
        )
        first_size, *pending_sizes = (len(block.keys) for block in blocks)
        if sum(pending_sizes) > max(4 * SAMPLE_SIZE, first_size) or len(blocks) > _MAX_BLOCKS:
            return merged.compact_blocks()
        return merged

    def compact_blocks(self) -> KeySample:
        rows = SampledRows(*map(np.concatenate, zip(*self.blocks, strict=True)))
        kept = np.flatnonzero(rows.keys <= np.uint64(self.threshold))
        rows = rows.take_entries(kept[np.argsort(rows.keys[kept])])
        if (rows.keys[1:] == rows.keys[:-1]).any():
            rows = rows.take_entries(np.lexsort((rows.labels, rows.groups, rows.keys)))
            starts = find_run_starts(rows.keys, rows.groups, rows.labels)
            rows = rows.take_entries(starts)._replace(counts=np.add.reduceat(rows.counts, starts))
        return KeySample(self.row_count, (rows,), self.is_grouped, self.has_probabilities)

    def count_units(self) -> tuple[IntArray, IntArray]:
        """Return each distinct key, and its number of rows or, with groups, of groups."""
        keys, counts = self.rows.keys, self.rows.counts
        if self.is_grouped:
            keys = keys[find_run_starts(keys, self.rows.groups)]
            counts = np.ones(len(keys), dtype=np.int64)
        starts = find_run_starts(keys)
        return keys[starts], np.add.reduceat(counts, starts) if len(starts) else counts

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        blocks = self.compact_blocks().blocks
        return KeySample, (self.row_count, blocks, self.is_grouped, self.has_probabilities)


def hash_row_contents(batch: Batch) -> IntArray:
    """Hash what is known before the label: the predictions or actions, and the cost columns."""
    return batch.memoize("contents", partial(_compute_content_hashes, batch))


def _compute_content_hashes(batch: Batch) -> IntArray:
    hashes = batch.hash_predictions() if len(batch.raw_predictions) else _combine_actions(batch)
    if len(batch.cost_data):
        hashes = hashes + hash_float_columns(batch.cost_data, first_column=2**32)
    return spread_words(hashes)


def locate_predictions(batch: Batch) -> tuple[IntArray, FloatArray]:
    """Return the ``predicted`` and ``scores`` columns of ``SampledRows``."""
    if not len(batch.raw_predictions):
        return _combine_actions(batch), np.zeros(len(batch), dtype=np.float32)
    members = batch.members
    mean = members[0] if len(members) == 1 else members.mean(axis=0, dtype=np.float64)
    mean = np.ascontiguousarray(mean, dtype=np.float64)
    if not has_probabilities(batch):
        return np.zeros(len(batch), dtype=np.uint64), mean[0].copy()
    maxima = mean.max(axis=0)
    error_probabilities = 1 - maxima / mean.sum(axis=0)
    return find_first_true(mean == maxima).astype(np.uint64), error_probabilities.astype(np.float32)


def has_probabilities(batch: Batch) -> bool:
    return batch.labels.ndim == 1 and batch.raw_predictions.shape[1] > 1


def _combine_actions(batch: Batch) -> IntArray:
    words = np.zeros(len(batch), dtype=np.uint64)
    for role in _ACTION_ROLES:
        if role in batch.columns:
            words = (words << np.uint64(16)) + batch.columns[role].astype(np.uint64)
    return words


@dataclass(frozen=True)
class KeySampler:
    """Samples by the column ``role``, or else by the rows' contents.

    ``alternative`` names another prediction set to use. ``min_row_count`` is a lower bound on the
    number of rows, with which most can be discarded at once.
    """

    role: Role | None = None
    alternative: str | None = None
    min_row_count: int | None = None

    def __call__(self, batch: Batch, actions: ActionCache | None = None) -> KeySample:
        source = batch if self.alternative is None else batch.alternatives[self.alternative]
        keys = spread_words(batch.columns[self.role]) if self.role else hash_row_contents(source)
        row_count = self.min_row_count
        if row_count is None:
            is_consecutive = batch.selected_indices is None
            row_count = len(batch) + (batch.start % PARTITION_STRIDE if is_consecutive else 0)
        indices = np.flatnonzero(keys <= compute_hash_threshold(SAMPLE_SIZE / max(row_count, 1)))
        zeros = np.zeros(len(indices), dtype=np.uint64)
        is_grouped = Role.GROUP in batch.columns
        groups = batch.columns[Role.GROUP][indices] if is_grouped else zeros
        labels, predicted, scores = zeros, zeros, zeros.view(np.float64)
        if self.role is None:
            selected = source if len(indices) == len(batch) else source.take_rows(indices)
            labels = to_label_words(selected.labels)
            predicted, scores = locate_predictions(selected)
        counts = np.ones(len(indices), dtype=np.int64)
        rows = SampledRows(keys[indices], groups, labels, counts, predicted, scores)
        return KeySample(len(batch), (rows,), is_grouped, has_probabilities(source))
