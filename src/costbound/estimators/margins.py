"""Convert the margins of ``decision_function`` to probabilities.

Margins have an arbitrary scale, so they are never read as logits. A policy's own calibration is
selected by a significance test and may be the identity; this scaling is always fitted.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from costbound.core.errors import InputError
from costbound.estimators.components import iter_components
from costbound.estimators.inputs import pad_classes
from costbound.maths.arrays import FloatArray, IntArray

# A smaller standard deviation, relative to the largest margin, is rounding error.
_MIN_RELATIVE_DEVIATION = 1e-12


@dataclass(frozen=True, eq=False)
class MarginScaling:
    """``softmax(slope * margins + intercepts)``. A binary margin ``m`` stands for ``(0, m)``."""

    slope: float
    intercepts: FloatArray

    def compute_logits(self, margins: ArrayLike) -> FloatArray:
        expanded = _expand_margins(margins, len(self.intercepts))
        return np.asarray(self.slope * expanded + self.intercepts)

    def predict_proba(self, margins: ArrayLike) -> FloatArray:
        """Return shape (n_rows, n_classes), in the order of the model's classes."""
        return np.asarray(softmax(self.compute_logits(margins), axis=1))

    def compose(self, inner: MarginScaling) -> MarginScaling:
        """Return the scaling that applies ``inner`` first."""
        intercepts = self.slope * inner.intercepts + self.intercepts
        return MarginScaling(self.slope * inner.slope, intercepts)


def predict_margins(estimator: Any, X: Any) -> FloatArray:
    """Return a fitted estimator's margins, with shape (n_rows, n_classes)."""
    class_count = len(estimator.classes_)
    # With three classes, one-vs-one margins have the same shape as one-vs-rest margins.
    if class_count > 2 and _is_one_versus_one(estimator):
        raise InputError(
            "With decision_function_shape='ovo', the columns of `decision_function` are pairs of "
            "classes. Set decision_function_shape='ovr'."
        )
    return _expand_margins(estimator.decision_function(X), class_count)


def fit_standardization(margins: FloatArray) -> MarginScaling:
    """Return the scaling that gives the margins zero means and a unit pooled variance."""
    means = margins.mean(axis=0)
    deviation = float((margins - means).std())
    is_constant = deviation <= _MIN_RELATIVE_DEVIATION * np.abs(margins).max()
    slope = 0.0 if is_constant else 1 / deviation
    return MarginScaling(slope, -slope * means)


def fit_margin_scaling(margins: FloatArray, labels: IntArray) -> MarginScaling:
    """Fit a non-negative slope and the intercepts by maximum likelihood.

    ``labels`` are column indices. With two classes this is Platt scaling, whose
    smoothed targets keep the slope finite on separable rows.
    """
    row_count, class_count = margins.shape
    standardization = fit_standardization(margins)
    features = standardization.compute_logits(margins)
    class_sizes = np.bincount(labels, minlength=class_count)
    smoothing = 1 / (class_sizes[labels] + 2)
    targets = np.repeat(smoothing[:, None] / max(class_count - 1, 1), class_count, axis=1)
    targets[np.arange(row_count), labels] = 1 - smoothing

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = log_softmax(parameters[0] * features + parameters[1:], axis=1)
        residuals = np.exp(log_probabilities) - targets
        gradient = np.append((residuals * features).sum(), residuals.sum(axis=0))
        return -float((targets * log_probabilities).sum()), gradient

    result = minimize(
        compute_loss_and_gradient,
        np.append(0.0, np.log(class_sizes + 1)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, np.inf), *[(-np.inf, np.inf)] * class_count],
        options={"ftol": 1e-13},
    )
    return MarginScaling(float(result.x[0]), result.x[1:]).compose(standardization)


def _expand_margins(values: ArrayLike, class_count: int) -> FloatArray:
    margins = np.asarray(values, dtype=np.float64)
    if class_count == 2 and margins.shape[1:] in ((), (1,)):
        margins = pad_classes(margins.reshape(-1, 1), np.array([1]), 2)
    if margins.shape[1:] != (class_count,):
        raise InputError(
            f"`decision_function` returned shape {margins.shape} for {class_count} classes. Pass "
            "a model that returns one margin for each class."
        )
    if not np.isfinite(margins).all():
        raise InputError(
            "`decision_function` returned a margin that is not finite. Check the features and the "
            "model's convergence."
        )
    return margins


def _is_one_versus_one(estimator: Any) -> bool:
    return any(
        getattr(component, "decision_function_shape", None) == "ovo"
        for component in iter_components(estimator)
    )
