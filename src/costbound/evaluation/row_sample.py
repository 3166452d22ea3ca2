"""A bounded random sample of rows, as an accumulator."""

import math
from dataclasses import dataclass

import numpy as np

from costbound.data.batch import PARTITION_STRIDE, Batch, concatenate_batches
from costbound.evaluation.accumulators import ActionCache
from costbound.maths.arrays import BoolArray, IntArray
from costbound.maths.hashing import compute_hash_threshold, compute_split_hashes

_MAX_BLOCKS = 512


@dataclass(frozen=True)
class RowSample:
    """The ``size`` rows with the lowest hashes, however the rows were divided into batches."""

    size: int
    blocks: tuple[tuple[IntArray, Batch], ...]

    def merge(self, other: RowSample) -> RowSample:
        merged = RowSample(self.size, self.blocks + other.blocks)
        row_count = sum(len(hashes) for hashes, _ in merged.blocks)
        if row_count > 2 * self.size or len(merged.blocks) > _MAX_BLOCKS:
            return RowSample(self.size, (merged.select_rows(),))
        return merged

    def select_rows(self) -> tuple[IntArray, Batch]:
        """Return the hashes and the rows, in hash order, which is a random order."""
        hashes = np.concatenate([hashes for hashes, _ in self.blocks])
        lowest = np.argsort(hashes)[: self.size]
        rows = concatenate_batches([batch for _, batch in self.blocks])
        return hashes[lowest], rows.take_rows(lowest)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return RowSample, (self.size, (self.select_rows(),))


@dataclass(frozen=True)
class RowSampler:
    """Samples ``size`` rows by a hash of their index.

    ``min_population`` is a lower bound on the number of eligible rows, with which most rows can
    be discarded at once. None uses the number of rows up to the end of each batch.
    """

    seed: int
    size: int
    min_population: int | None

    def __call__(self, batch: Batch, actions: ActionCache) -> RowSample:
        return self.sample_rows(batch)

    def sample_rows(self, batch: Batch, is_eligible: BoolArray | None = None) -> RowSample:
        population = self.min_population
        if population is None:
            population = batch.start % PARTITION_STRIDE + len(batch)
        # Eight standard deviations: the probability of keeping too few rows is below 1e-14.
        expected_count = self.size + 8 * math.sqrt(self.size) + 64
        hashes = compute_split_hashes(batch.row_indices, self.seed)
        is_kept = hashes <= compute_hash_threshold(expected_count / max(population, 1))
        indices = np.flatnonzero(is_kept if is_eligible is None else is_kept & is_eligible)
        return RowSample(self.size, ((hashes[indices], batch.take_rows(indices)),))
