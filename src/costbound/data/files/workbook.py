"""Read one worksheet of an xlsx workbook."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import IO, Any, NamedTuple

import polars as pl
lazy from python_calamine import CalamineError, CalamineWorkbook, CellError

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.filesystem import translate_read_errors
from costbound.core.formatting import format_value, format_values
from costbound.core.names import Lookup, normalize_name
from costbound.data.files.cell_errors import InvalidCell, check_cells, parse_column_letters
from costbound.data.files.header import find_header, get_trimmed_width
from costbound.data.files.numbers import infer_decimal_separator
from costbound.data.files.streams import ARCHIVE_ERRORS, check_archive_size
from costbound.data.files.table import (
    HEAD_ROWS,
    FileSource,
    LocatedRow,
    RawChunk,
    Table,
    make_locator,
)
from costbound.data.files.workbook_formulas import Formula, find_uncalculated_formulas

type _Rows = Sequence[Sequence[object]]

# Captures a cell's column letters and row number. A formatted empty cell ends with "/>".
_NONEMPTY_CELL_TAG = re.compile(
    rb"""<(?:\w{1,9}:)?c [^>]{0,200}?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^>]{0,200}(?<!/)>"""
)
_MAX_CELL_TAG_BYTES = 500
_XML_BLOCK_BYTES = 2**22


class _Worksheet(NamedTuple):
    column_names: list[str]
    has_header: bool
    # The non-empty rows below the header, and their 1-based numbers in the sheet.
    rows: _Rows
    row_numbers: list[int]


class WorkbookTable(Table):
    default_decimal_separator = None
    transient_attributes = ("worksheet",)

    def __init__(self, source: FileSource) -> None:
        self.source = source
        self.name = source.name
        self.columns = self.worksheet.column_names
        self.has_header = self.worksheet.has_header
        self.row_count = len(self.worksheet.rows)

    @cached_property
    def worksheet(self) -> _Worksheet:
        all_rows = self._select_sheet(self._load_sheets())
        header = find_header(_format_head(all_rows), self.source)
        if header.is_present:  # Without its name, a column might be left out silently.
            header_cells = all_rows[header.row_index]
            check_cells(
                cell for cell in header_cells if isinstance(cell, InvalidCell) and cell.is_formula
            )
        unnamed_count = len(all_rows[0]) - len(header.column_names)
        data_indices = [
            index
            for index in range(header.row_index + 1, len(all_rows))
            if not _is_blank_row(all_rows[index])
        ]
        return _Worksheet(
            column_names=header.column_names + [""] * unnamed_count,
            has_header=header.is_present,
            rows=[all_rows[index] for index in data_indices],
            row_numbers=[index + 1 for index in data_indices],
        )

    def read_head(self, column: int) -> pl.Series:
        head = self.worksheet.rows[:HEAD_ROWS]
        return pl.Series([_format_cell(row[column]) for row in head], dtype=pl.String)

    def detect_decimal_separator(self, columns: Sequence[int]) -> str | None:
        cells = (row[index] for row in self.worksheet.rows[:HEAD_ROWS] for index in columns)
        strings = [cell for cell in cells if isinstance(cell, str)]
        return infer_decimal_separator(pl.Series(strings, dtype=pl.String), None)

    def iter_rows(self) -> Iterator[LocatedRow]:
        for number, row in zip(self.worksheet.row_numbers, self.worksheet.rows, strict=True):
            yield LocatedRow(f"{self.name}, row {number}", row)

    def iter_raw_chunks(self, numbers: Sequence[int], values: Sequence[int]) -> Iterator[RawChunk]:
        rows, row_numbers = self.worksheet.rows, self.worksheet.row_numbers
        for previous, current in pairwise(row_numbers):
            if current > previous + 1:
                self.check_empty_row(f"{self.name}, row {previous + 1}", numbers, values)
        selected = sorted({*numbers, *values})
        check_cells(row[index] for row in rows for index in selected)
        yield RawChunk(
            [_make_numeric_series([row[index] for row in rows]) for index in numbers],
            [_make_string_series([row[index] for row in rows]) for index in values],
            make_locator(self.name, "row", row_numbers),
        )

    def _load_sheets(self) -> dict[str, _Rows]:
        """Load the requested sheet, or every sheet if none is requested."""
        with _translate_workbook_errors(self.name), zipfile.ZipFile(self.source.path) as archive:
            self._check_size(archive)
            with self.source.path.open("rb") as stream:
                workbook = CalamineWorkbook.from_filelike(stream)
            sheets: dict[str, _Rows] = {}
            for name in self._filter_sheet_names(workbook.sheet_names):
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                self._mark_error_values(rows)
                self._mark_formulas(rows, find_uncalculated_formulas(archive, name))
                sheets[name] = rows
            return sheets

    def _mark_error_values(self, rows: list[list[object]]) -> None:
        for row_index, row in enumerate(rows):
            if CellError not in map(type, row):
                continue
            for column_index, cell in enumerate(row):
                if isinstance(cell, CellError):
                    row[column_index] = InvalidCell(self.name, row_index, column_index, cell.value)

    def _mark_formulas(self, rows: list[list[object]], formulas: list[Formula]) -> None:
        if not formulas:
            return
        # calamine omits trailing rows and columns that have no values.
        height = max(len(rows), *(formula.row_index + 1 for formula in formulas))
        width = max(len(rows[0]) if rows else 0, *(f.column_index + 1 for f in formulas))
        limits.check_size(f"cells in a sheet of {self.name}", height * width, limits.SHEET_CELLS)
        rows.extend([] for _ in range(height - len(rows)))
        for row in rows:
            row.extend([""] * (width - len(row)))
        for formula in formulas:
            rows[formula.row_index][formula.column_index] = InvalidCell(self.name, *formula)

    def _filter_sheet_names(self, names: list[str]) -> list[str]:
        if self.source.sheet is None:
            return names
        index = Lookup(names).find_index(self.source.sheet)
        if index is None:
            raise InputError(
                f"{self.name} has no sheet {format_value(self.source.sheet)}. Set `sheet` to one "
                f"of {format_values(names)}.",
                parameters=("sheet",),
            )
        return [names[index]]

    def _select_sheet(self, sheets: dict[str, _Rows]) -> _Rows:
        """Prefer a table with a hinted column name, then any table, then any non-empty sheet."""
        heads = {name: _format_head(rows) for name, rows in sheets.items()}
        table_names = [name for name, head in heads.items() if _is_table(head)]
        hints = self.source.header_hints
        hinted_names = [name for name in table_names if _contains_hint(heads[name], hints)]
        candidates = hinted_names or table_names or [name for name, rows in sheets.items() if rows]
        if len(candidates) > 1:
            raise InputError(
                f"{self.name} has tables on several sheets: {format_values(candidates)}. Select "
                "one with `sheet`.",
                parameters=("sheet",),
            )
        return sheets[candidates[0]] if candidates else []

    def _check_size(self, archive: zipfile.ZipFile) -> None:
        """Check the size before loading: calamine allocates each sheet's whole bounding box."""
        cell_count = 0
        check_archive_size(self.name, archive)
        for entry in archive.infolist():
            with archive.open(entry) as stream:
                cell_count += _measure_sheet_area(stream)
        if cell_count > limits.SHEET_CELLS:
            raise InputError(
                f"The sheets of {self.name} span {cell_count:,} cells, and the limit is "
                f"{limits.SHEET_CELLS:,}. Delete the cells outside the table, or save it as CSV."
            )


@contextmanager
def _translate_workbook_errors(name: str) -> Iterator[None]:
    # SyntaxError is invalid XML, and LookupError a missing part or an unknown XML encoding.
    parse_errors = (*ARCHIVE_ERRORS, CalamineError, SyntaxError, LookupError, OverflowError)
    with translate_read_errors(name, *parse_errors):
        try:
            yield
        except BaseException as error:
            # A Rust panic derives from BaseException, and its class cannot be imported.
            if type(error).__name__ != "PanicException":
                raise
            raise ValueError(str(error)) from error


def _measure_sheet_area(xml_stream: IO[bytes]) -> int:
    """Return the number of cells from A1 to the last non-empty row and column."""
    width = height = 0
    overlap = b""
    while block := xml_stream.read(_XML_BLOCK_BYTES):
        if references := _NONEMPTY_CELL_TAG.findall(overlap + block):
            column_letters, row_numbers = zip(*references, strict=True)
            distinct_letters = map(bytes.decode, set(column_letters))
            width = max(width, *map(parse_column_letters, distinct_letters))
            height = max(height, *map(int, set(row_numbers)))
        overlap = block[-_MAX_CELL_TAG_BYTES:]
    return width * height


def _is_blank_row(row: Sequence[object]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in row)


def _is_table(head: list[list[str]]) -> bool:
    """Return whether at least two rows are at least two cells wide."""
    return sum(get_trimmed_width(row) > 1 for row in head) > 1


def _contains_hint(head: list[list[str]], hints: frozenset[str]) -> bool:
    return any(normalize_name(cell) in hints for row in head for cell in row)


def _format_cell(cell: object) -> str:
    """Convert a cell to a string. xlsx stores integers as floats, so ".0" is dropped."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return str(cell)


def _format_head(rows: _Rows) -> list[list[str]]:
    return [[_format_cell(cell) for cell in row] for row in rows[:HEAD_ROWS]]


def _make_string_series(cells: list[object]) -> pl.Series:
    return pl.Series([_format_cell(cell) or None for cell in cells], dtype=pl.String)


def _make_numeric_series(cells: list[object]) -> pl.Series:
    if all(type(cell) is float for cell in cells):
        return pl.Series(cells, dtype=pl.Float64)
    # In scientific notation, the decimal point cannot be parsed as a thousands separator.
    return pl.Series([f"{cell:.17e}" if type(cell) is float else str(cell) for cell in cells])
