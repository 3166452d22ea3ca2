"""Property tests of regret bounds, and the stability radius compared with a linear program."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linprog

import costbound as cb
from costbound.maths.out_of_bag import compute_surrogate
from costbound.maths.sensitivity import compute_pairwise_span

property_settings = settings(max_examples=60, derandomize=True, deadline=None, database=None)
# Small integers make ties and exact zeros common.
cost_matrices = arrays(float, (4, 3), elements=st.integers(-5, 12), fill=st.nothing())
probability_arrays = (
    arrays(float, (5, 3), elements=st.integers(0, 6), fill=st.nothing())
    .map(lambda counts: counts + (counts.sum(axis=1, keepdims=True) == 0))
    .map(lambda counts: counts / counts.sum(axis=1, keepdims=True))
)
COST_MATRIX = np.array([[0.0, 4, 10], [3, 0, 6], [8, 5, 0], [2, 2, 2]])


def make_costs(matrix):
    return cb.Costs.from_matrix(matrix, rows="action")


def test_explain_matches_reference_values():
    explanation = cb.explain([[0.7, 0.2, 0.1]], make_costs(COST_MATRIX))
    assert explanation.codes.tolist() == [0]
    assert compute_pairwise_span(np.array(COST_MATRIX)) == 18
    np.testing.assert_allclose(explanation.risks, [[1.8, 2.7, 6.6, 2]])
    np.testing.assert_allclose([explanation.margin, explanation.radius], [[0.2], [0.02]])
    worst_regrets = [explanation.worst_regret(tv)[0] for tv in (0.01, 0.1, 0.25, 0.8)]
    np.testing.assert_allclose(worst_regrets, [0, 0.8, 2.3, 8.9], atol=1e-12)


@property_settings
@given(cost_matrices, probability_arrays, probability_arrays)
def test_regret_is_at_most_each_bound(matrix, estimate, truth):
    costs = make_costs(matrix)
    regret, risks = cb.regret(estimate, truth, costs), truth @ matrix.T
    excess = risks[np.arange(5), cb.decide(estimate, costs).codes] - risks.min(axis=1)
    errors, span = abs(estimate - truth), np.ptp(matrix)
    pairwise_span = max(np.ptp(a - b) for a in matrix for b in matrix)
    l1, max_error = errors.sum(axis=1).mean(), errors.max(axis=1).mean()
    ascending_bounds = [
        regret.excess,
        regret.pairwise_bound,
        regret.range_bound,
        regret.coordinate_bound,
    ]
    assert ascending_bounds == pytest.approx(
        [excess.mean(), pairwise_span * l1 / 2, span * l1, span * 3 * max_error], abs=1e-12
    )
    assert (np.diff(ascending_bounds) >= -1e-9 * span).all()
    assert (excess <= pairwise_span * errors.sum(axis=1) / 2 + 1e-9 * span).all()
    risk_errors = abs(cb.explain(estimate, costs).risks - risks).max(axis=1)
    assert (risk_errors <= span * errors.sum(axis=1) / 2 + 1e-12).all()


@property_settings
@given(cost_matrices, probability_arrays, probability_arrays, st.sampled_from([-1e9, -3, 1e12]))
def test_decide_regret_and_radius_are_invariant_to_cost_offset(matrix, estimate, truth, constant):
    original, shifted = make_costs(matrix), make_costs(matrix + constant)
    assert (
        cb.decide(estimate, original).codes.tolist() == cb.decide(estimate, shifted).codes.tolist()
    )
    assert cb.regret(estimate, truth, original) == cb.regret(estimate, truth, shifted)
    np.testing.assert_equal(
        cb.explain(estimate, original).radius, cb.explain(estimate, shifted).radius
    )


@property_settings
@given(probability_arrays, probability_arrays)
def test_explain_returns_first_action_and_zero_regret_for_equal_costs(estimate, truth):
    costs = make_costs(np.full((4, 3), 7.0))
    explanation = cb.explain(estimate, costs)
    assert not explanation.codes.any()
    assert (explanation.radius == 1).all()
    assert not explanation.worst_regret(1).any()
    assert cb.regret(estimate, truth, costs) == cb.Regret(0, 0, 0, 0)


def test_decide_tie_tolerance_ignores_prohibitive_action():
    assert cb.decide([[0.49, 0.51]], make_costs([[0, 1], [1, 0], [1e12, 1e12]])).codes[0] == 1


def solve_worst_regret(matrix, probabilities, action, tv):
    """The variables are the mass added to each class, then the mass removed from it."""
    signs = np.repeat([1.0, -1.0], len(probabilities))
    variable_bounds = [(0, None)] * len(probabilities) + [(0, mass) for mass in probabilities]
    regrets = []
    for gap in matrix[action] - matrix:
        objective = -np.tile(gap, 2) * signs
        result = linprog(objective, [signs.clip(0)], [tv], [signs], [0], bounds=variable_bounds)
        regrets.append(gap @ probabilities - result.fun)
    return max(regrets)


@pytest.mark.parametrize("seed", range(12))
def test_explain_radius_and_worst_regret_match_linear_program(seed):
    rng = np.random.default_rng(seed)
    constant, slope = rng.integers(0, 9, (2, 3, 4))
    slope *= seed % 2
    cells = [
        [f"{c} + {s}*x" if s else int(c) for c, s in zip(*row, strict=True)]
        for row in zip(constant, slope, strict=True)
    ]
    probabilities, x = rng.multinomial(10, np.full(4, 0.25), 2) / 10, rng.uniform(-2, 2, 2)
    explanation = cb.explain(probabilities, make_costs(cells), data={"x": x} if seed % 2 else None)
    for row, (action, radius) in enumerate(zip(explanation.codes, explanation.radius, strict=True)):
        arguments = (constant + slope * x[row], probabilities[row], action)
        for tv in (0.1, 0.7):
            expected = solve_worst_regret(*arguments, tv)
            assert explanation.worst_regret(tv)[row] == pytest.approx(expected, abs=1e-9)
        assert solve_worst_regret(*arguments, radius) <= 1e-9
        assert radius == 1 or solve_worst_regret(*arguments, radius + 1e-5) > 1e-9


@property_settings
@given(cost_matrices, probability_arrays)
def test_compute_surrogate_bounds_the_cost_of_every_row(matrix, members):
    min_costs, linear, quadratic, slack = compute_surrogate(matrix)
    for weights in (np.full(5, 0.2), *np.eye(5)[:3]):
        realized_costs = matrix[
            cb.decide(members[:, None], make_costs(matrix), weights=weights).codes[0]
        ]
        for label, one_hot in enumerate(np.eye(3)):
            order_one_losses = min_costs[label] + linear[label] * (1 - members[:, label])
            order_two_losses = (
                min_costs[label] + quadratic[label] * (members - one_hot) @ (members - one_hot).T
            )
            assert realized_costs[label] <= weights @ order_one_losses + slack + 1e-12
            assert realized_costs[label] <= weights @ order_two_losses @ weights + slack + 1e-12
            assert min_costs[label] - 1e-12 <= order_two_losses.min()
            assert order_two_losses.max() <= min_costs[label] + 2 * quadratic[label] + 1e-12
