"""The section on the checks of a result's assumptions."""

from collections.abc import Sequence

from costbound.report.page import Finding, Section, Table
from costbound.report.views import CheckView

_TITLE = "What was checked"


def build_check_section(checks: Sequence[CheckView]) -> Section:
    if not checks:
        return Section(_TITLE, ["No check was recorded for this result."])
    paragraph = (
        "The rows can show that an assumption fails, but not that it holds. A caution means that "
        "they suggest a problem. A skipped check shows nothing either way."
    )
    rows = [
        [check.name.capitalize(), check.status, check.message.replace("`", "")] for check in checks
    ]
    table = Table("Every check", ["Check", "Result", "Finding"], rows, numeric=False)
    return Section(_TITLE, [paragraph], tables=[table])


def list_cautions(checks: Sequence[CheckView]) -> list[Finding]:
    messages = [check.message.replace("`", "") for check in checks if check.status == "caution"]
    return [Finding("Caution.", message, "caution") for message in messages]
