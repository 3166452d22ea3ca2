"""Charts of a rule's cost, its breakdown, and the difference between two rules."""

import math

from matplotlib.axes import Axes

from costbound.core.formatting import format_confidence, format_number
from costbound.core.names import Name
from costbound.report.accessors import (
    check_result_type,
    get_certificate,
    get_evidence,
    require_summary,
)
from costbound.report.drawing import (
    BLUE,
    FOREGROUND_COLOUR,
    GREY,
    ORANGE,
    PLAIN_TEXT,
    Bar,
    plot_bars,
    prepare_axes,
)
from costbound.report.labels import estimate_text_width, truncate_name
from costbound.report.ticks import set_numeric_ticks
from costbound.report.units import format_axis_label, get_baseline_per
from costbound.report.views import CertificateView, CertifiedResult, ComparisonView

_MAX_CONSTANT_ACTIONS = 4
_MAX_CONTRIBUTIONS = 7
_MAX_PAIR_LABEL_WIDTH = 42
_BASELINE_LABELS = frozendict(
    rule="This rule, as a mean over rows",
    unconstrained="Without the constraints",
    uncalibrated="Without calibration",
    likeliest="Acting on the likeliest class",
)
_VERDICT_COLOURS = frozendict(cheaper=BLUE, dearer=ORANGE, undecided=GREY)


def plot_cost(
    result: CertifiedResult, ax: Axes | None = None, *, currency: str | None = None
) -> Axes:
    """Draw the measured cost and its bound, beside what simpler rules cost on the same rows.

    Parameters
    ----------
    result : Policy or Certificate
        What to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.
    currency : str, optional
        Added to the axis label.

    Returns
    -------
    matplotlib.axes.Axes
    """
    certificate = get_certificate(result)
    baselines = certificate.baselines
    bars = [_make_certified_bar(certificate)]
    bars += [
        Bar(label, baselines[key]) for key, label in _BASELINE_LABELS.items() if key in baselines
    ]
    bars += _make_constant_action_bars(certificate)

    reference_costs = (certificate.upper, certificate.estimate, baselines.get("constant", 0))
    max_magnitude = 5 * max(map(abs, reference_costs)) or math.inf
    axis_label = format_axis_label(certificate.quantity, certificate.per, currency)
    if get_baseline_per(certificate) != certificate.per:
        axis_label += " (blue)\nor over rows (grey)"
    return plot_bars(ax, bars, axis_label, max_magnitude)


def _make_certified_bar(certificate: CertificateView) -> Bar:
    label = "This rule" if certificate.quantity == "cost" else "This model"
    if get_baseline_per(certificate) != certificate.per:
        label += ", by group"
    estimate_text = format_number(certificate.estimate, distinct_from=certificate.upper)
    value_text = f"{estimate_text}, at most {certificate.upper_text}"
    return Bar(label, certificate.estimate, BLUE, certificate.upper, value_text)


def _make_constant_action_bars(certificate: CertificateView) -> list[Bar]:
    """Return bars for the cheapest constant actions, always including ``best_constant``."""
    evidence = get_evidence(certificate)
    if evidence.costs is None or evidence.constant_costs is None:
        return []
    action_costs = dict(zip(evidence.costs.actions, evidence.constant_costs, strict=True))
    bars = []
    for rank, action in enumerate(sorted(action_costs, key=action_costs.__getitem__)):
        if rank >= _MAX_CONSTANT_ACTIONS and action != certificate.best_constant:
            continue
        if action in certificate.share_bounds:
            label = f"Always {truncate_name(action, 18)} (ignoring capacity)"
        else:
            label = f"Always {action}"
        bars.append(Bar(label, action_costs[action]))
    return bars


def _plot_largest_contributions(
    ax: Axes | None, contributions: list[tuple[str, float]], plural_noun: str, axis_label: str
) -> Axes:
    """Plot the ``(label, value)`` pairs of largest magnitude, and one bar for the remainder."""
    nonzero = [(label, value) for label, value in contributions if value]
    ranked = sorted(nonzero, key=lambda contribution: -abs(contribution[1])) or contributions[:1]
    # A remainder of one contribution takes no less space than the contribution itself.
    bar_count = len(ranked) if len(ranked) <= _MAX_CONTRIBUTIONS + 1 else _MAX_CONTRIBUTIONS
    bars = [Bar(label, value, ORANGE if value > 0 else BLUE) for label, value in ranked[:bar_count]]
    if remainder := ranked[bar_count:]:
        remainder_total = sum(value for _, value in remainder)
        bars.append(Bar(f"{len(remainder):,} other {plural_noun}", remainder_total))
    return plot_bars(ax, bars, axis_label, max_magnitude=3 * abs(bars[0].value))


def _format_name_pair(first: Name, separator: str, second: Name) -> str:
    """Join two names in one label. Each may use the width that the other leaves."""
    available_width = _MAX_PAIR_LABEL_WIDTH - len(separator)
    first_width = max(available_width // 2, available_width - estimate_text_width(str(second)))
    first_text = truncate_name(first, first_width)
    second_text = truncate_name(second, available_width - estimate_text_width(first_text))
    return f"{first_text}{separator}{second_text}"


def plot_breakdown(
    result: CertifiedResult, ax: Axes | None = None, *, currency: str | None = None
) -> Axes:
    """Draw the pairs of action and true class that add most to the mean cost.

    Parameters
    ----------
    result : Policy or Certificate
        What to draw. It must certify a cost table on held-out rows.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.
    currency : str, optional
        Added to the axis label.

    Returns
    -------
    matplotlib.axes.Axes
    """
    evidence = get_evidence(result)
    advice = "Certify a cost table on held-out rows."
    cells = require_summary(evidence.cells, "costs by action and class", advice)
    costs = require_summary(evidence.costs, "cost table", advice)
    contributions = []
    for action, class_index, cost in zip(
        cells["action"], cells["class"], cells["cost"], strict=True
    ):
        label = _format_name_pair(costs.actions[action], ", when ", costs.classes[class_index])
        contributions.append((label, cost))
    per = get_baseline_per(get_certificate(result))
    axis_label = format_axis_label("part of the cost", per, currency)
    return _plot_largest_contributions(ax, contributions, "pairs", axis_label)


def plot_saving(
    result: ComparisonView, ax: Axes | None = None, *, currency: str | None = None
) -> Axes:
    """Draw the saving over the baseline, with its confidence interval.

    Parameters
    ----------
    result : Comparison
        What to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.
    currency : str, optional
        Added to the axis label.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_result_type(result, ComparisonView)
    min_saving, max_saving = -result.upper, -result.lower
    x_limit = 1.15 * max(abs(min_saving), abs(max_saving)) or 1.0
    colour = _VERDICT_COLOURS[result.verdict]

    ax = prepare_axes(ax, 1.8)
    ax.axvline(0, color=FOREGROUND_COLOUR, lw=0.8)
    ax.plot([min_saving, max_saving], [0, 0], color=colour, lw=9, solid_capstyle="butt")
    ax.plot(result.saving, 0, "o", color="white", markeredgecolor=FOREGROUND_COLOUR)
    ax.text(0.48, 0.88, "← the baseline is cheaper", transform=ax.transAxes, ha="right")
    ax.text(0.52, 0.88, "the rule is cheaper →", transform=ax.transAxes)
    ax.set(xlim=(-x_limit, x_limit), ylim=(-1, 1.4), yticks=[])
    ax.spines["left"].set_visible(False)
    set_numeric_ticks(ax.xaxis)
    axis_label = format_axis_label("saving", result.per, currency)
    ax.set_xlabel(f"{axis_label}, at {format_confidence(result.confidence)}", **PLAIN_TEXT)
    return ax


def plot_changes(
    result: ComparisonView, ax: Axes | None = None, *, currency: str | None = None
) -> Axes:
    """Draw what each change from the baseline's action to the rule's adds to the mean cost.

    Parameters
    ----------
    result : Comparison
        What to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.
    currency : str, optional
        Added to the axis label.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_result_type(result, ComparisonView)
    require_summary(result.cost, "costs by change", "They need every label.")
    contributions = [
        (_format_name_pair(rule_action, " instead of ", baseline_action), cost_difference)
        for baseline_action, rule_action, _, cost_difference in result.changes
        if cost_difference is not None
    ]
    if not contributions:
        contributions = [("The rules never differ", 0.0)]
    axis_label = format_axis_label("change in the cost", result.per, currency)
    axis_label += "\n(negative is a saving)"
    return _plot_largest_contributions(ax, contributions, "changes", axis_label)
