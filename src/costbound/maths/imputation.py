"""Bounded, conservative estimates of a quantity whose label is observed with known probability.

This is the doubly robust estimator, with its control variate raised until a cap holds.
docs/mathematics.md has the proof. Everything here is for an upper bound; negate for a lower one.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from costbound.maths.arrays import BoolArray, FloatArray

# Each candidate cap exceeds the maximum by the range times one of these.
_CAP_STEPS = np.append(0.0, 2.0 ** np.arange(-6, 15))
# The best step is then multiplied by each of these.
_CAP_REFINEMENTS = 2.0 ** (np.arange(-3, 4) / 4)
_MEAN_GRID_SIZE = 1024
_MAX_WEIGHT = 2.0**20
_DEFAULT_WEIGHT = 20.0
# The squared spread, relative to its mean, that the extra count at the cap adds to Gaffke's bound.
_CAP_VARIANCE_FACTOR = 1.47
_ALLOCATION_RATIOS = (0.0, 1.0, 2.0, 2.8, 4.0, 5.6, 8.0, 11.0, 16.0, 64.0, 1024.0)


class Forecast(NamedTuple):
    """What is known of each row's value before its label: its maximum, mean and variance."""

    maximum: FloatArray
    mean: FloatArray
    variance: FloatArray


class Clipping(NamedTuple):
    """The limits on an imputed value and on a row's weight."""

    cap: float
    max_weight: float


class BoundSetting(NamedTuple):
    """The range of the quantity, and the bound to plan for.

    ``rows_per_unit`` is how many rows one unseen group could add at the cap.
    """

    low: float
    high: float
    row_count: float
    rows_per_unit: float
    delta: float


def compute_weights(propensities: FloatArray, max_weight: float) -> FloatArray:
    return np.asarray(1 / np.maximum(propensities, 1 / max_weight))


def round_means(mean: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
    """Round each mean to a grid from ``low`` to ``high``. Any mean gives a valid bound.

    A fixed table then gives few distinct imputed values, which are much faster to summarize.
    """
    steps = np.maximum((high - low) / _MEAN_GRID_SIZE, np.finfo(np.float64).tiny)
    offsets = np.minimum(np.maximum(mean, low), high) - low
    return np.asarray(np.minimum(low + np.rint(offsets / steps) * steps, high))


def compute_control_variates(
    maximum: FloatArray,
    mean: FloatArray,
    propensities: FloatArray,
    cap: FloatArray | float,
    max_weight: float,
) -> FloatArray:
    """Return the value that stands for a row without a label."""
    is_unbiased = (propensities >= 1 / max_weight) & (propensities < 1)
    # This is 1 / (weight - 1) where the estimate is unbiased, and 0 where it takes the maximum.
    odds = propensities * is_unbiased
    odds /= 1 - odds
    return np.asarray(np.maximum(mean, maximum - (cap - maximum) * odds))


def impute_values(
    values: FloatArray,
    is_drawn: BoolArray,
    maximum: FloatArray,
    mean: FloatArray,
    propensities: FloatArray,
    clipping: Clipping,
) -> FloatArray:
    """Return values of at most the cap, whose expectation is at least that of ``values``."""
    controls = compute_control_variates(maximum, mean, propensities, *clipping)
    weights = compute_weights(propensities, clipping.max_weight) * is_drawn
    return np.asarray(controls + weights * (values - controls))


def predict_bounds(
    forecast: Forecast,
    propensities: FloatArray,
    caps: FloatArray,
    max_weight: float,
    setting: BoundSetting,
) -> FloatArray:
    """Predict the upper bound for each cap, as if the forecast were right."""
    maximum, mean, variance = forecast
    controls = compute_control_variates(maximum, mean, propensities, caps[:, None], max_weight)
    weights = compute_weights(propensities, max_weight)
    coverage = propensities * weights
    gaps = mean - controls
    row_means = controls + coverage * gaps
    row_variances = coverage * weights * (variance + gaps**2) - (coverage * gaps) ** 2
    total_variances = row_variances.mean(axis=1) + row_means.var(axis=1)
    means = row_means.mean(axis=1)
    margins = _approximate_bound(means, total_variances, caps, setting) - means
    # A label under a raised control variate gives a value far below the mean. Gaffke's bound
    # charges for one linearly, so its square overstates the margin and favours a large cap.
    slopes = NormalDist().inv_cdf(setting.delta) ** 2 / (
        setting.row_count * np.maximum(margins, np.finfo(np.float64).eps)
    )
    dampings = -2 / 3 * slopes[:, None] * weights * gaps
    overstatements = coverage * (weights - coverage) * gaps**2 * dampings / (1 + dampings)
    total_variances -= overstatements.mean(axis=1)
    return _approximate_bound(means, total_variances, caps, setting)


def _approximate_bound(
    mean: FloatArray, variance: FloatArray, cap: FloatArray, setting: BoundSetting
) -> FloatArray:
    cap_term = (cap - mean) * setting.rows_per_unit / setting.row_count
    spread = np.sqrt(variance.clip(min=0) / setting.row_count + _CAP_VARIANCE_FACTOR * cap_term**2)
    return np.asarray(mean + cap_term - NormalDist().inv_cdf(setting.delta) * spread)


def predict_uniform_margin(forecast: Forecast, setting: BoundSetting) -> float:
    """Predict the margin of a bound from ``setting.row_count`` fully labelled rows."""
    mean = forecast.mean.mean(keepdims=True)
    variance = forecast.variance.mean(keepdims=True) + forecast.mean.var()
    return float((_approximate_bound(mean, variance, np.array([setting.high]), setting) - mean)[0])


def choose_clipping(
    forecast: Forecast, propensities: FloatArray, setting: BoundSetting
) -> tuple[Clipping, float]:
    """Return the limits with the lowest predicted bound, and its margin. Any choice is valid."""
    span = setting.high - setting.low
    if not len(propensities):
        return Clipping(setting.high + (_DEFAULT_WEIGHT - 1) * span, _DEFAULT_WEIGHT), span
    # The factor allows for propensities that are smaller than any in this sample.
    min_propensity = float(propensities.min(where=propensities > 0, initial=1.0))
    largest_weight = min(4 / max(min_propensity, 1 / _MAX_WEIGHT), _MAX_WEIGHT)
    caps = setting.high + span * _CAP_STEPS
    best, best_bound = Clipping(setting.high, 1.0), math.inf
    for max_weight in (largest_weight, largest_weight ** (2 / 3), largest_weight ** (1 / 3)):
        bounds = predict_bounds(forecast, propensities, caps, max_weight, setting)
        if bounds.min() < best_bound * (1 - 1e-9 * np.sign(best_bound)):
            best, best_bound = (
                Clipping(float(caps[bounds.argmin()]), max_weight),
                float(bounds.min()),
            )
    if best.cap > setting.high:
        caps = setting.high + (best.cap - setting.high) * _CAP_REFINEMENTS
        bounds = predict_bounds(forecast, propensities, caps, best.max_weight, setting)
        best, best_bound = best._replace(cap=float(caps[bounds.argmin()])), float(bounds.min())
    return best, best_bound - float(forecast.mean.mean())


class Allocation(NamedTuple):
    """``propensity = min(1, max(range_factor * range, spread_factor * standard deviation))``.

    The first term limits the imputed values' range, and the second is Neyman allocation.
    """

    range_factor: float
    spread_factor: float

    def compute_propensities(self, ranges: FloatArray, variances: FloatArray) -> FloatArray:
        scores = np.maximum(self.range_factor * ranges, self.spread_factor * np.sqrt(variances))
        return np.asarray(scores.clip(max=1.0))


def compute_forecast_ranges(forecasts: list[Forecast]) -> FloatArray:
    """Return how far each row's value can exceed its mean, in any of the forecasts' directions."""
    return np.asarray(np.max([each.maximum - each.mean for each in forecasts], axis=0).clip(min=0))


def choose_allocation(
    forecasts: list[Forecast], fraction: float, settings: list[BoundSetting]
) -> tuple[Allocation, float]:
    """Return the allocation of ``fraction`` of the labels with the lowest mean predicted margin."""
    ranges, variances = compute_forecast_ranges(forecasts), forecasts[0].variance
    results = []
    for ratio in _ALLOCATION_RATIOS:
        scale = _find_scale(np.maximum(ranges, ratio * np.sqrt(variances)), fraction)
        allocation = Allocation(scale, scale * ratio)
        propensities = allocation.compute_propensities(ranges, variances)
        margins = [
            choose_clipping(forecast, propensities, setting)[1]
            for forecast, setting in zip(forecasts, settings, strict=True)
        ]
        results.append((allocation, float(np.mean(margins))))
    return min(results, key=lambda result: result[1])


def _find_scale(scores: FloatArray, fraction: float) -> float:
    """Return the ``scale`` at which ``min(1, scale * scores)`` has the mean ``fraction``."""
    descending = np.sort(scores[scores > 0])[::-1]
    budget = fraction * len(scores)
    if budget >= len(descending):  # Every row whose label matters gets one.
        return 1e100
    # With the k largest scores at 1, the rest of the budget is spread over the others.
    scales = (budget - np.arange(len(descending))) / descending[::-1].cumsum()[::-1]
    return float(scales[np.argmax(scales * descending <= 1)])
