"""Normalisation and weighted averaging of members' probabilities, and the softmax."""

import numpy as np

from costbound.maths.arithmetic import FAST, Arithmetic
from costbound.maths.arrays import FloatArray
from costbound.maths.reductions import flatten_members, is_row_major


def normalize_members(members: FloatArray, arithmetic: Arithmetic = FAST) -> FloatArray:
    """Return a float64 copy in which each member's probabilities sum to one."""
    members = members.astype(np.float64, order="C")
    sums = arithmetic.sum(members.swapaxes(0, 1))[:, None]
    if members.shape[1] > 4:  # With many classes, multiplying by the reciprocal is faster.
        members *= 1 / sums
    else:
        members /= sums
    return members


def compute_weighted_mean(members: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Return the weighted mean over members, in the dtype and memory order of ``members``."""
    member_count, class_count, row_count = members.shape
    if member_count == 1:
        mean: FloatArray = members[0]
        return mean
    if weights is None:
        weights = np.empty(member_count, members.dtype)
        weights.fill(1 / member_count)  # Has less call overhead than `np.full`.
    weights = weights.astype(members.dtype, copy=False)
    if is_row_major(members):
        mean = (weights @ flatten_members(members)).reshape(row_count, class_count).T
    else:
        mean = weights @ members.swapaxes(0, 1)
    return np.asarray(mean)


def add_weighted_members(
    total: FloatArray | None, members: FloatArray, weights: FloatArray
) -> FloatArray:
    """Add the weighted sum of ``members`` to the float64 ``total``, in place. None is zero."""
    if len(members) == 1:
        partial_sum = np.multiply(members[0], weights[0], dtype=np.float64)
    else:
        partial_sum = compute_weighted_mean(members, weights)
    if total is None:
        return np.asarray(partial_sum, dtype=np.float64)
    total += partial_sum
    return total


def average_normalized_members(
    members: FloatArray, weights: FloatArray | None, arithmetic: Arithmetic
) -> FloatArray:
    """Return the weighted mean of the normalised members, as ``(classes, rows)``."""
    members = normalize_members(members, arithmetic)
    if arithmetic is FAST or len(members) == 1:
        return compute_weighted_mean(members, weights)
    members *= 1 / len(members) if weights is None else weights[:, None, None]
    return arithmetic.sum(members)


def apply_softmax(logits: FloatArray, arithmetic: Arithmetic = FAST) -> FloatArray:
    """Convert ``logits`` to probabilities along the first axis, in place."""
    logits -= np.maximum.reduce(logits)
    np.exp(logits, out=logits)
    logits /= arithmetic.sum(logits)
    return logits


def apply_log_softmax(logits: FloatArray, arithmetic: Arithmetic = FAST) -> FloatArray:
    """Convert ``logits`` to log probabilities along the first axis, in place."""
    logits -= np.maximum.reduce(logits)
    logits -= np.log(arithmetic.sum(np.exp(logits)))
    return logits
