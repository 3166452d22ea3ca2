import pickle
import re
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from scipy import stats

import costbound as cb
from costbound.constraints import max_rate, min_precision, min_recall

RECALL_FLOOR = min_recall("decline", "fraud", 0.8)
COST_MATRIX = np.array([[0, 100], [3, 3], [10, 0]])


@pytest.fixture
def rows(make_payments):
    frame = make_payments(6000).with_row_index()
    return frame.with_columns(is_held_out=pl.col("index") >= 3000)


@pytest.fixture
def costs(make_payments):
    return cb.Costs.read("costs.csv")


@pytest.fixture
def policy(rows, costs):
    return cb.fit(rows, "label", costs, constraints=[RECALL_FLOOR], holdout="is_held_out")


def run_binomial_test(constraint, actions, labels):
    has_action, has_label = actions == constraint.action, np.array(labels) == constraint.true_class
    condition = has_action if constraint.kind == "min_precision" else has_label
    alternative = "less" if constraint.kind == "max_rate" else "greater"
    hit_count = int(np.sum(has_action & has_label))
    return stats.binomtest(hit_count, int(condition.sum()), constraint.rate, alternative)


def assert_constraints_pass_binomial_test(policy, actions, labels):
    assert policy.constraints
    for result in policy.certificate.constraints:
        test = run_binomial_test(result.constraint, actions, labels)
        assert result.is_met
        assert test.pvalue <= 0.05
        assert result.estimate == pytest.approx(test.statistic)


@pytest.mark.parametrize(
    "constraint",
    [RECALL_FLOOR, min_precision("review", "fraud", 0.2), max_rate("review", "ok", 0.1)],
    ids=lambda constraint: constraint.kind,
)
@pytest.mark.parametrize("cost_file", ["costs.csv", "by_row.csv"])
def test_fit_meets_binding_constraint(rows, constraint, cost_file):
    ranges = {"amount": (0, 500)} if cost_file == "by_row.csv" else None
    costs = cb.Costs.read(cost_file, ranges=ranges)
    policy = cb.fit(rows, "label", costs, constraints=[constraint], holdout="is_held_out")
    unconstrained = cb.fit(rows, "label", costs, holdout="is_held_out")
    holdout = rows.filter("is_held_out")
    assert_constraints_pass_binomial_test(policy, policy.decide(holdout).actions, holdout["label"])
    test = run_binomial_test(constraint, unconstrained.decide(holdout).actions, holdout["label"])
    assert test.pvalue > 0.05
    assert policy.certificate.baselines["unconstrained"] == pytest.approx(
        unconstrained.certificate.estimate
    )


def test_certificate_is_for_real_costs_and_allows_for_choice(rows):
    costs = cb.Costs.from_matrix(
        [[0, 1], [1, 0]], rows="action", actions=["approve", "decline"], classes=["ok", "fraud"]
    )
    policy = cb.fit(rows, "label", costs, constraints=RECALL_FLOOR, holdout="is_held_out")
    holdout, certificate = rows.filter("is_held_out"), policy.certificate
    is_fraud = (holdout["label"] == "fraud").to_numpy()
    error_count = np.sum(policy.decide(holdout).codes != is_fraud)
    assert certificate.choice_count > 5
    assert certificate.estimate == pytest.approx(error_count / 3000)
    assert certificate.upper == pytest.approx(
        stats.beta.isf(0.05 / certificate.choice_count, error_count + 1, 3000 - error_count)
    )


@pytest.mark.parametrize("options", [{"capacity": {"review": 0.1}}, {"priors": {"fraud": 0.02}}])
def test_constraints_combine_with_capacity_and_priors(rows, options):
    costs = cb.Costs.read("by_row.csv", ranges={"amount": (0, 500)})
    constraints = [RECALL_FLOOR, max_rate("approve", "fraud", 0.1)]
    policy = cb.fit(rows, "label", costs, constraints=constraints, holdout="is_held_out", **options)
    actions = policy.decide(rows).actions
    assert_constraints_pass_binomial_test(policy, actions[3000:], rows["label"][3000:])
    assert np.mean(actions[:3000] == "review") <= options.get("capacity", {}).get("review", 1)


def test_constraints_work_with_four_classes():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([0.5] * 4, 8000)
    labels = (probabilities.cumsum(axis=1) < rng.random((8000, 1))).sum(axis=1)
    costs = cb.Costs.from_matrix(1 - np.eye(4), rows="action")
    constraints = [min_recall(0, 0, 0.8), min_precision(1, 1, 0.7), max_rate(2, 3, 0.06)]
    is_held_out = np.arange(8000) >= 4000
    policy = cb.fit(probabilities, labels, costs, constraints=constraints, holdout=is_held_out)
    actions = policy.decide(probabilities[is_held_out]).actions
    assert policy.constraints == tuple(constraints)
    assert_constraints_pass_binomial_test(policy, actions, labels[is_held_out])


def test_constraint_that_does_not_bind_leaves_actions_unchanged(rows, costs):
    policy = cb.fit(rows, "label", costs, constraints=[min_recall("decline", "fraud", 0.01)])
    expected = cb.fit(rows, "label", costs).decide(rows).codes
    np.testing.assert_array_equal(policy.decide(rows).codes, expected)
    assert "the constraints cost nothing" in repr(policy)


def test_every_way_to_decide_agrees(policy, rows, costs):
    expected = policy.decide(rows).actions
    policy.save("policy.json")
    for restored in (cb.Policy.load("policy.json"), pickle.loads(pickle.dumps(policy))):
        np.testing.assert_array_equal(restored.decide(rows).actions, expected)
        assert restored.certificate == policy.certificate
        assert restored.certificate.rates == policy.certificate.rates
        assert (repr(restored), restored.identity) == (repr(policy), policy.identity)
    assert policy.identity != cb.fit(rows, "label", costs, holdout="is_held_out").identity
    explanation = policy.explain(rows)
    np.testing.assert_array_equal(explanation.actions, expected)
    probabilities = policy.predict_proba(rows)[:, [policy.classes.index(c) for c in costs.classes]]
    np.testing.assert_allclose(explanation.risks, probabilities @ COST_MATRIX.T)
    assert [policy.decide(rows[index]).actions[0] for index in range(50)] == list(expected[:50])
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE scores (p_ok, p_fraud)")
        connection.executemany("INSERT INTO scores VALUES (?, ?)", rows["p_ok", "p_fraud"].rows())
        records = connection.execute(policy.to_sql("scores", dialect="sqlite")).fetchall()
    assert [record[-1] for record in records] == list(expected)


def test_hard_limit_uses_the_constrained_rule(policy, rows):
    expected = policy.decide(rows).actions
    count = int(np.sum(expected == "decline"))
    np.testing.assert_array_equal(policy.decide(rows, limit={"decline": count}).actions, expected)
    is_declined = policy.decide(rows, limit={"decline": count - 10}).actions == "decline"
    highest_risks = np.argsort(-rows["p_fraud"].to_numpy())[: count - 10]
    assert set(np.flatnonzero(is_declined)) == set(highest_risks)


@pytest.mark.parametrize("row_count", [30, 300, 3000, 30_000])
def test_policy_certify_repeats_the_binomial_test(policy, make_payments, row_count):
    new_rows = make_payments(row_count, seed=1)
    (result,) = policy.certify(new_rows, "label").constraints
    test = run_binomial_test(RECALL_FLOOR, policy.decide(new_rows).actions, new_rows["label"])
    assert result.is_met == (test.pvalue <= 0.05)
    assert result.estimate == pytest.approx(test.statistic)
    assert str(result).startswith("Guaranteed" if result.is_met else "NOT SHOWN")


def test_constraint_per_group_states_its_weighting(rows, costs):
    policy = cb.fit(
        rows, "label", costs, constraints=[RECALL_FLOOR], groups="customer", per="group"
    )
    for each in (policy, pickle.loads(pickle.dumps(policy))):
        assert "each group counting once" in str(each.certificate.constraints[0])


def test_other_costs_charge_the_same_actions(policy, make_payments):
    new_rows = make_payments(3000, seed=1)
    other_costs = cb.Costs(
        by_action={
            "decline": {"fraud": 1, "ok": 20},
            "escalate": {"fraud": 0, "ok": 0},
            "review": {"fraud": 2, "ok": 5},
            "approve": {"fraud": "amount", "ok": 0},
        },
        ranges={"amount": (0, 500)},
    )
    certificate = policy.certify(new_rows, "label", costs=other_costs)
    is_fraud, amounts = (new_rows["label"] == "fraud").to_numpy(), new_rows["amount"].to_numpy()
    row_costs = np.choose(
        policy.decide(new_rows).codes,
        [is_fraud * amounts, np.where(is_fraud, 2, 5), np.where(is_fraud, 1, 20)],
    )
    assert certificate.estimate == pytest.approx(row_costs.mean())
    assert certificate.bounds == (0, 500)
    assert certificate.constraints == policy.certify(new_rows, "label").constraints


def test_other_costs_must_have_the_policy_actions(policy, make_payments, binary_costs):
    with pytest.raises(cb.InputError, match="review"):
        policy.certify(make_payments(100, seed=1), "label", costs=binary_costs)


@pytest.mark.parametrize(
    "grouping",
    [{}, {"groups": "customer", "max_group_size": 20}, {"groups": "customer", "per": "group"}],
    ids=["rows", "groups", "group_means"],
)
@pytest.mark.parametrize(
    "labelling",
    [
        {},
        {"missing_labels": "worst-case"},
        {"propensity": "propensity"},
        {"propensity": "propensity", "selected": "is_drawn", "missing_labels": "worst-case"},
    ],
    ids=["complete", "worst_case", "propensity", "selected"],
)
def test_constraints_segments_and_other_costs_work_in_every_design(
    make_payments, costs, grouping, labelling
):
    def make_rows(seed):
        is_drawn = np.random.default_rng(seed + 10).random(3000) < (0.99 if labelling else 1)
        return make_payments(3000, seed).with_columns(
            label=pl.when(pl.Series(is_drawn)).then("label"),
            is_drawn=is_drawn,
            propensity=0.99,
            region=pl.col("customer") % 2,
        )

    options = {"by": "region", **grouping, **labelling}
    constraint = min_recall("decline", "fraud", 0.7)
    policy = cb.fit(make_rows(0), "label", costs, constraints=[constraint], **options)
    assert pickle.loads(pickle.dumps(policy)).to_dict() == policy.to_dict()
    new_rows = make_rows(1)
    certificate = policy.certify(new_rows, "label", costs=costs, **options)
    assert certificate.constraints[0].estimate > 0.6
    assert list(certificate.segments) == [0, 1]
    assert all(each.upper < 50 for each in certificate.segments.values())
    assert list(policy.compare(new_rows, "label", "today", **options).segments) == [0, 1]


@pytest.mark.parametrize("rate", [0, 1, 90, -0.1, float("nan"), "0.9", None, True])
def test_constraint_rejects_invalid_rate(rate):
    with pytest.raises(cb.InputError, match=r"rate of min_recall .* above 0 and below 1"):
        min_recall("decline", "fraud", rate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": [("decline", "fraud", 0.9)]}, "`constraints` holds"),
        ({"constraints": 0.9}, "`constraints` holds 0.9"),
        ({"constraints": [min_recall("fraud", "decline", 0.9)]}, "min_recall.*fraud"),
        ({"constraints": [max_rate("decline", "good", 0.1)]}, "max_rate.*good"),
        ({"constraints": [RECALL_FLOOR] * 33}, "33 constraints, and the limit is 32"),
        ({"constraints": [RECALL_FLOOR], "holdout": 1}, "No rows are left to fit"),
        ({"constraints": [RECALL_FLOOR], "holdout": np.zeros(6000, bool)}, "selects 0 of the rows"),
        (
            {"constraints": [min_precision("decline", "fraud", 0.5)], "priors": {"fraud": 0.1}},
            "min_precision cannot be combined with `priors`",
        ),
    ],
)
def test_fit_rejects_invalid_constraints(rows, costs, options, message):
    with pytest.raises(cb.InputError, match=message):
        cb.fit(rows, "label", costs, **options)


def test_failure_estimates_how_many_rows_would_help(rows, costs):
    constraint = min_recall("decline", "fraud", 0.999)
    with pytest.raises(cb.ConstraintError, match=r"99\.9% of the fraud rows get decline") as info:
        cb.fit(rows, "label", costs, constraints=[constraint], holdout="is_held_out")
    factor = float(re.search(r"would help: about ([\d.]+) times", str(info.value))[1])
    # With no miss among n frauds, the test passes once 0.999 ** n <= 0.05.
    expected = np.log(0.05) / np.log(0.999) / (rows["label"][3000:] == "fraud").sum()
    assert expected <= factor <= 1.25 * expected
    assert str(pickle.loads(pickle.dumps(info.value))) == str(info.value)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (
            {"constraints": [RECALL_FLOOR, max_rate("decline", "ok", 0.001)]},
            "relax the other constraints",
        ),
        ({"constraints": [RECALL_FLOOR], "capacity": {"decline": 0.02}}, "raise `capacity`"),
    ],
)
def test_failure_reports_that_more_rows_would_not_help(rows, costs, options, advice):
    with pytest.raises(cb.ConstraintError, match=f"unlikely to help.*{advice}"):
        cb.fit(rows, "label", costs, **options)


@pytest.mark.parametrize("row_count", [2, 3, 5])
@pytest.mark.parametrize("labels", [["ok", "fraud"], ["ok"], ["fraud"]])
@pytest.mark.parametrize("make_constraint", [min_recall, min_precision])
def test_tiny_input_cannot_show_a_constraint(binary_costs, row_count, labels, make_constraint):
    with pytest.raises(cb.ConstraintError, match="Cannot show at 95% confidence"):
        cb.fit(
            np.linspace(0.1, 0.9, row_count),
            np.resize(labels, row_count),
            binary_costs,
            positive="fraud",
            constraints=[make_constraint("decline", "fraud", 0.9)],
        )
