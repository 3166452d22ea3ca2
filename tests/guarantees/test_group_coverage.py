"""The cost per row, when rows come in groups of unequal size."""

import numpy as np
import pytest
from scipy import optimize, stats

import costbound as cb
from tests.guarantees.coverage import assert_coverage

CONFIDENCE = 0.8
RUN_COUNT = 200
COSTS = cb.Costs.from_matrix([[0, 100], [3, 3]], rows="action", actions=["approve", "review"])
# 1% of cards make 30 fraudulent payments. The others make one payment, 1% of them fraudulent.
COST_PER_ROW = 100 * (0.01 * 30 + 0.99 * 0.01) / (0.01 * 30 + 0.99)


def draw_payments(rng, card_count):
    is_stolen = rng.random(card_count) < 0.01
    cards = np.arange(card_count).repeat(np.where(is_stolen, 30, 1))
    return cards, is_stolen[cards] | (rng.random(len(cards)) < 0.01)


def certify_approvals(cards, y, **options):
    return cb.certify(None, y, COSTS, actions=np.full(len(y), "approve"), groups=cards, **options)


@pytest.mark.parametrize("method", ["gaffke", "hoeffding"])
@pytest.mark.parametrize("card_count", [50, 2000])
def test_certify_covers_cost_per_row(card_count, method):
    rng = np.random.default_rng(0)
    options = {"max_group_size": 30, "confidence": CONFIDENCE, "method": method}
    bounds = [
        certify_approvals(*draw_payments(rng, card_count), **options).upper
        for _ in range(RUN_COUNT)
    ]
    assert_coverage(np.sum(np.array(bounds) < COST_PER_ROW), RUN_COUNT, CONFIDENCE)


def test_fit_covers_cost_and_action_rate_per_row():
    rng = np.random.default_rng(1)
    cost_failure_count = rate_failure_count = 0
    for _ in range(RUN_COUNT):
        cards, y = draw_payments(rng, 1000)
        # Uncalibrated, a score of 0.01 is approved, and a limit that never binds bounds its rate.
        policy = cb.fit(
            np.full(len(y), 0.01),
            y,
            COSTS,
            groups=cards,
            max_group_size=30,
            calibration=None,
            capacity={"approve": 1},
            confidence=CONFIDENCE,
        )
        cost_failure_count += policy.certificate.upper < COST_PER_ROW
        rate_failure_count += policy.certificate.share_bounds["approve"] < 1
    assert_coverage(cost_failure_count, RUN_COUNT, CONFIDENCE)
    assert rate_failure_count == 0


def test_compare_covers_difference_per_row():
    rng = np.random.default_rng(2)
    failure_count = 0
    for _ in range(RUN_COUNT):
        cards, y = draw_payments(rng, 1000)
        actions = np.full(len(y), "approve"), np.full(len(y), "review")
        result = cb.compare(
            *actions, y, COSTS, groups=cards, max_group_size=30, confidence=CONFIDENCE
        )
        failure_count += not result.lower <= COST_PER_ROW - 3 <= result.upper
        assert result.verdict != "cheaper"
    assert_coverage(failure_count, RUN_COUNT, CONFIDENCE)


def count_alarms(max_cost, run_count):
    rng = np.random.default_rng(3)
    alarm_count = 0
    for _ in range(run_count):
        monitor = cb.Monitor(COSTS, max_cost)
        for batch in range(3):
            cards, y = draw_payments(rng, 2000)
            actions = np.full(len(y), "approve")
            monitor.update(actions, y, groups=cards + 2000 * batch, max_group_size=30)
        alarm_count += monitor.alarm
    return alarm_count


def test_monitor_controls_false_alarms_per_row():
    assert_coverage(count_alarms(COST_PER_ROW, 100), 100, 0.95)


def test_monitor_detects_cost_per_row_that_group_means_hide():
    # The mean of the group means is 1.99.
    assert count_alarms(5, 10) == 10


def test_groups_of_one_row_give_clopper_pearson_bound():
    y = np.arange(400) < 12
    certificate = certify_approvals(np.arange(400), y, max_group_size=1)
    assert certificate.upper == pytest.approx(100 * stats.beta.ppf(0.95, 13, 388), rel=1e-7)


def test_bound_per_row_matches_monte_carlo_inversion():
    rng = np.random.default_rng(4)
    cards, y = draw_payments(rng, 300)
    totals, sizes = np.bincount(cards, 100.0 * y), np.bincount(cards)
    weights = rng.dirichlet(np.ones(301), 20_000)
    total_draws, size_draws = weights @ np.append(totals, 3000), weights @ np.append(sizes, 30)
    expected = optimize.brentq(lambda t: np.quantile(total_draws - t * size_draws, 0.95), 0, 100)
    certificate = certify_approvals(cards, y, max_group_size=30)
    assert certificate.upper == pytest.approx(expected, rel=0.01)
    assert certificate.estimate == pytest.approx(100 * y.mean())


def test_baselines_and_comparison_share_the_unit():
    cards, y = np.array([0, 0, 0, 0, 1, 2]), np.array([1, 1, 1, 0, 0, 0])
    scores = np.array([0.01, 0.01, 0.01, 0.9, 0.01, 0.9])
    certificate = cb.certify(scores, y, COSTS, groups=cards, per="group")
    # The group means are 303 / 4, 0 and 3. Always reviewing costs 3, and approving 75 / 3.
    assert certificate.estimate == pytest.approx(26.25)
    assert certificate.baselines == pytest.approx({"constant": 3, "likeliest": 26.25})
    assert certificate.action_shares["review"] == pytest.approx((1 / 4 + 0 + 1) / 3)
    assert repr(certificate).count("averaged within a group") >= 3
    comparison = cb.compare(["approve"] * 6, ["review"] * 6, y, COSTS, groups=cards, per="group")
    assert (comparison.cost, comparison.baseline_cost) == pytest.approx((25, 3))
    assert comparison.changes == [("review", "approve", 6, pytest.approx(22))]
    assert "within a group" in comparison.sentence


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"max_group_size=N.*per='group'"),
        ({"per": "row"}, "max_group_size=N"),
        ({"per": "group", "max_group_size": 3}, "exactly one"),
        ({"max_group_size": 2}, "A group has 3 rows"),
        ({"max_group_size": 2.5}, "whole number"),
    ],
)
@pytest.mark.parametrize("function", [cb.fit, cb.certify])
def test_invalid_grouping_is_rejected(function, options, message):
    with pytest.raises(cb.InputError, match=message):
        function([0.1, 0.2, 0.3, 0.4], [0, 1, 0, 1], COSTS, groups=[1, 1, 1, 2], **options)
