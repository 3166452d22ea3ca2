"""The sections on a certificate's cost, its baselines and its breakdown."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from costbound.core.formatting import format_confidence, format_number, format_percent, format_unit
from costbound.core.names import Name
from costbound.report.accessors import get_evidence
from costbound.report.cost_charts import plot_breakdown, plot_cost
from costbound.report.filing import Filing
from costbound.report.labels import truncate_name
from costbound.report.page import Section, Table
from costbound.report.svg import render_chart
from costbound.report.units import describe_estimate, format_population, get_baseline_per
from costbound.report.views import CellColumns, CertificateView

_MAX_TOTAL_ROWS = 6


def build_cost_section(certificate: CertificateView, filing: Filing) -> Section:
    adjective = describe_estimate(certificate)
    # `measured` starts with "at most" for a worst-case estimate.
    qualifier = "estimated " if adjective == "estimated" else ""
    summary = (
        f"The {qualifier}{certificate.quantity} was {filing.insert_currency(certificate.measured)}"
        f". Allowing for sampling error, the expected {certificate.quantity} is at most "
        f"{filing.format_cost(certificate.upper_text, certificate.per)}, at "
        f"{format_confidence(certificate.confidence)}."
    )
    caption = (
        f"The bar is the {adjective} {certificate.quantity}, and the black line runs to the "
        "certified bound."
    )
    if certificate.baselines:
        caption += " Grey bars are from the same rows, and are not certified."
    return Section(
        title="What it costs" if certificate.quantity == "cost" else "The loss",
        paragraphs=[summary, *_describe_baselines(certificate, filing)],
        charts=[render_chart(partial(plot_cost, currency=filing.currency), certificate, caption)],
    )


def _describe_baselines(certificate: CertificateView, filing: Filing) -> list[str]:
    per = get_baseline_per(certificate)
    cost_texts = {
        name: filing.format_cost(cost, per) for name, cost in certificate.baselines.items()
    }
    has_capacity = bool(certificate.share_bounds)
    paragraphs = []
    if "constant" in cost_texts:
        qualifier = " without a capacity" if has_capacity else ""
        action_name = truncate_name(certificate.best_constant)
        if certificate.beats_constant:
            verdict = "Even the certified bound is lower than that."
        else:
            verdict = "The certificate does not show that the rule does better."
        paragraphs.append(
            f"Treating every row alike, the best action{qualifier} is “{action_name}”, which "
            f"cost {cost_texts['constant']}. {verdict}"
        )
    if "likeliest" in cost_texts:
        qualifier = ", with no regard for capacity," if has_capacity else ""
        paragraphs.append(
            f"Acting as if the likeliest class were certain{qualifier} cost "
            f"{cost_texts['likeliest']}."
        )
    if "uncalibrated" in cost_texts:
        qualifier = ", and so perhaps over capacity," if has_capacity else ""
        paragraphs.append(
            f"This rule without its calibration{qualifier} cost {cost_texts['uncalibrated']}."
        )
    if paragraphs and certificate.constraints:
        paragraphs.append("These other rules ignore the constraints.")
    if "rule" in cost_texts:
        paragraphs.append(
            "The certificate counts each group once, but the other rules' figures count each row "
            f"once. Counted that way, this rule cost {cost_texts['rule']}."
        )
    return paragraphs


def build_breakdown_section(certificate: CertificateView, filing: Filing) -> Section | None:
    evidence = get_evidence(certificate)
    cells, costs = evidence.cells, evidence.costs
    if cells is None or costs is None:
        return None
    cell_costs = cells["cost"]
    per = get_baseline_per(certificate)
    qualifier = "" if per == certificate.per else ", counting each row once"
    total_text = filing.format_cost(sum(cell_costs), per)
    paragraph = f"The parts add up to the measured {total_text}{qualifier}."
    costliest_index = int(np.argmax(cell_costs))
    if cell_costs[costliest_index] > 0:
        action_name = truncate_name(costs.actions[cells["action"][costliest_index]])
        class_name = truncate_name(costs.classes[cells["class"][costliest_index]])
        frequency_text = format_percent(cells["share"][costliest_index])
        paragraph += (
            f" The costliest is choosing “{action_name}” when the truth is “{class_name}”, which "
            f"happened in {frequency_text} {format_population(per)}."
        )
    if min(cell_costs) < 0:
        paragraph += " A negative cost is a gain."
    caption = "The action taken and the true class, by what they add to the cost."
    return Section(
        title="Where the cost comes from",
        paragraphs=[paragraph],
        charts=[
            render_chart(partial(plot_breakdown, currency=filing.currency), certificate, caption)
        ],
        tables=[
            _build_totals_table(cells, "action", costs.actions, "Action", per, filing),
            _build_totals_table(cells, "class", costs.classes, "True class", per, filing),
        ],
    )


def _build_totals_table(
    cells: CellColumns,
    key_column: str,
    names: Sequence[Name],
    heading: str,
    per: str,
    filing: Filing,
) -> Table:
    """Sum the cells' row fractions and costs by ``key_column``, whose values index ``names``."""
    keys = np.array(cells[key_column], dtype=np.intp)
    fractions = np.bincount(keys, cells["share"], minlength=len(names))
    costs = np.bincount(keys, cells["cost"], minlength=len(names))
    order = np.lexsort((-fractions, -np.abs(costs)))
    # A remainder of one row takes no less space than the row itself.
    row_count = len(order) if len(order) <= _MAX_TOTAL_ROWS + 1 else _MAX_TOTAL_ROWS
    totals = [
        (truncate_name(names[key]), fractions[key], costs[key])
        for key in order[:row_count].tolist()
    ]
    remainder = order[row_count:]
    if len(remainder):
        label = f"{len(remainder):,} others"
        totals.append((label, fractions[remainder].sum(), costs[remainder].sum()))
    rows = [
        [label, format_percent(fraction), format_number(cost)] for label, fraction, cost in totals
    ]
    header = [
        heading,
        f"Fraction {format_population(per)}",
        f"{filing.format_heading('Part of the cost')} {format_unit(per)}",
    ]
    return Table(f"By {heading.lower()}", header, rows)
