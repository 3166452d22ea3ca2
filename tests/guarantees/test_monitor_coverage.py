"""The false alarm rate and the detection delay of `Monitor`."""

import numpy as np
import pytest
from scipy import stats

import costbound as cb
from tests.guarantees.coverage import assert_coverage

ALPHA = 0.05
RUN_COUNT = 200


def make_single_action_costs(positive_cost, ranges=None):
    return cb.Costs.from_matrix([[0, positive_cost]], rows="action", ranges=ranges)


def update_monitor(monitor, y, **options):
    return monitor.update(np.zeros(len(y), int), y, **options)


@pytest.mark.parametrize("order", ["random", "ascending", "descending"])
@pytest.mark.parametrize("positive_rate", [0.01, 0.4])
def test_monitor_controls_false_alarms_at_cost_limit(positive_rate, order):
    rng = np.random.default_rng(0)
    alarm_count = 0
    for _ in range(RUN_COUNT):
        monitor = cb.Monitor(make_single_action_costs(1 / positive_rate), 1, ALPHA)
        for y in rng.random((3, 1000)) < positive_rate:
            orderings = {"random": y, "ascending": np.sort(y), "descending": ~np.sort(~y)}
            update_monitor(monitor, orderings[order])
        alarm_count += monitor.alarm
    assert_coverage(alarm_count, RUN_COUNT, 1 - ALPHA)


def test_monitor_exact_false_alarm_probability_in_one_batch_is_at_most_alpha():
    # A shuffle seeded from the batch fails this: for some costs, a likely count always alarms.
    positive_counts = range(7)
    for row_count in range(20, 220):
        # With a positive rate of 1 / row_count, the expected cost equals the limit.
        costs = make_single_action_costs(row_count)
        batches = [np.arange(row_count) < count for count in positive_counts]
        alarms = [update_monitor(cb.Monitor(costs, 1), y).alarm for y in batches]
        count_probabilities = stats.binom.pmf(positive_counts, row_count, 1 / row_count)
        no_alarm_probability = count_probabilities @ np.logical_not(alarms)
        assert 1 - no_alarm_probability <= ALPHA


def test_monitor_controls_false_alarms_with_single_row_updates():
    rng = np.random.default_rng(1)
    alarm_count = 0
    for _ in range(RUN_COUNT):
        monitor = cb.Monitor(make_single_action_costs(10), 1, ALPHA)
        batches = rng.random((50, 1)) < 0.1
        alarm_count += any(update_monitor(monitor, y).alarm for y in batches)
    assert_coverage(alarm_count, RUN_COUNT, 1 - ALPHA)


@pytest.mark.parametrize("grouped", [False, True], ids=["rows", "groups"])
def test_monitor_controls_false_alarms_with_per_row_costs(grouped):
    rng = np.random.default_rng(2)
    groups = np.arange(50).repeat(100) if grouped else np.arange(5000)
    alarm_count = 0
    for _ in range(RUN_COUNT):
        monitor = cb.Monitor(make_single_action_costs("x", {"x": (0, 10)}), 1, ALPHA)
        for batch in range(3):
            y = rng.random(5000)[groups] < 0.2
            data = {"x": rng.uniform(0, 10, 5000)[groups]}
            options = {"groups": groups + 50 * batch, "per": "group"} if grouped else {}
            update_monitor(monitor, y, data=data, **options)
        alarm_count += monitor.alarm
    assert_coverage(alarm_count, RUN_COUNT, 1 - ALPHA)


def test_monitor_detects_cost_increase_within_3000_rows():
    # A positive row costs 100 times the limit. After 20,000 rows, the mean cost rises from 0.8 to
    # 3 times the limit.
    rng = np.random.default_rng(3)
    detection_count = 0
    for _ in range(200):
        monitor = cb.Monitor(make_single_action_costs(100), 1, ALPHA)
        update_monitor(monitor, rng.random(20_000) < 0.008)
        if not monitor.alarm:
            batches = rng.random((3, 1000)) < 0.03
            detection_count += any(update_monitor(monitor, y).alarm for y in batches)
    assert detection_count >= 190
