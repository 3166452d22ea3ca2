"""The sections on bounds that were computed without every label."""

from costbound.core.formatting import format_count, format_number, format_percent, format_unit
from costbound.report.accessors import get_evidence
from costbound.report.filing import Filing
from costbound.report.page import Section, Table
from costbound.report.views import CertificateView, ComparisonView, MissingLabelsView

_TITLE = "The missing labels"


def _count_missing_labels(missing: MissingLabelsView) -> str:
    total = format_count(missing.row_count, "row")
    return f"{missing.count:,} of {total} ({format_percent(missing.count / missing.row_count)})"


def summarize_missing_labels(result: CertificateView | ComparisonView, filing: Filing) -> str:
    """Return the sentences for the page header, or "" if no label is missing."""
    missing = result.missing_labels
    if missing is None or not missing.count:
        return ""
    counted = f"{_count_missing_labels(missing)} have no label."
    if not missing.width:
        return f"{counted} They add only sampling error."
    target = "the interval's width" if isinstance(result, ComparisonView) else "the bound"
    width_text = filing.format_cost(format_number(missing.width, "up"), result.per)
    return f"{counted} They add at most {width_text} to {target}."


def _describe_label_mode(mode: object) -> str:
    if mode == "worst-case":
        return (
            "Nothing is assumed about a missing label. Each such row is charged for its least "
            "favourable class, so the result holds whatever hid the labels."
        )
    return (
        "The labelled rows are weighted by their propensities, the known probabilities of being "
        "drawn for labelling, to represent the others. Where a propensity is too small for that, "
        "or a drawn row has no label yet, the least favourable class is charged."
    )


def build_missing_label_section(certificate: CertificateView, filing: Filing) -> Section | None:
    missing = certificate.missing_labels
    if missing is None or not missing.count:
        return None
    mode = get_evidence(certificate).provenance.get("missing labels")
    low, high = missing.interval
    rows = [
        [
            "Lowest mean that the rows allow" if missing.width else "Estimated mean",
            format_number(low),
        ],
        ["Added by missing labels at their worst", format_number(missing.width)],
        ["Added for sampling error", format_number(max(certificate.upper - high, 0))],
        ["Certified bound", certificate.upper_text],
    ]
    heading = filing.format_heading(certificate.quantity.capitalize())
    table = Table(
        "The parts of the bound", ["Part", f"{heading} {format_unit(certificate.per)}"], rows
    )
    paragraphs = [summarize_missing_labels(certificate, filing), _describe_label_mode(mode)]
    return Section(_TITLE, paragraphs, tables=[table])


def build_compared_label_section(comparison: ComparisonView, filing: Filing) -> Section | None:
    missing = comparison.missing_labels
    if missing is None or not missing.count:
        return None
    paragraphs = [
        summarize_missing_labels(comparison, filing),
        _describe_label_mode(comparison.provenance.get("missing labels")),
        "A label matters only on a row where the two rules differ.",
    ]
    if missing.width:
        low, high = missing.interval
        paragraphs.append(
            f"The rows allow a mean saving from {filing.format_amount(0.0 - high)} to "
            f"{filing.format_cost(0.0 - low, comparison.per)}. The estimate is the midpoint."
        )
    return Section(_TITLE, paragraphs)


def summarize_transfer(certificate: CertificateView) -> str:
    """Return the sentence for the page header, or "" if the certificate was not transferred."""
    if not certificate.is_transferred:
        return ""
    sample_text = format_count(certificate.n, f"unlabelled {certificate.unit}")
    return f"The bound comes from another rule's certificate, and from {sample_text}."


def build_transfer_section(certificate: CertificateView) -> Section | None:
    if not certificate.is_transferred:
        return None
    paragraphs = [
        summarize_transfer(certificate),
        (
            "No outcome of this rule was observed. Its bound is the original bound, plus the most "
            "that the rows on which the two rules differ could cost, whatever their labels. The "
            "confidence allows for either part failing."
        ),
    ]
    if original_bound := get_evidence(certificate).provenance.get("original bound"):
        paragraphs.append(f"The original bound was {original_bound}.")
    return Section("How the bound was transferred", paragraphs)
