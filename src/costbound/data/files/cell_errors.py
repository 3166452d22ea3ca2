"""Spreadsheet cells that hold no usable value: error values and uncalculated formulas."""

from collections.abc import Iterable
from dataclasses import dataclass

from costbound.core.errors import InputError
from costbound.core.formatting import format_value


@dataclass(frozen=True)
class InvalidCell:
    """Replaces such a cell in a loaded sheet. It is rejected only if it is used."""

    table_name: str
    row_index: int
    column_index: int
    # The error value, or the formula with its leading "=".
    text: str

    def __str__(self) -> str:
        return self.text

    @property
    def is_formula(self) -> bool:
        return self.text.startswith("=")

    def make_error(self) -> InputError:
        reference = f"{_format_column_letters(self.column_index + 1)}{self.row_index + 1}"
        location = f"{self.table_name}, cell {reference}"
        if self.is_formula:
            return InputError(
                f"{location}: the workbook has no calculated value for the formula "
                f"{format_value(self.text)}. Recalculate and save it in a spreadsheet program, or "
                "write values instead of formulas."
            )
        return InputError(
            f"{location}: the cell holds the error value {format_value(self.text)}. Correct the "
            "formula, or enter the true value."
        )


def check_cells(cells: Iterable[object]) -> None:
    """Raise for the first `InvalidCell` in `cells`."""
    for cell in cells:
        if isinstance(cell, InvalidCell):
            raise cell.make_error()


def parse_column_letters(letters: str) -> int:
    """Return the 1-based column number: 1 for "A" and 27 for "AA"."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _format_column_letters(number: int) -> str:
    letters = ""
    while number > 0:
        number, remainder = divmod(number - 1, 26)
        letters = chr(ord("A") + remainder) + letters
    return letters
