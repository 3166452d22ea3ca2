"""The interface of every file format: named columns, read in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import and_
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Lookup
from costbound.data.files.numbers import (
    describe_parse_failure,
    infer_decimal_separator,
    parse_numbers,
)
from costbound.maths.arrays import BoolArray, FloatArray

HEAD_ROWS = 200
# The decimal separator is inferred from at most this many columns.
_MAX_SAMPLED_COLUMNS = 200

# Maps a row's index in its chunk to a location for error messages, such as "a.csv, line 7".
type Locate = Callable[[int], str]


@dataclass(frozen=True)
class FileSource:
    """A file's path, its name in error messages, and the options for reading it."""

    path: Path
    name: str
    encoding: str | None = None
    sheet: str | None = None
    # Normalized column names that the header is expected to contain.
    header_hints: frozenset[str] = frozenset()
    # The known classes, for a file of predictions. If None, the file must have a header.
    classes: Lookup | None = None
    # Whether the first row is known to be data.
    is_headerless: bool = False


class RawChunk(NamedTuple):
    """A chunk as its reader returns it. The series in `numbers` may still be strings."""

    numbers: list[pl.Series]
    values: list[pl.Series]
    locate: Locate
    # In a table of several files: each file's number of rows in this chunk, by name and in order.
    file_row_counts: Mapping[str, int] | None = None
    # The decimal separator of this chunk's own file, or "" to use the table's.
    decimal_separator: str | None = ""

    @property
    def row_count(self) -> int:
        return len((self.numbers or self.values)[0])


class TableChunk(NamedTuple):
    """A chunk whose numeric columns are parsed into an array of shape (n_columns, n_rows)."""

    numbers: FloatArray
    values: list[pl.Series]
    locate: Locate
    # True for each row that has NA in all of the optional columns.
    is_unscored: BoolArray | None = None


class LocatedRow(NamedTuple):
    """A row's cells, with its location for error messages."""

    location: str
    cells: Sequence[object]

    def select_columns(self, indices: Sequence[int]) -> LocatedRow:
        return LocatedRow(self.location, [self.cells[index] for index in indices])


class Table(ABC):
    """One file, or a range of its rows.

    Columns are selected by index: `numbers` lists those to parse as floats, and `values` those
    to return unconverted.
    """

    name: str
    columns: list[str]
    # The row count, if it is known without a pass over the file.
    row_count: int | None = None
    default_decimal_separator: str | None = "."
    # Whether the prediction columns are named by class index, as the columns of an array are.
    has_positional_columns = False
    # If False, the first row is data, and the columns are named column_1, column_2, and so on.
    has_header = True
    # The name pattern of the prediction columns, if the format determines it.
    column_pattern: str | None = None
    # Cached file contents, which are not pickled: a worker reads the file itself.
    transient_attributes: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def iter_raw_chunks(self, numbers: Sequence[int], values: Sequence[int]) -> Iterator[RawChunk]:
        """Yield the selected columns, in row order."""

    @abstractmethod
    def read_head(self, column: int) -> pl.Series:
        """Return at most the first `HEAD_ROWS` cells of a column."""

    def split_rows(self, most: int) -> list[Table]:
        """Return up to `most` row ranges that can be read independently."""
        return [self]

    def iter_rows(self) -> Iterator[LocatedRow]:
        """Yield the cells of each row, unconverted."""
        for chunk in self.iter_raw_chunks([], range(len(self.columns))):
            for index, cells in enumerate(zip(*chunk.values, strict=True)):
                yield LocatedRow(chunk.locate(index), cells)

    @cached_property
    def lookup(self) -> Lookup:
        limits.check_size(f"columns in {self.name}", len(self.columns), limits.COLUMNS)
        return Lookup(self.columns)

    def get_column_index(self, column: object, fix: str = "") -> int:
        return self.lookup.get_column_index(column, self.name, fix)

    def detect_decimal_separator(self, columns: Sequence[int]) -> str | None:
        """Infer the decimal separator from the head of `columns`. None means ambiguous."""
        heads = map(self.read_head, columns[:_MAX_SAMPLED_COLUMNS])
        string_heads = [head for head in heads if head.dtype == pl.String]
        if not string_heads:
            return self.default_decimal_separator
        return infer_decimal_separator(pl.concat(string_heads), self.default_decimal_separator)

    def read_head_numbers(self, column: int) -> FloatArray:
        """Return the head of a column as floats, with NaN for each non-numeric cell."""
        return _convert_to_floats(self.read_head(column), ".").cast(pl.Float64).to_numpy()

    def iter_chunks(
        self, numbers: Sequence[int], values: Sequence[int], optional: int = 0
    ) -> Iterator[TableChunk]:
        """Yield non-empty chunks, rejecting any non-numeric cell in the columns `numbers`.

        A row may have NA in all of the first `optional` numeric columns. Those cells are set
        to 0, and the row is flagged in `TableChunk.is_unscored`.
        """
        table_separator = self.detect_decimal_separator(numbers)
        for chunk in self.iter_raw_chunks(numbers, values):
            separator = (
                table_separator if chunk.decimal_separator == "" else chunk.decimal_separator
            )
            parsed = [_convert_to_floats(cells, separator) for cells in chunk.numbers]
            is_absent = _find_all_na_rows(chunk.numbers[:optional], parsed)
            if is_absent is not None:
                parsed[:optional] = [column.set(is_absent, 0) for column in parsed[:optional]]
            self._check_all_parsed(chunk, parsed, numbers)
            if row_count := chunk.row_count:
                absent = None if is_absent is None else is_absent.to_numpy()
                matrix = _stack_columns(parsed, row_count)
                yield TableChunk(matrix, chunk.values, chunk.locate, absent)

    def _check_all_parsed(
        self, chunk: RawChunk, parsed: list[pl.Series], numbers: Sequence[int]
    ) -> None:
        """Raise for the first cell, in row order, that did not parse as a number."""
        first_nulls = [
            (int(column.is_null().arg_true()[0]), index)
            for index, column in enumerate(parsed)
            if column.has_nulls()
        ]
        if not first_nulls:
            return
        row, index = min(first_nulls)
        cell = chunk.numbers[index][row]
        cause = describe_parse_failure(None if cell is None else str(cell))
        cause = cause or f"{format_value(cell)} is not a number. Correct it"
        column_name = format_value(self.columns[numbers[index]])
        raise InputError(
            f"{chunk.locate(row)}, column {column_name}: {cause}. Dropping the row or guessing "
            "its value would invalidate a certificate."
        )

    def check_empty_row(self, location: str, numbers: Sequence[int], values: Sequence[int]) -> None:
        """Reject an empty row between data rows, if every named column holds predictions."""
        named_column_count = sum(map(bool, self.columns))
        if not values and len(set(numbers)) == named_column_count:
            raise InputError(
                f"{location}: the row is empty. It could be a missing prediction, and skipping "
                "it would misalign all later actions. Enter the prediction, or delete the row "
                "if it is only a separator."
            )

    def __getstate__(self) -> dict[str, object]:
        transient = self.transient_attributes
        return {key: value for key, value in vars(self).items() if key not in transient}


def make_locator(table_name: str, unit: str, row_numbers: Sequence[int]) -> Locate:
    """Return a `Locate` function. `unit` is "line" or "row"."""
    return lambda index: f"{table_name}, {unit} {row_numbers[index]}"


def _find_all_na_rows(raw: list[pl.Series], parsed: list[pl.Series]) -> pl.Series | None:
    """Return a mask of the rows with "NA" in every `raw` column, or None if there can be none."""
    if not raw or not parsed[0].has_nulls() or any(column.dtype != pl.String for column in raw):
        return None
    return reduce(and_, (column.str.strip_chars().eq_missing("NA") for column in raw))


def _convert_to_floats(cells: pl.Series, decimal_separator: str | None) -> pl.Series:
    """Return `cells` as floats, with null for each non-numeric cell."""
    if cells.dtype in (pl.Float32, pl.Float64):
        return cells
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        return parse_numbers(cells.cast(pl.String), decimal_separator)
    return pl.Series([None] * len(cells), dtype=pl.Float64)


def _stack_columns(columns: list[pl.Series], row_count: int) -> FloatArray:
    """Copy float columns into one array of shape (n_columns, row_count), without rechunking."""
    is_float32 = all(column.dtype == pl.Float32 for column in columns)
    matrix = np.empty((len(columns), row_count), np.float32 if is_float32 else np.float64)
    for index, column in enumerate(columns):
        offset = 0
        for segment in column.get_chunks():
            matrix[index, offset : offset + len(segment)] = segment.to_numpy()
            offset += len(segment)
    return matrix
