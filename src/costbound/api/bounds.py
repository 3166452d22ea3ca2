"""A confidence bound on the mean of bounded values."""

from typing import Literal

import numpy as np
lazy from numpy.typing import ArrayLike

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.threads import map_in_threads
from costbound.core.validation import check_bounds
from costbound.data import execution
from costbound.data.encoding import check_in_range, format_row_location, to_floats
from costbound.evaluation.options import BoundOptions
from costbound.maths.arrays import IntArray
from costbound.maths.histogram import Histogram

_MAX_TOTAL_COUNT = 1e13


def mean_bound(
    values: ArrayLike,
    *,
    bounds: tuple[float, float],
    confidence: float = 0.95,
    side: Literal["upper", "lower"] = "upper",
    counts: ArrayLike | None = None,
    method: str = "gaffke",
) -> float:
    """Bound the mean of the distribution that independent values were drawn from.

    Parameters
    ----------
    values : array-like of shape (n_values,)
        The sample, whose size was fixed in advance.
    bounds : (float, float)
        The minimum and maximum possible value. These must not come from the sample.
    confidence : float
        The minimum probability that the bound holds.
    side : {"upper", "lower"}
        Which bound to return.
    counts : array-like of shape (n_values,), optional
        How many times each value occurred.
    method : {"gaffke", "hoeffding"}
        Gaffke's bound (2005), or the looser one of Hoeffding (1963).

    Returns
    -------
    float
    """
    options = BoundOptions(confidence, method)
    low, high = check_bounds("bounds", bounds)
    if side not in ("upper", "lower"):
        raise InputError(f"side is {format_value(side)}. Pass 'upper' or 'lower'.")
    sample = to_floats(values, "the values")
    if sample.ndim != 1:
        raise InputError(f"The values have shape {sample.shape}. Pass a flat list of numbers.")
    fix = "Pass `bounds` that hold for every possible value."
    sample = check_in_range(sample, (low, high), "the value", format_row_location, fix)
    repeats = None if counts is None else _check_counts(counts, len(sample))

    def summarize_block(start: int) -> Histogram:
        block = slice(start, start + execution.BATCH_CELLS)
        block_counts = None if repeats is None else repeats[block]
        return Histogram.from_values(sample[block], low, high, block_counts)

    block_starts = range(0, max(len(sample), 1), execution.BATCH_CELLS)
    histogram = execution.merge_accumulators(map_in_threads(summarize_block, block_starts))
    assert histogram is not None
    if side == "upper":
        return histogram.compute_upper_bound(options.failure_probability, method)
    return histogram.compute_lower_bound(options.failure_probability, method)


def _check_counts(counts: ArrayLike, value_count: int) -> IntArray:
    array = to_floats(counts, "the counts")
    if array.shape != (value_count,) or not ((array >= 0) & (array == np.rint(array))).all():
        raise InputError(
            "counts must hold one whole number, 0 or more, for each value. Fractional weights "
            "would invalidate the bound."
        )
    if array.sum(dtype=np.float64) > _MAX_TOTAL_COUNT:
        raise InputError("The counts sum to more than 1e13, which is the limit. Use fewer.")
    return array.astype(np.int64)
