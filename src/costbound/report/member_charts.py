"""Charts of the risks and weights of an ensemble's members."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from costbound.core.formatting import format_number, format_percent
from costbound.maths.arrays import FloatArray
from costbound.report.accessors import DIAGNOSTICS_ADVICE, require_summary
from costbound.report.drawing import (
    BLUE,
    FOREGROUND_COLOUR,
    GRID_COLOUR,
    ORANGE,
    PLAIN_TEXT,
    Bar,
    add_legend,
    plot_bars,
    prepare_axes,
)
from costbound.report.ensemble_summary import EnsembleSummary, summarize_ensemble
from costbound.report.labels import truncate_name
from costbound.report.ticks import set_numeric_ticks
from costbound.report.views import CertifiedResult, DecompositionView

MAX_NAMED_MEMBERS = 10
_MAX_LINE_POINTS = 1000


def _require_ensemble(result: CertifiedResult | DecompositionView) -> EnsembleSummary:
    advice = "Give predictions from two or more members."
    return require_summary(summarize_ensemble(result), "ensemble", advice)


def _draw_rank_line(ax: Axes, sorted_values: FloatArray) -> Artist:
    """Draw the finite ``sorted_values`` against their rank, subsampled to ``_MAX_LINE_POINTS``."""
    positions = np.linspace(0, len(sorted_values) - 1, _MAX_LINE_POINTS)
    indices = np.unique(positions.round().astype(np.intp))
    indices = indices[np.isfinite(sorted_values[indices])]
    marker = "." if len(indices) < 60 else ""
    (line,) = ax.plot(indices + 1, sorted_values[indices], color=FOREGROUND_COLOUR, marker=marker)
    ax.set_xlim(0, 1.02 * len(sorted_values))
    set_numeric_ticks(ax.xaxis)
    set_numeric_ticks(ax.yaxis)
    ax.grid(axis="y", color=GRID_COLOUR)
    return line


def plot_members(result: CertifiedResult | DecompositionView, ax: Axes | None = None) -> Axes:
    """Draw each member's risk, beside the Gibbs risk and the average's.

    For a policy or a certificate the risk is the Brier loss, on a sample of the held-out rows.

    Parameters
    ----------
    result : Policy, Certificate or Decomposition
        What to draw. A certificate must have kept its diagnostics.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ensemble = _require_ensemble(result)
    risks = require_summary(ensemble.member_risks, "member risks", DIAGNOSTICS_ADVICE)
    order = np.argsort(risks, kind="stable")
    axis_label = f"Mean {truncate_name(ensemble.loss_name, 20)} loss"
    if len(risks) <= MAX_NAMED_MEMBERS:
        bars = [
            Bar("The average", ensemble.average_risk, BLUE),
            Bar("A random member (Gibbs risk)", ensemble.gibbs_risk, ORANGE),
        ]
        bars += [Bar(ensemble.member_names[index], risks[index]) for index in order]
        return plot_bars(ax, bars, axis_label)

    ax = prepare_axes(ax, 3.3)
    member_label = "Each member"
    if infinite_count := int(np.isinf(risks).sum()):
        member_label += f" ({infinite_count:,} infinite, not drawn)"
    legend_entries = [(_draw_rank_line(ax, risks[order]), member_label)]
    for label, risk, line_style, colour in (
        ("A random member (Gibbs)", ensemble.gibbs_risk, "--", ORANGE),
        ("The average", ensemble.average_risk, "-", BLUE),
    ):
        y = risk if math.isfinite(risk) else math.nan
        (line,) = ax.plot([0, len(risks)], [y, y], line_style, color=colour)
        legend_entries.append((line, f"{label}: {format_number(risk)}"))
    add_legend(ax, legend_entries)
    ax.set_xlabel("Members, from best to worst")
    ax.set_ylabel(axis_label, **PLAIN_TEXT)
    return ax


def plot_weights(result: CertifiedResult | DecompositionView, ax: Axes | None = None) -> Axes:
    """Draw each member's weight in the average.

    Parameters
    ----------
    result : Policy, Certificate or Decomposition
        What to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ensemble = _require_ensemble(result)
    names, weights = ensemble.member_names, ensemble.weights
    order = np.argsort(-weights, kind="stable")
    if len(weights) <= MAX_NAMED_MEMBERS:
        bars = [
            Bar(names[index], weights[index], BLUE, value_text=format_percent(weights[index]))
            for index in order
        ]
        ax = plot_bars(ax, bars, "Weight")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        return ax

    ax = prepare_axes(ax, 2.4)
    _draw_rank_line(ax, weights[order])
    ax.set_ylim(0, 1.1 * weights.max())
    ax.set(xlabel="Members, from heaviest to lightest", ylabel="Weight")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
