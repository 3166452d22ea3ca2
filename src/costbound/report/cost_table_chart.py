"""The heat map of a cost table."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from costbound.core.names import Name
from costbound.maths.arrays import FloatArray
from costbound.report.accessors import check_result_type, get_evidence, require_summary
from costbound.report.cost_columns import get_central_values, summarize_cost_columns
from costbound.report.drawing import ORANGE, PLAIN_TEXT, prepare_axes
from costbound.report.labels import estimate_text_width, truncate_name
from costbound.report.regions import evaluate_cost_matrix
from costbound.report.ticks import set_numeric_ticks
from costbound.report.views import CertificateView, CertifiedResult, ComparisonView, PolicyView
from costbound.rules.expected_cost import ExpectedCostRule

_MAX_PIXELS_PER_AXIS = 250
_MAX_NAMED_TICKS = 12
_OUTLIER_RATIO = 1e5


def plot_cost_table(result: CertifiedResult | ComparisonView, ax: Axes | None = None) -> Axes:
    """Draw the cost table as a heat map, with each cost column at its median.

    A result without diagnostics has no medians, and uses mid-range. Costs that dwarf the rest,
    as those of forbidden actions do, are orange. Beyond 250 actions or classes, neighbouring
    cells are averaged.

    Parameters
    ----------
    result : Policy, Certificate or Comparison
        What to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_result_type(result, PolicyView, CertificateView, ComparisonView)
    if isinstance(result, ComparisonView):
        costs, diagnostics = result.costs, None
    else:
        advice = "Certify a cost table instead of a loss."
        costs = require_summary(get_evidence(result).costs, "cost table", advice)
        diagnostics = get_evidence(result).diagnostics
    column_values = get_central_values(summarize_cost_columns(costs, diagnostics))
    return plot_heat_map(ax, ExpectedCostRule(costs), column_values)


def plot_heat_map(
    ax: Axes | None, rule: ExpectedCostRule, column_values: Mapping[str, float]
) -> Axes:
    """Plot the costs that ``rule`` minimizes, at a value of every cost column."""
    costs, matrix = rule.costs, evaluate_cost_matrix(rule, column_values)
    colour_limit = _compute_colour_limit(matrix)
    has_outliers = bool(matrix.max() > colour_limit)

    ax = prepare_axes(ax, 3.9)
    image = ax.imshow(
        _downsample_matrix(matrix),
        "Blues",
        aspect="auto",
        interpolation="none",
        vmax=colour_limit,
        extent=(0.5, len(costs.classes) + 0.5, len(costs.actions) + 0.5, 0.5),
    )
    if has_outliers:
        image.set_cmap(image.get_cmap().with_extremes(over=ORANGE))
    colour_bar = ax.figure.colorbar(
        image, ax=ax, label="Cost", extend="max" if has_outliers else "neither"
    )
    set_numeric_ticks(colour_bar.ax.yaxis)
    _label_axis(ax.xaxis, costs.classes, "True class", can_rotate=True)
    _label_axis(ax.yaxis, costs.actions, "Action", can_rotate=False)
    return ax


def _compute_colour_limit(matrix: FloatArray) -> float:
    """Return the cost just below the last jump by ``_OUTLIER_RATIO``, or else the maximum cost."""
    positive_costs = np.unique(matrix[matrix > 0])
    jump_indices = np.flatnonzero(positive_costs[1:] > _OUTLIER_RATIO * positive_costs[:-1])
    return float(positive_costs[jump_indices[-1]] if len(jump_indices) else matrix.max())


def _downsample_matrix(matrix: FloatArray) -> FloatArray:
    """Average blocks of adjacent cells, leaving at most ``_MAX_PIXELS_PER_AXIS`` on each axis."""
    for axis, length in enumerate(matrix.shape):
        block_starts = np.arange(0, length, math.ceil(length / _MAX_PIXELS_PER_AXIS))
        block_lengths = np.diff(block_starts, append=length)
        block_sums = np.add.reduceat(matrix, block_starts, axis=axis)
        matrix = block_sums / np.expand_dims(block_lengths, 1 - axis)
    return matrix


def _label_axis(axis: Axis, names: Sequence[Name], title: str, *, can_rotate: bool) -> None:
    if len(names) > _MAX_NAMED_TICKS:
        set_numeric_ticks(axis)
        axis.set_label_text(f"{title}, by position in the table")
        return
    labels = [truncate_name(name, 12) for name in names]
    total_width = len(labels) * max(map(estimate_text_width, labels))
    rotation = 90 if can_rotate and total_width > 28 else 0
    axis.set_ticks(range(1, len(names) + 1), labels, rotation=rotation, **PLAIN_TEXT)
    axis.set_label_text(title)
