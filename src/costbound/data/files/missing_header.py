"""Recognize a first row that holds predictions, and not column names."""

import re
from collections.abc import Sequence

from costbound.core.names import Lookup, make_comparison_key

NUMERIC_CELL = re.compile(r"[\s$€£(+-]*[\d.,]*\d[\d.,]*([eE][+-]?\d+)?[\s%)€]*")
_INTEGER_CELL = re.compile(r"[+-]?\d+")
_MISSING_CELLS = ("", "NA")


def is_data_row(row: Sequence[str], later_rows: Sequence[Sequence[str]], classes: Lookup) -> bool:
    """Return whether `row` has the cell types of `later_rows`, and cells that cannot be names."""
    numbers = []
    has_vote_or_label = False
    for index, cell in enumerate(map(str.strip, row)):
        if cell in _MISSING_CELLS:
            continue
        column = [later[index].strip() for later in later_rows if index < len(later)]
        numeric_count = sum(bool(NUMERIC_CELL.fullmatch(text)) for text in column)
        if NUMERIC_CELL.fullmatch(cell):
            numbers.append(cell)
        elif 2 * numeric_count > len(column):  # A name above numbers.
            return False
        elif cell in classes and 2 * sum(text in classes for text in column) > len(column):
            has_vote_or_label = True
    return has_vote_or_label or not _are_column_names(numbers, classes)


def _are_column_names(numbers: list[str], classes: Lookup) -> bool:
    """Numbers can name columns if they are the classes, or distinct integers such as 0, 1, 2."""
    if not numbers:
        return True
    keys = set(map(make_comparison_key, numbers))
    if len(keys) < len(numbers):
        return False
    has_exponent = any("e" in number.lower() for number in numbers)
    if not has_exponent and keys == set(map(make_comparison_key, classes.values)):
        return True
    return all(map(_INTEGER_CELL.fullmatch, numbers)) and numbers != ["1", "0"]
