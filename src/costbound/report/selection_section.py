"""The section on the candidates of a selection."""

from costbound.core.formatting import format_confidence, format_count, format_number, format_unit
from costbound.report.accessors import get_evidence
from costbound.report.filing import Filing
from costbound.report.labels import truncate_name
from costbound.report.page import Section, Table
from costbound.report.units import describe_estimate
from costbound.report.views import SelectionView


def summarize_selection(selection: SelectionView) -> str:
    candidates = format_count(len(selection.certificates) + len(selection.failures), "candidate")
    return (
        f"“{truncate_name(selection.best)}” has the lowest bound of {candidates}. The bound "
        "allows for that choice."
    )


def build_selection_section(selection: SelectionView, filing: Filing) -> Section:
    best = selection.certificates[selection.best]
    rows = [
        [
            truncate_name(name) + (" (selected)" if name == selection.best else ""),
            certificate.upper_text,
            format_number(certificate.estimate, distinct_from=certificate.upper),
            str(get_evidence(certificate).provenance.get("fingerprint", "none")),
        ]
        for name, certificate in sorted(
            selection.certificates.items(), key=lambda item: item[1].upper
        )
    ]
    header = ["Candidate", "Bound", describe_estimate(best).capitalize(), "Predictions fingerprint"]
    caption = f"{filing.format_heading('Cost')} {format_unit(best.per)}, by candidate"
    paragraph = (
        f"{summarize_selection(selection)} All were fitted on one split, and their bounds hold "
        f"together at {format_confidence(best.confidence)}. A lower bound does not show that one "
        "candidate is cheaper than another: that takes a comparison."
    )
    section = Section("The candidates", [paragraph], wide_tables=[Table(caption, header, rows)])
    if selection.failures:
        rows = [[truncate_name(name), reason] for name, reason in selection.failures.items()]
        caption = "Not shown to meet the constraints"
        section.wide_tables.append(Table(caption, ["Candidate", "Reason"], rows, numeric=False))
    return section
