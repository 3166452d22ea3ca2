"""The false alarm rate and the power of `Monitor`, with some labels or none."""

import numpy as np
import pytest

import costbound as cb
from tests.guarantees.coverage import assert_coverage
from tests.guarantees.population import THRESHOLD_ACTIONS, Scenario, get_scores

ALPHA = 0.05


def count_alarms(scenario, max_cost, run_count):
    rng, alarm_count = np.random.default_rng(0), 0
    for _ in range(run_count):
        monitor = cb.Monitor(scenario.costs, max_cost, ALPHA)
        for _ in range(2):
            points, y, keywords = scenario.draw_rows(rng, 5000)
            monitor.update(THRESHOLD_ACTIONS[points], y, **keywords)
        alarm_count += monitor.alarm
    return alarm_count


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario("worst-case", hidden_label=0),
        Scenario("worst-case", per="row", has_amounts=True, hidden_label=0),
        Scenario("propensity"),
        Scenario("propensity", per="row"),
        Scenario("propensity", 1e-4, per="group", has_amounts=True),
        Scenario("selected", hidden_label=0),
    ],
    ids=str,
)
def test_monitor_controls_false_alarms_with_missing_labels(scenario):
    true_cost = scenario.compute_true_cost(THRESHOLD_ACTIONS)
    assert_coverage(count_alarms(scenario, true_cost, 30), 30, 1 - ALPHA)
    assert count_alarms(scenario, true_cost / 3, 3) == 3


def test_monitor_controls_false_alarms_on_sorted_batches_with_propensities():
    # A pilot at fixed positions would leave out the cheapest row of every batch of 12.
    rng, alarm_count = np.random.default_rng(1), 0
    costs = cb.Costs.from_matrix([[0, 1]], rows="action")
    for _ in range(4):
        monitor = cb.Monitor(costs, 0.5, ALPHA)
        for _ in range(250):
            y = (np.arange(12) < rng.binomial(12, 0.5)).astype(int)
            monitor.update(np.zeros(12, int), y, propensity=np.ones(12), duplicates="independent")
        alarm_count += monitor.alarm
    assert_coverage(alarm_count, 4, 1 - ALPHA)


@pytest.mark.parametrize(
    ("scenario", "run_count"),
    [(Scenario(), 60), (Scenario("propensity", per="group"), 30), (Scenario(per="row"), 8)],
    ids=lambda value: str(value) if isinstance(value, Scenario) else "",
)
def test_monitor_controls_false_alarms_without_labels(scenario, run_count):
    # Far more rows are monitored than certified, which exposes the certified rates' own error.
    rng, alarm_count = np.random.default_rng(2), 0
    for _ in range(run_count):
        points, y, keywords = scenario.draw_rows(rng, 300)
        policy = cb.fit(get_scores(points), y, scenario.costs, calibration=None, **keywords)
        points, keywords = scenario.draw_points(rng, 20_000)
        monitor = cb.Monitor(scenario.costs, 5, ALPHA)
        alarm_count += monitor.observe(policy, get_scores(points), **keywords).alarm
    assert_coverage(alarm_count, run_count, 1 - ALPHA)


@pytest.mark.parametrize(("shift", "direction"), [(0.4, "higher"), (-0.4, "lower")])
def test_monitor_detects_score_shift_without_labels_within_3000_rows(shift, direction):
    def draw_scores(row_count, mean):
        return 1 / (1 + np.exp(-rng.normal(mean, 1, row_count)))

    rng, costs = np.random.default_rng(3), Scenario().costs
    scores = draw_scores(6000, -3)
    policy = cb.fit(scores, (rng.random(6000) < scores).astype(int), costs, calibration=None)
    for _ in range(10):
        monitor = cb.Monitor(costs, 5, ALPHA).observe(policy, draw_scores(3000, -3))
        assert not monitor.alarm
        monitor.observe(policy, draw_scores(3000, -3 + shift))
        assert monitor.alarm
        assert {f"the predicted cost is {direction}", f"the rate of 1 is {direction}"} & set(
            monitor.changes
        )
