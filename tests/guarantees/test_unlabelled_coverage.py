"""Simulated coverage of label plans and of transferred certificates."""

import numpy as np
import pytest

import costbound as cb
from tests.guarantees.coverage import assert_coverage
from tests.guarantees.population import (
    APPROVE,
    DECLINE,
    LABELS,
    SEGMENTS,
    THRESHOLD_ACTIONS,
    Scenario,
    get_scores,
)

CONFIDENCE = 0.8
CAUTIOUS_ACTIONS = np.where(SEGMENTS == 0, APPROVE, DECLINE)


def fit_uncalibrated_policy(scenario, rng):
    points, y, keywords = scenario.draw_rows(rng, 500)
    return cb.fit(
        get_scores(points), y, scenario.costs, calibration=None, confidence=CONFIDENCE, **keywords
    )


def label_planned_rows(scenario, policy, rng, *, is_comparison=False):
    """Plan on new rows. A third of the positive labels that were asked for never return."""
    points, keywords = scenario.draw_points(rng, 2000)
    keywords = {name: keywords[name] for name in ("data", "groups") if name in keywords}
    against = CAUTIOUS_ACTIONS[points] if is_comparison else None
    plan = policy.plan_labels(get_scores(points), 400, against=against, **keywords)
    points = points[plan.indices]
    is_lost = (LABELS[points] == 1) & (rng.random(len(points)) < 1 / 3)
    if "data" in keywords:
        keywords["data"] = {"amount": keywords["data"]["amount"][plan.indices]}
    if "groups" in keywords:
        keywords["groups"] = keywords["groups"][plan.indices]
    y = np.where(plan.selected & ~is_lost, LABELS[points], np.nan)
    return points, y, keywords | {"propensity": plan.propensity, "selected": plan.selected}


@pytest.mark.parametrize("scenario", [Scenario(has_amounts=True), Scenario(per="group")], ids=str)
def test_plan_then_certify_covers_true_cost(scenario):
    rng = np.random.default_rng(0)
    policy = fit_uncalibrated_policy(scenario, rng)
    true_cost, failure_count = scenario.compute_true_cost(THRESHOLD_ACTIONS), 0
    for _ in range(60):
        points, y, keywords = label_planned_rows(scenario, policy, rng)
        certificate = policy.certify(get_scores(points), y, diagnostics=False, **keywords)
        failure_count += certificate.upper < true_cost
    assert certificate.upper < 2 * true_cost
    assert_coverage(failure_count, 60, CONFIDENCE)


def test_plan_then_compare_covers_true_difference():
    rng, scenario = np.random.default_rng(1), Scenario()
    policy, failure_count = fit_uncalibrated_policy(scenario, rng), 0
    difference = scenario.compute_true_cost(THRESHOLD_ACTIONS)
    difference -= scenario.compute_true_cost(CAUTIOUS_ACTIONS)
    for _ in range(60):
        points, y, keywords = label_planned_rows(scenario, policy, rng, is_comparison=True)
        comparison = policy.compare(get_scores(points), y, CAUTIOUS_ACTIONS[points], **keywords)
        failure_count += not comparison.lower <= difference <= comparison.upper
    assert_coverage(failure_count, 60, CONFIDENCE)


@pytest.mark.parametrize(
    ("scenario", "run_count"),
    [
        (Scenario(), 100),
        (Scenario("propensity", per="group", has_amounts=True), 60),
        (Scenario(per="row"), 15),
    ],
    ids=lambda value: str(value) if isinstance(value, Scenario) else "",
)
def test_transfer_covers_true_cost_of_new_rule(scenario, run_count):
    # The new rule also approves a segment that is nearly all positive, so the worst case is tight.
    rng = np.random.default_rng(2)
    new_actions = np.where(SEGMENTS == 2, APPROVE, CAUTIOUS_ACTIONS)
    true_cost, failure_count = scenario.compute_true_cost(new_actions), 0
    for _ in range(run_count):
        points, y, keywords = scenario.draw_rows(rng, 5000)
        original = cb.certify(
            None, y, scenario.costs, actions=CAUTIOUS_ACTIONS[points], confidence=0.9, **keywords
        )
        points, keywords = scenario.draw_points(rng, 100)
        certificate = cb.transfer_certificate(
            original,
            new_actions[points],
            CAUTIOUS_ACTIONS[points],
            scenario.costs,
            data=keywords.get("data"),
            groups=keywords.get("groups"),
        )
        failure_count += certificate.upper < true_cost
    assert certificate.confidence == CONFIDENCE
    assert_coverage(failure_count, run_count, CONFIDENCE)
