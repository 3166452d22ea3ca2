"""Bound the sum of future values, from a sample of them.

Chernoff's bound needs the mean of ``exp(rate * x)``, which Gaffke's bound supplies at several
confidence levels. The two errors are independent, so they are combined, not added.
docs/mathematics.md has the proof.
"""

import math

import numpy as np

from costbound.maths.arrays import Array, FloatArray
from costbound.maths.gaffke import compute_gaffke_bound

# The share of the failure probability for each rate. Each rate is a third of the one before.
_RATE_SHARES = (0.8, 0.12, 0.05, 0.03)
_LEVEL_COUNT = 16
_BISECTION_STEPS = 60


def compute_total_bound(
    values: FloatArray,
    counts: Array,
    value_range: tuple[float, float],
    future_count: int,
    delta: float,
) -> float:
    """Return a bound on the sum of ``future_count`` new values, which fails with at most ``delta``.

    The sample may also be of estimates that are at least as large in the increasing convex order.
    """
    low, high = value_range
    bound = future_count * high
    if high <= low or not len(values):
        return bound
    # The rates must not depend on the values, only on their number and range.
    max_rate = _choose_max_exponent(float(counts.sum()), future_count) / (high - low)
    for index, share in enumerate(_RATE_SHARES):
        rate = max_rate / 3**index
        growths, max_growth = np.expm1(rate * (values - low)), math.expm1(rate * (high - low))
        levels, tail_probabilities = _divide_failure_probability(share * delta)
        mean_growths = [
            compute_gaffke_bound(growths, counts, max_growth, level) for level in levels
        ]
        exponents = future_count * np.log1p(mean_growths) - np.log(tail_probabilities)
        bound = min(bound, future_count * low + float(exponents.max()) / rate)
    return bound


def _choose_max_exponent(sample_size: float, future_count: int) -> float:
    """Return about the best ``rate * range`` if the spread is small against the range.

    A value at the top that the sample missed then dominates, and any higher rate is worse.
    """
    target = 0.5 * sample_size / future_count
    low, high = 0.0, 60.0
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        is_below = math.exp(middle) * middle - math.expm1(middle) < target
        low, high = (middle, high) if is_below else (low, middle)
    return high


def _divide_failure_probability(delta: float) -> tuple[FloatArray, FloatArray]:
    """Return decreasing levels for the mean's bound, and for each a Chernoff tail probability.

    The more the sample has underestimated the mean, the less unlucky the new values may be.
    """
    last_level = delta / 8
    levels = np.geomspace(0.5, last_level, _LEVEL_COUNT)
    masses = -np.diff(levels, prepend=1.0)
    low, high = 0.0, 1.0
    for _ in range(2 * _BISECTION_STEPS):
        scale = (low + high) / 2
        is_within = masses @ np.minimum(scale / levels, 1) + last_level <= delta
        low, high = (scale, high) if is_within else (low, scale)
    return levels, np.minimum(low / levels, 1)
