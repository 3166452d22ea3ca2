"""The chart of a policy's cost as one cell of the cost table is scaled."""

from matplotlib.axes import Axes

from costbound.core.errors import InputError
from costbound.core.formatting import format_percent, format_value, format_values
from costbound.core.names import Name
from costbound.report.accessors import DIAGNOSTICS_ADVICE, get_certificate, require_summary
from costbound.report.drawing import BLUE, GRID_COLOUR, ORANGE, PLAIN_TEXT, add_legend, prepare_axes
from costbound.report.labels import format_factor, truncate_name
from costbound.report.ticks import set_numeric_ticks, set_priority_ticks
from costbound.report.units import format_axis_label
from costbound.report.views import CertifiedResult
from costbound.rules.cost_sensitivity import CellSensitivity, Sensitivity

_STABLE_COLOUR = "#e3eff7"


def plot_sensitivity(
    result: CertifiedResult,
    ax: Axes | None = None,
    *,
    cell: tuple[Name, Name] | None = None,
    currency: str | None = None,
) -> Axes:
    """Draw the policy's cost as a cell runs from half to twice its value, beside the best one's.

    The range in which keeping the policy loses under 5% is shaded.

    Parameters
    ----------
    result : Policy or Certificate
        What to draw. It must have a ``sensitivity``.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.
    cell : (action, true class), optional
        One of ``sensitivity.cells``. The default is the one with the narrowest ``stable_range``.
    currency : str, optional
        Added to the axis label.

    Returns
    -------
    matplotlib.axes.Axes
    """
    certificate = get_certificate(result)
    sensitivity = require_summary(certificate.sensitivity, "sensitivity", DIAGNOSTICS_ADVICE)
    selected = _select_cell(sensitivity, cell)
    factors = sensitivity.factors
    ax = prepare_axes(ax, 3.1)
    band = ax.axvspan(*selected.stable_range, color=_STABLE_COLOUR, lw=0, zorder=0)
    (kept_line,) = ax.plot(factors, selected.costs, color=BLUE, lw=2)
    (best_line,) = ax.plot(factors, selected.best_costs, "--", color=ORANGE, lw=1.6)
    band_label = f"Loses under {format_percent(sensitivity.tolerance)}"
    add_legend(ax, [(kept_line, "This rule"), (best_line, "Best rule"), (band, band_label)])

    ax.set(xscale="log", xlim=(factors[0], factors[-1]))
    set_priority_ticks(ax.xaxis, [1, 0.5, 2, 0.7, 1.5], format_factor)
    set_numeric_ticks(ax.yaxis)
    action, true_class = truncate_name(selected.action, 14), truncate_name(selected.true_class, 14)
    ax.set_xlabel(f"{action}, when {true_class}:\nmultiple of its stated cost", **PLAIN_TEXT)
    ax.set_ylabel(format_axis_label("cost", certificate.per, currency), **PLAIN_TEXT)
    ax.grid(axis="y", color=GRID_COLOUR)
    return ax


def rank_by_stability(sensitivity: Sensitivity) -> list[CellSensitivity]:
    """Return the cells, from the narrowest ``stable_range`` to the widest."""
    return sorted(sensitivity.cells, key=lambda cell: cell.stable_range[1] / cell.stable_range[0])


def _select_cell(sensitivity: Sensitivity, cell: tuple[Name, Name] | None) -> CellSensitivity:
    cells = {(each.action, each.true_class): each for each in rank_by_stability(sensitivity)}
    if not cells:
        raise InputError("`result` has no nonzero cost to plot.")
    for key, each in cells.items():
        if cell is None or cell in (key, list(key)):
            return each
    raise InputError(
        f"`cell` is {format_value(cell)}, which was not measured. Pass one of the "
        f"(action, true class) pairs in `sensitivity.cells`: {format_values(cells)}.",
        parameters=("cell",),
    )
