"""Fit a calibration, if a test rejects the hypothesis that the probabilities are calibrated."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.averaging import apply_log_softmax
from costbound.maths.calibration import BASIS_SIZE, Calibration, compute_basis_function
from costbound.maths.correction_fit import fit_correction
from costbound.maths.quadratic import minimize_nonnegative
from costbound.maths.weights import RowWeights

_SIGNIFICANCE_LEVEL = 0.01
_MIN_ROWS = 20
# The curve has few parameters, so this many probabilities (classes * rows) suffice to fit it.
_MAX_CURVE_CELLS = 2**18
_MAX_CLASSES_WITH_BIAS = 100
_MAX_NEWTON_ITERATIONS = 40
# A curve is slower to apply than a temperature, so it must remove this fraction of the log loss.
_MIN_RELATIVE_CURVE_GAIN = 2e-4


class _Candidate(NamedTuple):
    """A fitted calibration, with its log likelihood on the fitting rows."""

    calibration: Calibration
    log_likelihood: float
    parameter_count: float
    design_effect: float


def fit_calibration(
    probabilities: FloatArray, labels: IntArray, row_weights: FloatArray | None = None
) -> Calibration | None:
    """Return a calibration, or None for the identity. Rows must be in random order.

    ``row_weights`` are non-negative sampling weights on any scale.
    """
    class_count, row_count = probabilities.shape
    weighting = RowWeights.from_values(row_weights, row_count)
    if weighting.total < _MIN_ROWS or class_count == 1:
        return None
    targets = _smooth_labels(probabilities, labels, weighting)
    rows, curve_weighting = weighting.subsample_rows(max(_MAX_CURVE_CELLS // class_count, 1000))
    curve_probabilities = np.ascontiguousarray(probabilities[:, rows])
    curve_labels = np.ascontiguousarray(labels[rows])
    candidates = _fit_candidates(
        curve_probabilities, np.ascontiguousarray(targets[:, rows]), curve_labels, curve_weighting
    )
    is_miscalibrated = _rejects_identity(
        candidates, curve_probabilities, curve_labels, curve_weighting
    )
    base = _select_by_aic(candidates)
    if class_count > 2:  # With two classes, the rule remains a set of thresholds on the score.
        temperature = _select_by_aic(candidates[:-1])
        corrected = fit_correction(
            base, temperature, probabilities, targets, weighting, is_miscalibrated=is_miscalibrated
        )
        if corrected is not None:
            return corrected
    return base if is_miscalibrated else None


def _smooth_labels(
    probabilities: FloatArray, labels: IntArray, weighting: RowWeights
) -> FloatArray:
    """Return one-hot labels, smoothed toward ``probabilities``.

    A class that is absent from ``labels`` keeps its predicted probability. The other classes
    get ``1 / weighting.total`` of theirs, which keeps the fit finite on separable data.
    """
    class_count, row_count = probabilities.shape
    is_absent = np.bincount(labels, weighting.values, minlength=class_count) == 0
    smoothing = np.where(is_absent, 1.0, 1 / weighting.total)
    targets: FloatArray = probabilities * smoothing[:, None]
    targets[labels, np.arange(row_count)] += 1 - targets.sum(axis=0)
    return targets


def _make_temperature_scaling(slope: float, bias: FloatArray) -> Calibration:
    curve = np.zeros((BASIS_SIZE, len(bias)))
    curve[0] = slope
    return Calibration(curve, bias)


def _rejects_identity(
    candidates: list[_Candidate], probabilities: FloatArray, labels: IntArray, weighting: RowWeights
) -> bool:
    """Return whether any candidate beats ``probabilities`` in a likelihood-ratio test."""
    label_probabilities = probabilities[labels, np.arange(len(labels))]
    identity_score = weighting.scale_rows(compute_basis_function(0, label_probabilities)).sum()
    return any(
        2 * (candidate.log_likelihood - identity_score) / candidate.design_effect
        > chdtri(candidate.parameter_count, _SIGNIFICANCE_LEVEL)
        for candidate in candidates
    )


def _select_by_aic(candidates: list[_Candidate]) -> Calibration:
    """Select among nested candidates by Akaike's criterion, scaled by the design effect."""
    selected = candidates[0]
    for candidate in candidates[1:]:
        penalty = (candidate.parameter_count - selected.parameter_count) * candidate.design_effect
        if candidate.calibration.kind == "curve":
            penalty += _MIN_RELATIVE_CURVE_GAIN * abs(selected.log_likelihood)
        if candidate.log_likelihood - selected.log_likelihood > penalty:
            selected = candidate
    return selected.calibration


def _fit_candidates(
    probabilities: FloatArray, targets: FloatArray, labels: IntArray, weighting: RowWeights
) -> list[_Candidate]:
    """Fit a temperature, a temperature with biases, and a curve, each starting at the previous."""
    class_count, row_count = probabilities.shape
    has_bias = class_count <= _MAX_CLASSES_WITH_BIAS
    bias_count = class_count - 1 if has_bias else 0
    basis = np.array([compute_basis_function(index, probabilities) for index in range(BASIS_SIZE)])
    candidates = []

    slope = np.array([min(1.0, 10 / (basis[0].std() + 1e-12))])
    bias = np.zeros(class_count)
    for fits_bias in (False, True) if has_bias else (False,):
        likelihood = _LogLikelihood(basis[:1], targets, weighting, fits_bias=fits_bias)
        slope, bias, log_probabilities = likelihood.find_maximum(slope, bias)
        calibration = _make_temperature_scaling(slope[0], bias)
        parameter_count = 1 + bias_count if fits_bias else 1
        candidates.append(
            likelihood.make_candidate(calibration, parameter_count, log_probabilities, labels)
        )

    # Two classes get one curve each; more classes use a common curve.
    if class_count == 2:
        curve_to_class = np.eye(2)
        basis = (basis[:, None] * curve_to_class[:, :, None]).reshape(-1, class_count, row_count)
    else:
        curve_to_class = np.ones((1, class_count))
    initial_weights = np.zeros(len(basis))
    initial_weights[: len(curve_to_class)] = slope
    likelihood = _LogLikelihood(basis, targets, weighting, fits_bias=has_bias)
    weights, bias, log_probabilities = likelihood.find_maximum(initial_weights, bias)
    curve = Calibration(weights.reshape(BASIS_SIZE, -1) @ curve_to_class, bias)
    # About half of the non-negativity constraints are active, so half of the weights are free.
    curve_parameter_count = 1 + bias_count + len(basis) / 2
    candidates.append(
        likelihood.make_candidate(curve, curve_parameter_count, log_probabilities, labels)
    )
    return candidates


def _compute_bias_hessian(
    probabilities: FloatArray, weighted_probabilities: FloatArray, ridge: float
) -> FloatArray:
    hessian = np.diag(weighted_probabilities.sum(axis=1) + ridge)
    hessian -= weighted_probabilities @ probabilities.T
    return hessian


class _LogLikelihood:
    """The log likelihood of ``softmax(weights @ features + bias)``, with a ridge on the bias."""

    def __init__(
        self, features: FloatArray, targets: FloatArray, weighting: RowWeights, *, fits_bias: bool
    ) -> None:
        self.fits_bias = fits_bias
        self.features, self.targets, self.weighting = features, targets, weighting
        self.weighted_targets = weighting.scale_rows(targets)
        self.flat_features = features.reshape(len(features), -1)
        self.ridge = 0.25 * (len(targets) - 1)

    def _compute_score(self, weights: FloatArray, bias: FloatArray) -> tuple[float, FloatArray]:
        """Return the penalised log likelihood and the fitted log probabilities."""
        logits = np.dot(weights, self.flat_features).reshape(self.targets.shape)
        logits += bias[:, None]
        log_probabilities = apply_log_softmax(logits)
        penalty = self.ridge * (bias @ bias) / 2
        return float(np.vdot(log_probabilities, self.weighted_targets) - penalty), log_probabilities

    def _compute_feature_derivatives(
        self, probabilities: FloatArray, weighted_probabilities: FloatArray, residuals: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the features' gradient, their Hessian, and their cross Hessian with the bias."""
        feature_count, class_count, row_count = self.features.shape
        gradient = np.zeros(feature_count)
        hessian = np.zeros((feature_count, feature_count))
        cross_hessian = np.zeros((feature_count, class_count))
        block_size = max(2**16 // (feature_count * class_count), 64)  # Fits in the CPU cache.
        for start in range(0, row_count, block_size):
            block = np.s_[..., start : start + block_size]
            means = np.einsum("fkn,kn->fn", self.features[block], probabilities[block])
            centred = self.features[block] - means[:, None]
            weighted = centred * weighted_probabilities[block]
            flat_centred = centred.reshape(feature_count, -1)
            gradient += flat_centred @ residuals[block].ravel()
            hessian += weighted.reshape(feature_count, -1) @ flat_centred.T
            cross_hessian += weighted.sum(axis=2)
        return gradient, hessian, cross_hessian

    def _compute_information(self, probabilities: FloatArray, power: int) -> FloatArray:
        """Return the Fisher information, with the row weights raised to ``power``."""
        weighted_probabilities = self.weighting.scale_rows(probabilities, power)
        _, hessian, cross_hessian = self._compute_feature_derivatives(
            probabilities, weighted_probabilities, np.zeros_like(probabilities)
        )
        if not self.fits_bias:
            return hessian
        bias_hessian = _compute_bias_hessian(probabilities, weighted_probabilities, ridge=0)
        return np.block([[hessian, cross_hessian], [cross_hessian.T, bias_hessian]])

    def make_candidate(
        self,
        calibration: Calibration,
        parameter_count: float,
        log_probabilities: FloatArray,
        labels: IntArray,
    ) -> _Candidate:
        """Score the fitted ``log_probabilities`` on the unsmoothed ``labels``."""
        log_scores = self.weighting.scale_rows(log_probabilities[labels, np.arange(len(labels))])
        design_effect = self._compute_design_effect(log_probabilities)
        return _Candidate(calibration, float(log_scores.sum()), parameter_count, design_effect)

    def _compute_design_effect(self, log_probabilities: FloatArray) -> float:
        """Return the factor by which the row weights inflate the likelihood-ratio statistic.

        Under the null hypothesis, the statistic is a sum of chi-squared variables, each times an
        eigenvalue of ``inverse(information) @ score_covariance`` (Rao and Scott, 1984). Kish's
        rescaling alone does not suffice if the weights depend on the probabilities.
        """
        if self.weighting.values is None:
            return 1.0
        probabilities = np.exp(log_probabilities)
        information = self._compute_information(probabilities, power=1)
        score_covariance = self._compute_information(probabilities, power=2)
        effects = np.linalg.pinv(information, rtol=1e-10, hermitian=True) @ score_covariance
        eigenvalue_sum = np.trace(effects)
        if eigenvalue_sum <= 0:
            return 1.0
        return float(np.trace(effects @ effects) / eigenvalue_sum)  # Satterthwaite's scale.

    def _compute_newton_step(
        self, weights: FloatArray, bias: FloatArray, log_probabilities: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the steps in ``weights`` and ``bias``, subject to non-negative weights."""
        feature_count, class_count, _ = self.features.shape
        probabilities = np.exp(log_probabilities)
        weighted_probabilities = self.weighting.scale_rows(probabilities)
        residuals = self.weighted_targets - weighted_probabilities
        gradient, hessian, cross_hessian = self._compute_feature_derivatives(
            probabilities, weighted_probabilities, residuals
        )

        # Eliminating the bias (a Schur complement) leaves a small non-negative quadratic program.
        bias_step = np.zeros(class_count)
        bias_jacobian = np.zeros((class_count, feature_count))
        if self.fits_bias:
            bias_hessian = _compute_bias_hessian(probabilities, weighted_probabilities, self.ridge)
            bias_gradient = residuals.sum(axis=1) - self.ridge * bias
            bias_step = np.linalg.solve(bias_hessian, bias_gradient)
            bias_jacobian = np.linalg.solve(bias_hessian, cross_hessian.T)
        hessian += 1e-6 * np.eye(feature_count) - cross_hessian @ bias_jacobian
        linear_term = gradient - cross_hessian @ bias_step + hessian @ weights
        weight_step = minimize_nonnegative(hessian, linear_term) - weights
        return weight_step, bias_step - bias_jacobian @ weight_step

    def find_maximum(
        self, weights: FloatArray, bias: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the optimal non-negative weights, the bias, and the fitted log probabilities.

        Uses Newton's method with a backtracking line search, starting at the arguments.
        """
        score, log_probabilities = self._compute_score(weights, bias)
        for _ in range(_MAX_NEWTON_ITERATIONS):
            weight_step, bias_step = self._compute_newton_step(weights, bias, log_probabilities)
            for step_size in 0.25 ** np.arange(16):
                new_weights = np.maximum(weights + step_size * weight_step, 0)
                new_bias = bias + step_size * bias_step
                new_score, new_log_probabilities = self._compute_score(new_weights, new_bias)
                if new_score >= score - 1e-6:
                    break
            else:
                break
            gain = new_score - score
            weights, bias = new_weights, new_bias
            score, log_probabilities = new_score, new_log_probabilities
            tolerance = 0.2 + 1e-5 * abs(score) if step_size == 1 else 1e-3
            if gain < tolerance:
                break
        return weights, bias, log_probabilities
