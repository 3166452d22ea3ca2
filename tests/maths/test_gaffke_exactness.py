"""Compare Gaffke's bound with reference values, Clopper-Pearson, exact residues and quadrature."""

import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, optimize, stats

import costbound as cb


def compute_bound(histogram, bounds, delta=0.05, **options):
    values, counts = list(histogram), list(histogram.values())
    return cb.mean_bound(values, counts=counts, bounds=bounds, confidence=1 - delta, **options)


def compute_tail_by_residues(histogram, high, level):
    """Return P(sum G_j (v_j - level) > 0), as the sum of residues at the positive poles."""
    counts = {**histogram, high: histogram.get(high, 0) + 1}
    with mpmath.workdps(150):
        gaps = [(mpmath.mpf(value) - level, count) for value, count in counts.items()]
        tail = 0
        for pole, order in (entry for entry in gaps if entry[0] > 0):
            other_poles = [(gap / pole, count) for gap, count in gaps if gap != pole]
            sums = [
                1 + sum(c * (r / (r - 1)) ** n for r, c in other_poles) for n in range(1, order)
            ]
            series = [mpmath.fprod((1 - r) ** -c for r, c in other_poles)]
            for m in range(1, order):
                series.append(mpmath.fdot(sums[:m], series[::-1]) / m)
            tail += series[-1]
        return tail


def compute_tail_by_quadrature(histogram, high, level):
    """Return the same tail by Gil-Pelaez inversion, which converges quickly for large counts."""
    gaps = np.array([*histogram, high]) - level
    counts = np.array([*histogram.values(), 1])
    gaps /= np.sqrt(counts @ gaps**2)

    def compute_integrand(t):
        modulus = np.exp(-counts @ np.log1p((t * gaps) ** 2) / 2)
        return modulus * np.sin(counts @ np.arctan(t * gaps)) / t

    return 0.5 + integrate.quad(compute_integrand, 0, 14, epsabs=1e-12, epsrel=1e-12)[0] / np.pi


def assert_bound_is_tight_upper_quantile(compute_tail, histogram, high, delta, tolerance):
    upper = compute_bound(histogram, (min(histogram), high), delta)
    margin = upper - np.average(list(histogram), weights=list(histogram.values()))
    assert compute_tail(histogram, high, upper) <= delta
    assert compute_tail(histogram, high, upper - tolerance * abs(margin)) >= delta


@pytest.mark.parametrize(
    ("histogram", "bounds", "lower", "upper"),
    [
        ({0: 10**6}, (0, 1), 0, 2.995727786e-6),
        ({0: 17, 1: 3}, (0, 1), 0.04216940789, 0.3436638043),
        ({0: 17, 1: 3}, (0, 10), 0.04216940789, 1.526069912),
        ({0: 90, 1: 8, 10: 2}, (0, 10), 0.1081168581, 0.6953352532),
        ({-2: 3, 0: 4, 0.5: 2, 3: 1}, (-2, 5), -1.033953185, 1.327878299),
        ({0: 9950, 1: 49, 1000: 1}, (0, 1000), 0.01003173075, 0.4791977494),
    ],
)
def test_mean_bound_matches_reference_values(histogram, bounds, lower, upper):
    # Precomputed from exact residues in mpmath.
    assert compute_bound(histogram, bounds) == pytest.approx(upper, rel=3e-9)
    assert compute_bound(histogram, bounds, side="lower") == pytest.approx(lower, rel=2e-8)


@pytest.mark.parametrize("row_count", [1, 2, 20, 1000, 10**6, 10**9])
@pytest.mark.parametrize("delta", [0.3, 0.05, 1e-6])
def test_mean_bound_matches_clopper_pearson_for_two_values(row_count, delta):
    for one_count in {0, min(7, row_count - 1), row_count // 100, row_count // 2, row_count - 1}:
        expected = stats.beta.isf(1 - (1 - delta), one_count + 1, row_count - one_count)
        tolerance = (1e-8 if row_count <= 10**6 else 1e-6) * (
            expected - one_count / row_count
        ) + 4e-16 * expected
        assert (
            abs(compute_bound({0: row_count - one_count, 1: one_count}, (0, 1), delta) - expected)
            <= tolerance
        )


@pytest.mark.parametrize("zero_count", [3, 100, 10**4, 10**6, 10**9])
@pytest.mark.parametrize(
    "nonzero_counts", [{1: 8, 10: 2}, {1: 30, 1000: 1}, {1e-3: 5, 0.5: 1, 999: 12}]
)
@pytest.mark.parametrize("delta", [0.05, 2**-20])
def test_mean_bound_matches_residues_for_rare_values(zero_count, nonzero_counts, delta):
    tolerance = 1e-8 if zero_count <= 10**6 else 1e-6
    assert_bound_is_tight_upper_quantile(
        compute_tail_by_residues, {0: zero_count, **nonzero_counts}, 1000, delta, tolerance
    )


@pytest.mark.parametrize(("high", "zero_count"), [(1, 1), (50, 1), (1, 10**6)])
def test_mean_bound_matches_residues_for_many_distinct_values(high, zero_count):
    values = np.random.default_rng(0).random(90) ** 4
    histogram = {0.0: zero_count} | dict.fromkeys(values.tolist(), 1)
    assert_bound_is_tight_upper_quantile(compute_tail_by_residues, histogram, high, 0.05, 1e-8)


@pytest.mark.parametrize("distinct_count", [3, 65, 3000])
@pytest.mark.parametrize(
    ("row_count", "tolerance"), [(10**4, 1e-8), (10**5, 1e-8), (10**6, 1e-8), (10**9, 1e-6)]
)
def test_mean_bound_matches_quadrature_for_large_counts(distinct_count, row_count, tolerance):
    rng = np.random.default_rng(distinct_count)
    counts = rng.multinomial(row_count, np.full(distinct_count, 1 / distinct_count))
    # Skewed, so that the odd terms of the power series do not cancel.
    histogram = dict(zip((rng.random(distinct_count) ** 6).tolist(), counts.tolist(), strict=True))
    assert_bound_is_tight_upper_quantile(compute_tail_by_quadrature, histogram, 2, 0.05, tolerance)


def test_mean_bound_matches_residues_for_ill_conditioned_histograms():
    rng = np.random.default_rng(1)
    for _ in range(150):
        values = 10 ** rng.uniform(-9, 0, rng.integers(1, 6))
        values = values if rng.random() < 0.5 else 1 - values / 2
        counts = rng.integers(1, 6, len(values))
        histogram = dict(zip(values.tolist(), counts.tolist(), strict=True))
        delta = rng.choice([0.5, 0.25, 2**-5, 2**-12, 2**-30])
        upper = compute_bound(histogram, (0, 1), delta)
        assert compute_tail_by_residues(histogram, 1, upper) <= delta
        assert (
            compute_tail_by_residues(histogram, 1, upper - 1e-8 * (1 - values.min()) - 5e-16)
            >= delta
        )


def test_mean_bound_returns_range_limit_for_degenerate_samples():
    assert cb.mean_bound([], bounds=(0, 3)) == 3
    assert cb.mean_bound([3, 3], bounds=(0, 3)) == 3
    assert cb.mean_bound([], bounds=(1, 3), side="lower") == 1
    assert cb.mean_bound([2, 2], bounds=(2, 2)) == 2


def test_mean_bound_accepts_only_integer_counts():
    assert compute_bound({0: 3, 1: 1}, (0, 1)) == cb.mean_bound([0, 0, 0, 1], bounds=(0, 1))
    with pytest.raises(cb.InputError, match="whole number"):
        compute_bound({0: 2.5, 1: 1}, (0, 1))


def test_mean_bound_rejects_value_outside_range():
    with pytest.raises(cb.InputError, match=r"Row 1.*outside its range"):
        cb.mean_bound([0, 2], bounds=(0, 1))


def test_mean_bound_hoeffding_inverts_kl_divergence():
    scaled_bound = optimize.brentq(
        lambda risk: stats.entropy([0.25, 0.75], [risk, 1 - risk]) - math.log(20) / 40, 0.25, 0.99
    )
    assert compute_bound({-1: 20, 1: 20}, (-1, 3), method="hoeffding") == pytest.approx(
        4 * scaled_bound - 1
    )
    assert compute_bound({0: 50}, (0, 1), method="hoeffding") == pytest.approx(1 - 0.05 ** (1 / 50))
