"""A part of the rows, chosen without looking at them."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from costbound.data.batch import PARTITION_STRIDE, Batch, Role, concatenate_batches
from costbound.data.dataset import Dataset
from costbound.evaluation.accumulators import ActionCache
from costbound.maths.arrays import BoolArray
from costbound.maths.hashing import compute_hash_threshold, compute_split_hashes

# About 4% of the rows.
PILOT_STRIDE = 23
MAX_PILOT_ROWS = 5000
# A bound loses its pilot's rows. So while that has over a quarter of the maximum size, the stride
# doubles up to this many times, to about 1% of the rows.
BOUND_PILOT_DOUBLINGS = 2
_MAX_CELLS = 2**22
_GROUP_SEED = 0x91107
# Multiples of the golden ratio are evenly spread, and align with no period in the rows.
_GOLDEN_RATIO_STEP = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Pilot:
    """Selects one in ``stride`` of the rows, or of whole groups, by a hash with ``seed``.

    Without a seed the rows are evenly spread. That suits a small sample, which then represents a
    sorted file too; but rows that are to be left out of a bound need a seed.
    """

    stride: int
    seed: int | None = None

    def __call__(self, batch: Batch) -> BoolArray:
        if self.stride == 1:
            return np.ones(len(batch), dtype=bool)
        return batch.memoize(self, partial(self._select_rows, batch))

    def _select_rows(self, batch: Batch) -> BoolArray:
        groups = batch.columns.get(Role.GROUP)
        if groups is not None:
            hashes = compute_split_hashes(groups, _GROUP_SEED if self.seed is None else self.seed)
        elif self.seed is None:
            hashes = batch.row_indices * _GOLDEN_RATIO_STEP
        else:
            hashes = compute_split_hashes(batch.row_indices, self.seed)
        return np.asarray(hashes <= compute_hash_threshold(1 / self.stride))


@dataclass(frozen=True)
class PilotSample:
    sampler: PilotSampler
    row_count: int
    blocks: tuple[Batch, ...]

    @property
    def pilot(self) -> Pilot:
        return self.sampler.make_pilot(self.row_count)

    def merge(self, other: PilotSample) -> PilotSample:
        merged = PilotSample(
            self.sampler, self.row_count + other.row_count, self.blocks + other.blocks
        )
        is_large = (
            len(merged.blocks) > 256 or sum(map(len, merged.blocks)) > 3 * self.sampler.max_size
        )
        return (
            PilotSample(self.sampler, merged.row_count, (merged.select_rows(),))
            if is_large
            else merged
        )

    def select_rows(self) -> Batch:
        rows = concatenate_batches(self.blocks)
        return rows.take_rows(np.flatnonzero(self.pilot(rows)))


@dataclass(frozen=True)
class PilotSampler:
    """Doubles ``min_stride`` until at most about ``max_size`` rows remain.

    ``row_count`` is the size of the dataset, if it is known. The first ``early_doublings``
    happen sooner, at a size of ``max_size >> early_doublings``.
    """

    min_stride: int
    max_size: int
    row_count: int | None
    early_doublings: int = field(default=0, kw_only=True)
    seed: int | None = field(default=None, kw_only=True)

    @classmethod
    def from_dataset(cls, dataset: Dataset, min_stride: int, max_size: int) -> PilotSampler:
        max_size = min(max_size, max(_MAX_CELLS // dataset.cells_per_row, 256))
        return cls(min_stride, max_size, dataset.row_count)

    def make_pilot(self, observed_count: int) -> Pilot:
        max_pilot_index = max((self.row_count or observed_count) - 1, 0) // self.min_stride
        required = (max_pilot_index // self.max_size).bit_length()
        early = (max_pilot_index // (self.max_size >> self.early_doublings)).bit_length()
        doublings = max(required, min(early, self.early_doublings))
        return Pilot(self.min_stride << doublings, self.seed)

    def __call__(self, batch: Batch, actions: ActionCache) -> PilotSample:
        pilot = self.make_pilot(batch.start % PARTITION_STRIDE + len(batch))
        return PilotSample(self, len(batch), (batch.take_rows(np.flatnonzero(pilot(batch))),))
