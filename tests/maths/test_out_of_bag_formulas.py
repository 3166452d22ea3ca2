"""Compare out-of-bag bounds with reference values and with unit-by-unit formulas."""

import math
from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

import costbound as cb
from costbound.maths.out_of_bag import (
    WeightedUnitMeans,
    compute_surrogate,
    make_kl_bound,
    sum_member_losses,
    sum_pair_losses,
)

COST_MATRIX = np.array([[0.0, 4, 10], [3, 0, 6], [8, 5, 0], [2, 2, 2]])
LINEAR, QUADRATIC = np.array([18, 11, 18]), np.array([76 / 3, 242 / 15, 247 / 15])
LAMBDAS = (0.9, 0.8, 0.65, 0.5, 0.35, 0.25, 0.15, 0.08, 0.04, 0.02, 0.01, 0.003)


def test_compute_surrogate_matches_closed_form_constants():
    surrogate = compute_surrogate(COST_MATRIX)
    np.testing.assert_allclose(
        [surrogate.linear, surrogate.quadratic], [LINEAR, QUADRATIC], rtol=1e-8
    )
    np.testing.assert_allclose(compute_surrogate(1 - np.eye(2))[1:3], 2, rtol=1e-8)


@pytest.mark.parametrize(
    ("order", "size", "loss", "divergence", "bounds"),
    [
        (1, 40 / 11, 0.665, 0.0631623568, (1.884880212, 1.904840297)),
        (2, 240 / 91, 3023 / 6000, 0.1180619343, (3.656315062, 3.724588814)),
    ],
)
def test_make_kl_bound_matches_reference_values(order, size, loss, divergence, bounds):
    tenths = np.array([[1, 2, 6, 9, 7, 8], [2, 1, 3, 6, 9, 4], [0, 4, 2, 8, 5, 9]])
    residuals = tenths / 10 - [0, 0, 0, 1, 1, 1]
    out_of_bag = ~np.array([np.isin(range(6), bag) for bag in ([0, 3], [0, 1, 4], [1, 3])])
    if order == 1:
        units = sum_member_losses(2 * abs(residuals), out_of_bag)
    else:
        units = sum_pair_losses(2 * residuals[:, None], out_of_bag, include_squares=False)
    means, _ = WeightedUnitMeans(units)(np.array([0.5, 0.3, 0.2]))
    assert (1 / means.inverse_size, means.loss) == pytest.approx((size, loss))
    assert means.divergence_per_row * size == pytest.approx(divergence, rel=1e-8)
    for learned, expected in zip((False, True), bounds, strict=True):
        compute_bound = make_kl_bound(units, 0, 2 * order, 0.025, learned=learned)
        assert compute_bound(means) == pytest.approx(expected, rel=1e-9)


def compute_reference_bound(
    unit_loss, order, out_of_bag, weights, learned, low, high, squared_loss=None
):
    """Return the kl bound, or the Bernstein bound if given ``squared_loss``, at delta = 0.025."""
    units = list(product(range(len(weights)), repeat=order))
    rows = {unit: out_of_bag[list(unit)].all(axis=0) for unit in units}
    row_counts = np.array([rows[unit].sum() for unit in units])
    unit_weights = np.array([weights[list(unit)].prod() for unit in units])
    size = 1 / (unit_weights / row_counts).sum()
    risk = unit_weights @ [unit_loss(*unit)[rows[unit]].mean() for unit in units]
    divergence = stats.entropy(unit_weights / row_counts, 1 / row_counts) if learned else 0
    if squared_loss is not None:
        moment = unit_weights @ [squared_loss(*unit)[rows[unit]].mean() for unit in units]
        return risk + min(
            (-math.log(1 - lam) - lam) / lam * moment / high
            + high * (divergence + math.log(12 / 0.025)) / (lam * size)
            for lam in LAMBDAS
        )
    max_divergence = (
        divergence + math.log((2 * row_counts.max() ** 0.5 if learned else math.e) / 0.025)
    ) / size
    mean = (risk - low) / (high - low)
    scaled_bound = optimize.brentq(
        lambda r: stats.entropy([mean, 1 - mean], [r, 1 - r]) - max_divergence,
        mean,
        1 - 1e-12,
        xtol=1e-14,
    )
    return low + (high - low) * scaled_bound


def sample_out_of_bag_mask(rng, row_count):
    return rng.random((4, row_count)) < np.array([[0.3], [0.4], [0.5], [0.6]])


@pytest.mark.parametrize("weights", [None, [4, 3, 2, 0], "optimize"])
@pytest.mark.parametrize(("noise", "order"), [(0.3, 2), (0.001, 1)])
def test_certify_ensemble_matches_formula_for_cost_table(weights, noise, order):
    rng, min_costs = np.random.default_rng(0), np.array([-1, 0.5, 0])
    y, out_of_bag = rng.integers(3, size=2000), sample_out_of_bag_mask(rng, 2000)
    residuals = noise * (rng.dirichlet(np.ones(3), (4, 2000)) - np.eye(3)[y])
    # The last action is unreachable, so it must not affect the range or the bound.
    costs = cb.Costs.from_matrix([*(COST_MATRIX + min_costs), [1e12] * 3], rows="action")
    certificate = cb.certify_ensemble(
        np.eye(3)[y] + residuals, y, costs, out_of_bag=out_of_bag, weights=weights
    )
    units = {
        1: (lambda j: min_costs[y] - LINEAR[y] * residuals[j, np.arange(2000), y], LINEAR),
        2: (
            lambda j, k: min_costs[y] + QUADRATIC[y] * (residuals[j] * residuals[k]).sum(1),
            2 * QUADRATIC,
        ),
    }
    unit_loss, max_excess = units[order]
    learned = weights == "optimize"
    expected = compute_reference_bound(
        unit_loss,
        order,
        out_of_bag,
        certificate.weights,
        learned,
        -1,
        (min_costs + max_excess).max(),
    )
    assert (certificate.upper, certificate.method) == (
        pytest.approx(expected),
        f"out-of-bag, order {order}",
    )
    assert certificate.bounds == (-1, 10)


@pytest.mark.parametrize("weights", [None, [4, 3, 2, 0], "optimize"])
@pytest.mark.parametrize("dimensions", [1, 2])
def test_certify_ensemble_matches_formula_for_squared_loss(weights, dimensions):
    rng = np.random.default_rng(1)
    y, out_of_bag = rng.uniform(1, 3, (9000, dimensions)), sample_out_of_bag_mask(rng, 9000)
    members = y + rng.normal(size=(4, *y.shape)) * np.array([0.5, 0.6, 0.7, 2])[:, None, None]
    certificate = cb.certify_ensemble(
        members, y, "squared", out_of_bag=out_of_bag, weights=weights, bounds=(1, 3)
    )
    residuals = members.clip(1, 3) - y
    squared_norms = (residuals**2).sum(axis=2)

    def compute_expected_bound(member_weights):
        return compute_reference_bound(
            lambda j, k: (residuals[j] * residuals[k]).sum(axis=1),
            2,
            out_of_bag,
            member_weights,
            learned=weights == "optimize",
            low=0,
            high=4 * dimensions,
            squared_loss=lambda j, k: squared_norms[j] * squared_norms[k],
        )

    assert certificate.upper == pytest.approx(compute_expected_bound(certificate.weights))
    if weights == "optimize":
        perturbed_weights = [0.97 * certificate.weights + 0.03 * vertex for vertex in np.eye(4)]
        assert certificate.upper < min(
            map(compute_expected_bound, [np.full(4, 0.25), *perturbed_weights])
        )


def test_certify_ensemble_uses_order_one_for_other_convex_losses():
    rng = np.random.default_rng(2)
    y, out_of_bag = rng.random(500), sample_out_of_bag_mask(rng, 500)
    members = y + rng.normal(0, 0.2, (4, 500))
    certificate = cb.certify_ensemble(members, y, "absolute", out_of_bag=out_of_bag, bounds=(0, 1))
    losses = abs(members.clip(0, 1) - y)
    expected = compute_reference_bound(
        lambda j: losses[j], 1, out_of_bag, np.full(4, 0.25), False, 0, 1, lambda j: losses[j] ** 2
    )
    assert certificate.upper == pytest.approx(expected)


def test_certify_ensemble_falls_back_to_order_one_without_out_of_bag_pairs():
    members, out_of_bag = np.full((2, 4, 2), 0.5), np.array([[1, 1, 0, 0], [0, 0, 1, 1]], bool)
    certificate = cb.certify_ensemble(members, [0, 1, 0, 1], "zero_one", out_of_bag=out_of_bag)
    assert (certificate.upper, certificate.method) == (1, "out-of-bag, order 1")
    with pytest.raises(cb.InputError, match="every pair"):
        cb.certify_ensemble(members, [0] * 4, "zero_one", out_of_bag=out_of_bag, weights="optimize")


@pytest.mark.parametrize(
    ("convex", "message"), [(False, "not declared convex"), (True, "declared convex, but")]
)
def test_certify_ensemble_rejects_nonconvex_loss(convex, message):
    # Both members score 0, and their average scores 1.
    loss = cb.losses.custom(lambda h, y: 1 - abs(h - y), convex=convex, range=(0, 1))
    members, out_of_bag = np.repeat([[-1.0], [1.0]], 500, axis=1), np.ones((2, 500), bool)
    with pytest.raises(cb.InputError, match=message):
        cb.certify_ensemble(members, np.zeros(500), loss, out_of_bag=out_of_bag)
