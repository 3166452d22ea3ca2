"""Write a stream of frames atomically as CSV, Parquet or xlsx."""

import gzip
import io
import math
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from queue import Queue, ShutDown
from typing import IO

import polars as pl
lazy from polars.io.plugins import register_io_source
lazy from xlsxwriter import Workbook
lazy from xlsxwriter.exceptions import FileCreateError, FileSizeError
lazy from xlsxwriter.worksheet import Worksheet

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.filesystem import PathLike, write_atomically
from costbound.core.formatting import escape_control_characters, summarize_error

_FORMULA_PATTERN = r"^(\s*[=+\-@]\s*\S|[\t\r])"
_NUMBER_PATTERN = r"^\s*[+-]?[\d.,]+([eE][+-]?\d+)?%?\s*$"
_RUST_OS_ERROR_PATTERN = r"\(os error (\d+)\)"
_MAX_CELL_CHARACTERS = 32_767
_MAX_SHEET_COLUMNS = 16_384
# A spreadsheet rounds integers of more than 15 digits.
_SHEET_INTEGER_LIMIT = 10**15


@dataclass
class FrameWriter:
    """Writes to `path` in the format of its extension, or as CSV to standard output."""

    path: PathLike | None
    # Whether to leave CSV cells that look like spreadsheet formulas unescaped.
    verbatim: bool = False
    # The number of CSV cells escaped so far.
    escaped_cell_count: int = 0

    def __post_init__(self) -> None:
        self.suffix = Path(self.path or "").suffix.lower()
        if self.suffix not in _WRITERS_BY_SUFFIX:
            raise InputError(
                f"The output path {escape_control_characters(self.path)} has an unsupported "
                "extension. Use .csv, .tsv, .csv.gz, .parquet or .xlsx."
            )

    def write(self, frames: Iterator[pl.DataFrame]) -> None:
        if self.path is None:
            with _translate_polars_os_errors():
                self._write_standard_output(frames)
            return
        with write_atomically(self.path) as temporary_path, _translate_polars_os_errors():
            _WRITERS_BY_SUFFIX[self.suffix](self, frames, temporary_path)

    def write_delimited(self, frames: Iterator[pl.DataFrame], stream: IO[bytes]) -> None:
        separator = "\t" if ".tsv" in Path(self.path or "").suffixes[-2:] else ","
        for index, frame in enumerate(frames):
            if not self.verbatim:
                frame = pl.DataFrame([self._escape_formulas(column) for column in frame])
            try:
                with _translate_polars_os_errors():
                    frame.write_csv(stream, include_header=index == 0, separator=separator)
            except pl.exceptions.PolarsError as error:
                raise InputError(
                    f"Cannot write CSV: {summarize_error(error)}. Write .parquet instead."
                ) from None

    def _write_standard_output(self, frames: Iterator[pl.DataFrame]) -> None:
        # Spool first, so that an error in a late row produces no partial output.
        with tempfile.TemporaryFile() as spool:
            self.write_delimited(frames, spool)
            spool.seek(0)
            if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
                for line in spool:
                    print(escape_control_characters(line.decode().rstrip("\n")))
            else:
                sys.stdout.flush()
                shutil.copyfileobj(spool, sys.stdout.buffer)
            sys.stdout.flush()  # A failure must be raised before the summary is printed.

    def _escape_formulas(self, column: pl.Series) -> pl.Series:
        """Prefix an apostrophe to each name or cell that a spreadsheet would evaluate."""
        if re.match(_FORMULA_PATTERN, column.name) and not re.match(_NUMBER_PATTERN, column.name):
            column = column.alias(f"'{column.name}")
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return column
        possible_values = column.dtype.categories if isinstance(column.dtype, pl.Enum) else column
        if not possible_values.cast(pl.String).str.contains(_FORMULA_PATTERN).any():
            return column
        text = column.cast(pl.String)
        is_formula = text.str.contains(_FORMULA_PATTERN) & ~text.str.contains(_NUMBER_PATTERN)
        is_formula = is_formula.fill_null(False)
        self.escaped_cell_count += int(is_formula.sum())
        return ("'" + text).zip_with(is_formula, text).alias(column.name)


@contextmanager
def _translate_polars_os_errors() -> Iterator[None]:
    """polars reports a failed system call only in the text of an exception of any type."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        if match := re.search(_RUST_OS_ERROR_PATTERN, str(error)):
            error_number = int(match[1])
            raise OSError(error_number, os.strerror(error_number)) from error
        raise


def _write_csv(writer: FrameWriter, frames: Iterator[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as stream:
        writer.write_delimited(frames, stream)


def _write_gzip(writer: FrameWriter, frames: Iterator[pl.DataFrame], path: Path) -> None:
    with tempfile.TemporaryFile() as spool, path.open("wb") as stream:
        writer.write_delimited(frames, spool)
        spool.seek(0)
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=stream, mtime=0) as compressed:
            shutil.copyfileobj(spool, compressed)


def _write_parquet(_: FrameWriter, frames: Iterator[pl.DataFrame], path: Path) -> None:
    """Run the sink on another thread, because only the calling thread can handle signals."""
    first_frame = next(frames)
    queue: Queue[pl.DataFrame] = Queue(maxsize=1)

    def iter_queued_frames(*_: object) -> Iterator[pl.DataFrame]:
        with suppress(ShutDown):
            while True:
                yield queue.get()

    def run_sink() -> None:
        try:
            register_io_source(iter_queued_frames, schema=first_frame.schema).sink_parquet(path)
        finally:
            queue.shutdown()

    with ThreadPoolExecutor(1) as executor:
        try:
            sink = executor.submit(run_sink)
            with suppress(ShutDown):  # The sink has failed, and its error is raised below.
                for frame in chain([first_frame], frames):
                    if frame.schema != first_frame.schema:
                        raise InputError(
                            "A kept column has different data types in different input files. "
                            "Write CSV, or use the same type in every file."
                        )
                    queue.put(frame)
        finally:
            queue.shutdown()
        sink.result()


def _write_xlsx(_: FrameWriter, frames: Iterator[pl.DataFrame], path: Path) -> None:
    # XlsxWriter removes its temporary files only if it succeeds.
    with tempfile.TemporaryDirectory(prefix="costbound-") as directory:
        # The archive is built in memory: a ZipFile whose write fails raises again when collected.
        archive = io.BytesIO()
        workbook = Workbook(archive, {"constant_memory": True, "tmpdir": directory})
        sheet = workbook.add_worksheet("decisions")
        try:
            _write_sheet(sheet, frames)
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # The OSError that it wraps.
        except FileSizeError:
            raise InputError(
                "The output exceeds the size limit of an xlsx file. Write .csv or .parquet instead."
            ) from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()
    path.write_bytes(archive.getbuffer())


def _write_sheet(sheet: Worksheet, frames: Iterator[pl.DataFrame]) -> None:
    first_frame = next(frames)
    sheet.freeze_panes(1, 0)
    limits.check_size("columns for a sheet", first_frame.width, _MAX_SHEET_COLUMNS)
    header = tuple(first_frame.columns)
    data_rows = (row for frame in chain([first_frame], frames) for row in frame.iter_rows())
    for row_index, row in enumerate(chain([header], data_rows)):
        if row_index >= limits.SHEET_ROWS:
            raise InputError(
                f"The output exceeds the xlsx limit of {limits.SHEET_ROWS:,} rows. Write .csv "
                "or .parquet instead."
            )
        for column_index, cell in enumerate(row):
            if cell is not None:
                _write_cell(sheet, row_index, column_index, cell)


def _write_cell(sheet: Worksheet, row_index: int, column_index: int, cell: object) -> None:
    is_finite_float = type(cell) is float and math.isfinite(cell)
    is_exact_integer = type(cell) is int and abs(cell) < _SHEET_INTEGER_LIMIT
    if is_finite_float or is_exact_integer:
        sheet.write_number(row_index, column_index, cell)
        return
    text = str(cell)
    if len(text) > _MAX_CELL_CHARACTERS:
        raise InputError(
            f"Row {row_index} has a cell that exceeds the xlsx limit of {_MAX_CELL_CHARACTERS:,} "
            "characters. Write .csv or .parquet instead."
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # write_string would emit this text as unescaped XML.
        sheet.write_rich_string(row_index, column_index, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row_index, column_index, text)


type _FormatWriter = Callable[[FrameWriter, Iterator[pl.DataFrame], Path], None]

_WRITERS_BY_SUFFIX: frozendict[str, _FormatWriter] = frozendict(
    {
        **dict.fromkeys(("", ".csv", ".tsv", ".txt"), _write_csv),
        ".gz": _write_gzip,
        ".parquet": _write_parquet,
        ".xlsx": _write_xlsx,
    }
)
