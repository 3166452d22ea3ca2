"""Charts of calibration, of sensitivity to probability errors, and of the projected bound."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from costbound.report.accessors import (
    DIAGNOSTICS_ADVICE,
    get_certificate,
    get_evidence,
    require_summary,
)
from costbound.report.drawing import (
    BLUE,
    FOREGROUND_COLOUR,
    GREY,
    GRID_COLOUR,
    ORANGE,
    PLAIN_TEXT,
    LegendEntry,
    add_legend,
    prepare_axes,
)
from costbound.report.labels import format_factor, format_tick, truncate_name
from costbound.report.reliability_bins import (
    MIN_BIN_ROWS,
    compute_wilson_intervals,
    merge_small_bins,
)
from costbound.report.ticks import set_numeric_ticks, set_priority_ticks
from costbound.report.units import describe_estimate, format_axis_label
from costbound.report.views import CertificateView, CertifiedResult
from costbound.rules.diagnostics import ERROR_SIZES

_SAMPLE_SIZE_FACTORS = (1, 2, 5, 10, 30, 100)
# The label, colour and marker for each key of `Diagnostics.reliability`.
_STAGE_STYLES = frozendict(before=("Uncalibrated", ORANGE, "s"), after=("Calibrated", BLUE, "o"))


def plot_reliability(result: CertifiedResult, ax: Axes | None = None) -> Axes:
    """Draw predicted against observed probabilities, before and after any calibration.

    With two classes the probability is the rarer one's; with more, the likeliest class's.
    Adjacent bins are merged until each has 50 labelled rows, and each has a 95% interval.

    Parameters
    ----------
    result : Policy or Certificate
        What to draw. It must have kept its diagnostics.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    evidence = get_evidence(result)
    diagnostics = require_summary(evidence.diagnostics, "diagnostics", DIAGNOSTICS_ADVICE)
    costs = require_summary(evidence.costs, "cost table", DIAGNOSTICS_ADVICE)
    ax = prepare_axes(ax, 3.5)
    ax.plot([0, 1], [0, 1], "--", color=GREY, lw=1)
    legend_entries: list[LegendEntry] = []
    for stage, bins in diagnostics.reliability.items():
        label, colour, marker = _STAGE_STYLES[stage]
        predicted, observed, row_counts = merge_small_bins(bins, MIN_BIN_ROWS).T
        ax.plot(predicted, observed, color=colour, lw=1)
        lower, upper = compute_wilson_intervals(observed, row_counts)
        ax.vlines(predicted, lower, upper, colour, lw=1, alpha=0.5)
        marker_sizes = 8 + 110 * np.sqrt(row_counts / diagnostics.row_count)
        ax.scatter(
            predicted, observed, marker_sizes, colour, marker=marker, edgecolors="white", zorder=3
        )
        legend_entries.append((Line2D([], [], color=colour, marker=marker, lw=1), label))
    add_legend(ax, legend_entries)

    if diagnostics.focus_class is None:
        class_name = "likeliest class"
    else:
        class_name = truncate_name(costs.classes[diagnostics.focus_class], 16)
    ax.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), ylabel="How often it was true")
    ax.set_xlabel(f"Predicted probability of {class_name}", **PLAIN_TEXT)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.grid(color=GRID_COLOUR)
    return ax


def plot_fragility(result: CertifiedResult, ax: Axes | None = None) -> Axes:
    """Draw the fraction of decisions that could change if the probabilities were off.

    The error is in total variation: the probability that is moved from some classes to others.

    Parameters
    ----------
    result : Policy or Certificate
        What to draw. It must have kept its diagnostics.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    evidence = get_evidence(result)
    diagnostics = require_summary(evidence.diagnostics, "diagnostics", DIAGNOSTICS_ADVICE)
    error_percentages = np.array(ERROR_SIZES) * 100
    ax = prepare_axes(ax, 2.6)
    ax.plot(error_percentages, diagnostics.fragility, "o-", color=BLUE, ms=4, clip_on=False)
    ax.set(xscale="log", ylim=(0, 1), ylabel="Decisions that could change")
    ax.set_xlabel("Probability error, in percentage points")
    set_priority_ticks(ax.xaxis, [1, 0.1, 10, 50, 5, 0.5], format_tick)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color=GRID_COLOUR)
    return ax


def project_bound(certificate: CertificateView, sample_size: int) -> float:
    """Return the estimated bound at ``sample_size`` rows or groups, or raise ``InputError``."""
    advice = "An out-of-bag bound cannot be projected. Certify on held-out rows."
    return require_summary(certificate.projected(sample_size), "projection", advice)


def plot_projection(
    result: CertifiedResult, ax: Axes | None = None, *, currency: str | None = None
) -> Axes:
    """Draw about how the bound would tighten with more rows like these.

    Parameters
    ----------
    result : Policy or Certificate
        What to draw. It must not be out of bag.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.
    currency : str, optional
        Added to the axis label.

    Returns
    -------
    matplotlib.axes.Axes
    """
    certificate = get_certificate(result)
    bounds = [project_bound(certificate, factor * certificate.n) for factor in _SAMPLE_SIZE_FACTORS]
    ax = prepare_axes(ax, 2.7)
    (bound_line,) = ax.plot(_SAMPLE_SIZE_FACTORS, bounds, "o-", color=BLUE, ms=4)
    estimate_line = ax.axhline(certificate.estimate, color=FOREGROUND_COLOUR, ls="--", lw=1)
    estimate_label = describe_estimate(certificate).capitalize()
    add_legend(ax, [(bound_line, "Projected bound"), (estimate_line, estimate_label)])

    quantity = "Cost" if certificate.quantity == "cost" else "Loss"
    ax.set_xscale("log")
    ax.set_ylabel(format_axis_label(quantity, certificate.per, currency), **PLAIN_TEXT)
    ax.set_xlabel(f"{certificate.unit.title()}s, as a multiple of today's {certificate.n:,}")
    set_priority_ticks(ax.xaxis, _SAMPLE_SIZE_FACTORS, format_factor)
    set_numeric_ticks(ax.yaxis)
    ax.grid(axis="y", color=GRID_COLOUR)
    return ax
