"""The inverse of the binary KL divergence, as in Hoeffding's (1963) first theorem."""

import math

from costbound.maths.arrays import Array, FloatArray


def invert_kl_divergence(mean: float, max_divergence: float) -> float:
    """Return the largest R in [0, 1] with ``kl(mean || R) <= max_divergence``, rounded up."""
    mean = max(mean, 0.0)
    low, high = mean, 1.0
    while low < (middle := (low + high) / 2) < high:
        difference = middle - mean
        divergence = (1 - mean) * math.log1p(difference / (1 - middle))
        if mean > 0:
            divergence -= mean * math.log1p(difference / mean)
        low, high = (middle, high) if divergence <= max_divergence else (low, middle)
    return high


def compute_hoeffding_bound(
    values: FloatArray, counts: Array, low: float, high: float, delta: float
) -> float:
    """Return the ``1 - delta`` upper bound for a histogram of values in ``[low, high]``."""
    sample_size = float(counts.sum())
    if sample_size == 0 or low == high:
        return high
    scaled_mean = float(counts @ (values - low)) / sample_size / (high - low)
    scaled_bound = invert_kl_divergence(scaled_mean, -math.log(delta) / sample_size)
    return min(high, low + (high - low) * scaled_bound)
