"""Select the lowest action index with ``risk <= min(risk) * (1 + TIE_TOLERANCE)``."""

import numpy as np

from costbound.maths.arrays import BoolArray, FloatArray, IntArray
from costbound.maths.reductions import find_min

TIE_TOLERANCE = 1e-9
_MAX_ROWS_FOR_ARGMAX = 64
# Below this, float32 products underflow and relative bounds fail.
_UNDERFLOW_MARGIN = 1e-30


def find_first_true(mask: BoolArray) -> IntArray:
    """Return the lowest index on axis 0 at which ``mask`` is True, for each row."""
    option_count, row_count = mask.shape
    if row_count <= _MAX_ROWS_FOR_ARGMAX:
        first_indices: IntArray = mask.argmax(axis=0)
        return first_indices
    # argmax on axis 0 loops over the rows; a maximum of descending ranks is vectorised.
    dtype = np.uint8 if option_count < 256 else np.uint16
    ranks: IntArray = np.arange(option_count, 0, -1, dtype=dtype)[:, None]
    max_ranks: IntArray = (mask.view(np.uint8) * ranks).max(axis=0)
    indices: IntArray = dtype(option_count) - max_ranks
    return indices


def find_argmin(risks: FloatArray) -> IntArray:
    """Return each row's minimum-risk action, given non-negative ``(actions, rows)`` risks."""
    return find_first_true(risks <= risks.min(axis=0) * (1 + TIE_TOLERANCE))


def find_argmax(probabilities: FloatArray) -> IntArray:
    """Return the lowest class index with ``p >= max(p) * (1 - TIE_TOLERANCE)``, for each row."""
    return find_first_true(probabilities >= probabilities.max(axis=0) * (1 - TIE_TOLERANCE))


def find_argmin_and_near_ties(
    risks: FloatArray, relative_error: float
) -> tuple[IntArray, IntArray | None]:
    """Return the minimum-risk actions, and the rows on which rounding could change them.

    ``relative_error`` bounds the rounding error of ``risks``. The second result is None if
    there is no such row.
    """
    row_count = risks.shape[1]
    # For one row, arithmetic on a Python float avoids the overhead of several NumPy calls.
    minima = find_min(risks) if row_count == 1 else np.minimum.reduce(risks)
    is_candidate = risks <= minima * (1 + 3 * relative_error) + _UNDERFLOW_MARGIN
    if np.count_nonzero(is_candidate) == row_count:
        return find_first_true(is_candidate), None
    candidate_counts = is_candidate.view(np.uint8).sum(axis=0, dtype=np.uint16)
    return find_first_true(is_candidate), np.flatnonzero(candidate_counts != 1)
