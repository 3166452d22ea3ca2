"""Fit the stages of an ``ExpectedCostRule``, in the order in which it applies them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from costbound.core.errors import InputError
from costbound.core.names import Name
from costbound.core.threads import limit_blas_threads
from costbound.data.batch import Batch
from costbound.maths.arrays import FloatArray

# These load SciPy, which must happen before `limit_blas_threads` looks for its BLAS.
from costbound.maths.calibration_fit import fit_calibration
from costbound.maths.capacity import compute_capacity_prices
from costbound.maths.weights import RowWeights, learn_weights
from costbound.rules.capacity import LimitedActions
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.row_weights import compute_fitting_weights

# A row that is certain of an excluded class must still have a positive sum.
_MIN_SHIFT = 1e-100


@dataclass(frozen=True)
class FitOptions:
    """Which stages to fit."""

    learns_weights: bool
    calibrates: bool
    capacity: Mapping[Name, float]


def fit_rule(
    rule: ExpectedCostRule, rows: Batch, options: FitOptions, class_weights: FloatArray | None
) -> ExpectedCostRule:
    """Fit on ``rows``, which must be in random order.

    ``class_weights`` is each class's frequency in the population over its frequency in ``rows``.
    """
    if not len(rows):
        if options.capacity or class_weights is not None:
            raise InputError(
                "No rows are left to fit capacity or priors on. Decrease `holdout`, or pass more "
                "rows."
            )
        return rule
    with limit_blas_threads():
        if len(labelled_rows := rows.take_labelled_rows()):
            rule = _fit_weights_and_calibration(rule, labelled_rows, options)
        if class_weights is not None:
            rule = replace(rule, class_weights=np.maximum(class_weights, _MIN_SHIFT))
        return fit_prices(rule, rows, options.capacity) if options.capacity else rule


def _fit_weights_and_calibration(
    rule: ExpectedCostRule, rows: Batch, options: FitOptions
) -> ExpectedCostRule:
    row_weights = compute_fitting_weights(rows)
    weights = (
        learn_weights(rows.members, rows.labels, row_weights) if options.learns_weights else None
    )
    weighted_rule = rule if weights is None else replace(rule, weights=weights)
    if not options.calibrates:
        return weighted_rule
    weighted_rule = _calibrate_rule(weighted_rule, rows)
    if weights is None:
        return weighted_rule
    # The weights may only be undoing a bias that calibration removes better, so try both.
    uniform_rule = _calibrate_rule(rule, rows)
    gains = _compute_brier_losses(weighted_rule, rows) - _compute_brier_losses(uniform_rule, rows)
    is_uniform_better = RowWeights.from_values(row_weights, len(rows)).exceeds_standard_error(gains)
    return uniform_rule if is_uniform_better else weighted_rule


def _calibrate_rule(rule: ExpectedCostRule, rows: Batch) -> ExpectedCostRule:
    calibration = fit_calibration(
        rows.compute_average(rule.weights), rows.labels, compute_fitting_weights(rows)
    )
    return replace(rule, calibration=calibration)


def _compute_brier_losses(rule: ExpectedCostRule, rows: Batch) -> FloatArray:
    errors = rule.compute_probabilities(rows)
    errors[rows.labels, np.arange(len(rows))] -= 1
    return np.asarray(np.square(errors).sum(axis=0))


def fit_prices(
    rule: ExpectedCostRule, rows: Batch, capacity: Mapping[Name, float]
) -> ExpectedCostRule:
    """Return the rule with the prices at which it meets ``capacity`` on ``rows``."""
    limited = LimitedActions.from_limits(rule, capacity, "capacity")
    row_weights = (
        np.ones(len(rows)) if rule.class_weights is None else rule.class_weights[rows.labels]
    )
    weight_limits = row_weights.sum() * np.array(list(capacity.values()))
    savings, scale = limited.compute_savings_and_scale(rows)
    prices = np.zeros(len(rule.costs.actions))
    prices[limited.indices] = compute_capacity_prices(savings, scale, row_weights, weight_limits)
    return replace(rule, prices=prices)
