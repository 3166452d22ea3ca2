"""Parse the cells of a cost file: formatted numbers and affine expressions."""

import datetime
import re
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.expressions import check_not_range_or_date, parse_affine, set_cell_terms
from costbound.core.forking import check_polars_threads
from costbound.data.files.cell_errors import check_cells
from costbound.data.files.numbers import (
    describe_parse_failure,
    infer_decimal_separator,
    parse_numbers,
)
from costbound.maths.arrays import FloatArray

# Column names in backticks are matched too, so that their digits are skipped.
_QUOTED_NAME_OR_NUMBER = re.compile(r"`[^`]*`|(?<![\w.])\d+([.,]\d+)+([eE][+-]?\d+)?")


def parse_cost_cells(
    cells: Sequence[object],
    shape: tuple[int, int],
    default_decimal_separator: str | None,
    locate_cell: Callable[[int, int], str],
) -> dict[str, FloatArray]:
    """Return a coefficient matrix for each cost column, with the constants under the key "".

    `cells` is a matrix of the given `shape` in row-major order.
    """
    check_polars_threads()
    strings = pl.Series(
        [cell if isinstance(cell, str) else None for cell in cells], dtype=pl.String
    )
    decimal_separator = infer_decimal_separator(strings.unique(), default_decimal_separator)
    constants = parse_numbers(strings, decimal_separator).to_numpy(writable=True)
    terms = {"": constants.reshape(shape)}  # A view of `constants`.
    for index in np.flatnonzero(~np.isfinite(constants)).tolist():
        cell = cells[index]
        if (type(cell) is int or type(cell) is float) and abs(cell) <= limits.COST:
            constants[index] = cell
            continue
        cell_index = divmod(index, shape[1])
        location = locate_cell(*cell_index)
        check_cells([cell])
        if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
            raise InputError(
                f"{location}: the cell holds the date or time {cell}. Enter one number, and "
                "format the cell as a number."
            )
        text = "" if cell is None else str(cell)
        is_unparsed = np.isnan(constants[index]) and text.lower() != "nan"
        if is_unparsed and (cause := describe_parse_failure(text)):
            raise InputError(f"{location}: {cause}.")
        check_not_range_or_date(text, location)
        constants[index] = 0
        expression = _normalize_number_literals(text, decimal_separator, location)
        set_cell_terms(terms, cell_index, parse_affine(expression, location))
    return terms


def _normalize_number_literals(
    expression: str, decimal_separator: str | None, location: str
) -> str:
    """Rewrite the numbers in an expression such as ``0,75*amount + 1.200`` as Python floats."""

    def normalize_literal(match: re.Match[str]) -> str:
        literal = match[0]
        if literal.startswith("`"):
            return literal
        value = parse_numbers(pl.Series([literal]), decimal_separator)[0]
        if value is not None:
            return repr(value)
        if cause := describe_parse_failure(literal):
            raise InputError(f"{location}: {cause}.")
        return literal

    if len(expression) > limits.EXPRESSION_LENGTH:
        return expression  # parse_affine reports the limit.
    return _QUOTED_NAME_OR_NUMBER.sub(normalize_literal, expression)
