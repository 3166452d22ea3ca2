"""P-values for the checks on the data. They need no SciPy, whose import would dominate."""

import math

import numpy as np

from costbound.maths.arrays import FloatArray, IntArray


def compute_sign_test(success_count: int, failure_count: int) -> float:
    """Return ``P(X >= success_count)`` for a fair binomial on both counts' sum."""
    total = success_count + failure_count
    successes = np.arange(total)
    return _compute_upper_tail(np.log((total - successes) / (successes + 1)), success_count)


def compute_mixed_pair_test(mixed_count: int, first_count: int, second_count: int) -> float:
    """Return the probability of at least this many mixed pairs, if items are paired at random.

    Each pair has one item of each of two sets, or two of the first, or two of the second. This is
    the exact test for heterozygote excess (Levene, 1949; Haldane, 1954).
    """
    first_items, second_items = mixed_count + 2 * first_count, mixed_count + 2 * second_count
    mixed = np.arange(mixed_count % 2, min(first_items, second_items), 2, dtype=np.float64)
    ratios = (first_items - mixed) * (second_items - mixed) / ((mixed + 1) * (mixed + 2))
    return _compute_upper_tail(np.log(ratios), mixed_count // 2)


def _compute_upper_tail(log_ratios: FloatArray, start: int) -> float:
    """Return the mass from index ``start`` on, given the log ratios of consecutive masses."""
    log_masses = np.append(0.0, np.cumsum(log_ratios))
    masses = np.exp(log_masses - log_masses.max())
    return float(masses[start:].sum() / masses.sum())


def bound_count_tail(observed: float, expected: float) -> float:
    """Bound the probability of a count as far from its mean, for independent events (Chernoff)."""
    if observed <= 0:
        return math.exp(-expected)
    return math.exp(observed - expected + observed * math.log(max(expected, 1e-300) / observed))


def approximate_multinomial_mode(counts: IntArray) -> float:
    """Return about the largest probability that any distribution gives to these exact counts."""
    log_product = float(np.log(2 * math.pi * counts).sum())
    return math.exp((math.log(2 * math.pi * counts.sum()) - log_product) / 2)


def estimate_order_entropy(length: int, transition_count: int) -> float:
    """Return the bits needed to place the runs of a sequence with this many changes of value."""
    run_count = min(max(transition_count, 0), length) // 2
    log_choices = (
        math.lgamma(length + 1) - math.lgamma(run_count + 1) - math.lgamma(length - run_count + 1)
    )
    return log_choices / math.log(2)
