"""The section on the segments of a certificate or a comparison. It lists every segment."""

from costbound.core.formatting import (
    format_confidence,
    format_count,
    format_number,
    format_percent,
    format_unit,
)
from costbound.report.filing import Filing
from costbound.report.labels import truncate_name
from costbound.report.page import Section, Table
from costbound.report.rate_section import list_column_actions, list_rate_headings, list_rate_rows
from costbound.report.views import CertificateView, ComparisonView

_TITLE = "The segments"
_MAX_NAME_WIDTH = 60
_MAX_RATE_TABLE_BYTES = 450_000
_MAX_RATE_ROWS = 5_000


def _describe_segments(result: CertificateView | ComparisonView, claims: str) -> str:
    return (
        f"The {claims} of all {format_count(len(result.segments), 'segment')} hold together, as a "
        f"separate claim at {format_confidence(result.confidence)}. The fewer {result.unit}s a "
        "segment has, the less they show."
    )


def build_segment_section(certificate: CertificateView, filing: Filing) -> Section | None:
    if not certificate.segments:
        return None
    has_missing_labels = certificate.missing_labels is not None
    rows = []
    for name, segment in certificate.segments.items():
        estimate_text = format_number(segment.estimate, distinct_from=segment.upper)
        row = [truncate_name(name, _MAX_NAME_WIDTH), f"{segment.n:,}" if segment.n else "too few"]
        row += [estimate_text if segment.n else "unknown", segment.upper_text]
        if missing := segment.missing_labels:
            row += [f"{missing.count:,}", format_number(missing.width) if segment.n else "unknown"]
        rows.append(row)
    header = ["Segment", f"{certificate.unit.title()}s"]
    if has_missing_labels:
        is_worst_case = any(each.is_worst_case for each in certificate.segments.values())
        estimate_heading = "Worst-case estimate" if is_worst_case else "Estimate"
        header += [estimate_heading, "Bound", "Rows without a label", "Due to missing labels"]
    else:
        header += ["Measured", "Bound"]
    caption = f"{filing.format_heading('Cost')} {format_unit(certificate.per)}, by segment"
    section = Section(_TITLE, [_describe_segments(certificate, "bounds and rate intervals")])
    section.wide_tables.append(Table(caption, header, rows))
    if rate_table := _build_rate_table(certificate):
        section.wide_tables.append(rate_table)
    elif certificate.rates is not None:
        section.paragraphs.append(
            "The segments' rates are too many for this file. They are in the certificate's JSON."
        )
    return section


def _build_rate_table(certificate: CertificateView) -> Table | None:
    """Return the rates of every segment and class, or None if they exceed the size limits."""
    if certificate.rates is None:
        return None
    if len(certificate.segments) * len(certificate.rates) > _MAX_RATE_ROWS:
        return None
    shows_estimates = certificate.missing_labels is None
    actions = list_column_actions(certificate.rates)
    headings = list_rate_headings(actions)
    rows = []
    for name, segment in certificate.segments.items():
        label = truncate_name(name, _MAX_NAME_WIDTH)
        if segment.rates is None:
            rows.append([label, "any", *["unknown"] * len(headings)])
            continue
        for row in list_rate_rows(segment.rates, actions, None, shows_estimates=shows_estimates):
            rows.append([label, *row])
    table = Table("Rates by segment and true class", ["Segment", "True class", *headings], rows)
    return table if table.estimate_byte_count() <= _MAX_RATE_TABLE_BYTES else None


def build_compared_segment_section(comparison: ComparisonView, filing: Filing) -> Section | None:
    if not comparison.segments:
        return None
    rows = [
        [
            truncate_name(name, _MAX_NAME_WIDTH),
            f"{segment.n:,}" if segment.n else "too few",
            format_percent(segment.disagreement) if segment.n else "unknown",
            format_number(segment.saving) if segment.n else "unknown",
            f"{format_number(-segment.upper, 'down')} to {format_number(-segment.lower, 'up')}",
            segment.verdict,
        ]
        for name, segment in comparison.segments.items()
    ]
    header = [
        "Segment",
        f"{comparison.unit.title()}s",
        "Different actions",
        "Measured" if comparison.missing_labels is None else "Estimated",
        "Interval",
        "The rule is",
    ]
    caption = f"{filing.format_heading('Saving')} {format_unit(comparison.per)}, by segment"
    table = Table(caption, header, rows)
    return Section(_TITLE, [_describe_segments(comparison, "intervals")], wide_tables=[table])
