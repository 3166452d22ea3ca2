"""Histograms round outward, keep the mean exactly, and merge in any order."""

from fractions import Fraction
from functools import reduce

import numpy as np
import pytest

from costbound.maths.groups import GroupSums
from costbound.maths.histogram import Histogram

RANGES = [(0.0, 1e4), (-3.0, 7.0), (1e9, 1e9 + 1), (-9.0, -2.0)]


def sample_values(low, high, size=6000):
    return low + (high - low) * np.random.default_rng(0).random(size) ** 2


@pytest.mark.parametrize(("low", "high"), RANGES)
def test_histogram_rounds_outward_to_eleven_significant_bits(low, high):
    values = np.sort(sample_values(low, high))
    histogram = Histogram.from_values(values, low, high)
    rounded_up, rounded_down = np.repeat(*histogram.upper_bins), np.repeat(*histogram.lower_bins)
    assert not histogram.is_exact
    assert (
        (low <= rounded_down)
        & (rounded_down <= values)
        & (values <= rounded_up)
        & (rounded_up <= high)
    ).all()
    distance = np.abs(values - np.clip(0, low, high))
    assert (rounded_up - rounded_down <= distance / 1024 + 2 * np.spacing(np.abs(values))).all()
    assert histogram.total == sum(map(Fraction, values.tolist()))


def test_histogram_bounds_use_outward_rounded_bins():
    # All values lie between two adjacent grid points, so inward rounding would exclude the mean.
    values = 0.75 + np.linspace(1e-4, 2e-4, 5000)
    histogram = Histogram.from_values(values, 0.0, 1.0, np.full(5000, 10**4))
    assert histogram.compute_lower_bound(0.05) < values.mean() < histogram.compute_upper_bound(0.05)


def test_histogram_stores_up_to_4096_values_exactly():
    values = sample_values(0, 1, 4096)
    np.testing.assert_array_equal(
        Histogram.from_values(values, 0, 1).upper_bins.values, np.sort(values)
    )


@pytest.mark.parametrize(("low", "high"), RANGES)
@pytest.mark.parametrize("split_indices", [[], [1, 1, 4500], [2000, 4000], range(100, 6000, 700)])
def test_histogram_merge_is_independent_of_partition_and_order(low, high, split_indices):
    values = sample_values(low, high)
    expected = Histogram.from_values(values, low, high)
    parts = [Histogram.from_values(part, low, high) for part in np.split(values, split_indices)]
    for ordered_parts in (parts, parts[::-1]):
        merged = reduce(Histogram.merge, ordered_parts)
        np.testing.assert_equal(
            [*merged.upper_bins, *merged.lower_bins], [*expected.upper_bins, *expected.lower_bins]
        )
        assert merged.total == expected.total


def test_group_sums_merge_is_independent_of_partition():
    values, groups = sample_values(-3, 7, 500), np.random.default_rng(1).integers(40, size=500)

    def compute_group_means(split_indices):
        partitions = zip(
            np.split(groups, split_indices), np.split(values, split_indices), strict=True
        )
        parts = [
            GroupSums.from_values(group_keys, [part], ((-3.0, 7.0),))
            for group_keys, part in partitions
        ]
        [histogram] = reduce(GroupSums.merge, parts[::-1]).compute_mean_histograms()
        return np.repeat(*histogram.upper_bins)

    np.testing.assert_array_equal(compute_group_means([]), compute_group_means([7, 300]))
    expected = sorted(values[groups == group].mean() for group in range(40))
    np.testing.assert_allclose(compute_group_means([]), expected, atol=1e-14)
