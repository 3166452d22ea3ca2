"""Convert the text of command-line options to values."""

from collections.abc import Callable
from typing import Any

from costbound.core.errors import InputError
from costbound.core.formatting import format_value


def parse_fraction(text: str) -> float:
    """Parse 0.05 or 5%."""
    text = text.strip()
    return float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)


def parse_interval(text: str) -> tuple[float, float]:
    low, high = text.split(":")
    return float(low), float(high)


def parse_option[T](option: str, text: str, parse_value: Callable[[str], T], example: str) -> T:
    try:
        return parse_value(text)
    except ValueError:
        raise InputError(
            f"Cannot read {option} {format_value(text)}. Write it as {option} {example}."
        ) from None


def parse_pairs[T](
    option: str, texts: list[str] | None, parse_value: Callable[[str], T], example: str
) -> dict[str, T]:
    """Parse a repeated NAME=VALUE option."""

    def parse_pair(text: str) -> tuple[str, T]:
        name, value = text.rsplit("=", 1)
        return name.strip(), parse_value(value)

    pairs = [parse_option(option, text, parse_pair, example) for text in texts or ()]
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"{option} gives one name twice. Give each one once.")
    return dict(pairs)


def parse_confidence(text: str | None, default: float = 0.95) -> float:
    return default if text is None else parse_option("--confidence", text, parse_fraction, "0.95")


def parse_weights(text: str | None) -> Any:
    """Return a keyword, a list, a mapping from member to weight, or None."""
    if text is None or text in ("auto", "uniform"):
        return text
    if "=" in text:
        return parse_pairs("--weights", text.split(","), parse_fraction, "forest=3,linear=1")
    return parse_option("--weights", text, _parse_fractions, "3,1,1")


def _parse_fractions(text: str) -> list[float]:
    return [parse_fraction(part) for part in text.split(",")]
