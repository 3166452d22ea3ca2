"""Compare slot allocation with a linear program, and check capacity prices under ties."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import costbound as cb

COST_MATRIX = np.array([[0.0, 20, 60], [9, 9, 0], [2, 2, 2], [1, 0, 9], [0.5, 6, 5]])
COSTS = cb.Costs.from_matrix(COST_MATRIX, rows="action")


def sample_probabilities(row_count, tied, seed=0):
    rng = np.random.default_rng(seed)
    if tied:
        return rng.multinomial(6, [0.6, 0.2, 0.2], row_count) / 6
    return rng.dirichlet([3, 1, 1], row_count)


def solve_min_total_risk(risks, limit):
    row_count, action_count = risks.shape
    limited_actions = sparse.coo_array(np.eye(action_count)[list(limit)])
    limit_constraints = sparse.kron(np.ones((1, row_count)), limited_actions)
    assignment_constraints = sparse.kron(sparse.eye_array(row_count), np.ones((1, action_count)))
    result = linprog(
        risks.ravel(),
        A_ub=limit_constraints,
        b_ub=list(limit.values()),
        A_eq=assignment_constraints,
        b_eq=np.ones(row_count),
    )
    return result.fun


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("row_count", "limit"),
    [
        (40, {2: 5}),
        (40, {2: 0}),
        (40, {2: 100}),
        (40, {2: 5, 3: 7}),
        (40, {4: 3, 2: 0, 3: 30}),
        (3000, {2: 900, 3: 700, 4: 600}),
    ],
)
def test_decide_with_limit_matches_linear_program(row_count, limit, tied):
    probabilities = sample_probabilities(row_count, tied)
    risks, decisions = probabilities @ COST_MATRIX.T, cb.decide(probabilities, COSTS, limit=limit)
    min_total_risk = solve_min_total_risk(risks, limit)
    assert all(
        (decisions.codes == action).sum() <= max_count for action, max_count in limit.items()
    )
    assert risks[np.arange(row_count), decisions.codes].sum() == pytest.approx(
        min_total_risk, rel=1e-10
    )
    for action in list(limit)[: 3 if row_count < 100 else 1]:
        saving = min_total_risk - solve_min_total_risk(risks, limit | {action: limit[action] + 1})
        assert decisions.slot_values[action] == pytest.approx(saving, abs=1e-7)


def test_decide_assigns_slots_to_rows_with_largest_savings():
    costs = cb.Costs(by_action={"pass": {0: 0, 1: "amount"}, "review": {0: 2, 1: 2}})
    # Reviewing saves 5, 50 and -1, and the second row has the lowest score.
    scores, data = np.array([0.7, 0.1, 0.5]), {"amount": [10, 520, 2]}
    assert cb.decide(scores, costs, data=data, limit={"review": 1}).codes.tolist() == [0, 1, 0]
    assert cb.decide(scores, costs, data=data, limit={"review": 3}).codes.tolist() == [1, 1, 0]


def fit_on_first_half(probabilities, costs, capacity):
    y, holdout = np.zeros(2 * len(probabilities), int), np.repeat([False, True], len(probabilities))
    return cb.fit(
        np.tile(probabilities, (2, 1)),
        y,
        costs,
        capacity=capacity,
        duplicates="independent",
        holdout=holdout,
        calibration=None,
    )


@pytest.mark.parametrize("offset", [0, 1e11])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    "capacity", [{2: 0.05}, {2: 0}, {2: 0.1, 3: 0.2}, {2: 0.1, 3: 0.1, 4: 0.3}]
)
def test_fit_prices_satisfy_capacity_on_fitting_rows(capacity, tied, offset):
    # Reverse the actions, so that a limited action has the lowest index and is selected in a tie.
    costs = cb.Costs.from_matrix(
        COST_MATRIX[::-1] + offset, rows="action", actions=range(4, -1, -1)
    )
    probabilities = sample_probabilities(2500, tied)
    actions = fit_on_first_half(probabilities, costs, capacity).decide(probabilities).actions
    for action, fraction in capacity.items():
        assert (actions == action).mean() <= fraction
        assert tied or offset or (actions == action).mean() >= fraction - 0.002


def test_fit_single_price_equals_savings_quantile():
    probabilities = sample_probabilities(200, tied=False)
    risks = probabilities @ COST_MATRIX.T
    savings = np.sort(np.delete(risks, 2, axis=1).min(axis=1) - risks[:, 2])
    assert fit_on_first_half(probabilities, COSTS, {2: 0.05}).prices[2] == pytest.approx(
        savings[-11]
    )
    assert fit_on_first_half(probabilities, COSTS, {2: 1}).prices[2] == 0


def test_fit_enforces_capacity_for_tied_action():
    costs = cb.Costs.from_matrix([[3, 0], [3, 9], [9, 0]], rows="action")
    probabilities = np.tile(np.eye(2), (20, 1))
    assert (
        fit_on_first_half(probabilities, costs, {0: 0.1}).decide(probabilities).codes == 0
    ).mean() <= 0.1
