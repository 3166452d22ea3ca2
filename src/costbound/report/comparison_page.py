"""The report of a comparison."""

from functools import partial

from costbound.core.filesystem import PathLike
from costbound.core.formatting import (
    format_confidence,
    format_count,
    format_number,
    format_percent,
    format_unit,
)
from costbound.report.accessors import check_result_type
from costbound.report.check_section import build_check_section, list_cautions
from costbound.report.cost_charts import plot_changes, plot_saving
from costbound.report.cost_tables import build_cost_tables
from costbound.report.filing import EMPTY_FILING, Filing
from costbound.report.label_section import build_compared_label_section, summarize_missing_labels
from costbound.report.labels import truncate_name
from costbound.report.page import Finding, Page, Section, Statistic, Table, write_page
from costbound.report.provenance_section import build_provenance_section, list_identifiers
from costbound.report.segment_section import build_compared_segment_section
from costbound.report.svg import render_chart
from costbound.report.units import format_population
from costbound.report.views import ComparisonView

_MAX_CHANGE_ROWS = 12


def write_comparison_report(
    result: ComparisonView, path: PathLike, filing: Filing = EMPTY_FILING
) -> None:
    """Write the HTML report of a comparison to ``path``."""
    check_result_type(result, ComparisonView)
    cost_table_section = Section(
        title="The costs",
        paragraphs=["Both rules were charged these costs."],
        wide_tables=build_cost_tables(result.costs, filing),
    )
    provenance = dict(result.provenance)
    if result.unit == "group":
        provenance["per"] = result.per
    sections = [
        build_check_section(result.checks),
        _build_saving_section(result, filing),
        build_compared_label_section(result, filing),
        build_compared_segment_section(result, filing),
        _build_changes_section(result, filing),
        cost_table_section,
        build_provenance_section(provenance),
    ]
    findings = list_cautions(result.checks)
    outcome_clause = "were charged for what really happened"
    if missing_text := summarize_missing_labels(result, filing):
        findings.append(Finding("Missing labels.", missing_text))
        outcome_clause = "the interval allows for the outcomes that were not observed"
    page = Page(
        kind="Comparison report",
        filing=filing,
        headline=filing.insert_currency(result.sentence),
        findings=findings,
        statistics=_build_statistics(result, filing),
        identifiers=list_identifiers(provenance),
        interpretation=(
            f"Both rules decided the same rows, and {outcome_clause}. The verdict is about the "
            f"long-run average. It allows for sampling error in the {result.unit}s that were "
            "used, but not for future rows being different from these."
        ),
        sections=[section for section in sections if section is not None],
        covers=result.covers,
        assumptions=result.assumptions,
    )
    write_page(page, path)


def _describe_saving(comparison: ComparisonView) -> str:
    missing = comparison.missing_labels
    return "estimated" if missing and missing.count else "measured"


def _build_statistics(comparison: ComparisonView, filing: Filing) -> list[Statistic]:
    unit = format_unit(comparison.per)
    direction = "saved" if comparison.saving >= 0 else "lost"
    saving_label = f"{direction} {unit}, as {_describe_saving(comparison)}"
    costs = {"the rule's cost": comparison.cost, "the baseline's cost": comparison.baseline_cost}
    return [
        Statistic(filing.format_amount(abs(comparison.saving)), saving_label),
        *(
            Statistic(filing.format_amount(cost), f"{label} {unit}")
            for label, cost in costs.items()
            if cost is not None
        ),
        Statistic(f"{comparison.n:,}", f"{comparison.unit}s compared"),
    ]


def _build_saving_section(comparison: ComparisonView, filing: Filing) -> Section:
    sample_text = format_count(comparison.n, comparison.unit)
    saving_text = filing.format_cost(comparison.saving, comparison.per)
    min_saving_text = filing.format_amount(format_number(-comparison.upper, "down"))
    max_saving_text = filing.format_cost(format_number(-comparison.lower, "up"), comparison.per)
    adjective = _describe_saving(comparison)
    section = Section("What it saves")
    section.paragraphs.append(
        f"On {sample_text}, the {adjective} saving was {saving_text}. At "
        f"{format_confidence(comparison.confidence)}, the expected saving is from "
        f"{min_saving_text} to {max_saving_text}. A negative saving is a loss."
    )
    if comparison.verdict == "undecided":
        section.paragraphs.append(
            "That interval includes zero. It does not show that the rules are equally good: more "
            f"{comparison.unit}s may tell them apart."
        )
    caption = f"The dot is the {adjective} saving, and the bar is the expected saving's interval."
    plot_function = partial(plot_saving, currency=filing.currency)
    section.charts.append(render_chart(plot_function, comparison, caption))
    return section


def _build_changes_section(comparison: ComparisonView, filing: Filing) -> Section:
    title = "Where the rules differ"
    if not comparison.changes:
        return Section(title, ["They took the same action on every row."])
    disagreement_text = (
        f"{format_percent(comparison.disagreement)} {format_population(comparison.per)}"
    )
    caption = "What the rule did instead of the baseline, by what that did to the cost."
    plot_function = partial(plot_changes, currency=filing.currency)
    return Section(
        title,
        paragraphs=[f"They took different actions on {disagreement_text}."],
        charts=[]
        if comparison.cost is None
        else [render_chart(plot_function, comparison, caption)],
        tables=[_build_changes_table(comparison, filing)],
    )


def _build_changes_table(comparison: ComparisonView, filing: Filing) -> Table:
    """List the action changes by decreasing magnitude of their cost difference."""
    ranked = sorted(comparison.changes, key=lambda change: -abs(change[3] or 0))
    rows = []
    for baseline_action, rule_action, row_count, cost_difference in ranked[:_MAX_CHANGE_ROWS]:
        label = f"{truncate_name(rule_action)} instead of {truncate_name(baseline_action)}"
        rows.append(
            [
                label,
                f"{row_count:,}",
                "unknown" if cost_difference is None else format_number(cost_difference),
            ]
        )
    is_complete = len(rows) == len(ranked)
    caption = "Each change" if is_complete else f"The largest of {len(ranked):,} changes"
    heading = filing.format_heading("Change in cost")
    header = ["The rule chose", "Rows", f"{heading} {format_unit(comparison.per)}"]
    return Table(caption, header, rows)
