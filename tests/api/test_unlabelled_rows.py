"""Label plans, transferred certificates and monitoring without labels."""

import json
import re

import numpy as np
import polars as pl
import pytest
from scipy import stats

import costbound as cb
from costbound.maths.hashing import compute_split_hashes

COSTS = cb.Costs.from_matrix([[0, 10], [1, 0]], rows="action")
ZERO_ONE = cb.Costs.zero_one(2)


def make_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    scores = rng.beta(0.5, 8, row_count)
    return scores, (rng.random(row_count) < scores).astype(int)


def compute_clopper_pearson_bound(error_count, row_count, delta):
    return stats.beta.isf(delta, error_count + 1, row_count - error_count)


@pytest.fixture(scope="module")
def policy():
    return cb.fit(*make_rows(400, 0), COSTS, calibration=None)


def test_plan_spends_the_budget_and_leaves_out_a_pilot(policy):
    plan = policy.plan_labels(make_rows(23_000, 1)[0], 1000)
    assert plan.row_count == len(np.unique(plan.indices)) == pytest.approx(22_000, abs=150)
    assert plan.selected_count == plan.selected.sum()
    assert plan.propensity.sum() == pytest.approx(1000, rel=0.1)
    assert abs(plan.selected_count - plan.propensity.sum()) < 4 * np.sqrt(1000)
    assert 0 < plan.expected_margin < plan.uniform_margin


@pytest.mark.parametrize("is_grouped", [False, True])
def test_plan_predicts_the_margin_of_a_calibrated_model(policy, is_grouped):
    scores, y = make_rows(20_000, 1)
    groups = np.arange(20_000) // 2
    plan = policy.plan_labels(scores, 500, groups=groups if is_grouped else None)
    certificate = policy.certify(
        scores[plan.indices],
        np.where(plan.selected, y[plan.indices], np.nan),
        propensity=plan.propensity,
        selected=plan.selected,
        **({"groups": groups[plan.indices], "per": "group"} if is_grouped else {}),
    )
    assert certificate.upper - certificate.estimate == pytest.approx(plan.expected_margin, rel=0.4)
    assert certificate.missing_labels.width < 0.05
    if is_grouped:
        assert set(np.bincount(groups[plan.indices])) == {0, 2}


def test_plan_repeats_with_its_seed(policy):
    scores, _ = make_rows(2000, 1)
    plan = policy.plan_labels(scores, 200)
    np.testing.assert_array_equal(policy.plan_labels(scores, 200).selected, plan.selected)
    repeated = policy.plan_labels(scores, 200, seed=plan.seed)
    np.testing.assert_array_equal(repeated.selected, plan.selected)
    assert not np.array_equal(policy.plan_labels(scores, 200, seed=1).selected, plan.selected)


def test_plan_draw_is_independent_of_a_split_with_the_same_seed(policy):
    plan = policy.plan_labels(make_rows(5000, 1)[0], 500, seed=7)
    is_holdout = compute_split_hashes(plan.indices[plan.selected], 7) >= 2**63
    assert is_holdout.mean() == pytest.approx(0.5, abs=0.1)


def test_plan_for_comparison_selects_only_rows_where_actions_differ(policy):
    scores, _ = make_rows(3000, 1)
    baseline_actions = (scores > 0.2).astype(int)
    differs = (scores > 1 / 11) != baseline_actions
    plan = policy.plan_labels(scores, 3000, against=baseline_actions)
    np.testing.assert_array_equal(plan.selected, differs[plan.indices])
    np.testing.assert_array_equal(plan.propensity, differs[plan.indices])
    assert policy.plan_labels(scores, 50, against=policy).selected_count == 0


@pytest.mark.parametrize(
    ("row_count", "keywords", "message"),
    [
        (500, {"budget": 0}, "budget"),
        (500, {"budget": 0.5}, "budget"),
        (500, {"budget": 10, "seed": -1}, "seed"),
        (500, {"budget": 10, "confidence": 95}, "`confidence` is 95"),
        (1, {"budget": 10}, "With fewer, label them all"),
        (90, {"budget": 10}, "at least about 115 rows"),
        (500, {"budget": 10, "groups": np.arange(500) % 3}, "or groups"),
    ],
)
def test_plan_rejects_invalid_arguments(policy, row_count, keywords, message):
    with pytest.raises(cb.InputError, match=message):
        policy.plan_labels(make_rows(row_count, 1)[0], **keywords)


def test_plan_rejects_fitting_rows_before_labels_are_bought(policy):
    with pytest.raises(cb.InputError, match="rows that the policy was fitted on"):
        policy.plan_labels(make_rows(400, 0)[0], 50)


def certify_actions(**keywords):
    y = (np.arange(200) < 10).astype(int)
    return cb.certify(None, y, ZERO_ONE, actions=np.zeros(200, int), **keywords)


@pytest.mark.parametrize(("confidence", "remaining_delta"), [(None, 0.025), (0.9, 0.075)])
def test_transfer_adds_the_bound_on_the_disagreement(confidence, remaining_delta):
    actions = (np.arange(1000) < 30).astype(int)
    certificate = cb.transfer_certificate(
        certify_actions(confidence=0.975), actions, 0 * actions, ZERO_ONE, confidence=confidence
    )
    expected = compute_clopper_pearson_bound(10, 200, 0.025)
    expected += compute_clopper_pearson_bound(30, 1000, remaining_delta)
    assert certificate.upper == pytest.approx(expected)
    assert certificate.estimate == pytest.approx(0.05 + 0.03)
    assert certificate.confidence == (confidence or 0.95)


def test_transfer_from_one_row_is_at_most_the_highest_cost():
    assert cb.transfer_certificate(certify_actions(), [1], [0], ZERO_ONE).upper == 1


def test_transfer_rejects_invalid_arguments():
    def assert_rejected(message, certificate, costs=ZERO_ONE, **keywords):
        with pytest.raises(cb.InputError, match=re.escape(message)):
            cb.transfer_certificate(certificate, [0, 1], [0, 0], costs, **keywords)

    original = certify_actions()
    assert_rejected("Pass a Certificate", 0.5)
    assert_rejected("under the same cost table", original, COSTS)
    assert_rejected("Only a bound on the cost", cb.certify([0.1, 0.8], [0, 1], "brier"))
    assert_rejected("itself transferred", cb.transfer_certificate(original, [0], [0], ZERO_ONE))
    assert_rejected("with priors cannot be transferred", certify_actions(priors={1: 0.1}))
    assert_rejected("Pass `groups` if, and only if", original, groups=[1, 2])
    grouped = certify_actions(groups=np.arange(200), max_group_size=1)
    assert_rejected("Pass `groups` if, and only if", grouped)
    assert_rejected("A group has 2 rows", grouped, groups=[1, 1])
    assert_rejected("must be below the certificate's 0.95", original, confidence=0.95)
    assert_rejected("contain copies", original, row_id=[1, 1])


def test_policy_transfer_reads_each_model_from_its_own_column():
    scores, y = make_rows(400, 0)
    original = cb.fit(
        pl.DataFrame({"old": scores, "y": y}),
        "y",
        COSTS,
        calibration=None,
        columns=["old"],
        positive=1,
    )
    scores, _ = make_rows(1000, 1)
    frame = pl.DataFrame({"old": scores, "new": scores * 0.8})
    actions, certified_actions = (scores * 0.8 > 1 / 11).astype(int), (scores > 1 / 11).astype(int)
    expected = cb.transfer_certificate(original.certificate, actions, certified_actions, COSTS)
    assert expected.upper > original.certificate.upper + 0.1
    assert original.transfer(frame, COSTS, columns=["new"]).upper == expected.upper
    assert original.transfer(frame, original, columns=["new"]).upper == expected.upper
    assert original.transfer(frame, actions).upper == expected.upper
    with pytest.raises(cb.InputError, match="Both rules would read the same predictions"):
        original.transfer(frame, original)
    with pytest.raises(cb.InputError, match="rows that the policy was fitted on"):
        original.transfer(pl.DataFrame({"old": make_rows(400, 0)[0]}), np.zeros(400, int))


def test_policy_transfer_rejects_one_array_for_both_rules(policy):
    with pytest.raises(cb.InputError, match="Both rules would read the same predictions"):
        policy.transfer(make_rows(100, 1)[0], COSTS)


def test_monitor_without_labels_divides_alpha(tmp_path):
    scores = np.where(np.arange(400) % 10 < 2, 0.5, 0.01)
    policy = cb.fit(scores, np.arange(400) % 2, COSTS, calibration=None, holdout=1)
    cb.Monitor(COSTS, 1).observe(policy, [0.01]).save(tmp_path / "monitor.json")
    tests = json.loads((tmp_path / "monitor.json").read_text())["drift_tests"]
    # Three statistics in two directions share half of alpha, and their bounds the other half.
    assert [test[2] for test in tests] == pytest.approx([0.025 / 6] * 6)
    upper, negated_lower = tests[4][0], tests[5][0]
    assert upper == pytest.approx(compute_clopper_pearson_bound(80, 400, 0.025 / 6))
    assert -negated_lower == pytest.approx(stats.beta.ppf(0.025 / 6, 80, 321))


def test_monitor_without_labels_has_power_with_an_alternating_holdout_mask():
    scores = np.random.default_rng(0).choice([0.01, 0.5], 40_000)
    y, is_holdout = np.arange(40_000) % 3 == 0, np.arange(40_000) % 2 == 1
    policy = cb.fit(scores, y, COSTS, calibration=None, holdout=is_holdout)
    assert cb.Monitor(COSTS, 1).observe(policy, np.full(1000, 0.5)).alarm


def test_monitor_without_labels_resumes_from_a_file(policy, tmp_path):
    policy.save(tmp_path / "policy.json")
    loaded_policy, monitor = cb.Policy.load(tmp_path / "policy.json"), cb.Monitor(COSTS, 1)
    monitor.save(tmp_path / "monitor.json")
    for seed, exponent in [(1, 1), (2, 0.3), (3, 1)]:
        scores = make_rows(500, seed)[0] ** exponent
        monitor.observe(policy, scores)
        resumed = cb.Monitor.load(tmp_path / "monitor.json").observe(loaded_policy, scores)
        resumed.save(tmp_path / "monitor.json")
        assert (resumed.to_dict(), str(resumed)) == (monitor.to_dict(), str(monitor))
        assert "says nothing about the real cost" in " ".join(str(monitor).split())
    assert 500 < monitor.alarm_at < 1000
    assert "the rate of 1 is higher" in monitor.changes
    assert (monitor.has_labels, monitor.mean_cost) == (False, None)


def test_monitor_without_labels_counts_a_repeated_batch_once(policy):
    scores, _ = make_rows(500, 1)
    monitor = cb.Monitor(COSTS, 1).observe(policy, scores).observe(policy, scores)
    assert (monitor.rows, monitor.skipped_rows) == (500, 500)


def test_monitor_makes_no_claim_about_cost_after_an_empty_unlabelled_batch(policy):
    monitor = cb.Monitor(COSTS, 1).observe(policy, np.empty((0, 2)))
    assert (monitor.rows, monitor.has_labels) == (0, False)
    assert "expected cost" not in str(monitor)


def test_monitor_without_labels_rejects_invalid_arguments(policy):
    def assert_rejected(message, monitor, policy, *arguments, **keywords):
        before = monitor.to_dict()
        with pytest.raises(cb.InputError, match=re.escape(message)):
            monitor.observe(policy, scores, *arguments, **keywords)
        assert monitor.to_dict() == before

    scores, y = make_rows(100, 1)
    fresh = cb.Monitor(COSTS, 1)
    unlabelled = cb.Monitor(COSTS, 1).observe(policy, make_rows(100, 2)[0])
    labelled = cb.Monitor(COSTS, 1).observe(policy, *make_rows(100, 2))
    assert_rejected("Earlier batches came without labels", unlabelled, policy, y)
    assert_rejected("Earlier batches came with labels", labelled, policy)
    assert_rejected("Pass `y` too", fresh, policy, missing_labels="worst-case")
    assert_rejected("Pass `y` too", fresh, policy, propensity=np.ones(100))
    assert_rejected("`alpha` must be at least 0.001", cb.Monitor(COSTS, 1, 1e-4), policy)
    assert_rejected("are means per row", fresh, policy, groups=np.arange(100), per="group")
    with_priors = cb.fit(*make_rows(400, 0), COSTS, priors={1: 0.1})
    assert_rejected("with priors cannot be monitored", fresh, with_priors)
    assert_rejected("with priors cannot be monitored", fresh, with_priors, priors={})
    retrained = cb.fit(*make_rows(400, 3), COSTS, calibration=None)
    assert_rejected("certified on other rows", unlabelled, retrained)


def test_segment_certificate_is_not_transferred():
    scores, y = make_rows(400, 0)
    segment = cb.certify(scores, y, COSTS, by=scores > 0.1).segments[False]
    actions = np.zeros(400, int)
    with pytest.raises(cb.InputError, match="segment's certificate cannot be transferred"):
        cb.transfer_certificate(segment, actions, actions, COSTS)
