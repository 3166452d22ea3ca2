"""Parse formatted numbers such as ``0,5``, ``12%``, ``$1,200`` and ``(3)``."""

import polars as pl

_EXPONENT = r"([eE][+-]?\d+)?"
_LEADING_GROUP = r"[1-9]\d{0,2}"
_DECIMAL_POINT_NUMBER = rf"^[+-]?((\d+|{_LEADING_GROUP}(,\d{{3}})+)(\.\d*)?|\.\d+){_EXPONENT}$"
_DECIMAL_COMMA_NUMBER = rf"^[+-]?((\d+|{_LEADING_GROUP}(\.\d{{3}})+)(,\d+)?|,\d+){_EXPONENT}$"
# In "1,200" or "1.200", the separator could be a decimal or a thousands separator.
_AMBIGUOUS_NUMBER = rf"^[+-]?{_LEADING_GROUP}[.,]\d{{3}}$"
_DECIMAL_POINT_CURRENCY = r"[$£]"
_PERCENT_SUFFIX = r"%\s*$"


def infer_decimal_separator(cells: pl.Series, default: str | None) -> str | None:
    """Return the decimal separator that `cells` use.

    Returns `default` if no cell determines the separator, and None if the cells conflict.
    """
    text = pl.col("text")
    stripped = _strip_formatting(text)
    matches_point = stripped.str.contains(_DECIMAL_POINT_NUMBER)
    matches_comma = stripped.str.contains(_DECIMAL_COMMA_NUMBER)
    is_ambiguous = stripped.str.contains(_AMBIGUOUS_NUMBER)
    currency_implies_point = text.str.contains(_DECIMAL_POINT_CURRENCY) & is_ambiguous
    evidence = cells.to_frame("text").select(
        point=(matches_point & (~matches_comma | currency_implies_point)).any(),
        comma=(matches_comma & ~matches_point).any(),
    )
    uses_point, uses_comma = evidence.row(0)
    if uses_point and uses_comma:
        return None
    if uses_point:
        return "."
    return "," if uses_comma else default


def parse_numbers(cells: pl.Series, decimal_separator: str | None) -> pl.Series:
    """Parse strings as floats, with null for each non-numeric or ambiguous cell."""
    numbers = _parse_plain_numbers(cells, decimal_separator)
    if not numbers.has_nulls():
        return numbers
    return _parse_formatted_numbers(cells, decimal_separator)


def describe_parse_failure(cell: str | None) -> str | None:
    """Return the cause and the fix for an empty or ambiguous cell, and None for any other."""
    if cell is None or not cell.strip():
        return "the cell is empty. Enter a value"
    is_ambiguous = _strip_formatting(pl.lit(cell)).str.contains(_AMBIGUOUS_NUMBER)
    if not pl.select(is_ambiguous).item():
        return None
    return (
        f"{cell!r} could have a decimal separator or a thousands separator. Write it without "
        "the thousands separator, or with a different number of decimal digits"
    )


def _strip_formatting(text: pl.Expr) -> pl.Expr:
    """Remove currency, percent signs and grouping spaces, and normalize the minus sign."""
    return (
        text.str.replace_all(rf"[$€£¥₹]|\b(USD|EUR|GBP|CHF)\b|{_PERCENT_SUFFIX}", "")
        .str.replace_all("[\u2212\u2013]", "-")
        .str.strip_chars()
        .str.replace(r"^\(\s*(.*?)\s*\)$", "-${1}")  # (3)
        .str.replace(r"^([\d.,]+)-$", "-${1}")  # 3-
        .str.replace(r"^([+-])\s+", "${1}")  # - 3
        .str.replace_all("[\\s'\u2019](\\d{3})\\b", "${1}")  # 1 200 and 1'200
    )


def _parse_plain_numbers(cells: pl.Series, decimal_separator: str | None) -> pl.Series:
    """Fast path: parse only the cells that have no formatting."""
    if decimal_separator == ".":
        return cells.cast(pl.Float64, strict=False)
    numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    grouping_pattern = r"\." if decimal_separator else _AMBIGUOUS_NUMBER
    may_be_grouped = cells.str.contains(grouping_pattern).fill_null(False)
    return numbers.set(may_be_grouped, None)


def _parse_formatted_numbers(cells: pl.Series, decimal_separator: str | None) -> pl.Series:
    text, stripped, digits = pl.col("text"), pl.col("stripped"), pl.col("digits")
    point_digits = stripped.str.replace_all(",", "", literal=True)
    comma_digits = stripped.str.replace_all(".", "", literal=True).str.replace(
        ",", ".", literal=True
    )
    digits_by_separator = {".": point_digits, ",": comma_digits, None: pl.lit(None, pl.String)}
    is_ambiguous = stripped.str.contains(_AMBIGUOUS_NUMBER)
    # "$1,200" among decimal commas, or "1.200 €" among decimal points, uses another locale.
    has_other_locale = text.str.contains(r"[$£].*," if decimal_separator == "," else r"\..*€")
    normalized_digits = (
        pl.when(is_ambiguous & has_other_locale)
        .then(None)
        .when(is_ambiguous)
        .then(digits_by_separator[decimal_separator])
        .when(stripped.str.contains(_DECIMAL_POINT_NUMBER))
        .then(point_digits)
        .when(stripped.str.contains(_DECIMAL_COMMA_NUMBER))
        .then(comma_digits)
    )
    number = digits.cast(pl.Float64, strict=False)
    # Appending an exponent rounds correctly; dividing by 100 may be off by one ulp.
    fraction = (digits + "e-2").cast(pl.Float64, strict=False).fill_null(number / 100)
    return (
        cells.to_frame("text")
        .with_columns(stripped=_strip_formatting(text))
        .with_columns(digits=normalized_digits)
        .select(pl.when(text.str.contains(_PERCENT_SUFFIX)).then(fraction).otherwise(number))
        .to_series()
    )
