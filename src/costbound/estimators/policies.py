"""Fit and certify a classifier's policy, on held-out rows or out of bag."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from costbound.api.ensemble import certify_out_of_bag
from costbound.api.fitting import fit
from costbound.api.policy import Policy
from costbound.api.types import MemberWeights
from costbound.core.errors import InputError
from costbound.core.formatting import summarize_error
from costbound.core.names import Names
from costbound.data.columns import make_label_columns
from costbound.data.encoding import encode_categories, format_row_location
from costbound.data.predictions import PredictionFormat
from costbound.estimators.inputs import select_rows
from costbound.estimators.rows import CheckedRows, RowSplit, TrainingRows
from costbound.estimators.training import (
    FittedClassifier,
    calibrate_margins_out_of_fold,
    predict_out_of_fold,
    train_on_split,
    warn_caller,
    wrap_frozen_classifier,
)
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.overlap import FittingRecord, record_training_rows
from costbound.maths.arrays import Array, BoolArray, FloatArray
from costbound.rules.constraints import check_constraints
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.losses import TableLoss

_MAX_RECORDED_CELLS = 2**23


@dataclass(frozen=True)
class PolicyFitter:
    """Fits a policy to probabilities of every row, and certifies it on the holdout rows.

    ``stages`` are keywords of ``fit`` other than ``calibration``, such as ``capacity``.
    """

    rows: CheckedRows
    split: RowSplit
    costs: Costs
    classes: Names
    data: Any
    confidence: float
    calibration: Literal["auto"] | None
    stages: Mapping[str, Any]

    @property
    def stages_needing_predictions(self) -> list[str]:
        """The stages that are fitted on out-of-sample predictions. ``priors`` needs only labels."""
        return [name for name, value in self.stages.items() if value and name != "priors"]

    def select_fitting_rows(self) -> TrainingRows:
        return self.rows.make_training_rows(self.split.ranks).select_rows(~self.split.is_holdout)

    def fit_policy(self, probabilities: FloatArray) -> Policy:
        return fit(
            probabilities,
            self.rows.y,
            self.costs,
            data=self.data,
            weights="uniform",
            calibration=self.calibration,
            holdout=self.split.is_holdout,
            confidence=self.confidence,
            seed=self.split.seed,
            classes=self.classes.values,
            **self.stages,
            **self.rows.make_sampling_keywords(self.split.ranks),
        )


def certify_frozen_classifier(
    estimator: Any, fitter: PolicyFitter
) -> tuple[FittedClassifier, Policy]:
    model = wrap_frozen_classifier(estimator, fitter.select_fitting_rows(), fitter.classes)
    return model, fitter.fit_policy(model.predict_proba(fitter.rows.X))


def train_and_certify(estimator: Any, fitter: PolicyFitter) -> tuple[FittedClassifier, Policy]:
    """Train a clone on the rows that do not certify, and fit the policy on them out of fold."""
    X, y, classes = fitter.rows.X, fitter.rows.y, fitter.classes
    is_holdout = fitter.split.is_holdout
    probabilities = np.full((len(y), len(classes)), 1 / len(classes))
    if fitter.costs.columns or any(fitter.stages.values()):
        # Reports bad input before any training. Uniform probabilities meet no constraint.
        check_constraints(
            fitter.stages["constraints"], fitter.costs, has_priors=bool(fitter.stages["priors"])
        )
        stages = {**fitter.stages, "constraints": None}
        replace(fitter, calibration=None, stages=stages).fit_policy(probabilities)
    rows = fitter.select_fitting_rows()
    model = train_on_split(estimator, rows, classes)
    has_margins = model.standardization is not None
    dependents = ["decision_function"] if has_margins else fitter.stages_needing_predictions
    try:
        if has_margins:
            model, probabilities[~is_holdout] = calibrate_margins_out_of_fold(
                estimator, model, rows, classes
            )
        elif fitter.calibration or dependents:
            probabilities[~is_holdout] = predict_out_of_fold(estimator, model, rows, classes)
    except ValueError as error:  # Training on all of them worked, so the folds are too small.
        cause = f"Cross-validating the training rows failed ({summarize_error(error)})"
        if dependents:
            raise InputError(f"{cause}, and {dependents[0]} needs it. Pass more rows.") from error
        warn_caller(f"{cause}, so nothing is calibrated. Pass more rows.")
        fitter = replace(fitter, calibration=None)
    probabilities[is_holdout] = model.predict_proba(select_rows(X, is_holdout))
    policy = fitter.fit_policy(probabilities)
    probabilities[~is_holdout] = model.predict_proba(rows.X)
    # With constraints, the certifying rows chose the rule.
    is_recorded = ~is_holdout | bool(fitter.stages["constraints"])
    return model, record_predictions(policy, probabilities, y, is_recorded, fitter.data)


def certify_bagged_classifier(
    model: FittedClassifier,
    rows: CheckedRows,
    costs: Costs,
    classes: Names,
    options: BoundOptions,
    weights: MemberWeights | None,
) -> Policy:
    """Certify bagged trees that were trained on ``rows``. ``weights`` is None if they are equal."""
    X, y, forest, table_classes = rows.X, rows.y, model.estimator, costs.class_names
    trees = FittedClassifier.from_estimator(forest, forest.classes_, table_classes).trees
    labels = encode_categories(y, table_classes, "label", format_row_location)
    dataset, mask = trees.open_training_rows(X, labels, table_classes)
    certificate = certify_out_of_bag(dataset, TableLoss(costs), mask, options, weights)
    policy = Policy(
        rule=ExpectedCostRule(costs, None if weights is None else certificate.weights),
        certificate=certificate,
        prediction_format=PredictionFormat(classes=classes.values),
        member_count=1 if weights is None else len(trees),
        fitting_record=FittingRecord(),
    )
    if weights is None:
        return record_predictions(policy, model.predict_proba(X), y, np.full(len(y), True))
    trees = model.trees
    stride = -(-len(y) * len(trees) * trees.output_count // _MAX_RECORDED_CELLS)
    is_recorded = np.arange(len(y)) % stride == 0
    features = trees.convert_features(select_rows(X, is_recorded))
    members = np.array([trees.predict_member(index, features) for index in range(len(trees))])
    return record_predictions(policy, members, y[is_recorded], is_recorded[is_recorded])


def record_predictions(
    policy: Policy, predictions: FloatArray, y: Array, is_training: BoolArray, data: Any = None
) -> Policy:
    """Make the policy reject the trained model's predictions on its own training rows."""
    spec = policy.costs.make_dataset_spec(policy.prediction_format, make_label_columns(y))
    dataset = policy.open_dataset(predictions, spec, data=data)
    return replace(policy, fitting_record=record_training_rows(dataset, is_training))
