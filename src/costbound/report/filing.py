"""The caller's text that identifies a report, and the currency of its amounts."""

import re
import unicodedata
from dataclasses import dataclass, fields

from costbound.core.errors import InputError
from costbound.core.formatting import format_number, format_unit, format_value

_MAX_TEXT_LENGTH = 200
_MAX_CURRENCY_LENGTH = 12
_COST_PATTERN = re.compile(rf"(?<!\S)-?\d[\d,.]*(?:e[+-]?\d+)?(?= {format_unit('row')})")


@dataclass(frozen=True, kw_only=True)
class Filing:
    """The keywords of ``report``. A field that is None is omitted from the page."""

    title: str | None = None
    model_name: str | None = None
    period: str | None = None
    currency: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            check_filing_text(field.name, getattr(self, field.name))

    def format_amount(self, amount: float | str) -> str:
        """Add the currency to a number or its text: a symbol before it, and a code after it."""
        text = amount if isinstance(amount, str) else format_number(amount)
        if self.currency is None:
            return text
        if unicodedata.category(self.currency[-1]) != "Sc":
            return f"{text}\N{NO-BREAK SPACE}{self.currency}"
        sign = "-" if text.startswith("-") else ""
        return f"{sign}{self.currency}{text.removeprefix('-')}"

    def format_cost(self, cost: float | str, per: str) -> str:
        return f"{self.format_amount(cost)} {format_unit(per)}"

    def format_heading(self, heading: str) -> str:
        """Add the currency to the heading of a table's amounts."""
        return heading if self.currency is None else f"{heading} ({self.currency})"

    def insert_currency(self, sentence: str) -> str:
        """Add the currency to each cost in one of a result's own sentences."""
        return _COST_PATTERN.sub(lambda match: self.format_amount(match[0]), sentence)

    def list_details(self) -> list[tuple[str, str]]:
        details = {"Model": self.model_name, "Period": self.period, "Currency": self.currency}
        return [(label, text) for label, text in details.items() if text is not None]


def check_filing_text(name: str, text: object) -> None:
    max_length = _MAX_CURRENCY_LENGTH if name == "currency" else _MAX_TEXT_LENGTH
    if text is None or (isinstance(text, str) and text.strip() and len(text) <= max_length):
        return
    raise InputError(
        f"`{name}` is {format_value(text)}. Pass a non-blank string of at most {max_length} "
        "characters, or omit it.",
        parameters=(name,),
    )


EMPTY_FILING = Filing()
