"""Simulated coverage of certificates and comparisons when labels are missing."""

import numpy as np
import pytest

import costbound as cb
from tests.guarantees.coverage import assert_coverage
from tests.guarantees.population import (
    APPROVE,
    DECLINE,
    SEGMENTS,
    THRESHOLD_ACTIONS,
    Scenario,
    get_scores,
)

CONFIDENCE = 0.8


def get_run_count(scenario, run_count):
    """A bound per row from groups takes about five times as long as the others."""
    return run_count // 4 if scenario.per == "row" else run_count


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario("worst-case"),
        Scenario("worst-case", per="row", has_amounts=True),
        Scenario("propensity"),
        Scenario("propensity", 1e-4),
        Scenario("propensity", 0, has_amounts=True),
        Scenario("propensity", per="group"),
        Scenario("propensity", 1e-4, per="row"),
        Scenario("selected"),
        Scenario("selected", 0, per="group", has_amounts=True),
    ],
    ids=str,
)
def test_certify_covers_true_cost_with_missing_labels(scenario):
    rng = np.random.default_rng(0)
    run_count, failure_count = get_run_count(scenario, 120), 0
    # At these scores and amounts, the cheapest action is that of the threshold rule.
    true_cost = scenario.compute_true_cost(THRESHOLD_ACTIONS)
    for _ in range(run_count):
        points, y, keywords = scenario.draw_rows(rng, 1500)
        certificate = cb.certify(
            get_scores(points),
            y,
            scenario.costs,
            confidence=CONFIDENCE,
            diagnostics=False,
            **keywords,
        )
        failure_count += certificate.upper < true_cost
    assert certificate.upper < 1.6 * true_cost
    assert_coverage(failure_count, run_count, CONFIDENCE)


@pytest.mark.parametrize(
    "scenario",
    [Scenario("worst-case", per="group"), Scenario("propensity", 0), Scenario("selected", 1e-4)],
    ids=str,
)
def test_certify_covers_true_cost_of_given_actions_with_missing_labels(scenario):
    rng = np.random.default_rng(1)
    true_cost, failure_count = scenario.compute_true_cost(THRESHOLD_ACTIONS), 0
    for _ in range(100):
        points, y, keywords = scenario.draw_rows(rng, 1500)
        actions = THRESHOLD_ACTIONS[points]
        certificate = cb.certify(
            None, y, scenario.costs, actions=actions, confidence=CONFIDENCE, **keywords
        )
        failure_count += certificate.upper < true_cost
    assert_coverage(failure_count, 100, CONFIDENCE)


def test_certify_covers_true_cost_when_few_costly_rows_are_drawn():
    # Every row is costly or not independently of its score, and one positive label is expected.
    rng = np.random.default_rng(2)
    costs, failure_count = Scenario().costs, 0
    scores, propensities = np.full(500, 1e-6), np.full(500, 0.02)
    for _ in range(120):
        y = np.where(rng.random(500) < 0.02, rng.random(500) < 0.1, np.nan)
        certificate = cb.certify(
            scores, y, costs, propensity=propensities, confidence=CONFIDENCE, diagnostics=False
        )
        failure_count += certificate.upper < 1
    assert_coverage(failure_count, 120, CONFIDENCE)


def test_certify_covers_true_cost_of_sorted_rows_with_propensities():
    # A pilot at fixed positions could always leave out the last row, which is the most costly.
    rng = np.random.default_rng(3)
    costs, failure_count = Scenario().costs, 0
    for _ in range(120):
        y = np.sort(rng.random(35) < 0.05).astype(int)
        certificate = cb.certify(
            np.sort(rng.uniform(0, 0.05, 35)),
            y,
            costs,
            propensity=np.ones(35),
            confidence=CONFIDENCE,
            diagnostics=False,
        )
        failure_count += certificate.upper < 0.5
    assert_coverage(failure_count, 120, CONFIDENCE)


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario("worst-case"),
        Scenario("propensity"),
        Scenario("propensity", 0, per="row"),
        Scenario("selected", 1e-4, per="group", has_amounts=True),
    ],
    ids=str,
)
@pytest.mark.parametrize("side", ["lower", "upper"])
def test_compare_covers_true_difference_with_missing_labels(scenario, side):
    rng = np.random.default_rng(4)
    # The hidden labels favour the rule that declines, so the order sets which side is tight.
    cautious_actions = np.where(SEGMENTS == 0, APPROVE, DECLINE)
    actions, baseline_actions = THRESHOLD_ACTIONS, cautious_actions
    if side == "lower":
        actions, baseline_actions = baseline_actions, actions
    difference = scenario.compute_true_cost(actions) - scenario.compute_true_cost(baseline_actions)
    run_count, low_count, high_count = get_run_count(scenario, 80), 0, 0
    for _ in range(run_count):
        points, y, keywords = scenario.draw_rows(rng, 1500)
        comparison = cb.compare(
            actions[points], baseline_actions[points], y, scenario.costs, confidence=0.6, **keywords
        )
        low_count += comparison.upper < difference
        high_count += comparison.lower > difference
    assert_coverage(low_count, run_count, 0.8)
    assert_coverage(high_count, run_count, 0.8)


@pytest.mark.parametrize(
    ("scenario", "capacity", "run_count"),
    [
        (Scenario("worst-case"), None, 50),
        (Scenario("propensity", 1e-4), None, 50),
        (Scenario("propensity", 0, has_amounts=True), {DECLINE: 0.2}, 50),
        (Scenario("selected", per="group"), {DECLINE: 0.2}, 50),
        (Scenario("propensity", 0, per="row", has_amounts=True), {DECLINE: 0.2}, 10),
    ],
    ids=lambda value: str(value) if isinstance(value, Scenario) else "",
)
def test_fit_covers_true_cost_and_action_rate_with_missing_labels(scenario, capacity, run_count):
    rng = np.random.default_rng(5)
    cost_failure_count = rate_failure_count = 0
    for _ in range(run_count):
        points, y, keywords = scenario.draw_rows(rng, 2000)
        policy = cb.fit(
            get_scores(points),
            y,
            scenario.costs,
            capacity=capacity,
            confidence=CONFIDENCE,
            **keywords,
        )
        actions, certificate = scenario.decide_points(policy), policy.certificate
        cost_failure_count += certificate.upper < scenario.compute_true_cost(actions)
        if capacity:
            true_rate = scenario.compute_mean(actions == DECLINE)
            rate_failure_count += certificate.share_bounds[DECLINE] < true_rate
    assert_coverage(cost_failure_count, run_count, CONFIDENCE)
    assert_coverage(rate_failure_count, run_count, CONFIDENCE)
