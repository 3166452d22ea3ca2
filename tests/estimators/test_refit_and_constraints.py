"""`CostClassifier` with `refit` and with `constraints`."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import costbound as cb

RECALL = cb.constraints.min_recall(1, 1, 0.9)


def draw_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    return X, (2 * X[:, 0] - 1 + rng.logistic(size=row_count) > 0).astype(int)


def test_refit_bound_is_the_sum_of_two_clopper_pearson_limits():
    (X, y), (X_unlabeled, _) = draw_rows(1000, 0), draw_rows(2000, 1)
    is_holdout = np.arange(1000) < 200
    estimator = HistGradientBoostingClassifier(max_iter=10, random_state=0)
    model = cb.CostClassifier(estimator, refit=True, calibration=None)
    model.fit(X, y, holdout=is_holdout, X_unlabeled=X_unlabeled)

    first, second = clone(estimator).fit(X[200:], y[200:]), clone(estimator).fit(X, y)
    error_count = (first.predict(X[:200]) != y[:200]).sum()
    change_count = (first.predict(X_unlabeled) != second.predict(X_unlabeled)).sum()
    expected = stats.beta.isf(0.025, error_count + 1, 200 - error_count)
    expected += stats.beta.isf(0.025, change_count + 1, 2000 - change_count)
    assert model.certificate_.upper == pytest.approx(expected)
    assert (model.predict(X_unlabeled) == second.predict(X_unlabeled)).all()


def test_refitted_policy_saves_reports_and_rejects_every_training_row(tmp_path):
    (X, y), (X_unlabeled, _) = draw_rows(600, 0), draw_rows(600, 1)
    costs = cb.Costs(
        by_action={"approve": {0: 0, 1: "amount"}, "decline": {0: 1, 1: 0}},
        ranges={"amount": (0, 5)},
    )
    data = {"amount": np.linspace(1, 5, 600)}
    model = cb.CostClassifier(LogisticRegression(), costs, refit=True)
    model.fit(X, y, data=data, X_unlabeled=X_unlabeled, data_unlabeled=data)
    assert pickle.loads(pickle.dumps(model)).policy_.certificate == model.certificate_
    model.policy_.report(tmp_path / "report.html")
    assert model.certificate_.upper_text in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(cb.InputError, match="fitted on"):
        model.policy_.certify(model.estimator_.predict_proba(X), y, data=data)


def test_refit_takes_groups_and_margins():
    (X, y), (X_unlabeled, _) = draw_rows(600, 0), draw_rows(400, 1)
    model = cb.CostClassifier(LinearSVC(), refit=True)
    keywords = {"groups": np.arange(600) // 2, "max_group_size": 2, "X_unlabeled": X_unlabeled}
    certificate = model.fit(
        X, y, groups_unlabeled=1000 + np.arange(400) // 2, **keywords
    ).certificate_
    assert (certificate.n, certificate.unit, certificate.per) == (200, "group", "row")
    with pytest.raises(cb.InputError, match="not new to the model"):
        model.fit(X, y, groups_unlabeled=np.arange(400) // 2, **keywords)
    with pytest.raises(cb.InputError, match="Pass `groups_unlabeled`"):
        model.fit(X, y, **keywords)


@pytest.mark.parametrize(
    ("options", "select_unlabelled", "message"),
    [
        ({}, lambda X, other: None, "Pass their features as `X_unlabeled`"),
        ({}, lambda X, other: np.vstack([other, X[5:6]]), "1 rows of `X_unlabeled`"),
        ({}, lambda X, other: np.vstack([other, other]), "contain copies"),
        ({"refit": False}, lambda X, other: other, "are for refit=True"),
        ({"constraints": [RECALL]}, lambda X, other: other, "combined with `constraints`"),
        ({"priors": {1: 0.1}}, lambda X, other: other, "combined with `priors`"),
        (
            {"estimator": FrozenEstimator(LogisticRegression().fit(*draw_rows(50, 2)))},
            lambda X, other: other,
            "FrozenEstimator",
        ),
    ],
)
def test_refit_rejects_invalid_use(options, select_unlabelled, message):
    (X, y), (other, _) = draw_rows(200, 0), draw_rows(200, 1)
    model = cb.CostClassifier(**{"estimator": LogisticRegression(), "refit": True} | options)
    with pytest.raises(cb.InputError, match=message):
        model.fit(X, y, X_unlabeled=select_unlabelled(X, other))


def test_constrained_classifier_meets_recall_on_new_rows():
    (X, y), (X_test, y_test) = draw_rows(5000, 0), draw_rows(100_000, 1)
    model = cb.CostClassifier(LogisticRegression(), constraints=[RECALL], confidence=0.999)
    assert 0.9 <= model.fit(X, y).predict(X_test)[y_test == 1].mean() < 0.98
    assert model.policy_.constraints == (RECALL,)
    with pytest.raises(cb.ConstraintError, match="more rows would help"):
        model.fit(X[:100], y[:100])
    assert not hasattr(model, "certificate_")
