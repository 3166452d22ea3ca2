"""Format numbers, user values and summaries for terminals, notebooks and error messages."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
lazy import decimal
lazy import html
lazy import textwrap

type SummaryLines = list[tuple[str, str]]


def _make_decimal_context(digit_count: int, rounding: str) -> decimal.Context:
    modes = {
        "up": decimal.ROUND_CEILING,
        "down": decimal.ROUND_FLOOR,
        "nearest": decimal.ROUND_HALF_EVEN,
    }
    return decimal.Context(digit_count, modes[rounding])


def _to_decimal(value: float) -> decimal.Decimal:
    """Return the shortest decimal that round-trips, so that 0.1 is not rounded up to 0.1001."""
    return decimal.Decimal(repr(float(value)))


def format_number(
    value: float, rounding: str = "nearest", distinct_from: float | None = None
) -> str:
    """Format ``value`` to four significant digits, or more for a long integer part.

    ``rounding`` is "nearest", "up" or "down"; round a bound outward so that it remains valid.
    Up to 12 digits are used if they are needed to distinguish ``value`` from ``distinct_from``.
    """
    if not math.isfinite(value):
        return "infinite"
    if value == 0:
        return "0"
    magnitude = math.log10(abs(value))
    digit_count = max(4, int(magnitude) + 1) if magnitude < 12 else 4
    if distinct_from is not None and math.isfinite(distinct_from) and distinct_from != value:
        required_digit_count = math.ceil(magnitude - math.log10(abs(value - distinct_from))) + 1
        digit_count = max(digit_count, min(12, required_digit_count))
    rounded = _make_decimal_context(digit_count, rounding).plus(_to_decimal(value)).normalize()
    return f"{rounded:,f}" if -6 < magnitude < 12 else f"{rounded:e}"


def format_percent(fraction: float, rounding: str = "nearest") -> str:
    """Format ``fraction`` as a percentage with three significant digits."""
    rounded = _make_decimal_context(3, rounding).plus(_to_decimal(fraction) * 100)
    return f"{rounded.normalize():f}%"


def format_confidence(confidence: float) -> str:
    return f"{confidence * 100:.12g}% confidence"


def format_unit(per: str) -> str:
    """Return the words that follow a cost."""
    return "per row, averaged within a group" if per == "group" else "per row"


def format_count(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def join_truncated(parts: Sequence[str], max_count: int = 12) -> str:
    """Join the first ``max_count`` parts with commas, and append the number omitted."""
    omitted_count = len(parts) - max_count
    suffix = [f"and {omitted_count:,} more"] if omitted_count > 0 else []
    return ", ".join([*parts[:max_count], *suffix])


def format_summary(lines: SummaryLines, width: int = 100) -> str:
    """Format (label, text) pairs as two aligned columns, wrapping the text at ``width``."""
    indent = max((len(label) for label, _ in lines), default=0) + 2
    return "\n".join(
        textwrap.fill(
            escape_control_characters(text),
            max(width, indent + 30),
            initial_indent=label.ljust(indent),
            subsequent_indent=" " * indent,
            break_on_hyphens=False,
            break_long_words=False,
        )
        for label, text in lines
    )


def _format_html_row(row: Sequence[object]) -> str:
    cells = []
    for index, value in enumerate(row):
        tag = "th" if index == 0 else "td"
        text = html.escape(escape_control_characters(value))
        cells.append(f'<{tag} style="text-align:left">{text}</{tag}>')
    return f"<tr>{''.join(cells)}</tr>"


def format_html_table(rows: Iterable[Sequence[object]]) -> str:
    """Return an HTML table whose first column contains the row headers."""
    body = "".join(map(_format_html_row, rows))
    # The CSS classes stop MathJax from typesetting text such as "$5 or $10".
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def escape_control_characters(text: object) -> str:
    """Escape non-printable characters, so that user text cannot inject terminal sequences."""
    return "".join(
        character if character.isprintable() or character == "\xa0" else repr(character)[1:-1]
        for character in str(text)
    )


def format_value(value: object) -> str:
    """Format a user's value for a message: quoted if a string, and at most 60 characters."""
    text = repr(str(value)) if isinstance(value, str) else escape_control_characters(value)
    return text if len(text) <= 60 else f"{text[:56]}...{text[-1]}"


def format_values(values: Iterable[object], max_count: int = 8) -> str:
    """Format the first ``max_count`` values, followed by "..." if there are more."""
    texts = [format_value(value) for value in islice(values, max_count + 1)]
    suffix = ", ..." if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def summarize_error(error: BaseException) -> str:
    """Return the first line of an exception's message, truncated, or else its type name."""
    first_line = str(error).strip().partition("\n")[0]
    return escape_control_characters(first_line[:200]) or type(error).__name__


def label_lines(label: str, texts: Sequence[str]) -> SummaryLines:
    """Return summary lines of which only the first has the label."""
    return [("" if index else label, text) for index, text in enumerate(texts)]
