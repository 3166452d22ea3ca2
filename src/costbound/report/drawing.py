"""The colours, axis style, legend and bar chart that all charts share."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy from matplotlib import pyplot

from costbound.core.formatting import format_number
from costbound.report.labels import estimate_text_width, truncate_name
from costbound.report.ticks import set_numeric_ticks

# Colour-blind-safe palettes: Okabe and Ito's for lines and bars, Paul Tol's light one for regions.
BLUE = "#0072b2"
ORANGE = "#d55e00"
GREY = "#a3adb8"
FOREGROUND_COLOUR = "#1c2530"
GRID_COLOUR = "#e4e8ec"
REGION_COLOURS = (
    "#77aadd",
    "#eedd88",
    "#ee8866",
    "#dddddd",
    "#44bb99",
    "#99ddff",
    "#ffaabb",
    "#bbcc33",
)
# Without these text properties, matplotlib parses "$5 or $10" as mathtext.
PLAIN_TEXT: frozendict[str, Any] = frozendict(parse_math=False, usetex=False)
# Narrow enough for the text to stay legible when scaled to a phone's viewport.
_FIGURE_WIDTH_INCHES = 4.7
# In the units of `estimate_text_width`.
_LEGEND_WIDTH = 46
_LEGEND_HANDLE_WIDTH = 5

type LegendEntry = tuple[Artist, str]


class ReportFigure(Figure):
    """A figure that the report owns, and that a plot function may therefore resize."""


class Bar(NamedTuple):
    """``bound`` adds a whisker to the bar, and ``value_text`` replaces its formatted value."""

    label: str
    value: float
    colour: str = GREY
    bound: float | None = None
    value_text: str = ""


def prepare_axes(ax: Axes | None, height_inches: float) -> Axes:
    """Style ``ax``, or new pyplot axes if it is None. A caller's figure keeps its size."""
    if ax is None:
        figure = pyplot.figure(figsize=(_FIGURE_WIDTH_INCHES, height_inches), layout="constrained")
        ax = figure.add_subplot()
    elif isinstance(ax.figure, ReportFigure):
        ax.figure.set_size_inches(_FIGURE_WIDTH_INCHES, height_inches)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, which="both")
    ax.set_axisbelow(True)
    return ax


def add_legend(ax: Axes, entries: Sequence[LegendEntry]) -> None:
    """Add a legend above the axes."""
    handles = [handle for handle, _ in entries]
    labels = [truncate_name(label, 40) for _, label in entries]
    column_width = max(map(estimate_text_width, labels)) + _LEGEND_HANDLE_WIDTH
    legend = ax.legend(
        handles,
        ["-"] * len(entries),
        loc="lower left",
        bbox_to_anchor=(0, 1.03),
        ncols=max(1, _LEGEND_WIDTH // column_width),
        frameon=False,
        borderpad=0,
        borderaxespad=0,
        handlelength=1.5,
        handletextpad=0.5,
        columnspacing=1.2,
    )
    # Replace the placeholders now, because `ax.legend` drops labels that start with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN_TEXT)


def plot_bars(
    ax: Axes | None, bars: Sequence[Bar], axis_label: str, max_magnitude: float = math.inf
) -> Axes:
    """Plot horizontal bars, each below its label so that long labels get the full width.

    A value beyond ``max_magnitude`` is excluded from the axis limits. Its bar is clipped and
    ends in an arrow.
    """
    label_lines = [truncate_name(line, 50) for line in axis_label.split("\n")]
    ax = prepare_axes(ax, 0.45 + 0.2 * len(label_lines) + 0.45 * len(bars))
    x_min, x_max = _compute_bar_limits(bars, max_magnitude)
    for y, bar in enumerate(bars):
        _draw_bar(ax, bar, y, x_min, x_max)
    if x_min < 0:
        # Mark zero with one segment per bar; a continuous line would cross the labels.
        segment_starts = [y - 0.22 for y in range(len(bars))]
        segment_stops = [y + 0.22 for y in range(len(bars))]
        ax.vlines([0] * len(bars), segment_starts, segment_stops, FOREGROUND_COLOUR, lw=0.8)
    ax.set(xlim=(x_min, x_max), ylim=(len(bars) - 0.55, -0.7), yticks=[])
    ax.spines["left"].set_visible(False)
    set_numeric_ticks(ax.xaxis)
    ax.set_xlabel("\n".join(label_lines), **PLAIN_TEXT)
    return ax


def _compute_bar_limits(bars: Sequence[Bar], max_magnitude: float) -> tuple[float, float]:
    endpoints = [0.0]
    endpoints += [bar.value for bar in bars]
    endpoints += [bar.bound for bar in bars if bar.bound is not None]
    visible = [x for x in endpoints if math.isfinite(x) and abs(x) <= max_magnitude]
    x_min, x_max = min(visible), max(visible)
    margin = 0.06 * (x_max - x_min) or 1.0
    if any(bar.value < 0 for bar in bars):
        x_min -= margin
    return x_min, x_max + margin


def _draw_bar(ax: Axes, bar: Bar, y: int, x_min: float, x_max: float) -> None:
    clipped_value = min(max(bar.value, x_min), x_max)
    ax.barh(y, clipped_value, height=0.3, color=bar.colour)
    if clipped_value != bar.value:
        arrow = ">" if bar.value > clipped_value else "<"
        ax.plot(
            clipped_value, y, arrow, color=bar.colour, markeredgecolor="white", ms=13, clip_on=False
        )
    if bar.bound is not None:
        ax.plot([bar.value, bar.bound], [y, y], "|-", color=FOREGROUND_COLOUR, markevery=[1], ms=10)

    value_text = bar.value_text or format_number(bar.value)
    label = truncate_name(bar.label, max(50 - len(value_text), 16))
    transform = ax.get_yaxis_transform()
    ax.text(0, y - 0.25, label, transform=transform, **PLAIN_TEXT)
    ax.text(1, y - 0.25, value_text, transform=transform, ha="right", weight="bold", **PLAIN_TEXT)
