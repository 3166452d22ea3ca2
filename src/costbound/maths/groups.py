"""A mergeable accumulator of per-group means."""

import math
from dataclasses import dataclass

import numpy as np

from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.histogram import Histogram

_LIMB_BITS = 27
_COMPACTION_THRESHOLD = 2**20


@dataclass(frozen=True)
class GroupSums:
    """Row counts and sums of several quantities, by group.

    Each value is stored in fixed point as two integer limbs, so sums are exact in any order.
    A block is a pair of group keys and sums. ``sums[0]`` holds the row counts, followed by the
    high and the low limb of each quantity.
    """

    ranges: tuple[tuple[float, float], ...]
    blocks: tuple[tuple[IntArray, FloatArray], ...]

    @classmethod
    def from_values(
        cls, groups: IntArray, quantities: list[FloatArray], ranges: tuple[tuple[float, float], ...]
    ) -> GroupSums:
        sums = [np.ones(len(groups))]
        for values, bounds in zip(quantities, ranges, strict=True):
            scaled = values / _compute_limb_unit(bounds)
            high_limbs = np.rint(scaled)
            low_limbs = np.rint((scaled - high_limbs) * 2**_LIMB_BITS)
            sums += [high_limbs, low_limbs]
        return cls(ranges, ((groups, np.array(sums)),))

    def merge(self, other: GroupSums) -> GroupSums:
        merged = GroupSums(self.ranges, self.blocks + other.blocks)
        compacted_count, *pending_counts = (len(groups) for groups, _ in merged.blocks)
        # Compacting only when the pending entries outnumber the compacted ones is O(n log n).
        if sum(pending_counts) > max(_COMPACTION_THRESHOLD, compacted_count):
            return merged._compact_blocks()
        return merged

    def _compact_blocks(self) -> GroupSums:
        """Return the same sums as one block with one entry per group."""
        groups = np.concatenate([groups for groups, _ in self.blocks])
        unique_groups, group_indices = np.unique(groups, return_inverse=True)
        totals = []
        for index in range(1 + 2 * len(self.ranges)):
            values = np.concatenate([sums[index] for _, sums in self.blocks])
            totals.append(np.bincount(group_indices, values))
        return GroupSums(self.ranges, ((unique_groups, np.array(totals)),))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # A worker's pickled result is then proportional to its group count, not its row count.
        return GroupSums, (self.ranges, self._compact_blocks().blocks)

    def compute_totals(self) -> tuple[FloatArray, list[FloatArray]]:
        """Return each group's row count, and for each quantity its total in each group."""
        [(_, sums)] = self._compact_blocks().blocks
        limbs = zip(sums[1::2], sums[2::2], self.ranges, strict=True)
        totals = [
            (high + low / 2**_LIMB_BITS) * _compute_limb_unit(bounds) for high, low, bounds in limbs
        ]
        return sums[0], totals

    def compute_mean_histograms(self) -> list[Histogram]:
        """Return, for each quantity, the histogram of the group means."""
        row_counts, totals = self.compute_totals()
        return [
            Histogram.from_values(np.clip(group_totals / row_counts, *bounds), *bounds)
            for group_totals, bounds in zip(totals, self.ranges, strict=True)
        ]


def _compute_limb_unit(bounds: tuple[float, float]) -> float:
    """Return the value of one unit of the high limb, a power of two."""
    _, exponent = math.frexp(max(map(abs, bounds)))
    return math.ldexp(1.0, exponent - _LIMB_BITS + 1)
