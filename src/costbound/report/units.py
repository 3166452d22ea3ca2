"""The words that state what a cost or a fraction is a mean over: rows, or the groups' means."""

from costbound.core.formatting import format_unit
from costbound.report.filing import check_filing_text
from costbound.report.labels import truncate_name
from costbound.report.views import CertificateView


def format_population(per: str) -> str:
    """Return the words that follow a percentage."""
    return "of rows, averaged within a group" if per == "group" else "of rows"


def format_axis_label(quantity: str, per: str, currency: str | None = None) -> str:
    """Return ``quantity`` with its unit, on two lines if ``per`` is "group"."""
    check_filing_text("currency", currency)
    quantity = truncate_name(quantity, 40) + ("" if currency is None else f" ({currency})")
    unit = format_unit(per).replace(", ", ",\n")
    return f"{quantity[:1].upper()}{quantity[1:]} {unit}"


def get_baseline_per(certificate: CertificateView) -> str:
    """Return the ``per`` of the baselines and the cells.

    A grouped policy of format 1 stores them as means over rows, and has a "rule" baseline.
    """
    return "row" if "rule" in certificate.baselines else certificate.per


def describe_estimate(certificate: CertificateView) -> str:
    """Return the adjective for ``estimate``. It is "measured" only if every label was seen."""
    if certificate.is_worst_case:
        return "worst-case"
    has_missing_labels = certificate.missing_labels and certificate.missing_labels.count
    return "estimated" if has_missing_labels else "measured"
