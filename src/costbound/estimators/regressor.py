"""A regressor with a certified bound on its expected loss."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from costbound.api.certificate import Certificate
from costbound.api.certification import certify
from costbound.api.ensemble import certify_out_of_bag
from costbound.api.types import MemberWeights
from costbound.core.errors import InputError
from costbound.core.validation import check_bounds
from costbound.data.alignment import check_index_order
from costbound.data.columns import OutcomeEncoder
from costbound.data.encoding import format_row_location
from costbound.estimators.bagging import TreeEnsemble
from costbound.estimators.base import CertifyingEstimator
from costbound.estimators.holdout import RandomState, choose_seed
from costbound.estimators.inputs import Features, check_target, make_indexable, select_rows
from costbound.estimators.routing import route_fit_parameters
from costbound.estimators.rows import CheckedRows, TrainingRows
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.sampling_options import Duplicates, Per
from costbound.maths.arrays import FloatArray
from costbound.rules.losses import Bounds, Loss, LossLike, hinge, resolve_loss


class CertifiedRegressor(RegressorMixin, CertifyingEstimator):  # type: ignore[misc]
    """Train a regressor, clip its predictions, and bound their expected loss.

    Parameters
    ----------
    estimator : regressor
        Any regressor with one output. Preprocessing and tuning go inside it. A
        ``FrozenEstimator`` is not trained, and by default every row certifies it.
    bounds : (float, float)
        The minimum and maximum possible outcome. These must not come from the sample.
    loss : str or Loss
        ``"squared"``, ``"absolute"``, ``"pinball:0.9"``, ``"huber:1"`` or a loss object.
    certify : {"holdout", "out-of-bag"}
        ``"out-of-bag"`` trains bagged trees on every row.
    holdout : float or "auto"
        The fraction of rows, or of groups, that certify. ``"auto"`` is 0.2.
    confidence : float
        The minimum probability that the bound holds.
    weights : array-like of shape (n_trees,) or "optimize", optional
        Out of bag only: ``"optimize"`` learns the trees' weights, for the squared loss.
    duplicates : {"reject", "independent"}
        ``"independent"`` states that rows with equal features are not copies.
    random_state : int, RandomState or Generator, optional
        Seeds the split. By default the same labels in the same order give the same split.

    Attributes
    ----------
    certificate_ : Certificate
        The bound on the expected loss of ``predict``.
    estimator_ : regressor
        The trained estimator. It is never refitted on the certifying rows.
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        bounds: Bounds,
        loss: LossLike = "squared",
        certify: Literal["holdout", "out-of-bag"] = "holdout",
        holdout: float | Literal["auto"] = "auto",
        confidence: float = 0.95,
        weights: MemberWeights | None = None,
        duplicates: Duplicates = "reject",
        random_state: RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.bounds = bounds
        self.loss = loss
        self.certify = certify
        self.holdout = holdout
        self.confidence = confidence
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
        holdout: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Train the model and certify it.

        Parameters
        ----------
        X, groups, max_group_size, per, holdout, **params
            As in ``CostClassifier.fit``.
        y : array-like of shape (n_rows,)
            The outcomes, which must lie within ``bounds``.
        """
        options = self._start_fit(("predict",), groups)
        self._bounds = check_bounds("bounds", self.bounds)
        loss = resolve_loss(self.loss)
        if loss.takes != "numbers" or loss is hinge:
            raise InputError(
                f"The {loss.name} loss is for classes. Pass a regression loss, such as 'squared'."
            )
        loss.get_range(self._bounds, 1)  # Rejects an unbounded loss before the training.
        X = make_indexable(X)
        encoder = OutcomeEncoder(self._bounds)
        (outcomes,) = encoder.encode_column(check_target(y, X), format_row_location, None)
        check_index_order([("X", X), ("y", y), ("groups", groups), ("holdout", holdout)])
        parameters = route_fit_parameters(self, X, y, params, groups, None)
        rows = self._check_rows(X, outcomes, groups, max_group_size, per, holdout, parameters)
        seed = None
        self._trees: TreeEnsemble | None = None
        if self.certify == "out-of-bag":
            certificate = self._fit_out_of_bag(X, outcomes, loss, options)
        else:
            seed = choose_seed(self.random_state, X, outcomes)
            certificate = self._fit_holdout(rows, loss, seed.value)
        self.certificate_ = self._finish_certificate(certificate, rows, seed)
        return self

    def _fit_holdout(self, rows: CheckedRows, loss: Loss, seed: int) -> Certificate:
        split = self._split_rows(rows, seed, frozen_fraction=1.0)
        X, y, is_holdout = rows.X, rows.y, split.is_holdout
        self.estimator_ = self.estimator
        if not self._is_frozen:
            training_rows = rows.make_training_rows(split.ranks).select_rows(~is_holdout)
            self.estimator_ = train_regressor(self.estimator, training_rows)
        return certify(
            np.ravel(self.estimator_.predict(select_rows(X, is_holdout))),
            y[is_holdout],
            loss,
            bounds=self._bounds,
            confidence=self.confidence,
            **rows.make_sampling_keywords(split.ranks[is_holdout]),
        )

    def _fit_out_of_bag(
        self, X: Any, y: FloatArray, loss: Loss, options: BoundOptions
    ) -> Certificate:
        self.estimator_ = clone(self.estimator).fit(X, y)
        self._trees = TreeEnsemble(self.estimator_, bounds=self._bounds)
        dataset, mask = self._trees.open_training_rows(X, y[None], None)
        return certify_out_of_bag(dataset, loss, mask, options, self.weights, self._bounds)

    def predict(self, X: Features) -> FloatArray:
        """Return the certified predictions, within ``bounds``, with shape (n_rows,)."""
        check_is_fitted(self)
        if self._trees is None:
            predictions = self.estimator_.predict(X)
        else:
            assert self.certificate_.weights is not None
            predictions = self._trees.predict_average(X, self.certificate_.weights)
        return np.asarray(predictions, dtype=np.float64).ravel().clip(*self._bounds)


def train_regressor(estimator: BaseEstimator, rows: TrainingRows) -> BaseEstimator:
    return clone(estimator).fit(rows.X, rows.y, **rows.parameters.to_keywords())
