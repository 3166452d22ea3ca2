"""A mergeable histogram of bounded values, with confidence bounds on their mean."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from costbound.maths.arithmetic import MIN_EXPONENT, sum_exactly
from costbound.maths.arrays import Array, FloatArray, IntArray
from costbound.maths.gaffke import compute_gaffke_bound
from costbound.maths.kl import compute_hoeffding_bound

MAX_EXACT_VALUES = 4096
SIGNIFICANT_BITS = 11

# Maps (values, counts, low, high, delta) to an upper bound on the mean.
type BoundMethod = Callable[[FloatArray, Array, float, float, float], float]

BOUND_METHODS: frozendict[str, BoundMethod] = frozendict(
    gaffke=lambda values, counts, _, high, delta: compute_gaffke_bound(values, counts, high, delta),
    hoeffding=compute_hoeffding_bound,
)


class Bins(NamedTuple):
    """Distinct values in ascending order, and their counts."""

    values: FloatArray
    counts: IntArray

    def __or__(self, other: Bins) -> Bins:
        values = np.append(self.values, other.values)
        return _make_bins(values, np.append(self.counts, other.counts))


def _make_bins(values: FloatArray, counts: IntArray | None) -> Bins:
    """Sort ``values`` and sum the counts of duplicates. ``counts=None`` counts each value once."""
    if counts is None:
        sorted_values = np.sort(values)
    else:
        order = np.flatnonzero(counts)
        order = order[np.argsort(values[order], kind="stable")]
        sorted_values, counts = values[order], counts[order]
    if not len(sorted_values):
        return Bins(sorted_values, np.zeros(0, dtype=np.int64))
    starts = np.flatnonzero(np.append(True, sorted_values[1:] != sorted_values[:-1]))
    if counts is None:
        return Bins(sorted_values[starts], np.diff(starts, append=len(sorted_values)))
    return Bins(sorted_values[starts], np.add.reduceat(counts, starts))


def round_bins_up(bins: Bins, low: float, high: float, bits: int = SIGNIFICANT_BITS) -> Bins:
    return _make_bins(round_values_up(bins.values, low, high, bits), bins.counts)


def round_values_up(
    values: FloatArray, low: float, high: float, bits: int = SIGNIFICANT_BITS
) -> FloatArray:
    """Round each value's offset from ``clip(0, low, high)`` up to ``bits`` significant bits."""
    origin = min(max(0.0, low), high)
    offsets = values - origin
    # A minimum step of about 2**-70 of the range limits the number of bins.
    min_exponent = max(math.frexp(high - low)[1] - 70, MIN_EXPONENT)
    steps = np.ldexp(1.0, np.maximum(np.frexp(offsets)[1] - bits, min_exponent))
    rounded: FloatArray = np.clip(origin + np.ceil(offsets / steps) * steps, values, high)
    return rounded


def _negate_bins(bins: Bins) -> Bins:
    return Bins(-bins.values[::-1], bins.counts[::-1])


@dataclass(frozen=True)
class Histogram:
    """Values in ``[low, high]``, stored exactly up to ``MAX_EXACT_VALUES`` distinct values.

    Above that, ``upper_bins`` is rounded up and ``lower_bins`` down; ``total`` is always exact.
    The result of merging depends on neither the partition of the values nor the merge order.
    """

    low: float
    high: float
    upper_bins: Bins
    lower_bins: Bins
    is_exact: bool
    total: Fraction

    @classmethod
    def from_values(
        cls, values: FloatArray, low: float, high: float, counts: IntArray | None = None
    ) -> Histogram:
        bins = _make_bins(values, counts)
        if len(bins.values) and not low <= bins.values[0] <= bins.values[-1] <= high:
            raise ArithmeticError(
                f"A value is outside its range [{low}, {high}]: the minimum is "
                f"{bins.values[0]} and the maximum is {bins.values[-1]}."
            )
        return cls(low, high, bins, bins, True, sum_exactly(*bins))._limit_bin_count()

    def _limit_bin_count(self) -> Histogram:
        return self._round_outward() if len(self.upper_bins.values) > MAX_EXACT_VALUES else self

    def _round_outward(self) -> Histogram:
        if not self.is_exact:
            return self
        upper_bins = round_bins_up(self.upper_bins, self.low, self.high)
        negated_bins = round_bins_up(_negate_bins(self.lower_bins), -self.high, -self.low)
        lower_bins = _negate_bins(negated_bins)
        return Histogram(self.low, self.high, upper_bins, lower_bins, False, self.total)

    def merge(self, other: Histogram) -> Histogram:
        total = self.total + other.total
        if self.is_exact and other.is_exact:
            bins = self.upper_bins | other.upper_bins
            return Histogram(self.low, self.high, bins, bins, True, total)._limit_bin_count()
        left, right = self._round_outward(), other._round_outward()
        upper_bins = left.upper_bins | right.upper_bins
        lower_bins = left.lower_bins | right.lower_bins
        return Histogram(self.low, self.high, upper_bins, lower_bins, False, total)

    @property
    def size(self) -> int:
        """The number of values."""
        return int(self.upper_bins.counts.sum())

    @property
    def mean(self) -> float:
        """The exact mean, or ``high`` if there are no values."""
        return float(self.total / self.size) if self.size else self.high

    def compute_upper_bound(self, delta: float, method: str = "gaffke") -> float:
        """Return an upper bound on the population mean, with failure probability ``delta``."""
        return BOUND_METHODS[method](*self.upper_bins, self.low, self.high, delta)

    def compute_lower_bound(self, delta: float, method: str = "gaffke") -> float:
        """Return a lower bound on the population mean, with failure probability ``delta``."""
        negated_bins = _negate_bins(self.lower_bins)
        # Unlike negation, subtraction from 0.0 never returns -0.0.
        return 0.0 - BOUND_METHODS[method](*negated_bins, -self.high, -self.low, delta)
