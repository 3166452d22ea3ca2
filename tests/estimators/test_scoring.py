"""The scorer that charges the cheapest action."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.svm import LinearSVC

import costbound as cb

# The classes are not in sorted order, so a wrong column order fails the tests.
COSTS = cb.Costs(by_action={"approve": {"ok": 0, "fraud": 20}, "decline": {"ok": 3, "fraud": 0}})
COSTS_BY_ROW = cb.Costs(
    by_action={"approve": {"ok": 0, "fraud": "amount"}, "decline": {"ok": 3, "fraud": 0}},
    ranges={"amount": (0, 50)},
)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
CODES = (2 * X[:, 0] + RNG.logistic(size=400) > -1).astype(int)
Y = np.take(["fraud", "ok"], CODES)
AMOUNT = RNG.uniform(0, 50, size=400)


def compute_costs(model, features, y, amount=20):
    fraud_probabilities = model.predict_proba(features)[:, 0]
    is_declined = fraud_probabilities * amount > 3 * (1 - fraud_probabilities)
    return np.where(is_declined, 3 * (y == "ok"), amount * (y == "fraud"))


def test_scorer_matches_threshold_rule():
    model = LogisticRegression().fit(X, Y)
    scorer = pickle.loads(pickle.dumps(cb.make_cost_scorer(COSTS)))
    costs = compute_costs(model, X, Y)
    assert scorer(model, X, Y) == pytest.approx(-costs.mean())
    expected = -(costs @ AMOUNT) / AMOUNT.sum()
    assert scorer(model, X, Y, sample_weight=AMOUNT) == pytest.approx(expected)


def test_scorer_reads_cost_columns_from_frame():
    frame = pd.DataFrame({"risk": X[:, 0], "amount": AMOUNT})
    scoring = {"cost": cb.make_cost_scorer(COSTS_BY_ROW), "accuracy": "accuracy"}
    results = cross_validate(
        LogisticRegression(), frame, Y, cv=KFold(2), scoring=scoring, return_estimator=True
    )
    costs = compute_costs(results["estimator"][0], frame[:200], Y[:200], AMOUNT[:200])
    assert results["test_cost"][0] == pytest.approx(-costs.mean())


def test_inner_search_gets_cost_columns_of_training_rows():
    scorer = cb.make_cost_scorer(COSTS_BY_ROW).set_score_request(sample_weight=False)
    search = GridSearchCV(LogisticRegression(), {"alpha": [1.0]}, scoring=scorer, cv=KFold(2))
    model = cb.CostClassifier(search, COSTS_BY_ROW)
    arguments = {"data": {"amount": AMOUNT}, "holdout": np.arange(400) >= 300}
    with pytest.raises(cb.InputError, match="enable_metadata_routing"):
        model.fit(X, Y, **arguments)
    with config_context(enable_metadata_routing=True):
        model.fit(X, Y, **arguments)
    fold_model = LogisticRegression(alpha=1.0).fit(X[150:300], Y[150:300])
    expected = -compute_costs(fold_model, X[:150], Y[:150], AMOUNT[:150]).mean()
    assert model.estimator_.cv_results_["split0_test_score"][0] == pytest.approx(expected)


def test_inner_search_scores_xgboost_label_codes():
    booster = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, n_jobs=1)
    scorer = cb.make_cost_scorer(COSTS)
    search = GridSearchCV(booster, {"max_depth": [None]}, scoring=scorer, cv=KFold(2))
    model = cb.CostClassifier(search, COSTS).fit(X, Y, holdout=np.arange(400) >= 300)
    booster.fit(X[150:300], CODES[150:300])
    expected = -compute_costs(booster, X[:150], Y[:150]).mean()
    assert model.estimator_.cv_results_["split0_test_score"][0] == pytest.approx(expected)
    assert scorer.encoded_classes is None


def test_scorer_applies_platt_scaling_to_margins():
    model = LinearSVC().fit(X, Y)
    platt = CalibratedClassifierCV(FrozenEstimator(model), method="sigmoid").fit(X, Y)
    expected = -compute_costs(platt, X, Y).mean()
    assert cb.make_cost_scorer(COSTS)(model, X, Y) == pytest.approx(expected)


def test_scorer_rejects_invalid_input():
    scorer, model = cb.make_cost_scorer(COSTS), LogisticRegression().fit(X, Y)
    with pytest.raises(cb.InputError, match="not a cost table"):
        cb.make_cost_scorer([[0, 1], [1, 0]])
    with pytest.raises(cb.InputError, match="neither predict_proba nor decision_function"):
        scorer(LinearRegression().fit(X, CODES), X, Y)
    with pytest.raises(cb.InputError, match="The model's classes"):
        scorer(LogisticRegression().fit(X, CODES), X, CODES)
    with pytest.raises(cb.InputError, match="non-negative"):
        scorer(model, X, Y, sample_weight=-AMOUNT)
    with pytest.raises(cb.InputError, match="amount"):
        cb.make_cost_scorer(COSTS_BY_ROW)(model, X, Y)
