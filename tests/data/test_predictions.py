import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import costbound as cb

CLASSES = ["ok", "fraud"]
# Under `binary_costs`, declining is optimal when the fraud probability exceeds 1/11.
SCORES = np.array([0.05, 0.2, 0.08, 0.10])
EXPECTED_ACTIONS = ["approve", "decline", "approve", "decline"]
PROBABILITIES = np.column_stack([1 - SCORES, SCORES])
MEMBERS = PROBABILITIES + np.array([[[0.04, -0.04]], [[-0.04, 0.04]]])


class FakeTensor:
    """A tensor that requires gradients: conversion to an array fails before `detach`."""

    def __init__(self, values, detached=False):
        self.values, self.detached = values, detached

    def detach(self):
        return FakeTensor(self.values, detached=True)

    def is_floating_point(self):
        return True

    def element_size(self):
        return 8

    def __array__(self, dtype=None, copy=None):
        if not self.detached:
            raise RuntimeError("requires grad")
        return self.values


def make_posterior(*dimension_order):
    array = xr.DataArray(
        MEMBERS[None], dims=("chain", "draw", "obs", "kind"), coords={"kind": CLASSES}
    )
    return array.transpose(*dimension_order)


PREDICTION_FORMATS = {
    "array": (PROBABILITIES, {"classes": CLASSES}),
    "sorted columns": (PROBABILITIES[:, ::-1], {"classes": np.array(["fraud", "ok"])}),
    "float32": (PROBABILITIES.astype(np.float32), {"classes": CLASSES}),
    "big-endian": (PROBABILITIES.astype(">f8"), {"classes": CLASSES}),
    "fortran": (np.asfortranarray(PROBABILITIES), {"classes": CLASSES}),
    "lists": (PROBABILITIES.tolist(), {"classes": CLASSES}),
    "tensor": (FakeTensor(PROBABILITIES), {"classes": CLASSES}),
    "rounded": (PROBABILITIES * 1.019, {"classes": CLASSES}),
    "members": (MEMBERS, {"classes": CLASSES}),
    "list of members": (list(MEMBERS), {"classes": CLASSES}),
    "chains": (MEMBERS[None], {"classes": CLASSES}),
    "scores": (SCORES, {"positive": "fraud"}),
    "scores of other class": (1 - SCORES, {"positive": "ok"}),
    "series": (pd.Series(SCORES), {"positive": "fraud"}),
    "binary posterior": (MEMBERS[None, :, :, 1], {"positive": "fraud"}),
    "logits": (np.log(PROBABILITIES) + 700, {"classes": CLASSES, "logits": True}),
    "binary logits": (np.log(SCORES / (1 - SCORES)), {"positive": "fraud", "logits": True}),
    "pandas": (pd.DataFrame({"fraud": SCORES, "id": range(4), "ok": 1 - SCORES}), {}),
    "unnamed pandas": (pd.DataFrame(PROBABILITIES), {"classes": CLASSES}),
    "polars": (pl.DataFrame({".pred_Fraud": SCORES, ".pred_OK": 1 - SCORES}), {}),
    "lazy": (pl.LazyFrame({"p_fraud": SCORES, "p_ok": 1 - SCORES}), {}),
    "score column": (pl.DataFrame({"score": SCORES}), {"columns": "score", "positive": "fraud"}),
    "frames": ([pd.DataFrame(member, columns=CLASSES) for member in MEMBERS], {}),
    "xarray": (make_posterior("chain", "draw", "obs", "kind"), {}),
    "shuffled xarray": (make_posterior("kind", "draw", "obs", "chain"), {}),
    "binary xarray": (
        make_posterior("obs", "chain", "draw", "kind").sel(kind="fraud"),
        {"positive": "fraud"},
    ),
}


@pytest.mark.parametrize("name", PREDICTION_FORMATS)
def test_decide_gives_same_actions_for_every_prediction_format(name, binary_costs):
    predictions, options = PREDICTION_FORMATS[name]
    assert list(cb.decide(predictions, binary_costs, **options)) == EXPECTED_ACTIONS


@pytest.mark.parametrize("name", PREDICTION_FORMATS)
def test_saved_policy_preserves_prediction_format(name, binary_costs, working_directory):
    predictions, options = PREDICTION_FORMATS[name]
    if name == "lazy":
        predictions, labels = predictions.with_columns(y=pl.lit("ok")), "y"
    else:
        labels = ["ok"] * 4
    cb.fit(predictions, labels, binary_costs, **options).save("policy.json")
    assert list(cb.Policy.load("policy.json").decide(predictions)) == EXPECTED_ACTIONS


def test_classes_parameter_determines_column_order(binary_costs):
    result = cb.decompose([[0.9, 0.1]], ["ok"], "log", classes=CLASSES)
    assert result.averaged == pytest.approx(-math.log(0.9))
    with pytest.raises(cb.InputError, match="classes="):
        cb.decide([[0.9, 0.1]], binary_costs)


@pytest.mark.parametrize("classes", [["2", "10"], ["10", "2"], ["OK", "fraud"], [1, 0]])
def test_decide_requires_classes_if_column_order_is_ambiguous(classes):
    with pytest.raises(cb.InputError, match="classes="):
        cb.decide([[0.9, 0.1]], cb.Costs.zero_one(classes))


def test_fit_accepts_class_absent_from_labels():
    probabilities = np.eye(3)[[0, 1, 2, 2]] * 0.7 + 0.1
    policy = cb.fit(probabilities, [0, 0, 2, 2], cb.Costs.zero_one(3))
    assert policy.classes == (0, 1, 2)
    assert list(policy.decide(probabilities)) == [0, 1, 2, 2]


@pytest.mark.parametrize(
    "function", [cb.average, lambda members: cb.decide(members, cb.Costs.zero_one(list("abc")))]
)
def test_class_mismatch_error_identifies_member_and_class(function):
    members = [
        pd.DataFrame({"a": [0.5], "b": [0.5]}),
        pd.DataFrame({"a": [0.5], "b": [0.3], "c": [0.2]}),
    ]
    with pytest.raises(cb.InputError, match=r"Member 0 .* class 'c'"):
        function(members)


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        ([[0.2, 0.3]], {"classes": CLASSES}, r"Row 0: .* sum to 0\.5"),
        ([[0.5, 0.5], [np.nan, 1]], {"classes": CLASSES}, "Row 1: NaN"),
        ([[-0.01, 1.0]], {"classes": CLASSES}, r"Row 0: -0\.01 .* logits"),
        ([[[0.5, 0.5]], [[0, 1.01]]], {"classes": CLASSES}, "Row 0 of member 1"),
        ([[0, np.inf]], {"classes": CLASSES, "logits": True}, "usable logit"),
        ([0.2], {}, "positive="),
        ([0.2], {"positive": "spam"}, "'spam' is not one of the classes"),
        (PROBABILITIES, {"positive": "fraud"}, "no class axis"),
        ([[0.2, 0.3, 0.5]], {"classes": CLASSES}, "3 columns"),
        ([[0.5, 0.5], [1.0]], {"classes": CLASSES}, "same length"),
        ([["a", "b"]], {"classes": CLASSES}, "not numbers"),
        (np.ma.masked_less(PROBABILITIES, 0.06), {"classes": CLASSES}, "masked"),
        (MEMBERS, {"classes": CLASSES, "weights": [1, -1]}, "non-negative"),
        (MEMBERS, {"classes": CLASSES, "weights": [1]}, "1 weights for 2"),
        (None, {}, "shape"),
    ],
)
def test_decide_rejects_invalid_predictions(predictions, options, message, binary_costs):
    with pytest.raises(cb.InputError, match=message):
        cb.decide(predictions, binary_costs, **options)


def test_decide_reports_first_invalid_row_index_in_large_array():
    probabilities = np.full((700_000, 2), 0.5, dtype=np.float32)
    probabilities[[654_321, 699_999], 0] = 0.4
    with pytest.raises(cb.InputError, match="Row 654321:"):
        cb.decide(probabilities, cb.Costs.zero_one(2))


def test_certify_reports_invalid_label_index_in_large_array():
    labels = np.arange(1_200_000) % 2
    assert cb.certify(np.full(len(labels), 0.1), labels, "zero_one").estimate == 0.5
    labels[1_111_111] = 7
    with pytest.raises(cb.InputError, match="Row 1111111, label: 7"):
        cb.certify(np.full(len(labels), 0.1), labels, cb.Costs.zero_one(2))


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1, 1],
        [0.0, "1", True],
        np.array(["0", "1.0", " 1"]),
        np.array([False, True, True]),
        np.array([[0], [1], [1]], dtype=np.uint8),
        pd.Series(["0", "1", "1"], dtype="category"),
        pd.Series([0, 1, 1], dtype="Int64"),
        pl.Series(["0", "1", "1"]),
        pl.Series([False, True, True]),
        pl.Series([0.0, 1.0, 1.0]),
    ],
)
def test_certify_matches_labels_by_value(labels):
    assert cb.certify([0.1, 0.9, 0.2], labels, cb.Costs.zero_one(2)).estimate == 1 / 3


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 2], "Row 1, label: 2 is not one of"),
        ([0, 0.5], "Row 1, label: 0.5"),
        ([0, None], "Row 1: the label is missing"),
        (np.array([0, np.nan]), "Row 1: the label is missing"),
        (pd.Series(["0", None]), "Row 1: the label is missing"),
        (pl.Series([0, None]), "Row 1: the label is missing"),
        ([0], "y has 1 rows"),
        (None, "labels are missing"),
    ],
)
def test_certify_rejects_invalid_labels(labels, message):
    with pytest.raises(cb.InputError, match=message):
        cb.certify([0.1, 0.9], labels, cb.Costs.zero_one(2))


def test_certify_distinguishes_classes_that_differ_only_in_case():
    costs = cb.Costs.zero_one(["A", "a"])
    assert cb.certify([[1, 0], [1, 0]], ["A", "a"], costs, classes=["A", "a"]).estimate == 0.5


def test_average_and_majority_vote_match_hand_calculation():
    np.testing.assert_allclose(cb.average(MEMBERS), PROBABILITIES)
    np.testing.assert_allclose(cb.average(MEMBERS, [3, 1])[:, 1], SCORES - 0.02)
    np.testing.assert_allclose(cb.average([[0, 1], [2, 7]]), [1, 4])
    votes = [["b", "b", "c"], ["a", "b", "b"]]
    assert cb.majority_vote(votes).tolist() == ["a", "b", "b"]
    assert cb.majority_vote(votes, classes=list("cba")).tolist() == ["b", "b", "c"]
    assert cb.majority_vote([[1], [0]], weights=[0.6, 0.4]).tolist() == [1]


def test_empty_input_is_accepted_by_decide_and_rejected_by_fit(binary_costs):
    assert len(cb.decide(np.empty((0, 2)), binary_costs, classes=CLASSES)) == 0
    with pytest.raises(cb.InputError, match="no rows"):
        cb.fit(np.empty((0, 2)), [], binary_costs, classes=CLASSES)
