"""Retrain a certified classifier on every row, and certify the new one by transfer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from costbound.api.certificate_transfer import transfer_certificate
from costbound.api.policy import Policy
from costbound.core.errors import InputError
from costbound.data.alignment import check_index_order
from costbound.estimators.feature_copies import hash_feature_rows
from costbound.estimators.holdout import encode_groups
from costbound.estimators.inputs import count_rows, get_cost_data, make_indexable
from costbound.estimators.policies import PolicyFitter, record_predictions
from costbound.estimators.rows import CheckedRows
from costbound.estimators.training import FittedClassifier, train_classifier
from costbound.estimators.validation_sets import count_shared_rows
from costbound.evaluation.copies import check_no_common_multiplicity
from costbound.maths.arrays import IntArray


@dataclass(frozen=True)
class UnlabelledRows:
    """``data`` holds the cost columns, and ``groups`` encoded keys."""

    X: Any
    data: Any
    groups: IntArray | None


def check_unlabelled_rows(X: Any, data: Any, groups: Any, labelled: CheckedRows) -> UnlabelledRows:
    if X is None or not count_rows(X := make_indexable(X)):
        raise InputError(
            "refit=True certifies the retrained model on rows that it has not seen. Pass their "
            "features as `X_unlabeled`; they need no labels."
        )
    check_index_order([("X_unlabeled", X), ("data_unlabeled", data), ("groups_unlabeled", groups)])
    if (groups is None) != (labelled.groups is None):
        raise InputError("Pass `groups_unlabeled` if, and only if, you pass `groups`.")
    keys = encode_groups(groups, X)
    if keys is not None and labelled.groups is not None and np.isin(keys, labelled.groups).any():
        raise InputError(
            "Some of `groups_unlabeled` are in `groups`, so they are not new to the model. Pass "
            "only rows of other groups."
        )
    checks_copies = labelled.sampling.checks_copies
    if shared_count := count_shared_rows(X, labelled.X, allows_ties=not checks_copies):
        raise InputError(
            f"{shared_count:,} rows of `X_unlabeled` have the features of a row of X. The two "
            "models' disagreement on training rows says nothing of new ones. Pass only other rows."
        )
    if checks_copies and keys is None:
        _, counts = np.unique(hash_feature_rows(X, count_rows(X)), return_counts=True)
        check_no_common_multiplicity(counts)
    return UnlabelledRows(X, get_cost_data(X, data), keys)


def refit_and_transfer(
    estimator: Any,
    model: FittedClassifier,
    policy: Policy,
    fitter: PolicyFitter,
    unlabelled: UnlabelledRows,
    confidence: float,
) -> tuple[FittedClassifier, Policy]:
    """The new model keeps the policy's calibration, which keeps the two rules close."""
    rows = fitter.rows
    refitted = train_classifier(
        estimator, rows.make_training_rows(fitter.split.ranks), fitter.classes
    )
    if refitted.standardization is not None:
        if model.margin_calibration is None or len(model.class_indices) != len(
            refitted.class_indices
        ):
            raise InputError(
                "A class occurs only in the certifying rows, so the retrained model's margins "
                "cannot be calibrated. Pass more rows of it, or refit=False."
            )
        refitted = replace(refitted, margin_calibration=model.margin_calibration)
    certified_actions, actions = (
        policy.decide(each.predict_proba(unlabelled.X), data=unlabelled.data)
        for each in (model, refitted)
    )
    certificate = transfer_certificate(
        policy.certificate,
        actions,
        certified_actions,
        policy.costs,
        data=unlabelled.data,
        groups=unlabelled.groups,
        confidence=confidence,
        duplicates="independent",
    )
    assert certificate.evidence is not None
    certificate = replace(certificate, evidence=replace(certificate.evidence, rule=policy.rule))
    is_training = np.full(len(rows.y), True)
    policy = replace(policy, certificate=certificate)
    return refitted, record_predictions(
        policy, refitted.predict_proba(rows.X), rows.y, is_training, fitter.data
    )
