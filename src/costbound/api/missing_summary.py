"""How much of a result is due to missing labels."""

from dataclasses import dataclass
from typing import Any

from costbound.core.formatting import SummaryLines, format_count, format_number


@dataclass(frozen=True)
class MissingLabels:
    """How missing labels affect a result.

    Attributes
    ----------
    count : int
        The number of rows without a label, out of ``row_count``.
    interval : (float, float)
        The means that the rows allow, from the best to the worst case of the missing labels.
        The ends are equal if propensities make up for every missing label.
    """

    count: int
    row_count: int
    interval: tuple[float, float]

    @property
    def width(self) -> float:
        """The most that the missing labels add to the bound, beyond their sampling error."""
        return self.interval[1] - self.interval[0]

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as plain JSON values."""
        return {
            "count": self.count,
            "row_count": self.row_count,
            "interval": list(self.interval),
            "width": self.width,
        }

    def format_text(self, quantity: str) -> str:
        counted = f"{self.count:,} of {format_count(self.row_count, 'row')}"
        if not self.count:
            return f"{counted}."
        if not self.width:
            return f"{counted}. They add only sampling error to the bound."
        low, high = map(format_number, self.interval)
        return (
            f"{counted}. Their worst case adds up to {format_number(self.width)} to the bound: the "
            f"rows allow a mean {quantity} from {low} to {high}."
        )


def format_missing_labels(missing: MissingLabels | None, quantity: str) -> SummaryLines:
    return [("Missing labels", missing.format_text(quantity))] if missing else []
