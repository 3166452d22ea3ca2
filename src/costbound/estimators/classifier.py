"""A classifier that takes the cheapest action, with a certified bound on its expected cost."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from costbound.api.fitting import check_calibration
from costbound.api.policy import Policy
from costbound.api.types import ByName, CostData, MemberWeights
from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Names
from costbound.data.alignment import check_index_order
from costbound.data.columns import make_label_columns
from costbound.estimators.bagging import make_out_of_bag_error
from costbound.estimators.base import CertifyingEstimator
from costbound.estimators.classes import find_classes
from costbound.estimators.holdout import RandomState, check_mask_mixes_classes, choose_seed
from costbound.estimators.inputs import Features, check_target, get_cost_data, make_indexable
from costbound.estimators.policies import (
    PolicyFitter,
    certify_bagged_classifier,
    certify_frozen_classifier,
    train_and_certify,
)
from costbound.estimators.refit import UnlabelledRows, check_unlabelled_rows, refit_and_transfer
from costbound.estimators.routing import route_fit_parameters
from costbound.estimators.rows import CheckedRows
from costbound.estimators.scoring import compute_row_costs
from costbound.estimators.training import FittedClassifier, train_classifier
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.sampling_options import Duplicates, Per
from costbound.maths.arrays import Array, FloatArray
from costbound.rules.constraints import Constraint
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule


class CostClassifier(ClassifierMixin, CertifyingEstimator):  # type: ignore[misc]
    """Train a classifier, take the cheapest action for each row, and bound the expected cost.

    Parameters
    ----------
    estimator : classifier
        Any classifier with ``predict_proba`` or ``decision_function``. Preprocessing and tuning
        go inside it. A ``FrozenEstimator`` is not trained: the rows only fit the policy and
        certify it.
    costs : Costs, optional
        The cost table. The default is the error rate.
    certify : {"holdout", "out-of-bag"}
        ``"out-of-bag"`` trains bagged trees on every row. It is far looser, and covers the
        trees' average with no calibration.
    holdout : float or "auto"
        The fraction of rows, or of groups, that certify. ``"auto"`` is 0.2; for a frozen model
        it is 0.5, or 1 if there is nothing to fit.
    refit : bool
        Retrain on every row after certifying, and certify that model by transfer on
        ``X_unlabeled``. The bound grows by the most that the two models' disagreements can cost.
    confidence, calibration, capacity, constraints, priors
        As in ``fit``. They are fitted on out-of-bag or cross-validated predictions of the
        training rows.
    weights : array-like of shape (n_trees,) or "optimize", optional
        Out of bag only: the trees' weights, or ``"optimize"`` to learn them.
    duplicates : {"reject", "independent"}
        ``"independent"`` states that rows with equal features are not copies.
    random_state : int, RandomState or Generator, optional
        Seeds the split. By default the same labels in the same order give the same split.

    Attributes
    ----------
    certificate_ : Certificate
        The bound on the expected cost of ``predict``.
    policy_ : Policy
        The rule from the model's probabilities, in the order of ``classes_``, to actions. With
        ``weights`` it takes each tree's probabilities as a member.
    estimator_ : classifier
        The trained estimator. Unless ``refit`` is set, it has not seen the certifying rows.
    margin_scaling_ : object or None
        For a model without ``predict_proba``, the map from its margins to the probabilities that
        ``policy_`` takes: ``margin_scaling_.predict_proba(estimator_.decision_function(X))``.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, and any further classes of the cost table or of a frozen model.
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        costs: Costs | None = None,
        *,
        certify: Literal["holdout", "out-of-bag"] = "holdout",
        holdout: float | Literal["auto"] = "auto",
        refit: bool = False,
        confidence: float = 0.95,
        calibration: Literal["auto"] | None = "auto",
        capacity: ByName[float] | None = None,
        constraints: Sequence[Constraint] | None = None,
        priors: ByName[float] | None = None,
        weights: MemberWeights | None = None,
        duplicates: Duplicates = "reject",
        random_state: RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.costs = costs
        self.certify = certify
        self.holdout = holdout
        self.refit = refit
        self.confidence = confidence
        self.calibration = calibration
        self.capacity = capacity
        self.constraints = constraints
        self.priors = priors
        self.weights = weights
        self.duplicates = duplicates
        self.random_state = random_state

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        max_group_size: int | None = None,
        per: Per | None = None,
        data: CostData | None = None,
        holdout: ArrayLike | None = None,
        X_unlabeled: Features | None = None,
        data_unlabeled: CostData | None = None,
        groups_unlabeled: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Train the model, fit the policy and certify it.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_features)
            The features, which are passed to the estimator unconverted.
        y : array-like of shape (n_rows,)
            The true classes.
        groups, max_group_size, per
            As in ``certify``.
        data : mapping or frame, optional
            The columns that costs by row depend on. The default is X, if it is a frame.
        holdout : bool array-like of shape (n_rows,), optional
            A mask of the certifying rows, such as the latest period, instead of a random split.
        X_unlabeled, data_unlabeled, groups_unlabeled
            With ``refit``, other rows like the certifying rows, with their cost columns and groups.
            Nothing may have been fitted on them.
        **params
            Keywords for the estimator's ``fit``, routed as scikit-learn routes them. Those with
            one value for each row, such as ``sample_weight``, are sliced to the training rows,
            and do not weight the calibration or the certificate. A validation set that holds
            certifying rows is rejected.
        """
        options = self._start_fit(("predict_proba", "decision_function"), groups)
        self._check_calibration()
        self._check_refit(
            is_requested=any(
                each is not None for each in (X_unlabeled, data_unlabeled, groups_unlabeled)
            )
        )
        X = make_indexable(X)
        labels = check_target(y, X)
        self.classes_ = find_classes(labels, self.costs, self.estimator)
        costs = Costs.zero_one(self.classes_) if self.costs is None else self.costs
        check_index_order(
            [("X", X), ("y", y), ("groups", groups), ("data", data), ("holdout", holdout)]
        )
        parameters = route_fit_parameters(self, X, y, params, groups, data)
        rows = self._check_rows(X, labels, groups, max_group_size, per, holdout, parameters)
        check_mask_mixes_classes(rows.holdout_mask, labels)
        seed = None
        if self.certify == "out-of-bag":
            self._model, policy = self._fit_out_of_bag(rows, costs, options)
        else:
            seed = choose_seed(self.random_state, X, labels)
            unlabelled = None
            if self.refit:
                unlabelled = check_unlabelled_rows(
                    X_unlabeled, data_unlabeled, groups_unlabeled, rows
                )
            self._model, policy = self._fit_holdout(
                rows, costs, seed.value, get_cost_data(X, data), unlabelled
            )
        self.estimator_, self.margin_scaling_ = self._model.estimator, self._model.margin_scaling
        self._actions = self.classes_ if self.costs is None else costs.action_names.array
        self.policy_ = replace(
            policy, certificate=self._finish_certificate(policy.certificate, rows, seed)
        )
        self.certificate_ = self.policy_.certificate
        return self

    def _check_calibration(self) -> None:
        if not check_calibration(self.calibration) and not hasattr(self.estimator, "predict_proba"):
            raise InputError(
                f"`calibration` is None, but {type(self.estimator).__name__} has only "
                "`decision_function`, whose margins are not probabilities. Pass "
                "calibration='auto', or a model with `predict_proba`."
            )

    def _check_refit(self, *, is_requested: bool) -> None:
        if not isinstance(self.refit, bool | np.bool_):
            raise InputError(f"refit is {format_value(self.refit)}. Pass True or False.")
        if is_requested and not self.refit:
            raise InputError("Unlabelled rows are for refit=True. Set that, or omit them.")
        conflicts = {
            "a FrozenEstimator, which is not trained": self._is_frozen,
            "certify='out-of-bag', which already trains on every row": self.certify == "out-of-bag",
            "`constraints`: only the bound on the cost transfers": self.constraints,
            "`priors`: unlabelled rows cannot be weighted by class": self.priors,
        }
        for description, is_set in conflicts.items():
            if self.refit and is_set:
                raise InputError(f"refit=True cannot be combined with {description}. Omit one.")

    def _get_policy_stages(self) -> dict[str, Any]:
        return {"capacity": self.capacity, "constraints": self.constraints, "priors": self.priors}

    def _fit_holdout(
        self,
        rows: CheckedRows,
        costs: Costs,
        seed: int,
        data: Any,
        unlabelled: UnlabelledRows | None,
    ) -> tuple[FittedClassifier, Policy]:
        stages = self._get_policy_stages()
        has_fitted_stage = self.calibration or any(stages.values())
        fitter = PolicyFitter(
            rows=rows,
            split=self._split_rows(rows, seed, frozen_fraction=0.5 if has_fitted_stage else 1.0),
            costs=costs,
            classes=Names(self.classes_),
            data=data,
            # The hold-out bound and the transfer share the probability of failure equally.
            confidence=(1 + self.confidence) / 2 if self.refit else self.confidence,
            calibration=self.calibration,
            stages=stages,
        )
        if self._is_frozen:
            return certify_frozen_classifier(self.estimator, fitter)
        model, policy = train_and_certify(self.estimator, fitter)
        if unlabelled is None:
            return model, policy
        return refit_and_transfer(
            self.estimator, model, policy, fitter, unlabelled, self.confidence
        )

    def _fit_out_of_bag(
        self, rows: CheckedRows, costs: Costs, options: BoundOptions
    ) -> tuple[FittedClassifier, Policy]:
        for name, value in (self._get_policy_stages() | {"costs by row": costs.columns}).items():
            if value:
                raise make_out_of_bag_error(
                    f"it covers the trees' average under a fixed table, not {name}"
                )
        classes = Names(self.classes_)
        training_rows = rows.make_training_rows(np.arange(len(rows.y)))
        model = train_classifier(self.estimator, training_rows, classes)
        weights = None if self._has_equal_weights else self.weights
        return model, certify_bagged_classifier(model, rows, costs, classes, options, weights)

    def _predict_average(self, X: Features) -> tuple[Policy, FloatArray]:
        """Return the policy as it applies to the model's probabilities, and the probabilities."""
        check_is_fitted(self)
        policy = self.policy_
        if policy.rule.weights is None:
            return policy, self._model.predict_proba(X)
        # Summing tree by tree avoids an array of shape (n_trees, n_rows, n_classes).
        average = self._model.trees.predict_average(X, policy.rule.weights)
        return replace(policy, rule=ExpectedCostRule(policy.costs), member_count=1), average

    def predict_proba(self, X: Features) -> FloatArray:
        """Return the probabilities that the policy acts on, with shape (n_rows, n_classes)."""
        policy, probabilities = self._predict_average(X)
        return policy.predict_proba(probabilities)

    def predict(self, X: Features, *, data: CostData | None = None) -> Array:
        """Return each row's cheapest action, which need not be a class, with shape (n_rows,)."""
        check_index_order([("X", X), ("data", data)])
        policy, probabilities = self._predict_average(X)
        return self._actions.take(policy.decide(probabilities, data=get_cost_data(X, data)).codes)

    def score(self, X: Features, y: ArrayLike, *, data: CostData | None = None) -> float:
        """Return minus the mean cost on these rows, so that higher is better."""
        check_index_order([("X", X), ("y", y), ("data", data)])
        policy, probabilities = self._predict_average(X)
        if self.costs is None:  # A label that the training rows lacked counts as an error.
            predicted = self._actions.take(policy.decide(probabilities).codes)
            return -float(np.mean(predicted != check_target(y, probabilities)))
        spec = policy.costs.make_dataset_spec(policy.prediction_format, make_label_columns(y))
        dataset = policy.open_dataset(probabilities, spec, data=get_cost_data(X, data))
        return -float(compute_row_costs(policy.rule, dataset).mean())
