"""The section on an ensemble's members."""

import numpy as np

from costbound.core.formatting import format_count, format_number, format_percent
from costbound.report.ensemble_summary import EnsembleSummary, summarize_ensemble
from costbound.report.labels import truncate_name
from costbound.report.member_charts import MAX_NAMED_MEMBERS, plot_members, plot_weights
from costbound.report.page import Section, Table
from costbound.report.svg import render_chart
from costbound.report.views import CertifiedResult, DecompositionView

_MAX_LISTED_MEMBERS = 1000


def build_member_section(result: CertifiedResult | DecompositionView) -> Section | None:
    ensemble = summarize_ensemble(result)
    if ensemble is None:
        return None
    count_text = format_count(len(ensemble.member_names), "member")
    weighting = "with equal weights" if ensemble.has_equal_weights else "with the weights shown"
    section = Section(
        title="The ensemble",
        paragraphs=[f"The predictions of {count_text} are averaged, {weighting}."],
        tables=_build_member_tables(ensemble),
    )
    if ensemble.member_risks is not None:
        is_sampled = not isinstance(result, DecompositionView)
        section.paragraphs += _describe_risks(ensemble, is_sampled=is_sampled)
        caption = "Each member's risk, beside the average's and a random member's."
        section.charts.append(render_chart(plot_members, result, caption))
    if not ensemble.has_equal_weights or ensemble.member_risks is None:
        caption = "Each member's weight in the average."
        section.charts.append(render_chart(plot_weights, result, caption))
    return section


def _describe_risks(ensemble: EnsembleSummary, *, is_sampled: bool) -> list[str]:
    definition = f"A member's risk is its mean {ensemble.loss_name} loss, and lower is better."
    if is_sampled:
        definition += (
            " That is the squared error of its probabilities, before calibration, on a sample of "
            "the held-out rows that have a label. It is not a cost."
        )
    average_risk_text = format_number(ensemble.average_risk, distinct_from=ensemble.gibbs_risk)
    gibbs_risk_text = format_number(ensemble.gibbs_risk, distinct_from=ensemble.average_risk)
    comparison = (
        f"The average's risk is {average_risk_text}. The Gibbs risk, that of one member drawn at "
        f"random by weight, is {gibbs_risk_text}."
    )
    return [definition, comparison]


def _build_member_tables(ensemble: EnsembleSummary) -> list[Table]:
    """Return one table for a small ensemble, or else a short table and a collapsed long one."""
    header = ["Member", "Weight"]
    if ensemble.member_risks is not None:
        header.append("Risk")
    rows = _format_member_rows(ensemble)
    member_count = len(ensemble.member_names)
    if member_count <= MAX_NAMED_MEMBERS:
        return [Table("The members", header, rows)]

    is_sorted_by_risk = ensemble.member_risks is not None and ensemble.has_equal_weights
    ranking = "best" if is_sorted_by_risk else "heaviest"
    short_caption = f"The {MAX_NAMED_MEMBERS} {ranking} members"
    if member_count <= _MAX_LISTED_MEMBERS:
        long_caption = f"All {member_count:,} members"
    else:
        long_caption = f"The {_MAX_LISTED_MEMBERS:,} {ranking} of {member_count:,} members"
    return [
        Table(short_caption, header, rows[:MAX_NAMED_MEMBERS]),
        Table(long_caption, header, rows, collapsed=True),
    ]


def _format_member_rows(ensemble: EnsembleSummary) -> list[list[str]]:
    """Return up to ``_MAX_LISTED_MEMBERS`` rows, by decreasing weight and then increasing risk."""
    risks, weights = ensemble.member_risks, ensemble.weights
    secondary_key = np.zeros(len(weights)) if risks is None else risks
    order = np.lexsort((secondary_key, -weights))
    rows = []
    for index in order[:_MAX_LISTED_MEMBERS].tolist():
        row = [truncate_name(ensemble.member_names[index], 60), format_percent(weights[index])]
        if risks is not None:
            row.append(format_number(risks[index]))
        rows.append(row)
    return rows
