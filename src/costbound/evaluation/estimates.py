"""Mergeable summaries of per-row values, and the estimates of their means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from costbound.core.errors import InputError
from costbound.maths.arrays import Array, FloatArray
from costbound.maths.groups import GroupSums
from costbound.maths.histogram import Histogram
from costbound.maths.ratio import GroupTotals


class ClassRanges(NamedTuple):
    """The minimum and maximum of a quantity for each class."""

    low: FloatArray
    high: FloatArray

    @classmethod
    def from_constant(cls, low: float, high: float, class_count: int) -> ClassRanges:
        return cls(np.full(class_count, low), np.full(class_count, high))

    def get_envelope(self, classes: Array | slice = np.s_[:]) -> tuple[float, float]:
        """Return the smallest range that contains those of ``classes``."""
        return float(self.low[classes].min()), float(self.high[classes].max())


class Stratum(NamedTuple):
    fraction: float
    histogram: Histogram


@dataclass(frozen=True)
class MeanEstimate:
    """One quantity's histogram in each stratum of the population."""

    strata: list[Stratum]

    @property
    def size(self) -> int:
        """The number of independent units."""
        return sum(histogram.size for _, histogram in self.strata)

    @property
    def mean(self) -> float:
        return math.fsum(fraction * histogram.mean for fraction, histogram in self.strata)

    @property
    def value_range(self) -> tuple[float, float]:
        histograms = [histogram for _, histogram in self.strata]
        return min(each.low for each in histograms), max(each.high for each in histograms)

    def compute_upper_bound(self, delta: float, method: str) -> float:
        stratum_delta = delta / len(self.strata)
        return math.fsum(
            fraction * histogram.compute_upper_bound(stratum_delta, method)
            for fraction, histogram in self.strata
        )

    def compute_lower_bound(self, delta: float, method: str) -> float:
        stratum_delta = delta / len(self.strata)
        return math.fsum(
            fraction * histogram.compute_lower_bound(stratum_delta, method)
            for fraction, histogram in self.strata
        )

    def merge(self, other: MeanEstimate) -> MeanEstimate:
        pairs = zip(self.strata, other.strata, strict=True)
        return MeanEstimate(
            [Stratum(left.fraction, left.histogram.merge(right.histogram)) for left, right in pairs]
        )


@dataclass(frozen=True)
class RatioEstimate:
    """One quantity's mean per row, from independent groups."""

    groups: GroupTotals

    @property
    def size(self) -> int:
        return len(self.groups.sizes)

    @property
    def mean(self) -> float:
        return self.groups.mean

    @property
    def value_range(self) -> tuple[float, float]:
        return self.groups.low, self.groups.high

    @cached_property
    def strata(self) -> list[Stratum]:
        """The groups' residuals, whose margin shrinks with more groups as the bound's does."""
        residuals = self.groups.compute_residuals(self.mean)
        return [
            Stratum(
                1.0, Histogram.from_values(residuals, *self.groups.get_residual_range(self.mean))
            )
        ]

    def compute_upper_bound(self, delta: float, method: str) -> float:
        return self.groups.compute_upper_bound(delta, method)

    def compute_lower_bound(self, delta: float, method: str) -> float:
        return 0.0 - self.groups.negate().compute_upper_bound(delta, method)


type Estimate = MeanEstimate | RatioEstimate


class MeanAccumulator(Protocol):
    """A summary of several quantities over the same rows."""

    def merge(self, other: Self) -> Self: ...

    def compute_estimates(self) -> Sequence[Estimate]: ...


@dataclass(frozen=True)
class HistogramAccumulator:
    estimates: list[MeanEstimate]

    def merge(self, other: HistogramAccumulator) -> HistogramAccumulator:
        pairs = zip(self.estimates, other.estimates, strict=True)
        return HistogramAccumulator([left.merge(right) for left, right in pairs])

    def compute_estimates(self) -> list[MeanEstimate]:
        return self.estimates


@dataclass(frozen=True)
class GroupMeanAccumulator:
    sums: GroupSums

    def merge(self, other: GroupMeanAccumulator) -> GroupMeanAccumulator:
        return GroupMeanAccumulator(self.sums.merge(other.sums))

    def compute_estimates(self) -> list[MeanEstimate]:
        histograms = self.sums.compute_mean_histograms()
        return [MeanEstimate([Stratum(1.0, histogram)]) for histogram in histograms]


@dataclass(frozen=True)
class GroupRatioAccumulator:
    sums: GroupSums
    max_group_size: int

    def merge(self, other: GroupRatioAccumulator) -> GroupRatioAccumulator:
        return GroupRatioAccumulator(self.sums.merge(other.sums), self.max_group_size)

    def compute_estimates(self) -> list[RatioEstimate]:
        sizes, totals = self.sums.compute_totals()
        check_group_sizes(sizes, self.max_group_size)
        return [
            RatioEstimate(GroupTotals(group_totals, sizes, low, high, self.max_group_size))
            for group_totals, (low, high) in zip(totals, self.sums.ranges, strict=True)
        ]


def check_group_sizes(sizes: Array, max_group_size: int) -> None:
    if (largest := int(sizes.max(initial=0))) > max_group_size:
        raise InputError(
            f"A group has {largest:,} rows, but `max_group_size` is {max_group_size:,}. Pass a "
            "maximum that holds for every future group; one computed from the sample, or "
            "dropping the large groups, invalidates the bound.",
            parameters=("max_group_size",),
        )
