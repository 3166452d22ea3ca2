"""Fit a correction in which each class's probability depends on the scores of all classes.

The linear terms are structured matrix scaling (after Berta et al., 2025). The RBF terms are a
Gaussian kernel in the Nystrom approximation (Williams and Seeger, 2001).
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np
from scipy.optimize import minimize

from costbound.maths.arithmetic import FAST
from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.averaging import apply_log_softmax, apply_softmax
from costbound.maths.calibration import (
    MIN_LOG_PROBABILITY,
    Calibration,
    Correction,
    compute_rbf_features,
)
from costbound.maths.weights import RowWeights

_MAX_CLASSES_WITH_MATRIX = 100
_CENTRE_COUNT = 128
_KERNEL_RIDGE = 0.01
# The kernel's `gamma`, times the total variance of its inputs.
_RELATIVE_GAMMA = 1.6
_MIN_ROWS = 200
_FOLD_COUNT = 3
# Maximum row counts for model selection, and for the final fit of a kernel correction.
_SELECTION_ROWS = 9000
_KERNEL_ROWS = 30_000
# Thresholds on the out-of-fold z-statistic. Folds train on each other's rows, which widens its
# null distribution: 3.0 corresponds to a significance level of about 1%.
_MIN_HOLDOUT_Z = 3.0
_MIN_HOLDOUT_Z_IF_MISCALIBRATED = 1.5
# A Gaussian prior on the shrinkage factor, which few rows determine poorly.
_SHRINKAGE_PRIOR_MEAN = 0.7
_SHRINKAGE_PRIOR_PRECISION = 2.5
_MAX_SHRINKAGE_FACTOR = 1.1
# L-BFGS tolerances. A fold's fit only supplies a direction, so it can stop earlier.
_FOLD_TOLERANCE = 1e-3
_FINAL_TOLERANCE = 1e-4


@dataclass(frozen=True)
class _DesignMatrix:
    """One candidate's regressors: an intercept, centred scores, then whitened RBF features."""

    regressors: FloatArray
    ridge: FloatArray
    means: FloatArray
    centres: FloatArray | None = None
    gamma: float = 0.0
    whitening: FloatArray | None = None


@dataclass(frozen=True)
class _Validation:
    """A candidate's out-of-fold result. ``brier_loss`` is measured after shrinkage."""

    base: Calibration
    design: _DesignMatrix
    shrinkage_factor: float
    brier_loss: float


def fit_correction(
    base: Calibration,
    temperature: Calibration,
    probabilities: FloatArray,
    targets: FloatArray,
    weighting: RowWeights,
    *,
    is_miscalibrated: bool,
) -> Calibration | None:
    """Return a calibration with a linear or kernel correction, or None if ``base`` suffices.

    The correction is multiplied by the factor that minimises its out-of-fold Brier loss, which
    averages it with ``base`` in logit space. ``temperature`` is the alternative base for a linear
    correction. ``is_miscalibrated`` says that a test has already rejected ``probabilities``, so
    that less evidence is required.
    """
    class_count = len(probabilities)
    if weighting.total < _MIN_ROWS:
        return None
    rows, sample_weighting = weighting.subsample_rows(min(_SELECTION_ROWS, 2**22 // class_count))
    validate_candidate = partial(
        _validate_candidate,
        probabilities=probabilities[:, rows],
        targets=targets[:, rows],
        weighting=sample_weighting,
        min_z=_MIN_HOLDOUT_Z_IF_MISCALIBRATED if is_miscalibrated else _MIN_HOLDOUT_Z,
    )
    validations = [validate_candidate(base, use_kernel=False)]
    if class_count <= _MAX_CLASSES_WITH_MATRIX:
        # A curve can partly imitate a matrix, with a distortion that the matrix cannot undo.
        if validations[0] is not None and base.kind == "curve":
            validations.append(validate_candidate(temperature, use_kernel=False))
        validations.append(validate_candidate(base, use_kernel=True))
    best = min(filter(None, validations), key=attrgetter("brier_loss"), default=None)
    if best is None:
        return None

    design = best.design
    use_kernel = design.centres is not None
    max_rows = _KERNEL_ROWS if use_kernel else max(2**19 // class_count, _SELECTION_ROWS)
    rows, final_weighting = weighting.subsample_rows(max_rows)
    log_probabilities = apply_log_softmax(best.base.compute_logits(probabilities[:, rows]))
    if sample_weighting.row_count < weighting.row_count:  # The design covers only the subsample.
        design = _build_design_matrix(log_probabilities, final_weighting, use_kernel)
    correction = _minimize_log_loss(
        log_probabilities, targets[:, rows], final_weighting, design, _FINAL_TOLERANCE
    )
    return replace(best.base, correction=_scale_correction(correction, best.shrinkage_factor))


def _scale_correction(correction: Correction, factor: float) -> Correction:
    matrix, rbf_weights = correction.matrix, correction.rbf_weights
    return replace(
        correction,
        intercept=factor * correction.intercept,
        diagonal=factor * correction.diagonal,
        matrix=None if matrix is None else factor * matrix,
        rbf_weights=None if rbf_weights is None else factor * rbf_weights,
    )


def _validate_candidate(
    base: Calibration,
    *,
    use_kernel: bool,
    probabilities: FloatArray,
    targets: FloatArray,
    weighting: RowWeights,
    min_z: float,
) -> _Validation | None:
    """Cross-validate a candidate. Return None if it fails the score test or is below ``min_z``."""
    log_probabilities = apply_log_softmax(base.compute_logits(probabilities))
    design = _build_design_matrix(log_probabilities, weighting, use_kernel)
    if not _passes_score_test(log_probabilities, targets, weighting, design):
        return None
    shifts = _compute_holdout_shifts(log_probabilities, targets, weighting, design)
    rows = slice(shifts.shape[1])
    log_probabilities, targets = log_probabilities[:, rows], targets[:, rows]
    weighting = weighting[rows]
    if _compute_z_statistic(log_probabilities, shifts, targets, weighting) <= min_z:
        return None
    factor = _fit_shrinkage_factor(log_probabilities, shifts, targets, weighting)
    if factor <= 0:
        return None
    residuals = apply_softmax(log_probabilities + factor * shifts) - targets
    brier_loss = float(np.vdot(weighting.scale_rows(residuals), residuals))
    return _Validation(base, design, factor, brier_loss)


def _compute_holdout_shifts(
    log_probabilities: FloatArray, targets: FloatArray, weighting: RowWeights, design: _DesignMatrix
) -> FloatArray:
    """Return the correction's out-of-fold change to the logits, as ``(classes, rows)``.

    From an effective sample size of 5000 on, only the rows of the first fold are returned.
    """
    row_indices = np.arange(weighting.row_count)
    folds = np.array_split(row_indices, _FOLD_COUNT)
    shifts = []
    for test_rows in folds if weighting.total < 5000 else folds[:1]:
        train_rows = np.delete(row_indices, test_rows)
        correction = _minimize_log_loss(
            log_probabilities.take(train_rows, axis=1),
            targets.take(train_rows, axis=1),
            weighting[train_rows],
            design,
            _FOLD_TOLERANCE,
            train_rows,
        )
        test_log_probabilities = log_probabilities.take(test_rows, axis=1)
        shifts.append(correction(test_log_probabilities, FAST) - test_log_probabilities)
    return np.concatenate(shifts, axis=1)


def _compute_z_statistic(
    log_probabilities: FloatArray, shifts: FloatArray, targets: FloatArray, weighting: RowWeights
) -> float:
    """Return the log likelihood's slope along ``shifts``, over its null standard deviation."""
    probabilities = np.exp(log_probabilities)
    centred = shifts - np.einsum("kn,kn->n", probabilities, shifts)
    slope = np.vdot(weighting.scale_rows(targets), centred)
    variance = np.vdot(weighting.scale_rows(probabilities, power=2), centred**2)
    return float(slope / np.sqrt(variance + 1e-12))


def _fit_shrinkage_factor(
    log_probabilities: FloatArray, shifts: FloatArray, targets: FloatArray, weighting: RowWeights
) -> float:
    """Return the multiple of ``shifts`` that minimises the penalised Brier loss, by Gauss-Newton.

    The log loss would be dominated by a few confident errors, whose actions no factor changes.
    """
    factor = _SHRINKAGE_PRIOR_MEAN
    for _ in range(4):
        probabilities = apply_softmax(log_probabilities + factor * shifts)
        jacobian = probabilities * (shifts - np.einsum("kn,kn->n", probabilities, shifts))
        weighted_jacobian = weighting.scale_rows(jacobian)
        gradient = np.vdot(weighted_jacobian, probabilities - targets)
        gradient += _SHRINKAGE_PRIOR_PRECISION * (factor - _SHRINKAGE_PRIOR_MEAN)
        step = -gradient / (np.vdot(weighted_jacobian, jacobian) + _SHRINKAGE_PRIOR_PRECISION)
        factor = float(np.clip(factor + step, 0, _MAX_SHRINKAGE_FACTOR))
        if abs(step) < 0.02:
            break
    return factor


def _passes_score_test(
    log_probabilities: FloatArray, targets: FloatArray, weighting: RowWeights, design: _DesignMatrix
) -> bool:
    """Return whether the score statistic at zero is two standard deviations above its null mean."""
    probabilities = np.exp(log_probabilities).astype(np.float32)
    residuals = weighting.scale_rows(targets.astype(np.float32) - probabilities)
    residual_variances = weighting.scale_rows(probabilities * (1 - probabilities), power=2)
    information = residual_variances @ (design.regressors**2).T
    statistics = (residuals @ design.regressors.T) ** 2 / (information + design.ridge)
    null_means = information / (information + design.ridge)
    null_standard_deviation = np.sqrt(2 * (null_means**2).sum())
    return bool(statistics.sum() > null_means.sum() + 2 * null_standard_deviation)


def _build_design_matrix(
    log_probabilities: FloatArray, weighting: RowWeights, use_kernel: bool
) -> _DesignMatrix:
    class_count, row_count = log_probabilities.shape
    scores = np.maximum(log_probabilities, MIN_LOG_PROBABILITY)
    blocks = [np.ones((1, row_count))]
    ridges = [np.full(1, 2.0 * class_count)]
    centres = whitening = None
    gamma = 0.0
    if class_count <= _MAX_CLASSES_WITH_MATRIX:
        blocks.append(scores)
        ridges.append(np.full(class_count, 2.0 * class_count * (class_count - 1)))
    if use_kernel:
        centred = scores - scores.mean(axis=0)
        deviations = centred - weighting.compute_mean(centred)[:, None]
        gamma = _RELATIVE_GAMMA / (float(weighting.compute_mean(deviations**2).sum()) + 1e-6)
        centre_rows, _ = weighting.subsample_rows(_CENTRE_COUNT)
        centres = np.ascontiguousarray(centred[:, centre_rows].T.round(2))
        centres -= centres.mean(axis=1, keepdims=True)
        eigenvalues, eigenvectors = np.linalg.eigh(compute_rbf_features(centres.T, centres, gamma))
        is_retained = eigenvalues > 1e-4
        whitening = (eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])).T
        blocks.append(whitening @ compute_rbf_features(scores, centres, gamma))
        ridges.append(np.full(len(whitening), _KERNEL_RIDGE))
    regressors = np.concatenate(blocks, dtype=np.float32)
    means = np.concatenate([[0.0], weighting.compute_mean(regressors[1:])], dtype=np.float64)
    regressors -= means[:, None].astype(np.float32)
    return _DesignMatrix(regressors, np.concatenate(ridges), means, centres, gamma, whitening)


def _minimize_log_loss(
    log_probabilities: FloatArray,
    targets: FloatArray,
    weighting: RowWeights,
    design: _DesignMatrix,
    tolerance: float,
    design_rows: IntArray | None = None,
) -> Correction:
    """Return the correction that minimises the ridge-penalised, weighted log loss.

    ``design_rows`` selects the rows of ``design`` that correspond to ``log_probabilities``.
    Column 0 of the parameters is the diagonal; the others are the regressors' coefficients.
    """
    class_count = len(log_probabilities)
    regressors = design.regressors
    if design_rows is not None:
        regressors = regressors.take(design_rows, axis=1)
    offsets, targets = log_probabilities.astype(np.float32), targets.astype(np.float32)
    scores = np.maximum(offsets, MIN_LOG_PROBABILITY)
    score_means = weighting.compute_mean(scores)
    scores -= score_means[:, None]
    ridge = np.append(2.0 * class_count, design.ridge)

    # Precondition so that the Hessian's diagonal is near one, and L-BFGS needs few iterations.
    variances = np.exp(offsets)
    variances *= 1 - variances
    variances = weighting.scale_rows(variances)
    diagonal_curvatures = np.einsum("kn,kn,kn->k", variances, scores, scores)
    curvatures = np.column_stack([diagonal_curvatures, variances @ (regressors**2).T])
    scales = (curvatures + 10 * ridge) ** -0.5

    def compute_loss_and_gradient(flat_parameters: FloatArray) -> tuple[float, FloatArray]:
        parameters = flat_parameters.reshape(scales.shape) * scales
        parameters_float32 = parameters.astype(np.float32)
        logits = parameters_float32[:, 1:] @ regressors
        logits += offsets
        logits += parameters_float32[:, :1] * scores
        corrected = apply_log_softmax(logits)
        log_scores = np.einsum("kn,kn->n", corrected, targets)
        log_loss = -weighting.scale_rows(log_scores).sum(dtype=np.float64)
        residuals = np.exp(corrected, out=corrected)
        residuals -= targets
        residuals = weighting.scale_rows(residuals)
        diagonal_gradient = np.einsum("kn,kn->k", residuals, scores)
        gradient = np.column_stack([diagonal_gradient, residuals @ regressors.T])
        penalty_gradient = ridge * parameters
        penalty = np.vdot(penalty_gradient, parameters) / 2
        return log_loss + penalty, ((gradient + penalty_gradient) * scales).ravel()

    result = minimize(
        compute_loss_and_gradient,
        np.zeros(scales.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 60, "maxcor": 5, "ftol": tolerance},
    )
    parameters = result.x.reshape(scales.shape) * scales
    diagonal, coefficients = parameters[:, 0].copy(), parameters[:, 1:]
    matrix = rbf_weights = None
    if class_count <= _MAX_CLASSES_WITH_MATRIX:
        matrix = coefficients[:, 1 : class_count + 1].copy()
    if design.whitening is not None:
        rbf_weights = coefficients[:, class_count + 1 :] @ design.whitening
    return Correction(
        intercept=coefficients[:, 0] - coefficients @ design.means - diagonal * score_means,
        diagonal=diagonal,
        matrix=matrix,
        centres=design.centres,
        gamma=design.gamma,
        rbf_weights=rbf_weights,
    )
