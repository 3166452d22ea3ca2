"""Arguments for the inner model, and masks of certifying rows."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import (
    AdaBoostClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from costbound import CertifiedRegressor, CostClassifier, InputError

ROW_COUNT = 300
ROW_IDS = np.arange(ROW_COUNT)
IS_LATE = ROW_IDS >= 240

parametrize_wrappers = pytest.mark.parametrize(
    "wrap",
    [CostClassifier, partial(CertifiedRegressor, bounds=(0, 1))],
    ids=["classifier", "regressor"],
)


def make_dataset(row_count=ROW_COUNT, seed=0):
    """Feature 0 is the row's index."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.arange(row_count), rng.normal(size=(row_count, 2))])
    return X, (2 * X[:, 1] + rng.logistic(size=row_count) > 0).astype(int)


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def is_routing_enabled(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.fixture
def spy():
    """Return an estimator that requests its metadata, and the arguments of each of its fits."""

    class Spy(ClassifierMixin, BaseEstimator):
        def __init__(self, option=0):
            self.option = option

        def fit(self, X, y, sample_weight=None, eval_set=None, eval_X=None, X_val=None, extra=None):
            calls.append({"X": X, "sample_weight": sample_weight, "eval_set": eval_set})
            self.classes_ = np.unique(y)
            return self

        def predict_proba(self, X):
            return np.full((X.shape[0] if hasattr(X, "shape") else len(X), 2), 0.5)

        def predict(self, X):
            return self.predict_proba(X).argmax(axis=1)

    calls = []
    names = ["sample_weight", "eval_set", "eval_X", "X_val", "extra"]
    with config_context(enable_metadata_routing=True):
        return Spy().set_fit_request(**dict.fromkeys(names, True)), calls


@parametrize_wrappers
@pytest.mark.parametrize("container", [np.array, list, pd.Series, pl.Series])
def test_fit_slices_weights_to_training_rows(wrap, container, spy, is_routing_enabled):
    estimator, calls = spy
    weights = container((ROW_IDS + 1.0).tolist())
    model = wrap(estimator).fit(*make_dataset(), sample_weight=weights)
    for call in calls:
        np.testing.assert_array_equal(call["sample_weight"], call["X"][:, 0] + 1)
    trained_ids = {row_id for call in calls for row_id in call["X"][:, 0]}
    assert len(trained_ids) == ROW_COUNT - model.certificate_.n == 240


@parametrize_wrappers
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_fit_routes_groups_to_inner_search(wrap, in_pipeline, spy, is_routing_enabled):
    estimator, calls = spy
    search = GridSearchCV(estimator, {"option": [0, 1]}, cv=GroupKFold(3), error_score="raise")
    model = wrap(make_pipeline("passthrough", search) if in_pipeline else search)
    groups = [f"customer {row_id // 5}" for row_id in ROW_IDS]
    model.fit(*make_dataset(), groups=groups, per="group", holdout=IS_LATE)
    assert len(calls) >= 7
    for call in calls:
        row_ids = call["X"][:, 0].astype(int)
        assert row_ids.max() < 240
        assert set(np.bincount(row_ids // 5)) <= {0, 5}


def test_fit_accepts_groups_for_estimator_without_routing(is_routing_enabled):
    model = CostClassifier(AdaBoostClassifier(n_estimators=2), calibration=None)
    assert model.fit(*make_dataset(), groups=ROW_IDS // 5, per="group").certificate_.n == 12


def test_fit_follows_requests_and_aliases(spy):
    estimator, calls = spy
    X, y = make_dataset()
    with config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            CostClassifier(type(estimator)()).fit(X, y, extra=ROW_IDS)
        with pytest.raises(TypeError, match="not routed"):
            CostClassifier(estimator).fit(X, y, sample_wieght=ROW_IDS)
        estimator.set_fit_request(sample_weight="training_weight", eval_set="validation")
        model = CostClassifier(make_pipeline(estimator))
        with pytest.raises(InputError, match="`validation` has the features of a certifying row"):
            model.fit(X, y, validation=[(X, y)])
        model.set_fit_request(holdout=True)
        parameters = {"training_weight": ROW_IDS + 1, "holdout": ROW_IDS % 4 == 0}
        cross_validate(model, X, y, cv=2, params=parameters, error_score="raise")
    assert len(calls) == 12
    for call in calls:
        np.testing.assert_array_equal(call["sample_weight"], call["X"][:, 0] + 1)
        assert (call["X"][:, 0] % 4).all()


@parametrize_wrappers
@pytest.mark.parametrize(
    "make_parameters",
    [
        lambda X, y: {"eval_set": [(X, y)]},
        lambda X, y: {"eval_set": (X[-1:], y[-1:])},
        lambda X, y: {"eval_set": [(X + 0.5, y), (X[::-7].astype(np.float32), y[::-7])]},
        lambda X, y: {"eval_X": (X + 0.5, pd.DataFrame(X[250:]))},
        lambda X, y: {"eval_X": pl.DataFrame(X[250:])},
        lambda X, y: {"X_val": sparse.csr_array(X[250:])},
        lambda X, y: {"X_val": X[250:].tolist()},
        lambda X, y: {"extra": {"validation": (X[250:], y[250:])}},
    ],
)
def test_fit_rejects_certifying_rows_before_training(
    wrap, make_parameters, spy, is_routing_enabled
):
    estimator, calls = spy
    X, y = make_dataset()
    with pytest.raises(InputError, match="has the features of a certifying row"):
        wrap(estimator).fit(X, y, holdout=IS_LATE, **make_parameters(X, y))
    assert not calls


def test_fit_finds_certifying_rows_in_text_and_reordered_frames(spy):
    estimator, calls = spy
    X, y = make_dataset()
    documents = [f"document {row_id}" for row_id in ROW_IDS]
    frame = pd.DataFrame({"text": documents, "amount": np.where(y, X[:, 1], np.nan), "id": ROW_IDS})
    for features, leaked in [
        (documents, np.array(documents[-3:])),
        (frame, frame.iloc[-3:, ::-1]),
        (frame, frame.to_numpy()[-3:]),
        (frame, pl.from_pandas(frame[-3:])),
    ]:
        with pytest.raises(InputError, match="certifying row in 3 of its 3 rows"):
            CostClassifier(estimator).fit(features, y, holdout=IS_LATE, X_val=leaked)
    assert not calls


@parametrize_wrappers
def test_fit_passes_disjoint_validation_set_unsliced(wrap, spy):
    estimator, calls = spy
    X, y = make_dataset()
    eval_set = [make_dataset(seed=1), (X[:240], y[:240])]
    model = wrap(estimator).fit(X, y, holdout=IS_LATE, eval_set=eval_set)
    assert all(call["eval_set"] is eval_set for call in calls)
    assert "No validation set" in " ".join(model.certificate_.assumptions)


@pytest.mark.parametrize("level_count", [3, 12, 40])
def test_fit_distinguishes_chance_ties_from_certifying_rows(level_count, spy):
    model = CostClassifier(spy[0], calibration=None, duplicates="independent")
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(level_count, size=(1200, 3)), rng.integers(2, size=1200)
        model.fit(X[:1000], y[:1000], X_val=X[1000:])
        with pytest.raises(InputError, match="certifying row"):
            model.fit(X, y, X_val=X[1000:])
        if level_count > 3:
            with pytest.raises(InputError, match="certifying row"):
                model.fit(X, y, holdout=np.arange(1200) >= 1000, X_val=X[:999:-1])


def test_fit_rejects_validation_sets_that_cannot_be_checked(spy):
    estimator, calls = spy
    X, y = make_dataset()
    pipeline = make_pipeline(StandardScaler(), estimator)
    with pytest.raises(InputError, match="bypasses the pipeline's transformers"):
        CostClassifier(pipeline).fit(X, y, spy__eval_set=[(StandardScaler().fit_transform(X), y)])
    with pytest.raises(InputError, match="does not have the 3 columns of X"):
        CostClassifier(estimator).fit(X, y, eval_X=X[:, :2])
    with pytest.raises(InputError, match="not a list of pairs"):
        CostClassifier(estimator).fit(X, y, eval_set=X)
    assert not calls


@pytest.mark.parametrize("labels", [("fraud", "ok"), (1, 2)])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_early_stopping_matches_direct_fit(library, labels, is_routing_enabled):
    module = pytest.importorskip(library)
    (X, codes), (X_valid, valid_codes) = make_dataset(), make_dataset(seed=1)

    def make_booster(classes):
        options = {"n_estimators": 200, "early_stopping_rounds": 3, "n_jobs": 1}
        if library == "xgboost":
            return module.XGBClassifier(**options)
        return module.LGBMClassifier(class_weight={classes[0]: 2}, verbose=-1, **options)

    def make_parameters(y_valid):
        if library == "xgboost":
            return {"eval_set": [(X_valid, y_valid)], "verbose": False}
        return {"eval_X": X_valid, "eval_y": y_valid}

    weights = 1 + ROW_IDS % 3
    expected = make_booster((0, 1)).fit(
        X[:240], codes[:240], sample_weight=weights[:240], **make_parameters(valid_codes)
    )
    booster = make_booster(labels)
    parameters = {"sample_weight": weights, **make_parameters(np.take(labels, valid_codes))}
    if is_routing_enabled:
        booster.set_fit_request(**dict.fromkeys(parameters, True))
    model = CostClassifier(booster).fit(X, np.take(labels, codes), holdout=IS_LATE, **parameters)
    assert getattr(expected, "best_iteration_", None) or expected.best_iteration < 190
    np.testing.assert_array_equal(model.estimator_.predict_proba(X), expected.predict_proba(X))


def test_pipeline_transforms_validation_set():
    lightgbm = pytest.importorskip("lightgbm")
    (X, y), (X_valid, y_valid) = make_dataset(), make_dataset(seed=1)
    with config_context(enable_metadata_routing=True):
        booster = lightgbm.LGBMClassifier(early_stopping_rounds=3, verbose=-1, n_jobs=1)
        booster.set_fit_request(eval_X=True, eval_y=True)
        pipeline = make_pipeline(StandardScaler(), booster, transform_input=["eval_X"])
        model = CostClassifier(pipeline).fit(X, y, eval_X=X_valid, eval_y=y_valid)
        assert 3 < model.estimator_[-1].best_iteration_ < 100
        with pytest.raises(InputError, match="features of a certifying row"):
            model.fit(X, y, eval_X=X, eval_y=y)

        booster = HistGradientBoostingClassifier(early_stopping=True)
        booster.set_fit_request(X_val=True, y_val=True)
        model = CostClassifier(make_pipeline(StandardScaler(), booster), calibration=None)
        assert model.fit(X, y, X_val=X_valid, y_val=y_valid).estimator_[-1].n_iter_ < 100


@parametrize_wrappers
def test_fit_certifies_on_masked_rows(wrap, spy):
    estimator, calls = spy
    X, y = make_dataset()
    certificate = wrap(estimator).fit(X, y, holdout=pd.Series(IS_LATE)).certificate_
    np.testing.assert_array_equal(calls[0]["X"], X[:240])
    # The spy predicts 0, so both losses equal the mean label.
    assert (certificate.n, certificate.estimate) == (60, pytest.approx(y[240:].mean()))
    assert "`holdout` mask" in " ".join(certificate.assumptions)


@parametrize_wrappers
@pytest.mark.parametrize(
    ("options", "parameters", "message"),
    [
        ({}, {"holdout": ROW_IDS < 0}, "selects 0 of 300 rows"),
        ({}, {"holdout": ROW_IDS >= 0}, "selects 300 of 300 rows"),
        ({}, {"holdout": ROW_IDS[240:]}, "has 60 rows, but X has 300"),
        ({}, {"holdout": ROW_IDS}, "Row 2"),
        ({}, {"holdout": 0.3}, "Pass a fraction to the constructor"),
        ({}, {"holdout": IS_LATE, "groups": ROW_IDS % 7, "per": "group"}, "Row 240: its group"),
        ({"holdout": IS_LATE}, {}, r"fit\(X, y, holdout=mask\)"),
        ({"holdout": 0.3}, {"holdout": IS_LATE}, "only one of them"),
        ({}, {"sample_weight": np.ones(240)}, "has 240 rows, but X has 300"),
    ],
)
def test_fit_rejects_invalid_masks_and_weights(wrap, options, parameters, message, spy):
    with pytest.raises(InputError, match=message):
        wrap(spy[0], **options).fit(*make_dataset(), **parameters)
    assert not spy[1]


def test_fit_rejects_arguments_that_it_cannot_honour():
    X, y = make_dataset()
    forest = CostClassifier(RandomForestClassifier(), certify="out-of-bag")
    for parameters in ({"holdout": IS_LATE}, {"sample_weight": ROW_IDS}):
        with pytest.raises(InputError, match="No out-of-bag certificate"):
            forest.fit(X, y, **parameters)
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    with pytest.raises(InputError, match="would have no effect"):
        CostClassifier(frozen).fit(X, y, sample_weight=ROW_IDS)
    model = CostClassifier(LogisticRegression())
    with pytest.raises(InputError, match="held out by their label"):
        model.fit(X, y, holdout=y == 1)
    with pytest.raises(InputError, match="at most one class"):
        model.fit(X, y, sample_weight=y)
    with pytest.raises(InputError, match="different orders"):
        model.fit(pd.DataFrame(X), y, sample_weight=pd.Series(ROW_IDS)[::-1])
