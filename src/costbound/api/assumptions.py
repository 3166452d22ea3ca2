"""The statements of what a bound assumes, other than those of its sampling design."""

from collections.abc import Sequence

from costbound.core.formatting import SummaryLines, join_truncated, label_lines
from costbound.evaluation.findings import Check
from costbound.rules.costs import Costs
from costbound.rules.losses import Bounds, Loss

NO_FITTING_ROWS = "None of these rows was used to fit the policy."
MODEL_NOT_TRAINED_HERE = "The model was not trained or tuned on these rows."
SINGLE_ATTEMPT = (
    "This is not the best of several tries (seeds, models or cost tables) on these rows."
)


def describe_attempts(candidate_count: int) -> str:
    if candidate_count == 1:
        return SINGLE_ATTEMPT
    return (
        f"This is the best of at most {candidate_count:,} tries (seeds, models or cost tables) on "
        "these rows. The bound allows for that many."
    )


def describe_cost_ranges(costs: Costs) -> list[str]:
    ranges = [f"{name} from {_format_range(bounds)}" for name, bounds in costs.ranges.items()]
    return [f"Every future row has {join_truncated(ranges)}."] if ranges else []


def describe_clipping(loss: Loss, bounds: Bounds | None) -> tuple[str, list[str]]:
    """Return a clause for a regression certificate's subject, and its assumptions."""
    if bounds is None or loss.takes != "numbers":
        return "", []
    interval = _format_range(bounds)
    assumptions = [f"Predictions are clipped to the range {interval} before use."]
    if loss.name != "hinge":
        assumptions.append(f"Every future outcome lies from {interval}.")
    return f", clipped to the range {interval},", assumptions


def format_assumptions(assumptions: Sequence[str]) -> SummaryLines:
    return label_lines("Assumes", assumptions)


def _format_range(bounds: Bounds) -> str:
    return f"{bounds[0]:,.15g} to {bounds[1]:,.15g}"


def format_cautions(checks: Sequence[Check]) -> SummaryLines:
    return [("Caution", check.message) for check in checks if check.status == "caution"]


def list_range_checks(costs: Costs) -> list[Check]:
    """Reading the rows has already rejected any value outside its range."""
    return [Check("ranges", "passed", "Every row is within the declared ranges.")] * bool(
        costs.columns
    )
