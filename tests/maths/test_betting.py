"""Compare the monitor's wealth with a row-by-row implementation of the recursion."""

from itertools import permutations

import numpy as np
import pytest

import costbound as cb
from costbound.maths.betting import advance_wealth, compute_log_rates


def update_wealth(wealth, step_count, excesses, counts, threshold):
    log_rates = compute_log_rates(excesses, counts)
    return advance_wealth(wealth, step_count, log_rates, int(counts.sum()), threshold)


def run_recursion(excesses, threshold, step_count=0, wealth=0.0):
    bet_fractions = 0.5 ** np.arange(1, 25)
    for row_count, excess in enumerate(excesses, 1):
        t = step_count + row_count
        wealth = (wealth + 1 / (t * (t + 1))) * (1 + bet_fractions * excess)
        if wealth.mean() >= threshold:
            return wealth, row_count
    return wealth, None


@pytest.mark.parametrize("row_count", [1, 2, 5, 17, 100, 3001])
@pytest.mark.parametrize("excess", [-1, -0.01, 0, 0.3, 1e30])
@pytest.mark.parametrize("step_count", [0, 12_345])
def test_update_wealth_matches_recursion_for_constant_costs(row_count, excess, step_count):
    initial_wealth = np.full(24, 0.5 if step_count else 0.0)
    wealth, alarm_row = update_wealth(
        initial_wealth, step_count, np.array([excess]), np.array([row_count]), 20
    )
    expected, expected_alarm_row = run_recursion(
        [excess] * row_count, 20, step_count, initial_wealth
    )
    assert alarm_row == expected_alarm_row
    np.testing.assert_allclose(wealth, expected, rtol=1e-10)


def test_update_wealth_is_at_most_the_mean_over_row_orders():
    excesses, initial_wealth = np.array([-1, -0.5, 0.2, 3, 9]), np.full(24, 0.3)
    wealth, _ = update_wealth(initial_wealth, 2, excesses, np.ones(5, int), np.inf)
    wealth_by_order = np.array(
        [run_recursion(order, np.inf, 2, initial_wealth)[0] for order in permutations(excesses)]
    )
    assert (wealth <= wealth_by_order.mean(axis=0) * (1 + 1e-13)).all()
    np.testing.assert_allclose(wealth, np.exp(np.log(wealth_by_order).mean(axis=0)), rtol=0.1)


def test_update_wealth_is_independent_of_batch_size():
    excess, wealth = np.array([1e-7]), np.zeros(24)
    single_batch_wealth, _ = update_wealth(wealth, 0, excess, np.array([3_000_000]), 20)
    for step_count in range(0, 3_000_000, 750_000):
        wealth, _ = update_wealth(wealth, step_count, excess, np.array([750_000]), 20)
    np.testing.assert_allclose(single_batch_wealth, wealth, rtol=1e-10)


def test_monitor_matches_recursion_for_single_row_updates():
    matrix = np.array([[-1.0, 9.0], [2.0, 0.0]])
    monitor = cb.Monitor(cb.Costs.from_matrix(matrix, rows="action"), 1.5, alpha=0.01)
    actions, y = np.random.default_rng(0).integers(2, size=(2, 300))
    for action, label in zip(actions, y, strict=True):
        monitor.update([action], [label])
    wealth, alarm_row = run_recursion((matrix[actions, y] - 1.5) / 2.5, 100)
    assert alarm_row is not None
    assert (monitor.alarm_at, monitor.evidence) == (alarm_row, pytest.approx(wealth.mean()))


def test_monitor_counts_a_group_as_one_step_at_its_mean_cost():
    monitor = cb.Monitor(cb.Costs.zero_one(2), 0.5)
    monitor.update([0] * 4, [1, 1, 1, 0], per="group", groups=["a"] * 4).update(
        [0], [0], groups=["b"]
    )
    assert monitor.evidence == pytest.approx(run_recursion([0.5, -1], 20)[0].mean())


def test_monitor_rounding_does_not_increase_wealth():
    costs = cb.Costs(by_action={"pay": {0: "x", 1: 0}}, ranges={"x": (0, 1)})
    x = 0.75 + np.linspace(1e-4, 1.001e-4, 5000)
    monitor = cb.Monitor(costs, 0.7502).update(["pay"] * 5000, [0] * 5000, data={"x": x})
    assert 0 < monitor.evidence <= run_recursion(np.full(5000, x.max() / 0.7502 - 1), 20)[0].mean()
