"""Reductions over ``(members, classes, rows)`` arrays that follow the memory layout."""

import numpy as np

from costbound.maths.arrays import Array, FloatArray

# A float32 dot product of this length has a relative error near 1e-7.
_SEGMENT_LENGTH = 512
_FACTORS_PER_LOGARITHM = 16
_MIN_PRODUCT = 1e-300
# Up to this size, `argmax` is faster than the setup of a reduction.
_MAX_ARGMAX_SIZE = 1024


def is_row_major(members: Array) -> bool:
    """Return whether the classes of one row are adjacent in memory."""
    return bool(members.strides[-2] < members.strides[-1])


def flatten_members(members: Array) -> Array:
    """Reshape to ``(members, cells)`` in memory order, which avoids a copy where possible."""
    ordered = members.swapaxes(1, 2) if is_row_major(members) else members
    return ordered.reshape(len(members), -1)


def find_max(values: Array) -> float:
    """Return the maximum as a Python number, which is exact for integers too."""
    is_small = values.size <= _MAX_ARGMAX_SIZE
    maximum: float = values.item(values.argmax()) if is_small else values.max().item()
    return maximum


def find_min(values: Array) -> float:
    is_small = values.size <= _MAX_ARGMAX_SIZE
    minimum: float = values.item(values.argmin()) if is_small else values.min().item()
    return minimum


def sum_over_classes(members: FloatArray) -> FloatArray:
    """Sum over the class axis, by the fastest method for the memory layout."""
    class_count = members.shape[1]
    sums: FloatArray
    if members.size < 512 or members.strides[1] > members.strides[2]:
        sums = np.add.reduce(members, 1)
    elif class_count == 2:
        sums = members[:, 0] + members[:, 1]
    else:
        sums = members.swapaxes(1, 2) @ np.ones(class_count, dtype=members.dtype)
    return sums


def sum_squares(members: FloatArray) -> FloatArray:
    """Return each member's sum of squares, accumulated in float64 across short segments."""
    cells = flatten_members(members)
    split_index = cells.shape[1] - cells.shape[1] % _SEGMENT_LENGTH
    remainder = cells[:, split_index:]
    sums: FloatArray = np.vecdot(remainder, remainder).astype(np.float64)
    if split_index:
        segments = cells[:, :split_index].reshape(len(cells), -1, _SEGMENT_LENGTH)
        sums += np.vecdot(segments, segments).sum(axis=1, dtype=np.float64)
    return sums


def sum_logarithms(probabilities: FloatArray) -> FloatArray:
    """Return each member's float64 sum of logarithms, given ``(members, rows)`` probabilities."""
    member_count, row_count = probabilities.shape
    split_index = row_count - row_count % _FACTORS_PER_LOGARITHM
    # A logarithm costs about ten multiplications, so take one for each product of factors.
    factors = probabilities[:, :split_index].reshape(member_count, _FACTORS_PER_LOGARITHM, -1)
    with np.errstate(divide="ignore", under="ignore"):
        products = np.multiply.reduce(factors, axis=1, dtype=np.float64)
        terms = probabilities  # Used if a product has underflowed.
        if products.min(initial=1.0) >= _MIN_PRODUCT:
            terms = np.concatenate([products, probabilities[:, split_index:]], axis=1)
        return np.asarray(np.log(terms, dtype=np.float64).sum(axis=1))
