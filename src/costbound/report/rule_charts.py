"""Charts of a rule's decision regions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Patch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
from costbound.core.validation import check_number
from costbound.maths.arrays import FloatArray
from costbound.report.accessors import get_evidence, get_rule, require_summary, select_focus_class
from costbound.report.column_axis import configure_column_axis
from costbound.report.cost_columns import (
    CostColumn,
    get_central_values,
    select_axis_column,
    summarize_cost_columns,
)
from costbound.report.cost_table_chart import plot_heat_map
from costbound.report.drawing import (
    FOREGROUND_COLOUR,
    PLAIN_TEXT,
    REGION_COLOURS,
    LegendEntry,
    add_legend,
    prepare_axes,
)
from costbound.report.labels import (
    estimate_text_width,
    format_probability,
    truncate_name,
)
from costbound.report.regions import (
    compute_decision_intervals,
    compute_decision_polygons,
    evaluate_cost_matrix,
    get_thresholds,
)
from costbound.report.ticks import set_priority_ticks
from costbound.report.views import CertifiedResult
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule

_SIMPLEX_VERTICES = np.array([[0, 0], [1, 0], [0.5, math.sqrt(3) / 2]])
# The x, y and horizontal alignment of each vertex's class name.
_VERTEX_LABEL_POSITIONS = ((0, -0.07, "left"), (1, -0.07, "right"), (0.5, 0.89, "center"))
_MIN_LABELLED_AREA = 0.035
_MAX_VECTOR_REGIONS = 20
# A threshold closer than this to 0 or 1 needs a logit scale.
_MIN_LINEAR_TAIL = 0.03
# The minimum distance of a logit axis's limits from 0 and 1.
_MIN_LOGIT_TAIL = 2e-6
# In axes coordinates.
_THRESHOLD_LABEL_SPACING = 0.2
_MIN_LABEL_HEIGHT = 0.08


def plot_rule(
    result: CertifiedResult, ax: Axes | None = None, *, at: Mapping[str, float] | None = None
) -> Axes:
    """Draw which action the rule takes at which probabilities, with its prices and penalties.

    Two classes give a line, or regions against the first cost column that varies, from its 1st
    to its 99th percentile. Three give a triangle. More give a heat map of what it minimizes.
    A result without diagnostics has no percentiles, and uses each column's declared range.

    Parameters
    ----------
    result : Policy or Certificate
        What to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.
    at : mapping, optional
        For costs by row, the value at which to hold a column. The default is its median.

    Returns
    -------
    matplotlib.axes.Axes
    """
    rule = require_summary(get_rule(result), "rule", "Certify probabilities against a cost table.")
    costs = rule.costs
    fixed_values = dict(at or {})
    _check_fixed_values(costs, fixed_values)
    columns = summarize_cost_columns(costs, get_evidence(result).diagnostics)
    column_values = get_central_values(columns) | fixed_values
    if len(costs.classes) == 3:
        return _plot_simplex(ax, costs, evaluate_cost_matrix(rule, column_values))
    if len(costs.classes) != 2:
        return plot_heat_map(ax, rule, column_values)
    focus_class = select_focus_class(result)
    free_columns = [column for column in columns if column.name not in fixed_values]
    if axis_column := select_axis_column(free_columns):
        return _plot_regions_by_column(ax, rule, focus_class, axis_column, column_values)
    return _plot_intervals(ax, costs, evaluate_cost_matrix(rule, column_values), focus_class)


def _check_fixed_values(costs: Costs, fixed_values: Mapping[str, float]) -> None:
    for name, value in fixed_values.items():
        if name not in costs.columns:
            column_names = format_values(costs.columns) or "none"
            raise InputError(
                f"`at` names {format_value(name)}, which is not a cost column. Remove it, or use "
                f"one of the cost table's columns: {column_names}.",
                parameters=("at",),
            )
        low, high = costs.ranges[name]
        check_number(f"at[{format_value(name)}]", value, low, high, high)


def _assign_action_colours(costs: Costs, actions: Sequence[int]) -> dict[int, str]:
    if len(costs.actions) <= len(REGION_COLOURS):
        # Indexing by action gives each action the same colour in every chart.
        return {action: REGION_COLOURS[action] for action in actions}
    return {
        action: REGION_COLOURS[index % len(REGION_COLOURS)] for index, action in enumerate(actions)
    }


def _add_action_legend(ax: Axes, costs: Costs, action_colours: Mapping[int, str]) -> None:
    """Add a legend, unless colours repeat."""
    if len(action_colours) > len(REGION_COLOURS):
        return
    legend_entries: list[LegendEntry] = []
    for action, colour in action_colours.items():
        patch = Patch(facecolor=colour, edgecolor=FOREGROUND_COLOUR, lw=0.6)
        legend_entries.append((patch, str(costs.actions[action])))
    add_legend(ax, legend_entries)


def _make_region_style(colour: str, region_count: int) -> dict[str, Any]:
    """Return patch properties. Numerous regions are rasterized, to limit the file size."""
    rasterized = region_count > _MAX_VECTOR_REGIONS
    return {
        "facecolor": colour,
        "edgecolor": FOREGROUND_COLOUR,
        "lw": 0 if rasterized else 0.6,
        "rasterized": rasterized,
    }


def _draw_centred_label(ax: Axes, x: float, y: float, label: str) -> None:
    """Draw ``label`` at ``(x, y)`` in axes coordinates."""
    ax.text(x, y, label, transform=ax.transAxes, ha="center", va="center", **PLAIN_TEXT)


def _convert_to_axes_coordinates(ax: Axes, x: ArrayLike, y: ArrayLike) -> FloatArray:
    """Return data coordinates as fractions of the axes, with shape ``(2, point_count)``."""
    points = np.column_stack(np.broadcast_arrays(x, y))
    return (ax.transScale + ax.transLimits).transform(points).T


def _configure_probability_axis(
    ax: Axes, axis: Axis, thresholds: FloatArray
) -> tuple[float, float, str]:
    """Set a linear or logit scale with ticks. Return the limits and a suffix for the axis label."""
    smallest_tail = np.minimum(thresholds, 1 - thresholds).min(initial=0.5)
    if smallest_tail >= _MIN_LINEAR_TAIL:
        axis.set_ticks([0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"])
        return 0.0, 1.0, ""

    set_scale = ax.set_xscale if axis is ax.xaxis else ax.set_yscale
    set_scale("logit")
    # Quantiles exclude thresholds that tend to 0 or 1 at one end of a cost column's range.
    min_threshold, max_threshold = np.quantile(thresholds, [0.04, 0.96], method="nearest")
    low = max(min(min_threshold / 4, 0.02), _MIN_LOGIT_TAIL)
    high = 1 - max(min((1 - max_threshold) / 4, 0.05), _MIN_LOGIT_TAIL)

    tails = (0.01, 1e-4, 0.1, 1e-3, 1e-5)
    ticks = [0.5, *(tick for tail in tails for tick in (tail, 1 - tail))]
    set_priority_ticks(axis, ticks, format_probability)
    return low, high, " (ends stretched)"


def _plot_intervals(ax: Axes | None, costs: Costs, matrix: FloatArray, focus_class: int) -> Axes:
    """Plot a binary rule with constant costs, as intervals on a probability axis."""
    intervals = compute_decision_intervals(matrix, focus_class)
    actions = [interval.action for interval in intervals]
    max_name_width = max(estimate_text_width(str(costs.actions[action])) for action in actions)
    legend_entry_count = min(len(actions), len(REGION_COLOURS))
    legend_rows_per_entry = 1 if max_name_width > 10 else 0.3
    ax = prepare_axes(ax, 1.65 + 0.2 * legend_entry_count * legend_rows_per_entry)
    action_colours = _assign_action_colours(costs, actions)
    _add_action_legend(ax, costs, action_colours)

    thresholds = get_thresholds(intervals)
    low, high, label_suffix = _configure_probability_axis(ax, ax.xaxis, thresholds)
    ax.set(xlim=(low, high), ylim=(0, 1.5), yticks=[])
    ax.spines["left"].set_visible(False)
    for action, start, stop in intervals:
        endpoints = np.clip([start, stop], low, high)
        style = _make_region_style(action_colours[action], len(intervals))
        ax.fill_between(endpoints, 0, 1, **style)
        (left, right), _ = _convert_to_axes_coordinates(ax, endpoints, 0)
        label = truncate_name(costs.actions[action], 40)
        if estimate_text_width(label) < 50 * (right - left):
            _draw_centred_label(ax, (left + right) / 2, 0.33, label)
    _label_thresholds(ax, thresholds[(low < thresholds) & (thresholds < high)])
    class_name = truncate_name(costs.classes[focus_class], 16 if label_suffix else 22)
    ax.set_xlabel(f"Probability of {class_name}{label_suffix}", **PLAIN_TEXT)
    return ax


def _label_thresholds(ax: Axes, thresholds: FloatArray) -> None:
    """Label thresholds above the intervals, with leader lines where labels would overlap."""
    spacing = _THRESHOLD_LABEL_SPACING
    if not 0 < len(thresholds) <= 1 / spacing:
        return
    threshold_positions, _ = _convert_to_axes_coordinates(ax, thresholds, 0)
    # Labels are `spacing` apart if their positions minus `offsets` are non-decreasing.
    offsets = spacing * np.arange(len(thresholds))
    base_positions = np.maximum.accumulate(np.maximum(threshold_positions - offsets, spacing / 2))
    max_base_position = 1 - spacing / 2 - offsets[-1]
    label_positions = np.minimum(base_positions, max_base_position) + offsets
    for threshold, x, label_x in zip(thresholds, threshold_positions, label_positions, strict=True):
        ax.plot(
            [x, x, label_x], [0, 0.69, 0.78], color=FOREGROUND_COLOUR, lw=1, transform=ax.transAxes
        )
        label = format_probability(threshold)
        ax.text(label_x, 0.82, label, transform=ax.transAxes, ha="center", weight="bold")


def _plot_regions_by_column(
    ax: Axes | None,
    rule: ExpectedCostRule,
    focus_class: int,
    column: CostColumn,
    fixed_values: dict[str, float],
) -> Axes:
    """Plot a binary rule with ``column`` on the x axis and the probability on the y axis."""
    costs = rule.costs
    ax = prepare_axes(ax, 3.85)
    column_values = configure_column_axis(ax, column)
    matrices = [
        evaluate_cost_matrix(rule, fixed_values | {column.name: value}) for value in column_values
    ]
    boundaries = _compute_region_boundaries(matrices, focus_class)

    stops = np.concatenate([upper_boundary for _, upper_boundary in boundaries.values()])
    low, high, label_suffix = _configure_probability_axis(ax, ax.yaxis, stops[stops < 1])
    ax.set_ylim(low, high)
    action_colours = _assign_action_colours(costs, sorted(boundaries))
    _add_action_legend(ax, costs, action_colours)
    for action, colour in action_colours.items():
        lower_boundary, upper_boundary = boundaries[action].clip(low, high)
        style = _make_region_style(colour, len(boundaries))
        ax.fill_between(column_values, lower_boundary, upper_boundary, **style)
        _, bottom = _convert_to_axes_coordinates(ax, column_values, lower_boundary)
        _, top = _convert_to_axes_coordinates(ax, column_values, upper_boundary)
        _label_region(ax, truncate_name(costs.actions[action], 16), bottom, top)
    class_name = truncate_name(costs.classes[focus_class], 12)
    ax.set_ylabel(f"Probability of {class_name}{label_suffix.replace(' ', '\n', 1)}", **PLAIN_TEXT)
    return ax


def _compute_region_boundaries(
    matrices: Sequence[FloatArray], focus_class: int
) -> dict[int, FloatArray]:
    """Return each action's interval starts and stops, with shape ``(2, len(matrices))``.

    Both are NaN for a matrix under which the action is never chosen.
    """
    boundaries: dict[int, FloatArray] = {}
    for index, matrix in enumerate(matrices):
        for action, start, stop in compute_decision_intervals(matrix, focus_class):
            if action not in boundaries:
                boundaries[action] = np.full((2, len(matrices)), np.nan)
            boundaries[action][:, index] = start, stop
    return boundaries


def _label_region(ax: Axes, label: str, bottom: FloatArray, top: FloatArray) -> None:
    """Draw ``label`` where it best fits between ``bottom`` and ``top``, in axes coordinates."""
    point_count = len(top)
    window_length = (estimate_text_width(label) + 2) * point_count // 45
    window_bottoms = sliding_window_view(bottom, window_length).max(axis=1)
    window_tops = sliding_window_view(top, window_length).min(axis=1)
    heights = np.nan_to_num(window_tops - window_bottoms)
    if heights.max() <= _MIN_LABEL_HEIGHT:
        return
    candidate_indices = np.flatnonzero(heights >= 0.8 * heights.max())
    index = candidate_indices[len(candidate_indices) // 2]
    x = (index + window_length / 2) / point_count
    y = (window_bottoms[index] + window_tops[index]) / 2
    _draw_centred_label(ax, x, y, label)


def _plot_simplex(ax: Axes | None, costs: Costs, matrix: FloatArray) -> Axes:
    """Plot a three-class rule as polygons on the probability simplex."""
    polygons = compute_decision_polygons(matrix)
    ax = prepare_axes(ax, 4.3)
    action_colours = _assign_action_colours(costs, list(polygons))
    _add_action_legend(ax, costs, action_colours)
    for action, colour in action_colours.items():
        x, y = (polygons[action] @ _SIMPLEX_VERTICES).T
        ax.fill(x, y, **_make_region_style(colour, len(polygons)))
        _label_polygon(ax, costs.actions[action], x, y)
    for name, (x, y, alignment) in zip(costs.classes, _VERTEX_LABEL_POSITIONS, strict=True):
        label = f"surely {truncate_name(name, 14)}"
        ax.text(x, y, label, ha=alignment, weight="bold", **PLAIN_TEXT)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.09, 0.94), aspect="equal")
    ax.set_axis_off()
    return ax


def _label_polygon(ax: Axes, name: object, x: FloatArray, y: FloatArray) -> None:
    """Draw ``name`` at the polygon's centroid, which the shoelace formula gives."""
    next_x, next_y = np.roll(x, -1), np.roll(y, -1)
    cross_products = x * next_y - next_x * y
    signed_area = cross_products.sum() / 2
    if abs(signed_area) <= _MIN_LABELLED_AREA:
        return
    centroid_x = (x + next_x) @ cross_products / (6 * signed_area)
    centroid_y = (y + next_y) @ cross_products / (6 * signed_area)
    label = truncate_name(name, int(36 * math.sqrt(abs(signed_area))))
    ax.text(centroid_x, centroid_y, label, ha="center", va="center", **PLAIN_TEXT)
