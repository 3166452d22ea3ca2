"""The section on the cost of keeping the rule if a cell of the cost table is wrong."""

from functools import partial

from costbound.core.formatting import format_count, format_number, format_percent, format_unit
from costbound.report.accessors import get_rule
from costbound.report.filing import Filing
from costbound.report.labels import format_factor, truncate_name
from costbound.report.page import Section, Table
from costbound.report.sensitivity_chart import plot_sensitivity, rank_by_stability
from costbound.report.svg import render_chart
from costbound.report.views import CertificateView
from costbound.rules.cost_sensitivity import CellSensitivity, Sensitivity

_MAX_CHARTS = 2
_INTRODUCTION = (
    "Each cost in the table is varied alone, from half to twice its value. This rule keeps its "
    "actions. The best rule decides again under the changed table, from the same probabilities. "
    "These figures are not certified."
)


def build_sensitivity_section(certificate: CertificateView, filing: Filing) -> Section | None:
    sensitivity = certificate.sensitivity
    if sensitivity is None or not sensitivity.cells:
        return None
    section = Section("If a cost is wrong")
    section.paragraphs = [
        _INTRODUCTION,
        _summarize_ranges(sensitivity),
        *_describe_method(certificate, sensitivity),
    ]
    for cell in rank_by_stability(sensitivity)[:_MAX_CHARTS]:
        key = cell.action, cell.true_class
        plot_function = partial(plot_sensitivity, cell=key, currency=filing.currency)
        caption = f"The cost of each rule as the cost of {_format_cell(cell)} varies."
        section.charts.append(render_chart(plot_function, certificate, caption))
    section.wide_tables.append(_build_table(sensitivity, certificate.per, filing))
    return section


def _format_cell(cell: CellSensitivity) -> str:
    return f"“{truncate_name(cell.action)}” when the truth is “{truncate_name(cell.true_class)}”"


def _format_range(cell: CellSensitivity) -> str:
    return " to ".join(map(format_factor, cell.stable_range))


def _summarize_ranges(sensitivity: Sensitivity) -> str:
    narrowest = rank_by_stability(sensitivity)[0]
    claim = f"Keeping this rule loses under {format_percent(sensitivity.tolerance)}"
    if narrowest.stable_range == (sensitivity.factors[0], sensitivity.factors[-1]):
        return f"{claim} throughout, for every cost listed."
    return (
        f"The cost that most needs to be right is that of {_format_cell(narrowest)}. {claim} "
        f"while it is {_format_range(narrowest)} its stated value."
    )


def _describe_method(certificate: CertificateView, sensitivity: Sensitivity) -> list[str]:
    sample_text = format_count(sensitivity.row_count, "held-out row")
    if sensitivity.basis == "labels":
        method = (
            f"This rule's cost is from all the held-out rows. The best rule's is from {sample_text}"
            ", weighted to match them, so sampling error or miscalibration can put it above "
            "this rule's."
        )
    else:
        method = (
            f"Both are estimates from {sample_text}. A row without a label is charged its expected "
            "cost under the rule's own probabilities, so they depend on the model being right, "
            "and differ from the certificate's figures."
        )
    if certificate.per == "group":
        method += " Group sizes are counted within that sample."
    paragraphs = [method]
    rule = get_rule(certificate)
    if rule is not None and rule.prices is not None:
        paragraphs.append(
            "Capacity prices are held fixed, so the best rule may exceed a capacity. It is charged "
            "the price of each extra slot, and credited for each that it releases."
        )
    if rule is not None and rule.penalties is not None:
        paragraphs.append(
            "Constraint penalties are held fixed, so the best rule may break a constraint. Its "
            "cost includes the change in the penalties that it incurs."
        )
    return paragraphs


def _build_table(sensitivity: Sensitivity, per: str, filing: Filing) -> Table:
    rows = []
    for cell in sensitivity.cells:
        costs = (cell.costs[0], cell.best_costs[0], cell.costs[-1], cell.best_costs[-1])
        label = f"{truncate_name(cell.action)}, when {truncate_name(cell.true_class)}"
        rows.append([label, _format_range(cell), *map(format_number, costs)])
    caption = f"{filing.format_heading('Cost')} {format_unit(per)}, as each cost varies"
    if len(rows) < sensitivity.cell_count:
        caption += f": the {len(rows)} of {sensitivity.cell_count:,} that add most"
    header = [
        "Cost of",
        f"Keeping loses under {format_percent(sensitivity.tolerance)}",
        "At half: this rule",
        "At half: best rule",
        "At twice: this rule",
        "At twice: best rule",
    ]
    return Table(caption, header, rows)
