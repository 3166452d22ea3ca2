"""Consecutive small files that are read as one table, because each query has a fixed cost."""

import copy
from abc import abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import polars as pl

from costbound.core.errors import InputError
from costbound.data.files.columnar import CHUNK_CELLS, POLARS_ERRORS, ParquetTable
from costbound.data.files.formats import open_table
from costbound.data.files.table import FileSource, Locate, RawChunk, Table

MAX_FILE_BYTES = 2**20
_MAX_GROUP_BYTES = 2**22
_MAX_GROUP_CELLS = 4 * CHUNK_CELLS
_PATH_COLUMN = "__costbound_path__"
_TEXT_DTYPES = (pl.String, pl.Categorical, pl.Enum)


class FileGroup(Table):
    """Files with the columns of `template`, which is the first of them.

    If they cannot be read together, each is read alone, and its own reader reports any error.
    """

    def __init__(self, template: Table) -> None:
        self.template = template
        self.sources: list[FileSource] = []
        self.byte_count = 0
        self.name = template.name
        self.columns = template.columns
        self.has_header = template.has_header

    @abstractmethod
    def measure_file(self, source: FileSource) -> int | None:
        """Return the file's size in bytes, or None if it is large or unlike `template`."""

    @abstractmethod
    def try_read_together(self, numbers: Sequence[int], values: Sequence[int]) -> RawChunk | None:
        """Return all rows as one chunk, or None if any file requires its own reader."""

    def try_add_file(self, source: FileSource) -> bool:
        byte_count = self.measure_file(source)
        if byte_count is None or self.byte_count + byte_count > _MAX_GROUP_BYTES:
            return False
        self.sources.append(source)
        self.byte_count += byte_count
        return True

    def read_head(self, column: int) -> pl.Series:
        return self.template.read_head(column)

    def detect_decimal_separator(self, columns: Sequence[int]) -> str | None:
        return self.template.detect_decimal_separator(columns)

    def split_rows(self, most: int) -> list[Table]:
        partition_count = min(most, len(self.sources))
        edges = [len(self.sources) * i // partition_count for i in range(partition_count + 1)]
        partitions: list[Table] = []
        for start, stop in pairwise(edges):
            partition = copy.copy(self)
            partition.sources = self.sources[start:stop]
            partitions.append(partition)
        return partitions

    def iter_raw_chunks(self, numbers: Sequence[int], values: Sequence[int]) -> Iterator[RawChunk]:
        if (combined := self.try_read_together(numbers, values)) is not None:
            yield combined
            return
        for source in self.sources:
            table = open_table(source)
            if table.columns != self.columns:
                raise InputError(
                    f"{source.name} starts like {self.name}, but its rows have other columns. "
                    "Export both files in the same layout."
                )
            decimal_separator = table.detect_decimal_separator(numbers)
            for chunk in table.iter_raw_chunks(numbers, values):
                yield chunk._replace(
                    file_row_counts={source.name: chunk.row_count},
                    decimal_separator=decimal_separator,
                )

    def make_chunk(
        self,
        series_by_index: dict[int, pl.Series],
        numbers: Sequence[int],
        values: Sequence[int],
        row_counts: Sequence[int],
        locate: Locate,
    ) -> RawChunk:
        names = [source.name for source in self.sources]
        return RawChunk(
            [series_by_index[index].alias("") for index in numbers],
            [series_by_index[index].alias("") for index in values],
            locate,
            dict(zip(names, row_counts, strict=True)),
        )

    def make_locator(self, unit: str, sizes: Sequence[int], first_number: int) -> Locate:
        """Map an index in the concatenated files, which have `sizes` units, to its location."""
        offsets = [0, *accumulate(sizes)]

        def locate_index(index: int) -> str:
            file_index = bisect_right(offsets, index) - 1
            number = index - offsets[file_index] + first_number
            return f"{self.sources[file_index].name}, {unit} {number}"

        return locate_index


class ParquetGroup(FileGroup):
    def __init__(self, template: ParquetTable) -> None:
        super().__init__(template)
        self.schema = template.scan_frame().collect_schema()

    def measure_file(self, source: FileSource) -> int | None:
        try:
            byte_count = source.path.stat().st_size
            if byte_count > MAX_FILE_BYTES:
                return None
            schema = _scan_files([source]).collect_schema()
        except (*POLARS_ERRORS, OSError, UnicodeError, TypeError):
            return None
        return byte_count if list(schema.items()) == list(self.schema.items()) else None

    def try_read_together(self, numbers: Sequence[int], values: Sequence[int]) -> RawChunk | None:
        if any(self.schema.dtypes()[index] in _TEXT_DTYPES for index in numbers):
            return None  # Each file determines its own decimal separator.
        selected = sorted({*numbers, *values})
        # Compressed sizes do not bound the memory, so the row count is limited too.
        max_rows = _MAX_GROUP_CELLS // len(selected)
        query = _scan_files(self.sources, _PATH_COLUMN).select(pl.nth(selected), _PATH_COLUMN)
        try:
            frame = query.head(max_rows).collect()
        except (*POLARS_ERRORS, OSError):
            return None
        *columns, paths = frame.get_columns()
        counts = Counter({run["value"]: run["len"] for run in paths.rle()})
        row_counts = [counts[str(source.path)] for source in self.sources]
        if frame.height == max_rows or sum(row_counts) != frame.height:
            return None
        series_by_index = dict(zip(selected, columns, strict=True))
        locate = self.make_locator("row", row_counts, 1)
        return self.make_chunk(series_by_index, numbers, values, row_counts, locate)


def _scan_files(sources: Sequence[FileSource], path_column: str | None = None) -> pl.LazyFrame:
    paths = [str(source.path) for source in sources]
    return pl.scan_parquet(
        paths, glob=False, hive_partitioning=False, include_file_paths=path_column
    )
