"""Bound a rate ``E hits / (E hits + E misses)`` from independent units.

A limit ``r`` is shown by a bound on the mean of ``(1 - r) * hits - r * misses`` that is not
positive. For independent rows with labels this is Clopper and Pearson's test.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costbound.maths.arrays import FloatArray
from costbound.maths.gaffke import compute_gaffke_bound
from costbound.maths.histogram import MAX_EXACT_VALUES, round_values_up

_RELATIVE_TOLERANCE = 0.01
_MAX_ITERATIONS = 40
# The share of the failure probability that tests the limit 1, if the test is not monotone.
_ENDPOINT_SHARE = 0.02


@dataclass(frozen=True)
class RateTotals:
    """Each unit's hits and misses, repeated ``counts`` times.

    The hits may be overestimates and the misses underestimates. Each row of ``extremes`` is a
    (hits, misses) pair, and no unit's residual can exceed the largest of theirs, or zero.
    """

    hits: FloatArray
    misses: FloatArray
    counts: FloatArray
    extremes: FloatArray

    @classmethod
    def from_counts(cls, hit_count: float, miss_count: float) -> RateTotals:
        pairs = np.eye(2)
        return cls(pairs[0], pairs[1], np.array([hit_count, miss_count], dtype=np.float64), pairs)

    @classmethod
    def from_units(cls, hits: FloatArray, misses: FloatArray, extremes: FloatArray) -> RateTotals:
        # A residual of zero does not affect the sign of a weighted mean.
        is_kept = (hits != 0) | (misses != 0)
        hits, misses = hits[is_kept], misses[is_kept]
        if len(hits) > MAX_EXACT_VALUES:
            span = 2 * max(float(abs(hits).max()), float(abs(misses).max()))
            hits, misses = (
                round_values_up(hits, -span, span, 9),
                -round_values_up(-misses, -span, span, 9),
            )
        pairs, counts = np.unique(hits + 1j * misses, return_counts=True)
        return cls(pairs.real, pairs.imag, counts.astype(np.float64), extremes)

    @cached_property
    def mean(self) -> float | None:
        """The observed rate, or None if there is no evidence of the condition."""
        hit_total, miss_total = (
            max(float(self.counts @ each), 0.0) for each in (self.hits, self.misses)
        )
        return hit_total / (hit_total + miss_total) if hit_total + miss_total else None

    def bound_residual_mean(self, limit: float, delta: float, growth: float = 1.0) -> float:
        """Return a bound that is not positive only if the rate is shown to be at most ``limit``.

        ``growth`` projects it to that many times the units.
        """
        factors = np.array([1 - limit, -limit])
        cap = max(float((self.extremes @ factors).max()), 0.0)
        residuals = (factors[0] * self.hits + factors[1] * self.misses).clip(max=cap)
        return compute_gaffke_bound(residuals, self.counts * growth, cap, delta)

    def compute_upper_bound(self, delta: float) -> float:
        if self.mean is None:
            return 1.0
        if self.extremes.sum(axis=1).min() < 0:
            # The test statistic is only convex in the limit, so both ends must be rejected.
            if self.bound_residual_mean(1.0, delta * _ENDPOINT_SHARE) > 0:
                return 1.0
            delta *= 1 - _ENDPOINT_SHARE
        return self._find_shown_limit(self.mean, delta)

    def _find_shown_limit(self, mean: float, delta: float) -> float:
        """Return a limit that is shown, or 1, within a small part of the margin of the least."""
        low, high = mean, 1.0
        if (initial_value := self.bound_residual_mean(low, delta)) <= 0:
            return low
        # The bound is nearly linear in the limit, so the secant method takes few steps.
        slope = float(self.counts @ (self.hits + self.misses)) / (self.counts.sum() + 1)
        limit, value, tolerance = low, initial_value, _RELATIVE_TOLERANCE * initial_value
        for _ in range(_MAX_ITERATIONS):
            previous_limit, previous_value = limit, value
            limit = limit + (value + tolerance / 2) / slope if slope > 0 else high
            if not low < limit < high:
                limit = (low + high) / 2
            value = self.bound_residual_mean(limit, delta)
            low, high = (low, limit) if value <= 0 else (limit, high)
            if -tolerance <= value <= 0 or high - low <= _RELATIVE_TOLERANCE * (high - mean):
                break
            slope = (previous_value - value) / (limit - previous_limit)
        return high
