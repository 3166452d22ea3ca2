"""Which columns of a table to read, and how to turn them into chunks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Names
from costbound.core.threads import map_in_threads
from costbound.data.batch import Role
from costbound.data.chunk import Chunk
from costbound.data.encoding import RowLocator, encode_categories
from costbound.data.files.table import Table, TableChunk
from costbound.data.predictions import PredictionFormat, PredictionShape
from costbound.data.specification import DatasetSpec
from costbound.maths.arrays import Array, FloatArray


def find_role_column(table: Table, role: Role, name: str) -> int:
    origin = ", here or when the policy was fitted" if role is Role.GROUP else ""
    try:
        return table.get_column_index(name, f"It was passed as `{role}`{origin}.")
    except InputError as error:
        raise InputError(str(error), parameters=(role,)) from None


def _find_kept_column(table: Table, name: str) -> int:
    index = table.get_column_index(name)
    # polars, which writes the output, treats such a name as a pattern.
    if name.startswith("^") and name.endswith("$"):
        raise InputError(
            f"The column {format_value(name)} of {table.name} cannot be kept, because its name "
            "starts with '^' and ends with '$'. Rename it."
        )
    return index


class _ColumnCursor:
    """Hands out the columns of a ``TableChunk`` in the order in which they were requested."""

    def __init__(self, table_chunk: TableChunk) -> None:
        self._numbers, self._number_index = table_chunk.numbers, 0
        self._values = iter(table_chunk.values)

    def take_numbers(self, column_count: int) -> FloatArray:
        start = self._number_index
        self._number_index += column_count
        return self._numbers[start : self._number_index]

    def take_values(self) -> pl.Series:
        return next(self._values)


@dataclass(frozen=True)
class ReadPlan:
    """A ``DatasetSpec``, with the predictions' columns and classes resolved."""

    spec: DatasetSpec
    shape: PredictionShape
    classes: Names | None
    prediction_format: PredictionFormat
    alternatives: Mapping[str, ReadPlan]

    def find_column_indices(self, table: Table) -> tuple[list[int], list[int]]:
        """Return the columns to parse as numbers and to read unparsed, in the order of use."""
        number_indices: list[int] = []
        value_indices: list[int] = []
        prediction_indices = value_indices if self.shape.kind == "votes" else number_indices
        prediction_indices += map(table.get_column_index, self.shape.column_names or ())
        for role, name in self.spec.column_names.items():
            indices = (
                number_indices if self.spec.columns[role].encoder.is_numeric else value_indices
            )
            indices.append(find_role_column(table, role, name))
        for name in self.spec.cost_columns:
            number_indices.append(table.get_column_index(name, "The costs depend on it."))
        value_indices += (_find_kept_column(table, name) for name in self.spec.kept_columns)
        for alternative in self.alternatives.values():
            more_numbers, more_values = alternative.find_column_indices(table)
            number_indices += more_numbers
            value_indices += more_values
        return number_indices, value_indices

    def make_chunk(self, table_chunk: TableChunk) -> Chunk:
        return self._read_chunk(table_chunk, _ColumnCursor(table_chunk))

    def _read_chunk(self, table_chunk: TableChunk, cursor: _ColumnCursor) -> Chunk:
        locate_row = table_chunk.locate
        blocks = self._read_predictions(cursor, locate_row)
        columns: dict[Role, Array] = {}
        for role, (_, encoder) in self.spec.columns.items():
            column = cursor.take_numbers(1)[0] if encoder.is_numeric else cursor.take_values()
            columns[role] = encoder.encode_column(column, locate_row, self.classes)
        if self.spec.cost_columns:
            columns[Role.COST_DATA] = self.spec.read_cost_data(
                lambda _: cursor.take_numbers(1)[0], locate_row
            )
        if table_chunk.is_unscored is not None:
            # These rows get no action, so any valid probabilities will do.
            blocks[0][:, table_chunk.is_unscored] = 1 / self.shape.class_count
            columns[Role.UNSCORED] = table_chunk.is_unscored
        kept_columns = [cursor.take_values().alias(name) for name in self.spec.kept_columns]
        alternatives = {
            name: plan._read_chunk(table_chunk, cursor) for name, plan in self.alternatives.items()
        }
        row_count = table_chunk.numbers.shape[1]
        return Chunk(self.shape, blocks, columns, row_count, locate_row, alternatives, kept_columns)

    def _read_predictions(self, cursor: _ColumnCursor, locate_row: RowLocator) -> list[Array]:
        names = self.shape.column_names or ()
        if self.shape.kind != "votes" or self.classes is None:
            return [cursor.take_numbers(len(names))] if names else []
        return [
            encode_categories(
                cursor.take_values(), self.classes, f"vote in {format_value(name)}", locate_row
            )
            for name in names
        ]


@dataclass(frozen=True)
class TablePartition:
    table: Table
    plan: ReadPlan

    def iter_chunks(self) -> Iterator[Chunk]:
        plan = self.plan
        column_count = len(plan.shape.column_names or ())
        allows_na = plan.spec.allows_unscored and plan.shape.kind != "votes" and column_count > 1
        number_indices, value_indices = plan.find_column_indices(self.table)
        table_chunks = self.table.iter_chunks(
            number_indices, value_indices, column_count if allows_na else 0
        )
        return map_in_threads(plan.make_chunk, table_chunks)
