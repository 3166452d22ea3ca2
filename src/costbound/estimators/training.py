"""Train a clone of a classifier on given rows, and predict those rows out of fold."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from costbound.core.errors import InputError
from costbound.core.names import Names
from costbound.data.encoding import factorize_column
from costbound.estimators.bagging import TreeEnsemble, get_out_of_bag_incompatibility
from costbound.estimators.inputs import pad_classes, select_rows
from costbound.estimators.label_codes import (
    clone_for_label_codes,
    encode_validation_labels,
    requires_label_codes,
)
from costbound.estimators.margins import (
    MarginScaling,
    fit_margin_scaling,
    fit_standardization,
    predict_margins,
)
from costbound.estimators.rows import TrainingRows
from costbound.maths.arrays import Array, BoolArray, FloatArray, IntArray

_FOLD_COUNT = 5
# From this many rows on, a model trained on two thirds is close enough to calibrate the whole.
_MIN_ROWS_FOR_THREE_FOLDS = 5000
# If a larger fraction of rows is in every bag, the forest has too few trees to replace folds.
_MAX_UNCOVERED_FRACTION = 0.001
_MAX_STANDARDIZATION_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class FittedClassifier:
    """``class_indices`` locates the estimator's classes among all ``class_count``.

    A model without ``predict_proba`` has a ``standardization`` of its margins on its training
    rows, and cannot predict until it has a ``margin_calibration`` of the standardized margins.
    That calibration also applies to other clones with the same classes, whatever their scale.
    """

    estimator: Any
    class_indices: IntArray
    class_count: int
    standardization: MarginScaling | None = None
    margin_calibration: MarginScaling | None = None

    @classmethod
    def from_estimator(
        cls, estimator: Any, estimator_classes: Any, classes: Names
    ) -> FittedClassifier:
        indices = [classes.get_index(name, "The model's classes") for name in estimator_classes]
        return cls(estimator, np.array(indices), len(classes))

    @property
    def trees(self) -> TreeEnsemble:
        return TreeEnsemble(self.estimator, self.class_indices, self.class_count)

    @property
    def margin_scaling(self) -> MarginScaling | None:
        """The map from raw margins to probabilities, or None if the model has its own."""
        if self.standardization is None:
            return None
        assert self.margin_calibration is not None
        return self.margin_calibration.compose(self.standardization)

    def predict_proba(self, X: Any) -> FloatArray:
        """Return shape (n_rows, class_count), with zeros for the classes that it never saw."""
        scaling = self.margin_scaling
        if scaling is None:
            probabilities = np.asarray(self.estimator.predict_proba(X))
        else:
            probabilities = scaling.predict_proba(predict_margins(self.estimator, X))
        return pad_classes(probabilities, self.class_indices, self.class_count)


def train_classifier(estimator: Any, rows: TrainingRows, classes: Names) -> FittedClassifier:
    """Fit a clone, if possible on the user's own labels, which its options may refer to."""
    if requires_label_codes(estimator, rows.parameters):
        model_classes, codes = np.unique(rows.y, return_inverse=True)
        keywords = encode_validation_labels(rows.parameters, Names(model_classes))
        fitted = clone_for_label_codes(estimator, Names(model_classes))
        fitted.fit(rows.X, codes, **keywords)
    else:
        fitted = clone(estimator).fit(rows.X, rows.y, **rows.parameters.to_keywords())
        model_classes = fitted.classes_
    model = FittedClassifier.from_estimator(fitted, model_classes, classes)
    if hasattr(estimator, "predict_proba"):
        return model
    # The scale of the margins varies between fits, most of all if a search selects the penalty.
    is_sampled = np.random.default_rng(0).permutation(len(rows.y)) < _MAX_STANDARDIZATION_ROWS
    margins = predict_margins(fitted, select_rows(rows.X, is_sampled))
    return replace(model, standardization=fit_standardization(margins))


def train_on_split(estimator: Any, rows: TrainingRows, classes: Names) -> FittedClassifier:
    """Train on rows that a random split may have left with one class, which most models reject."""
    if not _has_one_class(rows.y):
        _check_weighted_classes(rows)
        return train_classifier(estimator, rows, classes)
    warn_caller(
        "The training rows hold one class, so a constant model replaces the estimator. Pass more "
        "rows of the other classes."
    )
    return _train_constant_model(rows, classes)


def warn_caller(message: str) -> None:
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),))


def predict_out_of_fold(
    estimator: Any, model: FittedClassifier, rows: TrainingRows, classes: Names
) -> FloatArray:
    """Predict each training row from members or folds that saw neither it nor its group."""
    # Sample weights change the bags, so the rows with the largest ones are rarely out of bag.
    has_uniform_rows = not rows.is_grouped and not rows.parameters
    has_bags = has_uniform_rows and get_out_of_bag_incompatibility(model.estimator) is None
    if has_bags and model.trees.reproduces_forest(rows.X):
        sums = model.trees.sum_out_of_bag_predictions(rows.X)
        is_uncovered = ~sums.any(axis=1)
        if is_uncovered.mean() <= _MAX_UNCOVERED_FRACTION:
            sums[is_uncovered] = sums.sum(axis=0)
            return np.asarray(sums / sums.sum(axis=1, keepdims=True))
    probabilities = np.empty((len(rows.y), model.class_count))
    for is_tested in _iter_fold_masks(rows):
        fold_rows = rows.select_rows(~is_tested)
        if _has_one_class(fold_rows.y):
            fitted = _train_constant_model(fold_rows, classes)
        else:
            fitted = train_classifier(estimator, fold_rows, classes)
        probabilities[is_tested] = fitted.predict_proba(select_rows(rows.X, is_tested))
    return probabilities


def calibrate_margins_out_of_fold(
    estimator: Any, model: FittedClassifier, rows: TrainingRows, classes: Names
) -> tuple[FittedClassifier, FloatArray]:
    """Return the calibrated model, and the out-of-fold probabilities of its training rows."""
    margins = np.empty((len(rows.y), len(model.class_indices)))
    for is_tested in _iter_fold_masks(rows):
        # Margins cannot be padded, so a class that occurs only in this fold stays in training.
        is_training = ~is_tested | ~np.isin(rows.y, rows.y[~is_tested])
        fitted = train_classifier(estimator, rows.select_rows(is_training), classes)
        assert fitted.standardization is not None
        fold_margins = predict_margins(fitted.estimator, select_rows(rows.X, is_tested))
        margins[is_tested] = fitted.standardization.compute_logits(fold_margins)
    calibration = _fit_margin_calibration(model, margins, rows.y, classes)
    probabilities = pad_classes(
        calibration.predict_proba(margins), model.class_indices, model.class_count
    )
    return replace(model, margin_calibration=calibration), probabilities


def wrap_frozen_classifier(estimator: Any, rows: TrainingRows, classes: Names) -> FittedClassifier:
    """Wrap a trained model. If it has only margins, calibrate them on ``rows``."""
    model = FittedClassifier.from_estimator(estimator, estimator.classes_, classes)
    if hasattr(estimator, "predict_proba"):
        return model
    if len(np.unique(rows.y)) < 2:
        raise InputError(
            f"`holdout` leaves {len(rows.y):,} rows, with fewer than two classes, to calibrate "
            "`decision_function` on. Decrease `holdout`, or pass more rows."
        )
    margins = predict_margins(estimator, rows.X)
    standardization = fit_standardization(margins)
    margins = standardization.compute_logits(margins)
    calibration = _fit_margin_calibration(model, margins, rows.y, classes)
    return replace(model, standardization=standardization, margin_calibration=calibration)


def _fit_margin_calibration(
    model: FittedClassifier, margins: FloatArray, y: Array, classes: Names
) -> MarginScaling:
    model_classes = Names(classes.array[model.class_indices])
    codes, values = factorize_column(y)
    indices = [model_classes.find_index(value) for value in values]
    labels = np.array([-1 if index is None else index for index in indices])[codes]
    is_known = labels >= 0  # A frozen model may never have seen some class.
    if not is_known.any():
        raise InputError(
            "No fitting row's label is in the model's `classes_`. Pass y in the model's labels."
        )
    return fit_margin_scaling(margins[is_known], labels[is_known])


def _train_constant_model(rows: TrainingRows, classes: Names) -> FittedClassifier:
    fitted = DummyClassifier().fit(rows.X, rows.y)
    return FittedClassifier.from_estimator(fitted, fitted.classes_, classes)


def _check_weighted_classes(rows: TrainingRows) -> None:
    for keyword, weights in rows.parameters.by_row.items():
        if rows.parameters.get_parameter_name(keyword) != "sample_weight":
            continue
        if len(np.unique(rows.y[np.ravel(weights) != 0])) < 2:
            raise InputError(
                f"`{keyword}` is zero in all training rows but those of at most one class. Give "
                "two or more classes a positive weight."
            )


def _has_one_class(y: Array) -> bool:
    return bool((y == y[0]).all())


def _iter_fold_masks(rows: TrainingRows) -> Iterator[BoolArray]:
    fold_count = 3 if len(rows.y) >= _MIN_ROWS_FOR_THREE_FOLDS else _FOLD_COUNT
    if rows.is_grouped:
        folds = np.unique(rows.ranks, return_inverse=True)[1] % fold_count
    else:
        # Round-robin assignment within each class keeps rare classes in every fold's training rows.
        _, class_codes = np.unique(rows.y, return_inverse=True)
        folds = np.lexsort((rows.ranks, class_codes)).argsort() % fold_count
    if folds.min() == folds.max():
        raise ValueError("there is only one row or group to train on")
    for fold in np.unique(folds):
        yield folds == fold
