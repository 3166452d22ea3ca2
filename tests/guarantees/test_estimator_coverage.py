"""Coverage of the estimators' certificates. The feature is discrete, so the true risk is exact."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import costbound as cb
from tests.guarantees.coverage import assert_coverage

SUPPORT = np.arange(100.0)[:, None]
# The rates are independent and each support point has about two rows, so trees overfit.
POSITIVE_RATES = np.random.default_rng(0).choice([0.03, 0.4, 0.95], 100, p=[0.6, 0.2, 0.2])
COST_MATRIX = np.array([[0, 4], [1, 0], [0.7, 0.7]])
# A low confidence makes coverage failures frequent enough to count.
CONFIDENCE = 0.8


def draw_sorted_sample(seed):
    rng = np.random.default_rng(seed)
    point_indices = rng.integers(100, size=200)
    y = (rng.random(200) < POSITIVE_RATES[point_indices]).astype(int)
    order = y.argsort()
    return SUPPORT[point_indices[order]], y[order]


def assert_valid_and_tight(model, compute_true_risk, run_count, max_mean_bound):
    upper_bounds = []
    failure_count = 0
    for seed in range(run_count):
        model.fit(*draw_sorted_sample(seed))
        upper_bounds.append(model.certificate_.upper)
        failure_count += model.certificate_.upper < compute_true_risk(model.predict(SUPPORT))
    assert_coverage(failure_count, run_count, CONFIDENCE)
    assert np.mean(upper_bounds) < max_mean_bound


@pytest.mark.parametrize(
    ("estimator", "options", "run_count", "max_mean_bound"),
    [
        (DecisionTreeClassifier(random_state=0), {}, 120, 1),
        (RandomForestClassifier(5, random_state=0), {"certify": "out-of-bag"}, 30, 3.5),
        (
            RandomForestClassifier(5, random_state=0),
            {"certify": "out-of-bag", "weights": "optimize"},
            30,
            3.5,
        ),
    ],
)
def test_classifier_certificate_bounds_true_cost(estimator, options, run_count, max_mean_bound):
    def compute_true_cost(actions):
        negative_costs, positive_costs = COST_MATRIX[actions].T
        return np.mean(negative_costs * (1 - POSITIVE_RATES) + positive_costs * POSITIVE_RATES)

    costs = cb.Costs.from_matrix(COST_MATRIX, rows="action")
    model = cb.CostClassifier(estimator, costs, confidence=CONFIDENCE, **options)
    assert_valid_and_tight(model, compute_true_cost, run_count, max_mean_bound)


@pytest.mark.parametrize(
    ("estimator", "options", "run_count", "max_mean_bound"),
    [
        (DecisionTreeRegressor(random_state=0), {}, 120, 0.3),
        (RandomForestRegressor(5, random_state=0), {"certify": "out-of-bag"}, 30, 0.6),
        (
            RandomForestRegressor(5, random_state=0),
            {"certify": "out-of-bag", "weights": "optimize"},
            30,
            0.6,
        ),
    ],
)
def test_regressor_certificate_bounds_true_loss(estimator, options, run_count, max_mean_bound):
    def compute_true_loss(predictions):
        noise_variances = POSITIVE_RATES * (1 - POSITIVE_RATES)
        return np.mean((predictions - POSITIVE_RATES) ** 2 + noise_variances)

    model = cb.CertifiedRegressor(estimator, bounds=(0, 1), confidence=CONFIDENCE, **options)
    assert_valid_and_tight(model, compute_true_loss, run_count, max_mean_bound)


class UnstableClassifier(ClassifierMixin, BaseEstimator):
    """Thresholds the feature at 0.5 if trained on at most 180 rows, and otherwise at 0.7."""

    def fit(self, X, y):
        self.classes_, self.threshold_ = np.array([0, 1]), 0.5 if len(y) <= 180 else 0.7
        return self

    def predict_proba(self, X):
        return np.eye(2)[(X[:, 0] > self.threshold_).astype(int)]


def test_refit_certificate_covers_the_retrained_model():
    # The first model is never wrong. The retrained one is wrong from 0.5 to 0.7.
    upper_bounds = []
    for seed in range(150):
        X, X_unlabeled = np.random.default_rng(seed).random((2, 200, 1))
        model = cb.CostClassifier(
            UnstableClassifier(), refit=True, calibration=None, confidence=CONFIDENCE
        )
        model.fit(X, (X[:, 0] > 0.5).astype(int), X_unlabeled=X_unlabeled)
        assert (model.estimator_.threshold_, model.certificate_.confidence) == (0.7, CONFIDENCE)
        upper_bounds.append(model.certificate_.upper)
    assert_coverage(np.less(upper_bounds, 0.2).sum(), 150, CONFIDENCE)
    assert np.mean(upper_bounds) < 0.32
