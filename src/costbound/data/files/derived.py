"""A table that appends computed columns to those of another table."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import polars as pl

from costbound.data.files.table import RawChunk, Table


class DerivedTable(Table):
    """The columns of `table`, followed by those in `derived_names`."""

    def __init__(self, table: Table, derived_names: Sequence[str]) -> None:
        self.table = table
        self.base_width = len(table.columns)
        self.columns = [*table.columns, *derived_names]
        self.name = table.name
        self.row_count = table.row_count
        self.has_positional_columns = table.has_positional_columns
        self.has_header = table.has_header
        self.column_pattern = table.column_pattern

    @property
    def source_columns(self) -> Sequence[int]:
        """The indices of the columns of `table` that the derived columns depend on."""
        return ()

    @abstractmethod
    def derive_columns(self, sources: list[pl.Series], chunk: RawChunk) -> list[pl.Series]:
        """Return every derived column of `chunk`, given its `source_columns`."""

    @abstractmethod
    def read_derived_head(self, index: int) -> pl.Series:
        """Return the head of the derived column at `index`, counted from the first of them."""

    def read_head(self, column: int) -> pl.Series:
        if column < self.base_width:
            return self.table.read_head(column)
        return self.read_derived_head(column - self.base_width)

    def detect_decimal_separator(self, columns: Sequence[int]) -> str | None:
        return self.table.detect_decimal_separator(self._select_base(columns))

    def split_rows(self, most: int) -> list[Table]:
        partitions: list[Table] = []
        for table in self.table.split_rows(most):
            partition = copy.copy(self)
            partition.table, partition.row_count = table, table.row_count
            partitions.append(partition)
        return partitions

    def iter_raw_chunks(self, numbers: Sequence[int], values: Sequence[int]) -> Iterator[RawChunk]:
        base_numbers, base_values = self._select_base(numbers), self._select_base(values)
        if len(base_numbers) + len(base_values) == len(numbers) + len(values):
            yield from self.table.iter_raw_chunks(numbers, values)
            return
        read_numbers, read_values = list(base_numbers), list(base_values)
        # As numbers, a file's only column is subject to `check_empty_row`.
        (read_numbers if self.base_width == 1 else read_values).extend(self.source_columns)
        if not read_numbers and not read_values:
            read_values.append(0)  # Only for the row count.
        for chunk in self.table.iter_raw_chunks(read_numbers, read_values):
            sources = chunk.numbers[len(base_numbers) :] + chunk.values[len(base_values) :]
            derived = dict(enumerate(self.derive_columns(sources, chunk), self.base_width))
            number_columns = dict(zip(base_numbers, chunk.numbers, strict=False)) | derived
            value_columns = dict(zip(base_values, chunk.values, strict=False)) | derived
            yield chunk._replace(
                numbers=[_cast_plain_numbers(number_columns[i], i in derived) for i in numbers],
                values=[value_columns[index] for index in values],
            )

    def _select_base(self, columns: Sequence[int]) -> list[int]:
        return [index for index in columns if index < self.base_width]


def _cast_plain_numbers(cells: pl.Series, is_derived: bool) -> pl.Series:
    """Derived text has decimal points, whichever separator the file's own cells use."""
    if not is_derived or cells.dtype != pl.String:
        return cells
    numbers = cells.cast(pl.Float64, strict=False)
    return cells if numbers.has_nulls() else numbers
