"""Statistics that the report plots, from a bounded sample of the held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from costbound.data.batch import Batch
from costbound.maths.arithmetic import FAST
from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.averaging import compute_weighted_mean, normalize_members
from costbound.rules.expected_cost import ExpectedCostRule

ERROR_SIZES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
QUANTILE_LEVELS = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
_BIN_COUNT = 10
_MAX_ALTERNATIVES = 16


@dataclass(frozen=True)
class Diagnostics:
    """Measurements on a sample of ``row_count`` rows.

    Attributes
    ----------
    focus : int or None
        With two classes, the class whose probability ``reliability`` describes. With more, it
        describes the most likely class.
    reliability : dict of str to list
        Bins of (mean probability, observed frequency, row count), before and after calibration.
    fragility : list of float
        For each of ``ERROR_SIZES``, the fraction of decisions that could change to one of the
        row's 16 nearest alternatives.
    member_risks, gibbs_risk, average_risk
        Brier losses.
    cost_quantiles : dict of str to list
        Each cost column's quantiles at ``QUANTILE_LEVELS``, to three significant digits.
    """

    row_count: int
    focus_class: int | None
    reliability: dict[str, list[list[float]]]
    fragility: list[float]
    member_risks: list[float]
    gibbs_risk: float
    average_risk: float
    cost_quantiles: dict[str, list[float]]


def compute_sample_size(cells_per_row: int) -> int:
    return max(min(10_000, 2**20 // cells_per_row), 50)


def compute_diagnostics(
    rule: ExpectedCostRule, sample: Batch, class_fractions: FloatArray
) -> Diagnostics | None:
    """Reliability and losses are those of the labelled rows. Return None if there are none."""
    labelled = sample.take_labelled_rows()
    if not len(labelled):
        return None
    labels, average = labelled.labels, labelled.compute_average(rule.weights)
    class_count, row_count = average.shape
    focus = int(class_fractions[1] <= class_fractions[0]) if class_count == 2 else None
    reliability = {"before": _compute_reliability(average, labels, focus)}
    if rule.calibration is not None:
        reliability["after"] = _compute_reliability(rule.calibration(average, FAST), labels, focus)

    radius_row_count = min(len(sample), 4000, max(2**18 // class_count, 50))
    sensitivity = rule.compute_sensitivity(sample.take_rows(np.arange(radius_row_count)))
    radius = replace(sensitivity, max_alternatives=_MAX_ALTERNATIVES).compute_radius()

    errors = normalize_members(labelled.members)
    errors[:, labels, np.arange(row_count)] -= 1
    member_risks = np.einsum("mkn,mkn->m", errors, errors) / row_count
    average_errors = compute_weighted_mean(errors, rule.weights)
    return Diagnostics(
        row_count=row_count,
        focus_class=focus,
        reliability=reliability,
        fragility=[float((radius < size).mean()) for size in ERROR_SIZES],
        member_risks=member_risks.tolist(),
        gibbs_risk=float(np.average(member_risks, weights=rule.weights)),
        average_risk=float((average_errors**2).sum() / row_count),
        cost_quantiles={
            name: [float(f"{value:.3g}") for value in np.quantile(column, QUANTILE_LEVELS)]
            for name, column in zip(rule.costs.columns, sample.cost_data, strict=True)
        },
    )


def _compute_reliability(
    probabilities: FloatArray, labels: IntArray, focus: int | None
) -> list[list[float]]:
    predicted = probabilities.max(axis=0) if focus is None else probabilities[focus]
    observed = labels == (probabilities.argmax(axis=0) if focus is None else focus)
    bins = (predicted * _BIN_COUNT).astype(np.intp).clip(max=_BIN_COUNT - 1)
    totals = zip(
        np.bincount(bins), np.bincount(bins, predicted), np.bincount(bins, observed), strict=True
    )
    return [
        [float(predicted_sum / count), float(observed_sum / count), int(count)]
        for count, predicted_sum, observed_sum in totals
        if count
    ]
