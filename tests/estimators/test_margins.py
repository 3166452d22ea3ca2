"""Models that have only `decision_function`."""

import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import costbound as cb
from costbound import CostClassifier, InputError

COSTS = cb.Costs(by_action={"approve": {"ok": 0, "fraud": 20}, "decline": {"ok": 2, "fraud": 0}})


def make_dataset(class_count=2, row_count=3000, seed=0):
    """Return features, labels and the true probabilities, with classes in sorted order."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, class_count))
    logits = 2 * X + np.arange(class_count)
    codes = (logits + rng.gumbel(size=X.shape)).argmax(axis=1)
    return X, np.array(["fraud", "ok", "stolen"])[codes], softmax(logits, axis=1)


class ScaledRidge(ClassifierMixin, BaseEstimator):
    """Its margins are multiplied by `scale`, and by `fold_scale` if it has under 2,400 rows."""

    def __init__(self, scale=1.0, fold_scale=1.0):
        self.scale = scale
        self.fold_scale = fold_scale

    def fit(self, X, y):
        self.ridge_ = RidgeClassifier().fit(X, y)
        self.classes_ = self.ridge_.classes_
        self.scale_ = self.scale * (self.fold_scale if len(y) < 2400 else 1)
        return self

    def decision_function(self, X):
        return self.scale_ * self.ridge_.decision_function(X)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "estimator", [LinearSVC(), ScaledRidge(1e-6), ScaledRidge(1e6), ScaledRidge(fold_scale=50)]
)
def test_margins_are_calibrated_to_true_probabilities(estimator, class_count):
    model = CostClassifier(estimator).fit(*make_dataset(class_count)[:2])
    X, _, expected = make_dataset(class_count, seed=1)
    assert np.abs(model.predict_proba(X) - expected).mean() < 0.025


def test_frozen_binary_margins_match_scikit_learn_platt_scaling():
    frozen = FrozenEstimator(LinearSVC().fit(*make_dataset(seed=1)[:2]))
    X, y, _ = make_dataset(row_count=200)
    # The policy does not calibrate on fewer than 20 rows, so only the scaling applies.
    is_holdout = np.arange(200) >= 18
    model = CostClassifier(frozen, COSTS).fit(X, y, holdout=is_holdout)
    assert model.policy_.calibration is None
    platt = CalibratedClassifierCV(frozen, method="sigmoid", cv=2).fit(X[:18], y[:18])
    np.testing.assert_allclose(model.predict_proba(X), platt.predict_proba(X), atol=1e-4)


def test_margin_scaling_and_saved_policy_reproduce_predict(tmp_path):
    X, y, _ = make_dataset(row_count=500)
    model = pickle.loads(pickle.dumps(CostClassifier(LinearSVC(), COSTS).fit(X, y)))
    model.policy_.save(tmp_path / "policy.json")
    margins, scaling = model.estimator_.decision_function(X), model.margin_scaling_
    logits = scaling.slope * np.column_stack([np.zeros(500), margins]) + scaling.intercepts
    decisions = cb.Policy.load(tmp_path / "policy.json").decide(softmax(logits, axis=1))
    np.testing.assert_array_equal(decisions.actions, model.predict(X))


def test_margin_scaling_ignores_certifying_labels():
    X, y, _ = make_dataset(row_count=500)
    is_holdout = np.arange(500) >= 400
    first, second = (
        CostClassifier(LinearSVC(), random_state=0).fit(X, labels, holdout=is_holdout)
        for labels in (y, np.where(is_holdout, y[::-1], y))
    )
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))


def test_margins_accept_singleton_and_unobserved_classes():
    X, y, _ = make_dataset(row_count=300)
    y[0] = "lost"
    costs = cb.Costs.zero_one(["ok", "absent", "lost", "fraud"])
    model = CostClassifier(LinearSVC(), costs).fit(X, y, holdout=np.arange(300) >= 240)
    assert model.predict_proba(X)[:, 0].max() < 1e-3
    assert np.mean(model.predict(X) == y) > 0.75


def test_uncalibrated_margins_are_rejected():
    X, y, _ = make_dataset(row_count=100)
    with pytest.raises(InputError, match="margins are not probabilities"):
        CostClassifier(LinearSVC(), calibration=None).fit(X, y)
    with pytest.raises(InputError, match="leaves 0 rows"):
        CostClassifier(FrozenEstimator(LinearSVC().fit(X + 1, y)), holdout=1.0).fit(X, y)
    with pytest.raises(InputError, match="decision_function needs it"):
        CostClassifier(LinearSVC()).fit(X, y, groups=np.arange(100) % 2, per="group")


def test_one_versus_one_margins_are_rejected():
    X, y, _ = make_dataset(3, row_count=200)
    pipeline = make_pipeline(StandardScaler(), SVC())
    search = GridSearchCV(pipeline, {"svc__decision_function_shape": ["ovo"]}, cv=2)
    for estimator in (search, FrozenEstimator(search.fit(X + 1, y))):
        with pytest.raises(InputError, match="decision_function_shape='ovr'"):
            CostClassifier(estimator).fit(X, y)
