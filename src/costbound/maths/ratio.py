"""Bound the mean per row when rows come in independent groups of bounded size.

With group totals ``S`` and sizes ``n <= M``, the upper bound is the least ``t`` for which the
bound on the mean of ``S - t * n`` is not positive. docs/mathematics.md has the proof.
"""

from dataclasses import dataclass

import numpy as np

from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.histogram import BOUND_METHODS, MAX_EXACT_VALUES, round_values_up

_RELATIVE_TOLERANCE = 1e-9
_MAX_ITERATIONS = 100


@dataclass(frozen=True)
class GroupTotals:
    """Each group's total and size, for row values in ``[low, high]`` and at most ``max_size``."""

    totals: FloatArray
    sizes: FloatArray
    low: float
    high: float
    max_size: int

    @property
    def mean(self) -> float:
        if not len(self.sizes):
            return self.high
        return min(max(float(self.totals.sum() / self.sizes.sum()), self.low), self.high)

    def negate(self) -> GroupTotals:
        return GroupTotals(-self.totals, self.sizes, -self.high, -self.low, self.max_size)

    def get_residual_range(self, level: float) -> tuple[float, float]:
        return self.max_size * (self.low - level), self.max_size * (self.high - level)

    def compute_residuals(self, level: float) -> FloatArray:
        """Return ``S - level * n``. Only rounding can take it outside its range."""
        return np.asarray(
            np.clip(self.totals - level * self.sizes, *self.get_residual_range(level))
        )

    def compute_upper_bound(self, delta: float, method: str) -> float:
        bins, counts = self._compress_groups()

        def bound_residual_mean(level: float) -> float:
            low, high = self.get_residual_range(level)
            return BOUND_METHODS[method](bins.compute_residuals(level), counts, low, high, delta)

        rejected = mean = self.mean
        accepted = self.high
        if rejected >= accepted or (rejected_value := bound_residual_mean(rejected)) <= 0:
            return rejected
        accepted_value = bound_residual_mean(accepted)
        # The Illinois method. `accepted` always satisfies the condition, so it is safe to return.
        last_side = 0
        for _ in range(_MAX_ITERATIONS):
            width = accepted - rejected
            level = rejected + width * rejected_value / (rejected_value - accepted_value)
            if not rejected < level < accepted:
                level = rejected + width / 2
            if width <= _RELATIVE_TOLERANCE * (accepted - mean) or not rejected < level < accepted:
                break
            value = bound_residual_mean(level)
            if value > 0:
                accepted_value /= 2 if last_side > 0 else 1
                rejected, rejected_value, last_side = level, value, 1
            else:
                rejected_value /= 2 if last_side < 0 else 1
                accepted, accepted_value, last_side = level, value, -1
        return accepted

    def _compress_groups(self) -> tuple[GroupTotals, IntArray]:
        """Return the distinct (total, size) pairs and their counts, rounding totals up if many."""
        totals = self.totals
        if len(np.unique(totals)) > MAX_EXACT_VALUES:
            total_range = (
                min(self.low, self.max_size * self.low),
                max(self.high, self.max_size * self.high),
            )
            totals = np.minimum(round_values_up(totals, *total_range), self.sizes * self.high)
        distinct_totals, total_indices = np.unique(totals, return_inverse=True)
        pair_indices = self.sizes.astype(np.int64) * len(distinct_totals) + total_indices
        pairs, counts = np.unique(pair_indices, return_counts=True)
        sizes, total_indices = np.divmod(pairs, len(distinct_totals) or 1)
        bins = GroupTotals(
            distinct_totals[total_indices],
            sizes.astype(np.float64),
            self.low,
            self.high,
            self.max_size,
        )
        return bins, counts
