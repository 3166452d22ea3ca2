"""Inputs that could be read in two ways get the right reading or an error, never the other."""

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from sklearn.naive_bayes import GaussianNB

import costbound as cb

COSTS = cb.Costs.from_matrix([[0, 5], [1, 0]], rows="action", actions=["approve", "decline"])
SCORES = np.random.default_rng(0).random(200)
LABELS = np.random.default_rng(1).random(200) < SCORES


def fit_policy(predictions, **form):
    return cb.fit(predictions, LABELS, COSTS, calibration=None, weights="uniform", **form)


@pytest.mark.parametrize("logits", [False, True])
def test_policy_on_one_score_rejects_a_row_of_two_classes(logits):
    policy = fit_policy(SCORES, positive=1, logits=logits)
    with pytest.raises(cb.InputError, match="two classes"):
        policy.decide([[0.99, 0.01]])
    assert len(policy.decide([0.99, 0.01])) == len(policy.decide([[0.99], [0.01]])) == 2


def test_policy_on_two_columns_rejects_a_flat_row(working_directory):
    fit_policy(np.column_stack([1 - SCORES, SCORES])).save("policy.json")
    policy = cb.Policy.load("policy.json")
    with pytest.raises(cb.InputError, match=r"one row of two classes.*two rows"):
        policy.decide([0.99, 0.01])
    assert list(policy.decide([[0.99, 0.01]])) == ["approve"]
    assert list(policy.decide([0.99, 0.01], positive=1)) == ["decline", "approve"]
    assert list(fit_policy(SCORES).decide([0.99, 0.01])) == ["decline", "approve"]


@pytest.mark.parametrize("function", [cb.decide, cb.explain])
def test_column_vector_is_rejected_unless_the_member_count_is_known(function):
    with pytest.raises(cb.InputError, match="200 rows of one model, or one row of 200 members"):
        function(SCORES[:, None], COSTS, positive=1)
    one_row = np.array([[0.01], [0.02], [0.9]])
    assert list(function(one_row, COSTS, positive=1, weights=[1, 1, 0]).actions) == ["approve"]
    assert list(function(one_row[None], COSTS, positive=1).actions) == ["decline"]
    assert list(fit_policy(np.array([SCORES] * 3), positive=1).decide(one_row)) == ["decline"]


def test_indexes_in_different_orders_are_rejected():
    frame = pd.DataFrame({"p_1": SCORES, "y": LABELS, "x": SCORES})
    shuffled = frame.sample(frac=1, random_state=0)
    by_row = cb.Costs.from_matrix([[0, "x"], [1, 0]], rows="action")
    calls = [
        lambda: cb.certify(frame["p_1"], shuffled["y"], COSTS),
        lambda: cb.fit(frame, "y", COSTS, positive=1, groups=shuffled["y"], per="group"),
        lambda: cb.decide(frame["p_1"], by_row, data=shuffled),
        lambda: cb.decide(frame["p_1"], by_row, data={"x": shuffled["x"]}),
        lambda: cb.decide([frame["p_1"], shuffled["p_1"]], COSTS, positive=1),
        lambda: cb.CostClassifier(GaussianNB()).fit(frame[["x"]], shuffled["y"]),
    ]
    for call in calls:
        with pytest.raises(cb.InputError, match="same keys in different orders"):
            call()
    expected = cb.certify(SCORES[100:], LABELS[100:], COSTS)
    assert cb.certify(pd.Series(SCORES[100:]), frame["y"][100:], COSTS) == expected


def test_rows_outside_declared_range_get_actions_and_are_counted(run_command, working_directory):
    costs = cb.Costs.from_matrix([[0, "x"], [1, 0]], rows="action", ranges={"x": (0, 10)})
    policy = cb.fit(
        SCORES, LABELS, costs, data={"x": 10 * SCORES[::-1]}, calibration=None, positive=1
    )
    decisions = policy.decide([0.1, 0.1, 0.1], data={"x": [5, 50, -1]})
    assert (list(decisions), decisions.out_of_range_count) == ([0, 1, 0], 2)
    assert "No certificate covers 2 rows" in repr(decisions)
    policy.save("policy.json")
    (working_directory / "rows.csv").write_text("p_1,x\n0.1,5\n0.1,50\n")
    assert "No certificate covers 1 row" in run_command("decide rows.csv --policy policy.json").err


def test_monitor_counts_each_sheet_once(run_command):
    fit_policy(SCORES, positive=1).save("policy.json")
    with xlsxwriter.Workbook("book.xlsx") as book:
        for name, row in [("April", [0.01, 0]), ("May", [0.02, 1])]:
            sheet = book.add_worksheet(name)
            for index, cells in enumerate([["p_1", "y"], *[row] * 50]):
                sheet.write_row(index, 0, cells)
    command = "monitor book.xlsx --label y --policy policy.json --state state.json --json --sheet"
    results = [run_command(command, sheet).json for sheet in ("April", "May", "may")]
    assert [(each["rows"], each["alarm"]) for each in results] == [
        (50, False),
        (100, True),
        (100, True),
    ]


def test_missing_label_message_gives_no_invalid_advice():
    with pytest.raises(
        cb.InputError, match=r"Dropping.*guessing.*invalid.*missing_labels.*propensity"
    ):
        cb.certify([0.1, 0.2], [0, None], COSTS)


def test_policy_compare_defaults_to_its_own_confidence():
    policy = fit_policy(SCORES, confidence=0.99)
    assert policy.compare([0.1, 0.9], [0, 1], ["approve"] * 2).confidence == 0.99
