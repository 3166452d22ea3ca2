"""`decompose` (Gibbs risk, ensemble risk and Jensen gap) for every loss, and `transfer`."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import costbound as cb

hypothesis_settings = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def compute_pinball_loss(prediction, y):
    residual = y - prediction
    return np.where(residual > 0, 0.9 * residual, -0.1 * residual)


def compute_huber_loss(prediction, y):
    error = abs(prediction - y)
    return np.where(error < 2, error**2 / 2, 2 * error - 2)


NUMERIC_LOSSES = {
    "squared": lambda prediction, y: (prediction - y) ** 2,
    "absolute": lambda prediction, y: abs(prediction - y),
    "pinball:0.9": compute_pinball_loss,
    "huber:2": compute_huber_loss,
    "hinge": lambda prediction, y: np.maximum(0, 1 - prediction * y),
}
COST_MATRIX = np.array([[0, 4, 10], [3, 0, 6], [8, 5, 0], [2, 2, 2]])
PROBABILISTIC_LOSSES = [
    ("log", True, lambda probabilities, y: -np.log(probabilities[np.arange(len(y)), y])),
    ("brier", True, lambda probabilities, y: ((probabilities - np.eye(3)[y]) ** 2).sum(axis=1)),
    ("zero_one", False, lambda probabilities, y: probabilities.argmax(axis=1) != y),
    (
        cb.Costs.from_matrix(COST_MATRIX, rows="action"),
        False,
        lambda probabilities, y: COST_MATRIX[(probabilities @ COST_MATRIX.T).argmin(axis=1), y],
    ),
]


@pytest.mark.parametrize(
    ("members", "y", "loss", "expected"),
    [
        ([[0], [2]], [1], "squared", (1, 0, 1, 1)),
        ([[0, 0], [2, 2]], [0, 2], "squared", (2, 1, 1, 1)),
        ([[1], [5]], [3], "squared", (4, 0, 4, 4)),
        ([[-2], [2]], [1], "absolute", (2, 1, 1, None)),
        ([[[0.8, 0.2]], [[0.2, 0.8]]], [1], "log", (0.9163, 0.6931, 0.2231, None)),
    ],
)
def test_decompose_matches_hand_calculation(members, y, loss, expected):
    result = cb.decompose(members, y, loss)
    actual = (result.gibbs, result.averaged, result.gap, result.variance)
    assert actual == pytest.approx(expected, abs=5e-5)
    assert result.jensen


def test_decompose_allows_vote_risk_above_gibbs_risk():
    result = cb.decompose([[1], [0]], [0], "zero_one", weights=[0.6, 0.4], votes=True)
    assert (result.gibbs, result.averaged, result.jensen) == (pytest.approx(0.6), 1, False)


@pytest.mark.parametrize("name", NUMERIC_LOSSES)
@hypothesis_settings
@given(
    arrays(float, (3, 4), elements=st.floats(-50, 50)),
    arrays(int, 4, elements=st.sampled_from([-1, 1])),
    arrays(float, 3, elements=st.floats(0.01, 1)),
)
def test_decompose_matches_numeric_loss_formulas_and_jensen_inequality(name, members, y, weights):
    result = cb.decompose(members, y, name, weights=weights)
    weights = weights / weights.sum()
    risks = NUMERIC_LOSSES[name](members, y).mean(axis=1)
    averaged = NUMERIC_LOSSES[name](weights @ members, y).mean()
    np.testing.assert_allclose(result.member_risks, risks, atol=1e-10)
    gibbs_risk = weights @ risks
    expected = (gibbs_risk, averaged, gibbs_risk - averaged)
    assert (result.gibbs, result.averaged, result.gap) == pytest.approx(expected, abs=1e-9)
    assert result.averaged <= result.gibbs
    if name == "squared":
        deviations = members - weights @ members
        variance = (weights @ deviations**2).mean()
        assert result.variance == pytest.approx(variance, abs=1e-9)


@pytest.mark.parametrize(("loss", "convex", "formula"), PROBABILISTIC_LOSSES)
def test_decompose_matches_probabilistic_loss_formulas(loss, convex, formula):
    rng = np.random.default_rng(0)
    members = rng.dirichlet(np.ones(3), (4, 200))
    y = rng.integers(3, size=200)
    weights = np.array([0.1, 0.2, 0.3, 0.4])
    result = cb.decompose(members, y, loss, weights=weights)
    mean = np.tensordot(weights, members, 1)
    member_risks = [formula(member, y).mean() for member in members]
    np.testing.assert_allclose(result.member_risks, member_risks)
    assert result.averaged == pytest.approx(formula(mean, y).mean())
    assert result.jensen == convex
    squared_distances = ((members - mean) ** 2).sum(axis=2)
    variance = weights @ squared_distances.mean(axis=1)
    assert result.variance == (pytest.approx(variance) if loss == "brier" else None)


def test_decompose_sums_loss_over_outcome_dimensions():
    result = cb.decompose(np.array([[[0.0, 0.0]], [[2.0, 4.0]]]), np.array([[1.0, 1.0]]), "squared")
    assert (result.gibbs, result.averaged, result.variance) == (6, 1, 5)


def test_decompose_reports_infinite_risk_with_undefined_gap():
    members = [[[1.0, 0.0]], [[0.5, 0.5]]]
    result = cb.decompose(members, [1], "log")
    assert (result.gibbs, result.averaged, result.gap) == (
        math.inf,
        pytest.approx(math.log(4)),
        None,
    )
    all_infinite = cb.decompose([members[0]] * 2, [1], "log")
    assert (all_infinite.gibbs, all_infinite.averaged, all_infinite.gap) == (
        math.inf,
        math.inf,
        None,
    )
    assert "undefined" in str(all_infinite)
    zero_weighted = cb.decompose(members, [1], "log", weights=[0, 1])
    assert (zero_weighted.gibbs, zero_weighted.gap) == pytest.approx((math.log(2), 0))


@pytest.mark.parametrize("outcome", [1e9, 0.0])
def test_decompose_is_accurate_with_large_offset(outcome):
    members = 1e9 + np.random.default_rng(0).normal(size=(3, 20))
    exact_members = np.array([[Fraction(value) for value in member] for member in members.tolist()])
    mean = exact_members.sum(axis=0) / 3
    result = cb.decompose(members, np.full(20, outcome), "squared")
    variance = ((exact_members - mean) ** 2).sum() / 60
    assert result.variance == pytest.approx(float(variance), rel=1e-12)
    averaged = ((mean - Fraction(outcome)) ** 2).sum() / 20
    assert result.averaged == pytest.approx(float(averaged), rel=1e-12)


def test_decompose_accumulates_float32_members_in_float64():
    members = (1000 + np.random.default_rng(0).normal(size=(3, 300_000))).astype(np.float32)
    result = cb.decompose(members, np.full(300_000, 1000, np.float32), "squared")
    assert result.variance == pytest.approx(members.astype(float).var(axis=0).mean(), rel=1e-11)


def test_decompose_applies_jensen_to_custom_loss_only_if_declared_convex():
    def compute_quartic_loss(predictions, y):
        return (predictions - y) ** 4

    undeclared = cb.decompose([[0], [4]], [1], compute_quartic_loss)
    assert (undeclared.gibbs, undeclared.averaged, undeclared.jensen) == (41, 1, False)
    assert cb.decompose([[0], [4]], [1], compute_quartic_loss, convex=True).jensen
    identical_members = np.tile(1e9 + np.random.default_rng(0).random(50), (7, 1))
    assert cb.decompose(
        identical_members, np.full(50, 1e9), compute_quartic_loss, convex=True
    ).jensen


def test_decompose_passes_probabilities_and_class_indices_to_custom_loss():
    def compute_linear_loss(probabilities, y):
        return 1 - probabilities[np.arange(len(y)), y]

    result = cb.decompose([[[0.8, 0.2]], [[0.4, 0.6]]], [1], compute_linear_loss)
    np.testing.assert_allclose(result.member_risks, [0.8, 0.4])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda prediction, y: np.sqrt(abs(prediction - y)), "declared convex"),
        (lambda prediction, y: abs(prediction - y).mean(), "one number for each row"),
        (lambda prediction, y: prediction * np.nan, "NaN"),
    ],
)
def test_decompose_rejects_invalid_custom_loss(function, message):
    with pytest.raises(cb.InputError, match=message):
        cb.decompose([[0], [4]], [0], function, convex=True)


def test_transfer_preserves_bound_and_requires_convex_loss():
    assert cb.transfer(0.3, "squared") == 0.3
    assert cb.transfer(0.3, lambda prediction, y: abs(prediction - y), convex=True) == 0.3
    for loss in ("zero_one", cb.Costs.zero_one(2), lambda prediction, y: abs(prediction - y)):
        with pytest.raises(cb.InputError, match="not convex"):
            cb.transfer(0.3, loss)
    with pytest.raises(cb.InputError, match="Pass a number"):
        cb.transfer(math.nan, "squared")


def test_transfer_preserves_confidence_and_assumptions():
    gibbs_certificate = cb.Certificate(
        0.3, 0.2, 0.9, 50, "PAC-Bayes", (0, 1), "The Gibbs risk.", ("Own.",)
    )
    transferred = cb.transfer(gibbs_certificate, "absolute")
    assert (transferred.upper, transferred.confidence, transferred.assumptions) == (
        0.3,
        0.9,
        ("Own.",),
    )
    assert "Jensen" in transferred.covers


@pytest.mark.parametrize("certified_loss", ["brier", "zero_one"])
def test_transfer_rejects_certificate_for_different_loss(certified_loss):
    certificate = cb.certify(np.array([[0.9, 0.1]] * 5), [0] * 5, certified_loss)
    with pytest.raises(cb.InputError, match="implies nothing about"):
        cb.transfer(certificate, "log")
