"""A sequential test by betting, of the hypothesis ``expected cost <= limit``.

A batch may be sorted, so its row order is ignored: each row multiplies a bet's wealth by the
geometric mean of the batch's factors. docs/mathematics.md proves that the false alarm
probability is still controlled.
"""

import math

import numpy as np

from costbound.maths.arrays import FloatArray, IntArray

BET_FRACTIONS = 2.0 ** -np.arange(1, 25)
_STEPS_PER_BLOCK = 2**20
# exp(300) exceeds every alarm threshold, and its square does not overflow float64.
_MAX_LOG_GROWTH = 300.0


def compute_log_rates(excesses: FloatArray, counts: IntArray) -> FloatArray:
    """Return each bet's mean log factor. An excess is ``(cost - limit) / (limit - minimum)``."""
    total = np.array([np.log1p(fraction * excesses) @ counts for fraction in BET_FRACTIONS])
    return np.asarray(total / counts.sum())


def bound_log_rates(mean: float, mean_square: float) -> FloatArray:
    """Return a lower bound on ``compute_log_rates``, from two moments of excesses of at least -1.

    ``log(1 + b * z) >= b * z + (b + log(1 - b)) * z**2`` (Fan, Grama and Liu, 2015).
    """
    return np.asarray(
        BET_FRACTIONS * mean + (BET_FRACTIONS + np.log1p(-BET_FRACTIONS)) * mean_square
    )


def advance_wealth(
    wealth: FloatArray, step_count: int, log_rates: FloatArray, row_count: int, threshold: float
) -> tuple[FloatArray, int | None]:
    """Update each bet's wealth with a batch of ``row_count`` steps, after ``step_count`` others.

    Returns the final wealth and None. If the mean final wealth is at least ``threshold``,
    returns the wealth at the crossing and the number of rows up to it.
    """
    final_wealth = _compound_wealth(wealth, step_count, log_rates, row_count)
    if final_wealth.mean() < threshold:
        return final_wealth, None
    # Bisection: `wealth` is the state after `low` rows, and `final_wealth` after `high` rows.
    low, high = 0, row_count
    while (middle := (low + high) // 2) > low:
        middle_wealth = _compound_wealth(wealth, step_count + low, log_rates, middle - low)
        if middle_wealth.mean() < threshold:
            low, wealth = middle, middle_wealth
        else:
            high, final_wealth = middle, middle_wealth
    return final_wealth, high


def _compute_growth(durations: FloatArray, log_rates: FloatArray) -> FloatArray:
    """Return the capped growth factor of each bet over each duration, as ``(durations, bets)``."""
    factors: FloatArray = np.exp(np.minimum(np.outer(durations, log_rates), _MAX_LOG_GROWTH))
    return factors


def _compound_wealth(
    wealth: FloatArray, step_count: int, log_rates: FloatArray, row_count: int
) -> FloatArray:
    """Apply ``wealth = (wealth + 1 / (t * (t + 1))) * exp(log_rates)`` for ``row_count`` steps.

    The first step is ``t = step_count + 1``.
    """
    stop = step_count + row_count
    for start in range(step_count, stop, _STEPS_PER_BLOCK):
        block_size = min(_STEPS_PER_BLOCK, stop - start)
        steps = np.arange(start + block_size, start, -1.0)
        # Writing a stake's duration as `width * i + j` needs only 2 * width exponentials per bet.
        width = math.isqrt(block_size - 1) + 1
        stakes = np.zeros(width * width)
        stakes[:block_size] = 1 / (steps * (steps + 1))
        inner_growth = _compute_growth(np.arange(1.0, width + 1), log_rates)
        outer_growth = _compute_growth(width * np.arange(float(width)), log_rates)
        stake_values = stakes.reshape(width, width) @ inner_growth
        stake_values *= outer_growth
        block_growth = _compute_growth(np.full(1, block_size), log_rates)[0]
        wealth = wealth * block_growth + stake_values.sum(axis=0)
        wealth = wealth.clip(max=math.exp(_MAX_LOG_GROWTH))
    return wealth
