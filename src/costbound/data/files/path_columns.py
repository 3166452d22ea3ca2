"""Columns that exist only in a file's path, as in Hive's ``month=12/part-0.parquet``."""

from collections.abc import Sequence
from pathlib import PurePath
from urllib.parse import unquote

import numpy as np
import polars as pl

from costbound.core.names import normalize_name
from costbound.data.files.derived import DerivedTable
from costbound.data.files.table import FileSource, RawChunk, Table

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parse_path_columns(source: FileSource) -> dict[str, str | None]:
    """Return the value of each hinted column that a directory in the file's name assigns.

    Any other column is left out, so that a directory such as ``lr=0.1`` cannot affect detection.
    """
    if "=" not in source.name:
        return {}
    values = {}
    for directory in PurePath(source.name).parts[:-1]:
        key, separator, value = directory.partition("=")
        if separator and (name := normalize_name(unquote(key))) in source.header_hints:
            values[name] = None if value == _NULL_PARTITION else unquote(value)
    return values


def add_path_columns(table: Table, sources: Sequence[FileSource]) -> Table:
    """Append the path columns that `table` lacks. The paths in `sources` assign the same ones."""
    names = [name for name in parse_path_columns(sources[0]) if name not in table.lookup]
    if not names:
        return table
    values_by_file = {source.name: parse_path_columns(source) for source in sources}
    return _PathColumnTable(table, names, values_by_file)


class _PathColumnTable(DerivedTable):
    def __init__(
        self, table: Table, names: list[str], values_by_file: dict[str, dict[str, str | None]]
    ) -> None:
        super().__init__(table, names)
        self.path_names = names
        self.values_by_file = values_by_file

    def read_derived_head(self, index: int) -> pl.Series:
        name = self.path_names[index]
        return pl.Series([values[name] for values in self.values_by_file.values()], dtype=pl.String)

    def derive_columns(self, sources: list[pl.Series], chunk: RawChunk) -> list[pl.Series]:
        row_counts = chunk.file_row_counts or {self.name: chunk.row_count}
        file_indices = np.arange(len(row_counts)).repeat(list(row_counts.values()))
        columns = []
        for name in self.path_names:
            values = [self.values_by_file[file_name][name] for file_name in row_counts]
            columns.append(pl.Series(values, dtype=pl.String).gather(file_indices))
        return columns
