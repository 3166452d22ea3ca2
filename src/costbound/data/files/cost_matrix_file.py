"""Recognize a cost file that is a bare matrix, with no row names and no column names."""

import re
from collections.abc import Sequence

from costbound.core.errors import InputError
from costbound.core.names import make_comparison_key
from costbound.data.files.missing_header import NUMERIC_CELL
from costbound.data.files.table import LocatedRow, Table

_PRODUCT = re.compile(r"[\d%]\s*\*|\*\s*\d")


def is_bare_matrix(table: Table) -> bool:
    """Return whether the header is a row of costs, or a comment that numpy.savetxt wrote."""
    corner_cell = table.columns[0]
    first_cells = [str(cell) for cell in table.read_head(0)]
    if corner_cell.startswith("#"):
        # A corner cell of "#" may also head numbered actions.
        is_numbering = corner_cell == "#" and all(map(str.isdigit, first_cells))
        return not is_numbering and all(map(NUMERIC_CELL.fullmatch, first_cells))
    return all(_is_cost(cell) for cell in (corner_cell, *first_cells[:1]))


def _is_cost(cell: str) -> bool:
    """Return whether `cell` is a number or a multiple of a column, and so cannot be a heading."""
    return bool(NUMERIC_CELL.fullmatch(cell) or _PRODUCT.search(cell))


def check_first_row_is_data(name: str, rows: Sequence[LocatedRow]) -> None:
    """Reject a first row of 0, 1, ..., unless it belongs to a square matrix of errors."""
    first_row = [make_comparison_key(cell) for cell in rows[0].cells]
    if first_row != list(range(len(first_row))):
        return
    is_square = len(rows) == len(first_row)
    if is_square and all(make_comparison_key(row.cells[i]) == 0 for i, row in enumerate(rows)):
        return
    raise InputError(
        f"The first row of {name} counts up from 0, so it could be costs, or the header that "
        "pandas writes for an array. Name the rows and the columns, or save the matrix as .npy."
    )
