"""The x axis of a chart that plots a rule against a cost column."""

import numpy as np
from matplotlib.axes import Axes

from costbound.maths.arrays import FloatArray
from costbound.report.cost_columns import CostColumn, format_percentiles, needs_log_scale
from costbound.report.drawing import FOREGROUND_COLOUR, PLAIN_TEXT
from costbound.report.labels import format_tick, truncate_name
from costbound.report.ticks import set_numeric_ticks, set_priority_ticks
from costbound.rules.diagnostics import QUANTILE_LEVELS

_GRID_SIZE = 240
# A median below this fraction of a linear axis needs an arcsinh scale.
_MIN_LINEAR_MEDIAN_POSITION = 0.2


def configure_column_axis(ax: Axes, column: CostColumn) -> FloatArray:
    """Set the scale, limits, ticks and label. Return a grid that is uniform on that scale."""
    low, high = column.axis_limits
    linear_width = _compute_linear_width(column)
    if linear_width is None:
        set_numeric_ticks(ax.xaxis)
    else:
        ax.set_xscale(
            "function",
            functions=(
                lambda x: np.arcsinh((x - low) / linear_width),
                lambda x: low + np.sinh(x) * linear_width,
            ),
        )
        _set_value_ticks(ax, column)
    ax.set_xlim(low, high)

    if column.has_distinct_quantiles:
        extent = f"{format_percentiles(QUANTILE_LEVELS)}; dashed: median"
        ax.axvline(column.central_value, color=FOREGROUND_COLOUR, ls="--", lw=0.8, alpha=0.6)
    else:
        extent = "declared range"
    ax.set_xlabel(f"{truncate_name(column.name, 44)}\n({extent})", **PLAIN_TEXT)
    scale = ax.xaxis.get_transform()
    scaled_low, scaled_high = scale.transform(np.array([low, high]))
    return scale.inverted().transform(np.linspace(scaled_low, scaled_high, _GRID_SIZE))


def _compute_linear_width(column: CostColumn) -> float | None:
    """Return the width of an arcsinh scale's linear part, or None for a linear scale."""
    low, high = column.axis_limits
    if not column.has_distinct_quantiles:
        return max(low, 1.0) if needs_log_scale(low, high) else None
    if column.central_value - low >= _MIN_LINEAR_MEDIAN_POSITION * (high - low):
        return None
    return column.select_values()[1] - low


def _set_value_ticks(ax: Axes, column: CostColumn) -> None:
    """Put ticks at the column's selected values, preferring the median and the two ends."""
    values = column.select_values()
    preferred_values = (column.central_value, values[0], values[-1])
    ranked = sorted(values, key=lambda value: value not in preferred_values)
    set_priority_ticks(ax.xaxis, ranked, format_tick)
