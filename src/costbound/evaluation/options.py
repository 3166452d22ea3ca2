"""The options that every confidence bound takes."""

from dataclasses import dataclass

from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
from costbound.core.validation import check_confidence, check_count
from costbound.maths.histogram import BOUND_METHODS


@dataclass(frozen=True)
class BoundOptions:
    """Validated on construction, so that nothing downstream checks them again.

    ``comparison_count`` is the number of evaluations that must all hold together.
    """

    confidence: float = 0.95
    method: str = "gaffke"
    comparison_count: int = 1

    def __post_init__(self) -> None:
        check_confidence(self.confidence)
        object.__setattr__(self, "confidence", float(self.confidence))
        check_count("rivals", self.comparison_count, 1)
        if self.method not in BOUND_METHODS:
            raise InputError(
                f"method is {format_value(self.method)}. Choose from "
                f"{format_values(BOUND_METHODS)}."
            )

    @property
    def failure_probability(self) -> float:
        return (1 - self.confidence) / self.comparison_count
