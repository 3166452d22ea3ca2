"""Prepare the stored bins of a reliability curve for plotting."""

from collections.abc import Sequence

import numpy as np

from costbound.maths.arrays import FloatArray

# The standard error of a frequency is then at most 0.07.
MIN_BIN_ROWS = 50
_NORMAL_QUANTILE = 1.96


def merge_small_bins(bins: Sequence[Sequence[float]], min_row_count: int) -> FloatArray:
    """Merge each ``(predicted, observed, row_count)`` bin of too few rows into a neighbour."""
    merged = [np.array(each, dtype=np.float64) for each in bins]
    while len(merged) > 1:
        row_counts = [each[2] for each in merged]
        index = int(np.argmin(row_counts))
        if row_counts[index] >= min_row_count:
            break
        neighbours = [other for other in (index - 1, index + 1) if 0 <= other < len(merged)]
        start = min(index, min(neighbours, key=row_counts.__getitem__))
        pair = np.array(merged[start : start + 2])
        means = np.average(pair[:, :2], axis=0, weights=pair[:, 2])
        merged[start : start + 2] = [np.append(means, pair[:, 2].sum())]
    return np.array(merged)


def compute_wilson_intervals(
    frequencies: FloatArray, row_counts: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the lower and upper ends of each frequency's 95% Wilson score interval."""
    shrinkage = _NORMAL_QUANTILE**2 / row_counts
    centres = (frequencies + shrinkage / 2) / (1 + shrinkage)
    radii = np.sqrt(shrinkage * (frequencies * (1 - frequencies) + shrinkage / 4)) / (1 + shrinkage)
    return centres - radii, centres + radii
