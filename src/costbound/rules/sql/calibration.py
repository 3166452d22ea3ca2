"""Apply a calibration and class weights in SQL, as ``maths/calibration.py`` does in Python."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from costbound.maths.arrays import FloatArray
from costbound.maths.calibration import (
    BASIS_OFFSETS,
    MIN_LOG_PROBABILITY,
    Calibration,
    Correction,
)
from costbound.rules.sql.expressions import (
    ExpressionBuilder,
    add_terms,
    divide_terms,
    multiply_terms,
    subtract_terms,
)
from costbound.rules.sql.pipeline import Pipeline

# Smaller terms cannot change the exponential of a logit, and their products could underflow.
_MIN_COEFFICIENT = 1e-150
_MIN_KERNEL_EXPONENT = -300.0


def apply_calibration(
    pipeline: Pipeline, calibration: Calibration, probabilities: list[exp.Expr]
) -> list[exp.Expr]:
    """Define the calibrated probabilities."""
    builder = pipeline.builder
    curves = [
        _combine_linearly(builder, bias, coefficients, _make_basis(builder, probability))
        for bias, coefficients, probability in zip(
            calibration.bias, calibration.curve.T, probabilities, strict=True
        )
    ]
    logits = pipeline.define_values("logit", curves)
    if calibration.correction is not None:
        logits = _apply_correction(pipeline, calibration.correction, logits)
    shifted_logits = _subtract_maximum(pipeline, "logit", logits)
    exponentials = pipeline.define_values("exp", map(builder.make_exponential, shifted_logits))
    return _normalize_values(pipeline, "calibrated", exponentials)


def apply_class_weights(
    pipeline: Pipeline, class_weights: FloatArray, probabilities: list[exp.Expr]
) -> list[exp.Expr]:
    """Define the probabilities, rescaled to the class priors."""
    products = map(pipeline.builder.scale_value, class_weights.tolist(), probabilities, strict=True)
    return _normalize_values(pipeline, "adjusted", pipeline.define_values("weighted", products))


def _normalize_values(pipeline: Pipeline, name: str, values: list[exp.Expr]) -> list[exp.Expr]:
    builder = pipeline.builder
    nonzero_total = exp.Nullif(this=add_terms(values), expression=builder.make_number(0))
    total = pipeline.define_value(f"{name}_divisor", nonzero_total)
    return pipeline.define_values(name, [builder.divide_by_total(value, total) for value in values])


def _subtract_maximum(pipeline: Pipeline, name: str, logits: list[exp.Expr]) -> list[exp.Expr]:
    maximum = pipeline.define_value(f"max_{name}", pipeline.builder.make_maximum(logits))
    return [subtract_terms(logit, maximum) for logit in logits]


def _make_basis(builder: ExpressionBuilder, probability: exp.Expr) -> list[exp.Expr]:
    logarithms: list[exp.Expr] = [
        exp.Ln(this=add_terms([probability, builder.make_number(offset)]))
        for offset in BASIS_OFFSETS
    ]
    magnitude = add_terms([builder.make_number(1), exp.Abs(this=logarithms[0])])
    return [*logarithms, exp.Neg(this=exp.Ln(this=magnitude))]


def _combine_linearly(
    builder: ExpressionBuilder,
    intercept: float,
    coefficients: Iterable[float],
    values: Sequence[exp.Expr],
) -> exp.Expr:
    """Return ``intercept + coefficients @ values``."""
    total = builder.make_number(intercept)
    for coefficient, value in zip(coefficients, values, strict=True):
        if abs(coefficient) >= _MIN_COEFFICIENT:
            operator = exp.Add if coefficient > 0 else exp.Sub
            term = multiply_terms(builder.make_number(abs(coefficient)), value)
            total = operator(this=total, expression=term)
    return total


def _apply_correction(
    pipeline: Pipeline, correction: Correction, curve_logits: list[exp.Expr]
) -> list[exp.Expr]:
    builder = pipeline.builder
    shifted_logits = _subtract_maximum(pipeline, "curve_logit", curve_logits)
    total = add_terms(map(builder.make_exponential, shifted_logits))
    log_total = pipeline.define_value("log_total", exp.Ln(this=total))
    log_probabilities = pipeline.define_values(
        "log_probability", [subtract_terms(logit, log_total) for logit in shifted_logits]
    )
    floor = builder.make_number(MIN_LOG_PROBABILITY)
    scores = pipeline.define_values(
        "clipped", [builder.make_maximum([value, floor]) for value in log_probabilities]
    )
    features = []
    if correction.centres is not None and correction.rbf_weights is not None:
        features = _define_rbf_features(pipeline, scores, correction.centres, correction.gamma)
    logits = []
    for index, log_probability in enumerate(log_probabilities):
        coefficients, values = [correction.diagonal[index]], [scores[index]]
        if correction.matrix is not None:
            coefficients.extend(correction.matrix[index])
            values += scores
        if features and correction.rbf_weights is not None:
            coefficients.extend(correction.rbf_weights[index])
            values += features
        offset = _combine_linearly(builder, correction.intercept[index], coefficients, values)
        logits.append(add_terms([offset, log_probability]))
    return pipeline.define_values("corrected", logits)


def _define_rbf_features(
    pipeline: Pipeline, scores: list[exp.Expr], centres: FloatArray, gamma: float
) -> list[exp.Expr]:
    """Define ``exp(-gamma * |x - centre|**2)``, where ``x`` is ``scores`` minus their mean."""
    builder = pipeline.builder
    mean = pipeline.define_value(
        "clipped_mean", divide_terms(add_terms(scores), builder.make_number(len(scores)))
    )
    centred = pipeline.define_values("centred", [subtract_terms(score, mean) for score in scores])
    squared_norm = pipeline.define_value(
        "squared_norm", add_terms(multiply_terms(value, value) for value in centred)
    )
    floor = builder.make_number(_MIN_KERNEL_EXPONENT)
    features = []
    for centre in centres:
        intercept = -gamma * float(centre @ centre)
        coefficients = [*(2 * gamma * centre), -gamma]
        exponent = _combine_linearly(builder, intercept, coefficients, [*centred, squared_norm])
        features.append(exp.Exp(this=builder.make_maximum([exponent, floor])))
    return pipeline.define_values("kernel", features)
