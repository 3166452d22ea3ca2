"""Format names, tick values and probabilities within a limited width."""

import unicodedata
from collections.abc import Iterable

from costbound.core.formatting import escape_control_characters, format_number

_WIDE_ASCII_CHARACTERS = "MWmw@"
_MAGNITUDE_SUFFIXES = ((1e9, "bn"), (1e6, "M"), (1e3, "k"))


def _estimate_character_width(character: str) -> int:
    is_east_asian_wide = unicodedata.east_asian_width(character) in ("W", "F")
    return 2 if is_east_asian_wide or character in _WIDE_ASCII_CHARACTERS else 1


def estimate_text_width(text: str) -> int:
    """Return the approximate rendered width, in units of one narrow character."""
    return sum(map(_estimate_character_width, text))


def _take_prefix(characters: Iterable[str], max_width: int) -> str:
    prefix = []
    width = 0
    for character in characters:
        width += _estimate_character_width(character)
        if width > max_width:
            break
        prefix.append(character)
    return "".join(prefix)


def truncate_name(name: object, max_width: int = 120) -> str:
    """Replace the middle of a long name with an ellipsis: names often differ only in the suffix."""
    text = escape_control_characters(name)
    if estimate_text_width(text) <= max_width:
        return text
    suffix_width = max_width // 3
    prefix = _take_prefix(text, max_width - suffix_width - 1)
    suffix = _take_prefix(reversed(text), suffix_width)[::-1]
    return f"{prefix}…{suffix}"


def format_tick(value: float) -> str:
    if 1e4 <= abs(value) < 1e12:
        for magnitude, suffix in _MAGNITUDE_SUFFIXES:
            if abs(value) >= magnitude:
                return f"{value / magnitude:.7g}{suffix}"
    return f"{value:,.7g}"


def format_factor(factor: float) -> str:
    return f"{factor:g}\N{MULTIPLICATION SIGN}"


def format_probability(probability: float) -> str:
    """Format a percentage with enough digits to distinguish it from 0% and 100%."""
    return f"{format_number(100 * probability, distinct_from=100)}%"


def format_probability_range(start: float, stop: float) -> str:
    if start >= stop:
        return "never"
    if start <= 0 and stop >= 1:
        return "always"
    if start <= 0:
        return f"below {format_probability(stop)}"
    if stop >= 1:
        return f"above {format_probability(start)}"
    return f"{format_probability(start)} to {format_probability(stop)}"
