"""Detect the separator of delimited text, and whether spaces pad its cells."""

import csv
import re
from itertools import islice

from costbound.data.files.header import estimate_table_width, get_trimmed_width
from costbound.data.files.table import HEAD_ROWS

_SINGLE_NUMBER_LINE = re.compile(r"(-?\d+([,.]\d+)?([eE][+-]?\d+)?%?)?\s*")
# In order of precedence when scores tie. Hive separates with U+0001.
_SEPARATORS = "\x01\t;|,"
_PADDING_SAMPLE_LINES = 20


def detect_separator(lines: list[str]) -> str:
    """Return the separator that splits the most lines into the same number of cells."""
    first_line = lines[0] if lines else ""
    is_one_cell = set(first_line).isdisjoint("," if len(lines) > 1 else _SEPARATORS)
    if is_one_cell and all(map(_SINGLE_NUMBER_LINE.fullmatch, lines[1:])):
        return ";"  # A single column, which may have decimal commas.
    text = "".join(lines)
    candidates = [*_SEPARATORS, " "]
    if '"' in text:
        # A separator that occurs only inside quoted cells leaves their quotes misplaced.
        valid = [each for each in candidates if _has_valid_quotes(text, each, is_padded=True)]
        candidates = valid or candidates
    scores = {each: _score_separator(lines, each) for each in candidates if each != " "}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    has_numpy_vectors = all(line.startswith("[") for line in lines[1:])
    return (
        " " if " " in candidates and not has_numpy_vectors and _score_separator(lines, " ") else ","
    )


def detect_padding(lines: list[str], separator: str) -> bool:
    """Return whether spaces precede an opening quote, and not only a quote inside a cell."""
    if not any(f'{separator} "' in line for line in lines[:_PADDING_SAMPLE_LINES]):
        return False
    return not _has_valid_quotes("".join(lines), separator, is_padded=False)


def _has_valid_quotes(text: str, separator: str, *, is_padded: bool) -> bool:
    """Return whether every quote belongs to a quoted cell. The last cell may be truncated."""
    delimiters = rf"\x{ord(separator):02x}\r\n"
    padding = " *+" if is_padded else ""
    cell = rf'(?:{padding}"[^"]*+(?:""[^"]*+)*+(?:"|\Z)|[^"{delimiters}]*+)'
    return re.fullmatch(rf"{cell}(?:[{delimiters}]{cell})*+", text) is not None


def _score_separator(lines: list[str], separator: str) -> int:
    """Score 2 for each row of the modal width, and 1 for each row that is off by one cell."""
    rows = islice(csv.reader(lines, delimiter=separator), HEAD_ROWS)
    row_widths = [len(row) for row in rows if get_trimmed_width(row)]
    table_width = estimate_table_width(row_widths)
    if table_width < 2:
        return 0
    # A trailing separator or an unnamed column of row names changes a width by one.
    return sum(max(2 - abs(width - table_width), 0) for width in row_widths if width > 1)
