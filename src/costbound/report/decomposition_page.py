"""The report of a decomposition."""

from costbound.core.filesystem import PathLike
from costbound.core.formatting import format_number, format_unit
from costbound.report.accessors import check_result_type
from costbound.report.member_section import build_member_section
from costbound.report.page import Finding, Page, Statistic, write_page
from costbound.report.provenance_section import build_provenance_section
from costbound.report.views import DecompositionView

_UNDEFINED_GAP_CAUTION = (
    "A risk is infinite, so the gain from averaging is undefined. Under log loss, this happens "
    "when something that was given probability 0 came true."
)


def write_decomposition_report(result: DecompositionView, path: PathLike) -> None:
    """Write the HTML report of a decomposition to ``path``."""
    check_result_type(result, DecompositionView)
    average_risk_text = format_number(result.averaged, distinct_from=result.gibbs)
    gibbs_risk_text = format_number(result.gibbs, distinct_from=result.averaged)
    statistics = [
        Statistic(average_risk_text, "the average's risk"),
        Statistic(gibbs_risk_text, "a random member's risk (Gibbs risk)"),
    ]
    if result.gap is not None:
        gap_label = "gained by averaging" if result.gap >= 0 else "lost by averaging"
        if result.variance is not None:
            gap_label += ": the members' variance"
        statistics.append(Statistic(format_number(abs(result.gap)), gap_label))
    statistics.append(Statistic(f"{result.n:,}", "rows"))

    sections = [build_member_section(result), build_provenance_section(result.provenance)]
    page = Page(
        kind="Ensemble report",
        headline=(
            f"The average's {result.loss} loss is {average_risk_text} {format_unit('row')}, "
            f"against {gibbs_risk_text} for a member drawn at random."
        ),
        statistics=statistics,
        interpretation=(
            f"These are measurements on the given rows, not certificates. {result.claim}"
        ),
        sections=[section for section in sections if section is not None],
        findings=[Finding("Caution.", _UNDEFINED_GAP_CAUTION, "caution")]
        if result.gap is None
        else [],
        has_signature_block=False,
    )
    write_page(page, path)
