"""Out-of-bag mode: supported estimators, and agreement with `certify_ensemble`."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import costbound as cb
from costbound import CertifiedRegressor, CostClassifier, InputError
from costbound.estimators import bagging, training

COSTS = cb.Costs.from_matrix(
    [[0, 1, 2], [1, 0, 1], [1.5, 1, 0]], rows="action", classes=["c", "a", "b"]
)
X, CLASS_INDICES = make_classification(
    900, 6, n_informative=4, n_classes=3, class_sep=3, flip_y=0, random_state=0
)
Y = np.array(["a", "b", "c"])[CLASS_INDICES]


def predict_members_with_mask(forest, method):
    feature_subsets = getattr(forest, "estimators_features_", [slice(None)] * len(forest))
    members = [
        getattr(tree, method)(X[:, subset])
        for tree, subset in zip(forest, feature_subsets, strict=True)
    ]
    mask = [
        ~np.isin(np.arange(len(X)), in_bag_indices) for in_bag_indices in forest.estimators_samples_
    ]
    return np.array(members), np.array(mask)


@pytest.mark.parametrize("weights", [None, "optimize"])
@pytest.mark.parametrize(
    "forest",
    [
        RandomForestClassifier(12, random_state=0),
        ExtraTreesClassifier(12, bootstrap=True, max_samples=0.5, random_state=0),
        BaggingClassifier(max_features=0.7, random_state=0),
        BaggingClassifier(bootstrap=False, max_samples=0.5, random_state=0),
    ],
)
def test_classifier_matches_certify_ensemble(forest, weights, monkeypatch, tmp_path):
    monkeypatch.setattr(bagging, "_CHUNK_CELLS", 9000)
    model = CostClassifier(forest, COSTS, certify="out-of-bag", weights=weights).fit(X, Y)
    members, mask = predict_members_with_mask(model.estimator_, "predict_proba")
    format_options = {"classes": ["a", "b", "c"]}
    expected = cb.certify_ensemble(
        members, Y, COSTS, out_of_bag=mask, weights=weights, **format_options
    )
    assert model.certificate_.upper == pytest.approx(expected.upper, rel=1e-5)
    assert model.certificate_.upper < 2
    assert model.certificate_.n == len(X)

    average = np.tensordot(model.certificate_.weights, members, 1)
    np.testing.assert_allclose(model.predict_proba(X), average, atol=1e-12)
    model.policy_.save(tmp_path / "policy.json")
    policy = cb.Policy.load(tmp_path / "policy.json")
    decisions = policy.decide(members if weights else average)
    unpickled = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(decisions.actions, unpickled.predict(X))


@pytest.mark.parametrize("weights", [None, "optimize"])
@pytest.mark.parametrize(
    "forest", [RandomForestRegressor(10, random_state=0), BaggingRegressor(random_state=0)]
)
def test_regressor_matches_certify_ensemble(forest, weights):
    y = np.tanh(X[:, 0])
    options = {"bounds": (-1, 1), "weights": weights}
    model = CertifiedRegressor(forest, certify="out-of-bag", **options).fit(X, y)
    members, mask = predict_members_with_mask(model.estimator_, "predict")
    expected = cb.certify_ensemble(members, y, "squared", out_of_bag=mask, **options)
    assert model.certificate_.upper == pytest.approx(expected.upper, rel=1e-5)
    np.testing.assert_allclose(model.predict(X), model.certificate_.weights @ members)


def test_predict_proba_matches_forest_on_sparse_and_missing_features():
    X_with_missing = np.where(X > 3, np.nan, X)
    for features in (X_with_missing, sparse.csc_matrix(X)):
        forest = RandomForestClassifier(8, random_state=0)
        model = CostClassifier(forest, certify="out-of-bag", weights=np.ones(8)).fit(features, Y)
        np.testing.assert_allclose(
            model.predict_proba(features), model.estimator_.predict_proba(features)
        )


def test_fit_does_not_materialize_all_member_predictions(monkeypatch):
    monkeypatch.setattr(bagging, "_CHUNK_CELLS", 2**17)
    monkeypatch.setenv("COSTBOUND_THREADS", "1")
    row_count, class_count, tree_count = 10_000, 30, 20
    y = np.arange(row_count) % class_count
    model = CostClassifier(
        RandomForestClassifier(tree_count, max_depth=2),
        certify="out-of-bag",
        duplicates="independent",
    )
    tracemalloc.start()
    try:
        model.fit(y[:, None], y)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    full_array_bytes = row_count * class_count * tree_count * 8
    assert peak_bytes < full_array_bytes / 3


class OwnForest(RandomForestClassifier):
    pass


PER_ROW_COSTS = cb.Costs(by_action={"go": {"a": "x", "b": 0, "c": 0}}, ranges={"x": (0, 1)})


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"estimator": GradientBoostingClassifier()}, "not known to restrict each member"),
        ({"estimator": OwnForest()}, "OwnForest is not known"),
        ({"estimator": ExtraTreesClassifier()}, "bootstrap=False"),
        ({"estimator": BaggingClassifier(bootstrap=False)}, "bootstrap=False"),
        ({"estimator": RandomForestClassifier(warm_start=True)}, "warm_start"),
        ({"estimator": RandomForestClassifier(class_weight="balanced")}, "class_weight"),
        ({"estimator": RandomForestClassifier(class_weight={"a": 2})}, "class_weight"),
        (
            {"estimator": BaggingClassifier(DecisionTreeClassifier(class_weight="balanced"))},
            "class_weight",
        ),
        ({"estimator": BaggingClassifier(LogisticRegression())}, "only plain trees"),
        ({"estimator": make_pipeline(StandardScaler(), RandomForestClassifier())}, "pipeline"),
        ({"estimator": FrozenEstimator(RandomForestClassifier(1).fit(X, Y))}, "frozen"),
        ({"capacity": {"a": 0.1}}, "not capacity"),
        ({"priors": {"a": 0.1}}, "not priors"),
        ({"costs": PER_ROW_COSTS}, "not costs by row"),
    ],
)
def test_fit_rejects_unsupported_configuration_with_reason(options, reason):
    model = CostClassifier(RandomForestClassifier(), certify="out-of-bag").set_params(**options)
    with pytest.raises(InputError, match=f"{reason}.*certify='holdout'"):
        model.fit(X, Y)


def test_fit_rejects_groups():
    model = CertifiedRegressor(RandomForestRegressor(), bounds=(0, 2), certify="out-of-bag")
    with pytest.raises(InputError, match="split groups"):
        model.fit(X, CLASS_INDICES, groups=CLASS_INDICES)


# scikit-learn 1.10 emits this from its own `fit`, for any categorical forest on a frame.
ignore_feature_name_warning = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names, but RandomForest:UserWarning"
)


def make_categorical_rows(container, categories=range(1, 9)):
    """Return features, and an outcome that is 1 for every second category."""
    rng = np.random.default_rng(0)
    codes = rng.integers(8, size=600)
    columns = {"noise": rng.normal(size=600), "kind": np.array(categories)[codes]}
    if container == "pandas":
        return pd.DataFrame(columns).astype({"kind": "category"}), codes % 2
    if container == "polars":
        return pl.DataFrame(columns).cast({"kind": pl.Categorical}), codes % 2
    return np.column_stack(list(columns.values())), codes % 2


@ignore_feature_name_warning
@pytest.mark.parametrize(
    ("container", "categories", "categorical_features"),
    [
        ("pandas", range(1, 9), "from_dtype"),
        ("pandas", list("hgfedcba"), ["kind"]),
        ("polars", list("abcdefgh"), "from_dtype"),
        ("numpy", range(1, 9), [1]),
    ],
)
def test_categorical_forest_matches_its_own_predictions(
    container, categories, categorical_features, monkeypatch
):
    monkeypatch.setattr(bagging, "_CHUNK_CELLS", 7500)
    features, y = make_categorical_rows(container, categories)
    options = {"categorical_features": categorical_features, "oob_score": True, "random_state": 0}
    classifier = CostClassifier(
        RandomForestClassifier(30, **options), certify="out-of-bag", weights=np.ones(30)
    ).fit(features, y)
    forest = classifier.estimator_
    np.testing.assert_allclose(classifier.predict_proba(features), forest.predict_proba(features))
    assert classifier.certificate_.upper < 0.3
    sums = bagging.TreeEnsemble(forest, np.arange(2), 2).sum_out_of_bag_predictions(features)
    np.testing.assert_allclose(sums / sums.sum(axis=1)[:, None], forest.oob_decision_function_)

    regressor = CertifiedRegressor(
        RandomForestRegressor(30, **options), bounds=(0, 1), certify="out-of-bag"
    ).fit(features, y)
    np.testing.assert_allclose(regressor.predict(features), regressor.estimator_.predict(features))
    assert regressor.certificate_.upper < 0.1


@ignore_feature_name_warning
def test_categorical_forest_is_calibrated_out_of_bag(monkeypatch):
    monkeypatch.delattr(training, "_iter_fold_masks")
    features, y = make_categorical_rows("pandas")
    forest = RandomForestClassifier(30, categorical_features="from_dtype", random_state=0)
    assert CostClassifier(forest, random_state=0).fit(features, y).score(features, y) == 0


def test_weighted_predict_matches_forest_on_unknown_and_missing_categories():
    features, y = make_categorical_rows("numpy")
    forest = ExtraTreesClassifier(9, bootstrap=True, categorical_features=[1], random_state=0)
    model = CostClassifier(forest, certify="out-of-bag", weights=np.ones(9)).fit(features, y)
    new_rows = [[0.0, 99.0], [0.0, np.nan], [0.0, 8.0]]
    expected = model.estimator_.predict_proba(new_rows)
    np.testing.assert_allclose(model.predict_proba(new_rows), expected)


def test_bagged_categorical_trees_match_their_own_predictions():
    # float32 cannot distinguish these categories.
    features, y = make_categorical_rows("numpy", range(10**9, 10**9 + 8))
    forest = BaggingRegressor(DecisionTreeRegressor(categorical_features=[1]), random_state=0)
    model = CertifiedRegressor(forest, bounds=(0, 1), certify="out-of-bag").fit(features, y)
    np.testing.assert_allclose(model.predict(features), model.estimator_.predict(features))


def test_fit_rejects_categories_that_new_rows_will_not_share():
    # Out of bag the error is low, but every new identifier is treated as missing, so as class 1.
    y = np.arange(400) % 2
    identifiers = np.where(y, np.nan, np.arange(400))[:, None]
    forest = RandomForestRegressor(10, categorical_features=[0], random_state=0)
    assert forest.fit(identifiers, y).predict([[1000]]) == 1
    with pytest.raises(InputError, match=r"occurs once.*certify='holdout'"):
        CertifiedRegressor(forest, bounds=(0, 1), certify="out-of-bag").fit(identifiers, y)


def test_forest_that_differs_from_its_trees_is_not_used_out_of_bag(monkeypatch):
    for forest_type, method in (
        (RandomForestClassifier, "predict_proba"),
        (RandomForestRegressor, "predict"),
    ):
        predict = getattr(forest_type, method)
        monkeypatch.setattr(forest_type, method, lambda self, X, f=predict: f(self, X + 1))
    monkeypatch.delattr(bagging.TreeEnsemble, "sum_out_of_bag_predictions")
    CostClassifier(RandomForestClassifier(30, max_depth=3)).fit(X, Y)
    for model in (
        CostClassifier(RandomForestClassifier(5), certify="out-of-bag"),
        CertifiedRegressor(RandomForestRegressor(5), bounds=(0, 2), certify="out-of-bag"),
    ):
        with pytest.raises(InputError, match=r"does not reproduce.*certify='holdout'"):
            model.fit(X, CLASS_INDICES)


def test_out_of_bag_certificate_measures_rates_and_rejects_totals():
    # Each row is out of bag for one member, which predicts 1, 1, 0 and 0.
    scores = np.array([[0.9, 0.9, 0.9, 0.9], [0.1, 0.1, 0.1, 0.1]])
    mask = np.array([[True, True, False, False], [False, False, True, True]])
    certificate = cb.certify_ensemble(scores, [1, 1, 1, 0], "zero_one", out_of_bag=mask, positive=1)
    assert certificate.rates[1][1] == pytest.approx((2 / 3, 0, 1))
    assert certificate.rates[0][1] == (0, 0, 1)
    with pytest.raises(cb.InputError, match="out-of-bag"):
        certificate.bound_total(100)
