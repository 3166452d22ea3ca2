"""A scikit-learn scorer that charges the cheapest action under a cost table."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from costbound.api.types import CostData
from costbound.core.errors import InputError
from costbound.core.names import Names
from costbound.data.alignment import check_index_order
from costbound.data.batch import Batch
from costbound.data.columns import make_label_columns
from costbound.data.dataset import Dataset
from costbound.data.encoding import encode_categories, format_row_location
from costbound.data.opening import open_dataset
from costbound.data.predictions import PredictionFormat
from costbound.estimators.inputs import (
    Features,
    check_length,
    check_target,
    get_cost_data,
    make_indexable,
    pad_classes,
)
from costbound.estimators.margins import fit_margin_scaling, predict_margins
from costbound.maths.arrays import Array, FloatArray
from costbound.rules.costs import Costs, check_costs
from costbound.rules.expected_cost import ExpectedCostRule


def make_cost_scorer(costs: Costs) -> CostScorer:
    """Return a scorer for ``GridSearchCV``: minus the mean cost of the cheapest actions.

    The actions are chosen on ``predict_proba`` as given. A model that has only
    ``decision_function`` gets a slope and intercepts that are fitted on the scored rows. The
    score is an estimate for tuning, not a certificate.

    Parameters
    ----------
    costs : Costs
        The cost table. Costs by row read their columns from X if it is a frame, or from ``data``,
        which the scorer requests through metadata routing.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, data=None, sample_weight=None)``. It has ``set_score_request``.
    """
    return CostScorer(check_costs(costs))


class CostScorer:
    """See ``make_cost_scorer``. If ``encoded_classes`` is set, labels are indices in it."""

    def __init__(self, costs: Costs) -> None:
        self.costs = costs
        self.encoded_classes: Names | None = None
        self._requests: dict[str, bool | str | None] = {
            "data": bool(costs.columns),
            "sample_weight": None,
        }

    def __repr__(self) -> str:
        return f"make_cost_scorer(<{len(self.costs.actions)} actions>)"

    def __call__(
        self,
        estimator: Any,
        X: Features,
        y: ArrayLike,
        *,
        data: CostData | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        check_index_order([("X", X), ("y", y), ("data", data), ("sample_weight", sample_weight)])
        X = make_indexable(X)
        labels = check_target(y, X)
        probabilities = _predict_probabilities(estimator, X, labels)
        model_classes = estimator.classes_
        if self.encoded_classes is not None:
            model_classes = self.encoded_classes.array[model_classes]
            labels = self.encoded_classes.array[labels]
        classes = self.costs.class_names
        indices = [classes.get_index(name, "The model's classes") for name in model_classes]
        probabilities = pad_classes(probabilities, np.array(indices), len(classes))
        spec = self.costs.make_dataset_spec(
            PredictionFormat(classes=classes.values), make_label_columns(labels)
        )
        dataset = open_dataset(probabilities, spec, data=get_cost_data(X, data))
        row_costs = compute_row_costs(ExpectedCostRule(self.costs), dataset)
        weights = None if sample_weight is None else _check_sample_weight(sample_weight, X)
        return -float(np.average(row_costs, weights=weights))

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Request, decline or alias ``data`` and ``sample_weight``, as for any scorer."""
        if unexpected := sorted(requests.keys() - self._requests.keys()):
            raise TypeError(
                f"set_score_request() got an unexpected keyword argument {unexpected[0]!r}"
            )
        self._requests |= requests
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        for name, alias in self._requests.items():
            request.score.add_request(param=name, alias=alias)
        return request


def compute_row_costs(rule: ExpectedCostRule, dataset: Dataset) -> FloatArray:
    """Return the realized cost of the rule's action on each labelled row."""

    def compute_batch_costs(batch: Batch) -> FloatArray:
        actions = rule.choose_actions(batch)
        return rule.costs.table.compute_realized_costs(actions, batch.labels, batch.cost_data)

    return dataset.collect_row_results(compute_batch_costs, np.float64)


def _predict_probabilities(estimator: Any, X: Any, y: Array) -> FloatArray:
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(X))
    if not hasattr(estimator, "decision_function"):
        raise InputError(
            f"{type(estimator).__name__} has neither predict_proba nor decision_function. Pass a "
            "classifier that has one of them."
        )
    margins = predict_margins(estimator, X)
    is_known = np.isin(y, estimator.classes_)  # A training fold may lack a class.
    if not is_known.any():
        raise InputError(
            "No label in y is one of the model's `classes_`. Pass y as it was passed to the model."
        )
    labels = encode_categories(y[is_known], Names(estimator.classes_), "label", format_row_location)
    return fit_margin_scaling(margins[is_known], labels).predict_proba(margins)


def _check_sample_weight(sample_weight: ArrayLike, X: Any) -> FloatArray:
    weights = np.asarray(sample_weight, dtype=np.float64).ravel()
    check_length("`sample_weight`", len(weights), X)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("`sample_weight` must be finite, non-negative and not all zero.")
    return weights
