"""The report of a policy, a certificate or a selection."""

from costbound.core.filesystem import PathLike
from costbound.core.formatting import format_number, format_unit
from costbound.core.validation import check_count
from costbound.report.accessors import get_certificate, get_evidence
from costbound.report.check_section import build_check_section, list_cautions
from costbound.report.cost_sections import build_breakdown_section, build_cost_section
from costbound.report.diagnostic_sections import build_fragility_section, build_reliability_section
from costbound.report.filing import EMPTY_FILING, Filing
from costbound.report.label_section import (
    build_missing_label_section,
    build_transfer_section,
    summarize_missing_labels,
    summarize_transfer,
)
from costbound.report.labels import truncate_name
from costbound.report.member_section import build_member_section
from costbound.report.page import Finding, Page, Statistic, write_page
from costbound.report.provenance_section import (
    build_provenance_section,
    format_policy_options,
    list_identifiers,
)
from costbound.report.rate_section import (
    build_constraint_section,
    build_rate_section,
    format_constraint,
)
from costbound.report.rule_section import build_rule_section
from costbound.report.segment_section import build_segment_section
from costbound.report.selection_section import build_selection_section, summarize_selection
from costbound.report.sensitivity_section import build_sensitivity_section
from costbound.report.units import describe_estimate, get_baseline_per
from costbound.report.views import CertificateView, CertifiedResult, PolicyView, SelectionView


def write_certificate_report(
    result: CertifiedResult,
    path: PathLike,
    filing: Filing = EMPTY_FILING,
    total: int | None = None,
    selection: SelectionView | None = None,
) -> None:
    """Write the HTML report to ``path``. With ``selection``, ``result`` is its best policy."""
    certificate = get_certificate(result)
    # First, so that an invalid `total` is rejected before any chart is drawn.
    findings = _list_findings(certificate, filing, total, selection)
    provenance = _collect_provenance(result)
    sections = [
        build_check_section(certificate.checks),
        build_selection_section(selection, filing) if selection else None,
        build_cost_section(certificate, filing),
        build_transfer_section(certificate),
        build_missing_label_section(certificate, filing),
        build_constraint_section(certificate, filing),
        build_rate_section(certificate),
        build_segment_section(certificate, filing),
        build_rule_section(result, filing),
        build_breakdown_section(certificate, filing),
        build_sensitivity_section(certificate, filing),
        build_reliability_section(certificate),
        build_member_section(certificate),
        build_fragility_section(certificate, filing),
        build_provenance_section(provenance),
    ]
    kind = "Decision policy report" if isinstance(result, PolicyView) else "Certificate report"
    page = Page(
        kind="Model selection report" if selection else kind,
        filing=filing,
        headline=filing.insert_currency(certificate.sentence),
        findings=findings,
        statistics=_build_statistics(certificate, filing),
        identifiers=list_identifiers(provenance),
        interpretation=(
            "The bound is on the long-run average, not on any one row or month. It allows for "
            f"sampling error in the {certificate.unit}s that were used for testing: a bound "
            f"computed this way is right at least {certificate.confidence * 100:.12g}% of the "
            "time. It does not allow for future rows being different from these."
        ),
        sections=[section for section in sections if section is not None],
        covers=certificate.covers,
        assumptions=certificate.assumptions,
    )
    write_page(page, path)


def _list_findings(
    certificate: CertificateView, filing: Filing, total: int | None, selection: SelectionView | None
) -> list[Finding]:
    """Return what an approver must read with the bound, with the failures first."""
    unmet, met = [], []
    for result in certificate.constraints:
        text = format_constraint(result, certificate)
        if result.is_met:
            met.append(Finding("Guaranteed:", text, "guarantee"))
        else:
            unmet.append(Finding("Not shown:", text, "caution"))
    total_text = ""
    if total is not None:
        total_text = certificate.format_total(check_count("total", total, 1), filing.format_amount)
    findings = [
        *unmet,
        *list_cautions(certificate.checks),
        Finding("Caution.", filing.insert_currency(certificate.caution), "caution"),
        *met,
        Finding("Total.", total_text),
        Finding("Missing labels.", summarize_missing_labels(certificate, filing)),
        Finding("Transferred.", summarize_transfer(certificate)),
        Finding("Selected.", summarize_selection(selection) if selection else ""),
    ]
    return [finding for finding in findings if finding.text]


def _collect_provenance(result: CertifiedResult) -> dict[str, object]:
    certificate = get_certificate(result)
    provenance = dict(get_evidence(certificate).provenance)
    if not certificate.is_transferred:
        provenance[f"certifying {certificate.unit}s"] = certificate.n
    if certificate.unit == "group":
        provenance["per"] = certificate.per
    if isinstance(result, PolicyView):
        provenance.update(format_policy_options(result))
    return provenance


def _build_statistics(certificate: CertificateView, filing: Filing) -> list[Statistic]:
    estimate_text = format_number(certificate.estimate, distinct_from=certificate.upper)
    unit = format_unit(certificate.per)
    estimate_label = f"{describe_estimate(certificate)} {certificate.quantity} {unit}"
    statistics = [
        Statistic(filing.format_amount(certificate.upper_text), f"certified bound {unit}"),
        Statistic(filing.format_amount(estimate_text), estimate_label),
    ]
    baselines = certificate.baselines
    baseline_unit = format_unit(get_baseline_per(certificate))
    if "unconstrained" in baselines:
        label = f"{baseline_unit}, without the constraints"
        statistics.append(Statistic(filing.format_amount(baselines["unconstrained"]), label))
    elif "constant" in baselines:
        action_name = truncate_name(certificate.best_constant, 40)
        label = f"{baseline_unit}, with no model: always {action_name}"
        statistics.append(Statistic(filing.format_amount(baselines["constant"]), label))
    statistics.append(Statistic(f"{certificate.n:,}", _describe_sample(certificate)))
    return statistics


def _describe_sample(certificate: CertificateView) -> str:
    if certificate.out_of_bag:
        return "rows, out of bag"
    return f"{'unlabelled' if certificate.is_transferred else 'held-out'} {certificate.unit}s"
