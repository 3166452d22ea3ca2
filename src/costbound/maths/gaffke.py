"""Gaffke's upper bound on a mean, computed without sampling.

The bound is the ``1 - delta`` quantile of a Dirichlet-weighted mean of the values and one
extra value at the upper limit of the range (Gaffke, 2005). Its tail probability is a contour
integral along the path of steepest descent. docs/mathematics.md has the derivation.

The root finders are implemented here because importing SciPy takes longer than the bound.
"""

import math
from typing import NamedTuple

import numpy as np

from costbound.maths.arrays import Array, FloatArray

_QUADRATURE_STEP = 0.2
_QUADRATURE_NODES = _QUADRATURE_STEP * np.arange(1, 46)
_SERIES_TERMS = 18
_SERIES_RADIUS = 0.125
_MAX_TERMS_WITHOUT_SERIES = 64
_MAX_ITERATIONS = 300


class _SaddlePoint(NamedTuple):
    """The integrand's minimum on the real axis. ``width`` is ``curvature ** -0.5``."""

    location: float
    log_height: float
    width: float
    slopes: FloatArray


def compute_gaffke_bound(values: FloatArray, counts: Array, high: float, delta: float) -> float:
    """Return the ``1 - delta`` upper bound for a histogram of values that are at most ``high``."""
    is_below_high = (values < high) & (counts > 0)
    if not is_below_high.any():
        return high
    count_at_high = counts[~is_below_high].sum() + 1
    weights = np.append(counts[is_below_high], count_at_high).astype(np.float64)
    points = np.append(values[is_below_high], high)
    total_weight = float(weights.sum())
    # Centring on the mean avoids cancellation in the margin.
    mean = float(weights @ points / weights.sum())
    scale = high - float(points.min())
    points = (points - mean) / scale
    margin = float(_find_quantile(points, weights, delta))
    # Near the median the margin is 0, but the quadrature error scales with the standard error.
    standard_error = math.sqrt(weights @ points**2) / total_weight
    error_bound = max(abs(margin), standard_error) * (1e-9 + 1e-16 * total_weight)
    margin = (margin + error_bound) * scale
    return min(high, mean + (margin + math.ulp(mean + margin)))


def _find_quantile(points: FloatArray, weights: FloatArray, delta: float) -> float:
    """Return the level whose tail probability is ``delta``. ``points[-1]`` is the maximum."""
    total_weight = float(weights.sum())
    log_delta = math.log(delta)
    low, high = float(points.min()), float(points[-1])
    mean = float(weights @ points) / total_weight
    variance = float(weights @ (points - mean) ** 2) / total_weight / (total_weight + 1)
    standard_deviation = math.sqrt(variance)
    level = min(mean + standard_deviation * math.sqrt(-log_delta), (mean + high) / 2)
    initial_location = 1 / (total_weight * standard_deviation)
    use_approximation = True
    for _ in range(_MAX_ITERATIONS):
        if not low < level < high:
            level = (low + high) / 2
            if not low < level < high:
                return high
        saddle = _find_saddle_point(points - level, weights, initial_location)
        initial_location = saddle.location

        # Iterate on the saddle-point approximation until one exact contour is likely to suffice.
        log_tail = saddle.log_height + math.log(saddle.width / math.sqrt(2 * math.pi))
        log_error = log_tail - log_delta
        if use_approximation and abs(log_error) > 0.05:
            if abs(log_error) > 1:
                low, high = (level, high) if log_error > 0 else (low, level)
            level += log_error / (total_weight * saddle.location)
            continue

        use_approximation = False
        contour, terms = _trace_contour(saddle, weights)
        scaled_tail = terms.sum().imag
        scaled_delta = math.exp(log_delta - saddle.log_height)
        log_error = saddle.log_height + math.log(scaled_tail) - log_delta
        shift = _find_level_shift(contour, terms, total_weight, scaled_delta)
        if shift is not None:
            return level + shift
        low, high = (level, high) if log_error > 0 else (low, level)
        scaled_density = (total_weight - 1) * (terms @ contour).imag
        level += log_error * scaled_tail / scaled_density
    raise ArithmeticError(f"Gaffke's bound did not converge for delta={delta}.")


def _find_saddle_point(
    deviations: FloatArray, weights: FloatArray, initial_location: float
) -> _SaddlePoint:
    """Minimise the integrand on the real axis, by Newton's method with a bisection fallback."""
    low, high = 0.0, 1 / float(deviations[-1])
    location = initial_location
    for _ in range(_MAX_ITERATIONS):
        if not low < location < high:
            location = (low + high) / 2
        slopes = deviations / (1 - location * deviations)
        gradient = float(weights @ slopes) - 1 / location
        curvature = float(weights @ (slopes * slopes)) + location**-2
        step = gradient / curvature
        if gradient * step < 1e-21 or min(abs(step), high - low) <= 4 * math.ulp(location):
            log_height = -float(weights @ np.log1p(-location * deviations)) - math.log(location)
            slopes = np.append(slopes, -1 / location)
            return _SaddlePoint(location, log_height, curvature**-0.5, slopes)
        low, high = (low, location) if gradient > 0 else (location, high)
        location -= step
    raise ArithmeticError("The saddle-point search for Gaffke's bound did not converge.")


class _PhaseFunction:
    """``F(z) = sum(weights * log(1 - z * slopes))``: the log integrand's decrease from the saddle.

    With many terms, those with small slopes are evaluated as one power series.
    """

    def __init__(self, slopes: FloatArray, weights: FloatArray) -> None:
        self.slopes, self.weights = slopes, weights
        self.direct_slopes, self.direct_weights = slopes, weights
        self.moments: FloatArray | None = None
        self.radius = 0.0 if len(slopes) > _MAX_TERMS_WITHOUT_SERIES else math.inf

    def _build_series(self, radius: float) -> None:
        """Replace the terms that are small for ``abs(z) <= radius`` by a power series."""
        is_small = np.abs(self.slopes) * radius < _SERIES_RADIUS
        self.direct_slopes, self.direct_weights = self.slopes[~is_small], self.weights[~is_small]
        scaled_slopes = self.slopes[is_small] * radius
        weighted_powers = self.weights[is_small]
        moments = []
        for _ in range(_SERIES_TERMS):
            weighted_powers *= scaled_slopes
            moments.append(weighted_powers.sum())
        self.moments, self.radius = np.array(moments), radius

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """Return the value and the derivative at each ``z``."""
        if (max_modulus := float(np.abs(z).max())) > self.radius:
            self._build_series(2 * max_modulus)
        products = z[:, None] * self.direct_slopes
        value = _compute_log_one_minus(products) @ self.direct_weights
        derivative = (1 / (products - 1)) @ (self.direct_weights * self.direct_slopes)
        if self.moments is not None:
            powers = np.vander(z / self.radius, _SERIES_TERMS + 1, increasing=True)
            value -= powers[:, 1:] @ (self.moments / np.arange(1, _SERIES_TERMS + 1))
            derivative -= powers[:, :-1] @ self.moments / self.radius
        return value, derivative


def _compute_log_one_minus(z: Array) -> Array:
    """Return ``log(1 - z)``. NumPy's complex ``log1p`` is inaccurate for small ``z``."""
    real, imaginary = z.real, z.imag
    result = np.empty_like(z)
    result.real = 0.5 * np.log1p(real * (real - 2) + imaginary * imaginary)
    result.imag = np.arctan2(-imaginary, 1 - real)
    return result


def _trace_contour(saddle: _SaddlePoint, weights: FloatArray) -> tuple[Array, Array]:
    """Return points on the path of steepest descent, and their quadrature terms.

    F is injective on the upper half-plane, so any root of ``F(z) = node**2 / 2`` there is on
    the path. Newton's method runs on all nodes at once, and restarts from the last solved node
    for those that do not converge.
    """
    phase = _PhaseFunction(saddle.slopes * saddle.width, np.append(weights, 1.0))
    nodes = np.append(0.0, _QUADRATURE_NODES)
    path = np.zeros(len(nodes), dtype=np.complex128)
    tangents = np.full(len(nodes), 1j)
    tolerance = 1e-11 + 1e-14 * math.sqrt(weights.sum())
    start = 1
    while start < len(nodes):
        remaining_nodes = nodes[start:]
        z = path[start - 1] + tangents[start - 1] * (remaining_nodes - nodes[start - 1])
        z.imag = np.maximum(z.imag, path[start - 1].imag / 2)
        for iteration in range(60):
            value, derivative = phase(z)
            step = (value - remaining_nodes**2 / 2) / derivative
            converged = np.abs(step) < tolerance * np.abs(z)
            if converged.all() or (iteration >= 7 and converged[0]):
                break
            # Damp the step so that z stays in the upper half-plane and moves at most 4 * abs(z).
            damping = np.maximum(1.5 * step.imag / z.imag, abs(step / z) / 4)
            z = z - step / np.maximum(1, damping)
        else:
            raise ArithmeticError("The steepest-descent path for Gaffke's bound did not converge.")
        solved_count = int(np.cumprod(converged).sum())
        path[start : start + solved_count] = z[:solved_count]
        tangents[start : start + solved_count] = (remaining_nodes / derivative)[:solved_count]
        start += solved_count
    terms = np.exp(-(nodes**2) / 2) * tangents * (saddle.width * _QUADRATURE_STEP / math.pi)
    terms[0] /= 2
    return saddle.location + path * saddle.width, terms


def _find_level_shift(
    contour: Array, terms: Array, total_weight: float, target_tail: float
) -> float | None:
    """Return the change of level that gives ``target_tail``, or None if it needs a new contour.

    Adding d to the level multiplies the integrand at s by ``(1 - s * d) ** (total_weight - 1)``.
    """
    exponent = total_weight - 1
    shift = 0.0
    for _ in range(12):
        shifted_terms = terms * np.exp(exponent * _compute_log_one_minus(contour * shift))
        tail = shifted_terms.sum().imag
        if tail <= 0 or abs(shifted_terms[-1] - terms[-1]) > 1e-12 * tail:
            return None
        log_error = math.log(tail / target_tail)
        density = exponent * (shifted_terms @ (contour / (1 - contour * shift))).imag
        shift += log_error * tail / density
        if abs(shift) * total_weight * contour[0].real > 0.5:
            return None
        if abs(log_error) < 1e-8:
            return float(shift)
    return None
