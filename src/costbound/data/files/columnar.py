"""Typed tables: Parquet, Arrow, npy, npz and polars lazy frames."""

import copy
import re
import zipfile
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.filesystem import translate_read_errors
from costbound.core.formatting import format_value
from costbound.core.names import to_python_scalar
from costbound.data.files.header import generate_column_names
from costbound.data.files.streams import ARCHIVE_ERRORS, check_archive_size
from costbound.data.files.table import HEAD_ROWS, FileSource, RawChunk, Table, make_locator
from costbound.maths.arrays import Array

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
CHUNK_CELLS = 2**20
_MIN_CHUNK_ROWS = 256
_MIN_PARTITION_ROWS = 50_000
_ARROW_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_NPZ_ERRORS = (*ARCHIVE_ERRORS, MemoryError)
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class ColumnarTable(Table):
    """A table that polars can scan. Error messages number its rows from 1."""

    row_offset = 0

    def __init__(self, name: str) -> None:
        self.name = name
        with translate_read_errors(name, *POLARS_ERRORS):
            self.columns = self.scan_frame().collect_schema().names()
            self.row_count = self.count_rows()

    @abstractmethod
    def scan_frame(self) -> pl.LazyFrame: ...

    def count_rows(self) -> int | None:
        return int(self.scan_frame().select(pl.len()).collect().item())

    @cached_property
    def head(self) -> pl.DataFrame:
        with translate_read_errors(self.name, *POLARS_ERRORS):
            return self.scan_frame().head(HEAD_ROWS).collect()

    def read_head(self, column: int) -> pl.Series:
        return self.head.to_series(column).alias("")

    def detect_decimal_separator(self, columns: Sequence[int]) -> str | None:
        dtypes = self.scan_frame().collect_schema().dtypes()
        string_columns = [index for index in columns if dtypes[index] == pl.String]
        return super().detect_decimal_separator(string_columns)

    def split_rows(self, most: int) -> list[Table]:
        if not self.row_count:
            return [self]
        partition_count = max(1, min(most, self.row_count // _MIN_PARTITION_ROWS))
        boundaries = [
            self.row_count * index // partition_count for index in range(partition_count + 1)
        ]
        partitions: list[Table] = []
        for start, stop in pairwise(boundaries):
            partition = copy.copy(self)
            partition.row_offset = self.row_offset + start
            partition.row_count = stop - start
            partitions.append(partition)
        return partitions

    def iter_raw_chunks(self, numbers: Sequence[int], values: Sequence[int]) -> Iterator[RawChunk]:
        selected = sorted({*numbers, *values})
        first_row = self.row_offset + 1
        with translate_read_errors(self.name, *POLARS_ERRORS):
            for frame in self._iter_frames(selected):
                # Series methods would treat a name such as "^a$" as a pattern.
                unnamed = [column.alias("") for column in frame.get_columns()]
                series_by_index = dict(zip(selected, unnamed, strict=True))
                yield RawChunk(
                    [series_by_index[index] for index in numbers],
                    [series_by_index[index] for index in values],
                    make_locator(self.name, "row", range(first_row, first_row + frame.height)),
                )
                first_row += frame.height

    def _iter_frames(self, columns: list[int]) -> Iterator[pl.DataFrame]:
        query = self.scan_frame().slice(self.row_offset, self.row_count).select(pl.nth(columns))
        return query.collect_batches(chunk_size=max(CHUNK_CELLS // len(columns), _MIN_CHUNK_ROWS))


class LazyFrameTable(ColumnarTable):
    """A lazy frame that the caller passed."""

    def __init__(self, query: pl.LazyFrame) -> None:
        self.query = query
        super().__init__("The lazy frame")

    def scan_frame(self) -> pl.LazyFrame:
        return self.query

    def count_rows(self) -> None:
        return None  # Counting would execute the query.


class _ColumnarFile(ColumnarTable):
    def __init__(self, source: FileSource) -> None:
        self.path = source.path
        super().__init__(source.name)

    @contextmanager
    def open_source(self) -> Iterator[Path | IO[bytes]]:
        """Yield the path, or an open file if the path is not UTF-8, which polars requires."""
        if _SURROGATE.search(str(self.path)):
            with self.path.open("rb") as stream:
                yield stream
        else:
            yield self.path


class ParquetTable(_ColumnarFile):
    def scan_frame(self) -> pl.LazyFrame:
        with self.open_source() as source:
            return pl.scan_parquet(source, glob=False, hive_partitioning=False)


class ArrowTable(_ColumnarFile):
    def scan_frame(self) -> pl.LazyFrame:
        with self.open_source() as source:
            return pl.scan_ipc(source, glob=False, hive_partitioning=False)


class InMemoryFile(_ColumnarFile):
    """A format with no random access, which is loaded into memory."""

    transient_attributes = ("frame",)

    @abstractmethod
    def load_frame(self) -> pl.DataFrame: ...

    @cached_property
    def frame(self) -> pl.DataFrame:
        return self.load_frame()

    def scan_frame(self) -> pl.LazyFrame:
        return self.frame.lazy()


class ArrowStreamTable(InMemoryFile):
    def load_frame(self) -> pl.DataFrame:
        content = self.path.read_bytes()
        if not content.endswith(_ARROW_END_OF_STREAM):
            raise InputError(
                f"{self.name} is truncated: it has no end-of-stream marker. Export it again."
            )
        return pl.read_ipc_stream(content)


class NpyTable(InMemoryFile):
    """One array of shape (rows,) or (rows, columns), read as a table with no header."""

    has_header = False

    def load_frame(self) -> pl.DataFrame:
        with translate_read_errors(self.name, *_NPZ_ERRORS), _reject_pickles(self.name):
            array = np.load(self.path, allow_pickle=False)
        if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "fiubUS":
            raise InputError(
                f"{self.name} is a single array of shape {array.shape} and dtype {array.dtype}. "
                "Save numbers or strings of shape (rows,) or (rows, columns); or save named "
                "arrays with numpy.savez."
            )
        columns = array.reshape(len(array), -1).T
        limits.check_size(f"columns in {self.name}", len(columns), limits.COLUMNS)
        is_text = array.dtype.kind in "US"
        columns = columns.astype(str if is_text else array.dtype.newbyteorder("="), copy=False)
        return pl.DataFrame(dict(zip(generate_column_names(len(columns)), columns, strict=True)))


@contextmanager
def _reject_pickles(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        raise InputError(
            f"{name} contains pickled objects, which are never loaded. Convert string arrays "
            "with .astype(str) before saving."
        ) from None


class NpzTable(InMemoryFile):
    """Named arrays. An array with a class axis becomes one column per member and class."""

    def load_frame(self) -> pl.DataFrame:
        arrays = self._load_arrays()
        classes = arrays.pop("classes", None)
        self.has_positional_columns = classes is None
        ensemble_keys = [key for key, array in arrays.items() if array.ndim > 2]
        if len(ensemble_keys) == 1:
            self.column_pattern = ensemble_keys[0] + "{member}_{class}"
        columns: dict[str, Array] = {}
        for key, array in arrays.items():
            columns.update(self._iter_columns(key, array, classes))
        if len({len(column) for column in columns.values()}) != 1:
            shapes = [f"{format_value(key)} {array.shape}" for key, array in arrays.items()]
            raise InputError(
                f"The arrays in {self.name} have different row counts: {', '.join(shapes)}. Use "
                "the shapes (rows,), (rows, classes) or (members, rows, classes)."
            )
        return pl.DataFrame(columns)

    def _load_arrays(self) -> dict[str, Array]:
        with translate_read_errors(self.name, *_NPZ_ERRORS):
            with zipfile.ZipFile(self.path) as archive:
                check_archive_size(self.name, archive)
            with _reject_pickles(self.name), np.load(self.path, allow_pickle=False) as npz_file:
                return {key: np.asarray(npz_file[key]) for key in npz_file.files}

    def _iter_columns(
        self, key: str, array: Array, classes: Array | None
    ) -> Iterator[tuple[str, Array]]:
        """Yield the name and the values of each column in `array`. A scalar has none."""
        if array.dtype.kind == "S":
            array = array.astype(str)
        if array.ndim == 1:
            yield key, array
        if array.ndim < 2:
            return
        class_count = array.shape[-1]
        class_names: Sequence[object] = range(class_count)
        if classes is not None:
            class_names = [to_python_scalar(name) for name in classes.ravel()]
        if len(class_names) != class_count:
            raise InputError(
                f"{self.name} names {len(class_names)} classes, but {format_value(key)} has "
                f"shape {array.shape}. The last axis must be the class axis."
            )
        members = array.reshape(-1, *array.shape[-2:])
        limits.check_size(f"columns in {self.name}", len(members) * class_count, limits.COLUMNS)
        for member_index, member in enumerate(members):
            prefix = key if array.ndim == 2 else f"{key}{member_index}"
            for class_index, class_name in enumerate(class_names):
                yield f"{prefix}_{class_name}", member[:, class_index]
