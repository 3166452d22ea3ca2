"""The estimators with pipelines, searches, data frames, documents and small samples."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import costbound as cb
from costbound import CertifiedRegressor, CostClassifier, InputError

# The classes are not in sorted order, so a wrong column order fails the tests.
COSTS_BY_ACTION = {
    "approve": {"ok": 0, "fraud": 20},
    "review": {"ok": 2, "fraud": 2},
    "decline": {"ok": 5, "fraud": 0},
}
COSTS = cb.Costs(by_action=COSTS_BY_ACTION)


def make_dataset(row_count=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    fraud_probabilities = 1 / (1 + np.exp(1 - 3 * X[:, 0]))
    is_fraud = rng.random(row_count) < fraud_probabilities
    return X, np.where(is_fraud, "fraud", "ok")


def compute_mean_cost(actions, y):
    return np.mean(
        [COSTS_BY_ACTION[action][label] for action, label in zip(actions, y, strict=True)]
    )


class RecordingGaussianNB(GaussianNB):
    def fit(self, X, y):
        self.training_values_ = X[:, 0]
        return super().fit(X, y)


@pytest.fixture
def spy():
    """Return a classifier and its log of (training values, predicted values) of feature 0."""

    class SpyClassifier(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.classes_ = np.unique(y)
            self.training_values_ = set(X[:, 0])
            return self

        def predict_proba(self, X):
            calls.append((self.training_values_, set(X[:, 0])))
            return np.full((len(X), len(self.classes_)), 1 / len(self.classes_))

    calls = []
    return SpyClassifier(), calls


def test_classifier_predict_and_score_match_cost_table():
    model = CostClassifier(LogisticRegression(), COSTS).fit(*make_dataset())
    X, y = make_dataset(seed=1)
    assert model.classes_.tolist() == ["fraud", "ok"]
    risks = model.predict_proba(X) @ np.array([[20, 2, 0], [0, 2, 5]])
    action_names = np.array(list(COSTS_BY_ACTION))
    np.testing.assert_array_equal(model.predict(X), action_names[risks.argmin(axis=1)])
    assert set(model.predict(X)) == set(COSTS_BY_ACTION)
    assert model.score(X, y) == pytest.approx(-compute_mean_cost(model.predict(X), y))
    assert model.certificate_.n == 120
    assert model.certificate_.beats_constant


def test_classifier_certifies_on_exactly_the_rows_excluded_from_training():
    X, y = make_dataset()
    model = CostClassifier(RecordingGaussianNB(), COSTS, random_state=3).fit(X, y)
    is_holdout = ~np.isin(X[:, 0], model.estimator_.training_values_)
    assert is_holdout.sum() == model.certificate_.n
    expected = compute_mean_cost(model.predict(X[is_holdout]), y[is_holdout])
    assert model.certificate_.estimate == pytest.approx(expected)

    opposite_y = np.where(y == "ok", "fraud", "ok")
    flipped_y = np.where(is_holdout, opposite_y, y)
    refitted = clone(model).fit(X, flipped_y)
    assert refitted.policy_.identity == model.policy_.identity
    np.testing.assert_array_equal(
        refitted.estimator_.training_values_, model.estimator_.training_values_
    )


def test_classifier_keeps_groups_disjoint_across_holdout_and_folds(spy):
    estimator, calls = spy
    groups = np.arange(300) // 6
    X, y = groups[:, None].astype(float), make_dataset(300)[1]
    model = CostClassifier(estimator, COSTS).fit(
        X, y, groups=[f"c{group}" for group in groups], per="group"
    )
    # The last call predicts the training rows, only for the policy to recognize them later.
    calls.pop()
    assert len(calls) == 6
    assert not any(
        training_groups & predicted_groups for training_groups, predicted_groups in calls
    )
    holdout_groups = calls[-1][1]
    assert not any(training_groups & holdout_groups for training_groups, _ in calls)
    assert (model.certificate_.unit, model.certificate_.n) == ("group", 10)


def test_classifier_skips_cross_validation_without_calibration(spy):
    estimator, calls = spy
    CostClassifier(estimator, COSTS, calibration=None).fit(*make_dataset())
    (first_training_rows, _), (second_training_rows, _) = calls
    assert first_training_rows == second_training_rows


def test_classifier_derives_default_seed_from_labels():
    X, y = make_dataset()
    models = [
        CostClassifier(GaussianNB()).fit(*rows) for rows in ((X, y), (X + 1, y), (X, y[::-1]))
    ]
    seeds = [model.certificate_.evidence.provenance["seed"] for model in models]
    assert seeds[0] == seeds[1] != seeds[2]


def test_calibration_reduces_cost_of_overconfident_model():
    def duplicate_feature(X):
        return np.tile(X[:, :1], 8)

    X, y = make_dataset(2000)
    X_test, y_test = make_dataset(5000, seed=1)
    mean_costs = {}
    for calibration in ("auto", None):
        model = CostClassifier(GaussianNB(), COSTS, calibration=calibration).fit(
            duplicate_feature(X), y
        )
        mean_costs[calibration] = -model.score(duplicate_feature(X_test), y_test)
    assert mean_costs["auto"] < 0.85 * mean_costs[None]


def test_classifier_round_trips_through_pickle_and_policy_file(tmp_path):
    X, y = make_dataset()
    model = CostClassifier(RandomForestClassifier(20, random_state=0), COSTS).fit(X, y)
    unpickled = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(unpickled.predict(X), model.predict(X))
    model.policy_.save(tmp_path / "policy.json")
    policy = cb.Policy.load(tmp_path / "policy.json")
    decisions = policy.decide(model.estimator_.predict_proba(X))
    np.testing.assert_array_equal(decisions.actions, model.predict(X))
    assert policy.certificate == model.certificate_
    assert "No step outside" in " ".join(policy.certificate.assumptions)
    assert "best of several" in " ".join(policy.certificate.assumptions)


def test_classifier_composes_with_grid_search_and_pipeline():
    X, y = make_dataset()
    inner_search = GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression()),
        {"logisticregression__alpha": [1e6, 1]},
        cv=2,
    )
    model = CostClassifier(inner_search, COSTS).fit(X, y)
    assert model.estimator_.best_params_ == {"logisticregression__alpha": 1}
    classifier = CostClassifier(LogisticRegression(), COSTS, calibration=None)
    outer_search = GridSearchCV(
        make_pipeline(StandardScaler(), classifier),
        {"costclassifier__estimator__alpha": [1e6, 1]},
        cv=2,
    ).fit(X, y)
    assert outer_search.best_params_ == {"costclassifier__estimator__alpha": 1}


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_classifier_reads_string_features_and_cost_columns_from_frame(frame_type):
    X, y = make_dataset()
    amount = np.where(np.arange(600) % 2, 0.0, 1000.0)
    frame = frame_type({"risk": X[:, 0], "shop": np.where(X[:, 1] > 0, "a", "b"), "amount": amount})
    costs = cb.Costs(
        by_action={"approve": {"ok": 0, "fraud": "amount"}, "decline": {"ok": 5, "fraud": 1}},
        ranges={"amount": (0, 1000)},
    )
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]), ("passthrough", ["risk"]))
    model = CostClassifier(make_pipeline(encoder, LogisticRegression()), costs).fit(frame, y)
    actions = model.predict(frame)
    assert model.feature_names_in_.tolist() == ["risk", "shop", "amount"]
    assert set(actions[amount == 0]) == {"approve"}
    assert np.mean(actions[amount > 0] == "decline") > 0.7
    assert set(model.predict(frame, data={"amount": np.zeros(600)})) == {"approve"}
    approve_costs = amount * (y == "fraud")
    decline_costs = np.where(y == "ok", 5, 1)
    realized_costs = np.where(actions == "approve", approve_costs, decline_costs)
    assert model.score(frame, y) == pytest.approx(-realized_costs.mean())


def test_classifier_ignores_pandas_index():
    X, y = make_dataset()
    index = np.random.default_rng(0).permutation(600)
    model = CostClassifier(GaussianNB(), COSTS, random_state=0)
    pandas_model = clone(model).fit(pd.DataFrame(X, index), pd.Series(y, index, dtype="category"))
    assert pandas_model.certificate_ == model.fit(X, y).certificate_


def test_classifier_accepts_documents_and_sparse_matrices():
    _, y = make_dataset(200)
    documents = ["free money" if label == "fraud" else "meeting notes" for label in y]
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression())
    assert CostClassifier(pipeline).fit(documents, list(y)).score(documents, y) == 0
    counts = sparse.coo_matrix(CountVectorizer().fit_transform(documents))
    assert CostClassifier(LogisticRegression()).fit(counts, y).score(counts, y) == 0


def test_classifier_passes_original_labels_to_estimator():
    estimator = LogisticRegression(class_weight={"ok": 1, "fraud": 5})
    model = CostClassifier(estimator).fit(*make_dataset())
    assert model.estimator_.classes_.tolist() == ["fraud", "ok"]


@pytest.mark.parametrize(
    ("library", "name", "options"),
    [("lightgbm", "LGBMClassifier", {"verbose": -1}), ("xgboost", "XGBClassifier", {})],
)
def test_classifier_supports_boosting_libraries_with_string_labels(library, name, options):
    booster_type = getattr(pytest.importorskip(library), name)
    booster = booster_type(n_estimators=20, n_jobs=1, **options)
    X, y = make_dataset()
    model = CostClassifier(make_pipeline(StandardScaler(), booster), COSTS)
    assert model.fit(X, y).score(*make_dataset(seed=1)) > -1.7  # Always reviewing costs 2.


def test_classifier_pads_probabilities_of_unobserved_classes():
    X, y = make_dataset()
    costs = cb.Costs.zero_one(["ok", "lost", "fraud"])
    model = CostClassifier(LogisticRegression(), costs).fit(X, y)
    assert model.classes_.tolist() == ["fraud", "lost", "ok"]
    assert model.predict_proba(X)[:, 1].max() < 1e-3
    assert np.mean(model.predict(X) == y) > 0.8


def test_classifier_accepts_singleton_class_in_any_split():
    X, y = make_classification(60, random_state=0)
    y[0] = 7
    for seed in range(8):
        model = CostClassifier(LogisticRegression(), random_state=seed).fit(X, y)
        assert model.predict_proba(X).shape == (60, 3)


def test_classifier_warns_on_insufficient_rows():
    with pytest.warns(UserWarning, match="Pass more rows"):
        model = CostClassifier(LogisticRegression()).fit([[0.0], [1.0]], [0, 1])
    assert model.certificate_.upper == 1
    with pytest.warns(UserWarning, match="nothing is calibrated"):
        model = CostClassifier(KNeighborsClassifier(8)).fit(np.eye(10), [0, 1] * 5)
    assert model.policy_.calibration is None


def test_classifier_passes_capacity_and_priors_to_policy():
    X, y = make_dataset(3000)
    X_test, _ = make_dataset(5000, seed=1)
    capacity_model = CostClassifier(LogisticRegression(), COSTS, capacity={"review": 0.05}).fit(
        X, y
    )
    assert np.mean(capacity_model.predict(X_test) == "review") == pytest.approx(0.05, abs=0.015)
    prior_model = CostClassifier(LogisticRegression(), COSTS, priors={"fraud": 0.01}).fit(X, y)
    assert np.mean(prior_model.predict(X_test) == "approve") > 0.7
    assert "fraud 1%" in prior_model.certificate_.covers


def test_classifier_uses_all_rows_without_refitting_frozen_estimator():
    trained = LogisticRegression().fit(*make_dataset(seed=1))
    coefficients = trained.coef_.copy()
    X, y = make_dataset()
    model = CostClassifier(FrozenEstimator(trained), COSTS).fit(X, y)
    assert model.certificate_.n == model.certificate_.evidence.provenance["fitting rows"] == 300
    np.testing.assert_array_equal(trained.coef_, coefficients)
    model.set_params(calibration=None).fit(X, y)
    expected = cb.certify(trained.predict_proba(X), y, COSTS, classes=trained.classes_)
    assert model.certificate_.upper == pytest.approx(expected.upper)
    with pytest.raises(InputError, match="frozen model's classes"):
        CostClassifier(FrozenEstimator(trained)).fit(X, y == "ok")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": LinearRegression()}, "has fit, and predict_proba or decision_function"),
        ({"estimator": KNeighborsClassifier(metric="precomputed")}, "precomputed"),
        ({"certify": "oob"}, "'holdout' or 'out-of-bag'"),
        ({"holdout": 1.0}, "fraction between 0 and 1"),
        ({"confidence": 95}, "such as 0.95"),
        ({"calibration": "isotonic"}, "'auto' or None"),
        ({"weights": "optimize"}, "weights are for the trees"),
        ({"costs": [[0, 1], [1, 0]]}, "not a cost table"),
        ({"costs": cb.Costs.zero_one(["ok", "bad"])}, "'fraud' is not one of the classes"),
        ({"capacity": {"wait": 0.1}}, "'wait' is not one of the actions"),
        ({"random_state": "a"}, "whole number"),
    ],
)
def test_classifier_rejects_invalid_options_and_resets_fitted_state(options, message):
    X, y = make_dataset(100)
    model = CostClassifier(GaussianNB(), COSTS).fit(X, y).set_params(**options)
    with pytest.raises(InputError, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_classifier_rejects_invalid_labels_and_groups():
    X, y = make_dataset(100)
    model = CostClassifier(GaussianNB())
    with pytest.raises(InputError, match="Row 99: y is missing"):
        model.fit(X, [*y[:99], np.nan])
    with pytest.raises(InputError, match="y has 99 rows, but X has 100"):
        model.fit(X, y[:99])
    with pytest.raises(InputError, match="groups has 3 rows"):
        model.fit(X, y, groups=[1, 2, 3], per="group")
    with pytest.raises(InputError, match="one group"):
        model.fit(X, y, groups=np.zeros(100), per="group")


def test_regressor_clips_and_certifies_predictions():
    X = np.linspace(0, 1, 200)[:, None]
    model = CertifiedRegressor(LinearRegression(), bounds=(0, 1)).fit(X, X[:, 0])
    np.testing.assert_allclose(model.predict([[-5], [0.5], [5]]), [0, 0.5, 1])
    # With zero loss on 40 holdout rows, the bound equals the Clopper-Pearson bound.
    assert model.certificate_.upper == pytest.approx(1 - 0.05 ** (1 / 40))
    assert "No step outside" in " ".join(model.certificate_.assumptions)
    grouped = clone(model).fit(X, X[:, 0], groups=np.arange(200) // 4, max_group_size=4)
    assert (grouped.certificate_.unit, grouped.certificate_.n) == ("group", 10)


def test_regressor_certifies_frozen_estimator_on_all_rows():
    X, y = np.zeros((50, 1)), np.full(50, 0.25)
    frozen = FrozenEstimator(DummyRegressor(strategy="constant", constant=9).fit(X, y))
    certificate = CertifiedRegressor(frozen, bounds=(0, 1), loss="absolute").fit(X, y).certificate_
    assert (certificate.n, certificate.estimate) == (50, 0.75)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (0, 5)}, "Row 6: the outcome is 6, outside its range"),
        ({"bounds": None}, "two finite numbers"),
        ({"bounds": (0, 9), "loss": "brier"}, "is for classes"),
        ({"bounds": (0, 9), "loss": np.subtract}, "no maximum"),
    ],
)
def test_regressor_rejects_invalid_bounds_and_losses(options, message):
    with pytest.raises(InputError, match=message):
        CertifiedRegressor(LinearRegression(), **options).fit(np.eye(10), np.arange(10))
