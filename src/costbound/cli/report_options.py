"""The options that identify a report."""

from dataclasses import asdict, dataclass
from typing import Any

from cyclopts import Parameter

from costbound.core.errors import InputError
lazy from costbound.report.filing import check_filing_text


@Parameter(name="*", group="Report")
@dataclass(frozen=True)
class ReportOptions:
    title: str | None = None
    """The report's title."""
    model_name: str | None = None
    """The model that made the predictions."""
    period: str | None = None
    """The period that the rows are from, as 'March 2026'."""
    currency: str | None = None
    """A symbol or code for the amounts, as EUR."""

    def to_keywords(self, report_path: str | None) -> dict[str, Any]:
        """Validate the options, and return them as the keywords of ``report``."""
        keywords = {name: text for name, text in asdict(self).items() if text is not None}
        for name, text in keywords.items():
            if not report_path:
                raise InputError(f"--{name.replace('_', '-')} requires --report FILE.")
            check_filing_text(name, text)
        return keywords
