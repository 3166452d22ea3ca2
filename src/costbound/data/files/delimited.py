"""CSV, TSV and other delimited text.

The csv module inspects the head of the file to find the dialect and the header. polars parses
the data rows.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import NamedTuple

import polars as pl

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.threads import map_in_threads
from costbound.data.files.dialect import detect_padding, detect_separator
from costbound.data.files.header import find_header, get_trimmed_width
from costbound.data.files.irregular_csv import IrregularBlockParser
from costbound.data.files.regular_csv import RegularBlockParser
from costbound.data.files.streams import check_line_length, iter_line_blocks, read_head_lines
from costbound.data.files.table import HEAD_ROWS, FileSource, RawChunk, Table, make_locator

# What psql and sqlcmd print below the header, and after the last row.
_RULE_LINE = re.compile(r"[-+|,; \t]*?---[-+|,;\s]*+")
_ROW_COUNT_FOOTER = re.compile(rb"[\r\n]\((\d{1,18}) rows?(?: affected)?\)\s*\Z")
_MAX_FOOTER_BYTES = 200


class _Head(NamedTuple):
    """What the first lines of a file determine."""

    separator: str
    # Whether spaces may precede an opening quote, as in `"a", "b"`.
    is_padded: bool
    column_names: list[str]
    has_header: bool
    # The lines up to and including the header.
    header_line_count: int
    header_bytes: bytes
    data_rows: list[list[str]]


class DelimitedTable(Table):
    transient_attributes = ("head",)

    def __init__(self, source: FileSource) -> None:
        self.source = source
        self.name = source.name
        self.columns = self.head.column_names
        self.has_header = self.head.has_header
        self.default_decimal_separator = "." if self.head.separator == "," else None

    @cached_property
    def head(self) -> _Head:
        return _inspect_head(self.source)

    def read_head(self, column: int) -> pl.Series:
        cells = [row[column] for row in self.head.data_rows if column < len(row)]
        return pl.Series(cells, dtype=pl.String)

    def iter_raw_chunks(self, numbers: Sequence[int], values: Sequence[int]) -> Iterator[RawChunk]:
        head, width = self.head, len(self.columns)
        selected = sorted({*numbers, *values})
        has_decimal_points = self.detect_decimal_separator(numbers) == "."
        float_columns = set(numbers) - set(values) if has_decimal_points else set()
        regular = RegularBlockParser(head.separator, width, selected, float_columns)
        irregular = IrregularBlockParser(self.name, head.separator, head.is_padded, width, selected)

        def try_fast_path(block: bytes) -> tuple[bytes, pl.DataFrame | None]:
            return block, None if head.is_padded else regular.try_parse_block(block)

        next_line = head.header_line_count + 1
        open_record = b""
        first_empty_line = None
        row_count = 0
        footer_counts: list[int] = []
        for block, frame in map_in_threads(try_fast_path, self._iter_data_blocks(footer_counts)):
            line_numbers: Sequence[int]
            if frame is not None and not open_record:
                line_numbers = range(next_line, next_line + frame.height)
                next_line += frame.height
            else:
                parsed = irregular.parse_block(open_record + block, next_line)
                frame, line_numbers = parsed.frame, parsed.line_numbers
                next_line, open_record = parsed.next_line, parsed.open_record
                first_empty_line = first_empty_line or parsed.first_empty_line
                location = f"{self.name}, from an open quote on line {next_line},"
                check_line_length(location, open_record)
            if first_empty_line and line_numbers and line_numbers[-1] > first_empty_line:
                self.check_empty_row(f"{self.name}, line {first_empty_line}", numbers, values)
            row_count += frame.height
            series_by_index = dict(zip(selected, frame.get_columns(), strict=False))
            yield RawChunk(
                [series_by_index[index] for index in numbers],
                [series_by_index[index] for index in values],
                make_locator(self.name, "line", line_numbers),
            )
        if open_record:
            raise InputError(
                f"{self.name}, line {next_line}: a quote is never closed. Close or remove it."
            )
        if footer_counts and footer_counts != [row_count]:
            raise InputError(
                f"The footer of {self.name} counts {footer_counts[0]:,} rows, but the file has "
                f"{row_count:,}. Export it again; or, if it was edited, delete the footer."
            )

    def _iter_data_blocks(self, footer_counts: list[int]) -> Iterator[bytes]:
        """Yield the blocks below the header. A footer's row count is added to `footer_counts`."""
        bytes_to_skip = len(self.head.header_bytes)
        blocks = chain(iter_line_blocks(self.source), [None])
        for block, next_block in pairwise(blocks):
            assert block is not None
            if next_block is None:
                block, footer_count = _split_footer(block)
                footer_counts += footer_count
            yield block[bytes_to_skip:]
            bytes_to_skip = max(bytes_to_skip - len(block), 0)


def _split_footer(block: bytes) -> tuple[bytes, list[int]]:
    """Return `block` without a last line such as "(40 rows)", and that line's count if any."""
    tail = b"\n" * (len(block) <= _MAX_FOOTER_BYTES) + block[-_MAX_FOOTER_BYTES:]
    footer = _ROW_COUNT_FOOTER.search(tail)
    if footer is None:
        return block, []
    return block[: len(block) - len(footer[0]) + 1], [int(footer[1])]


def _inspect_head(source: FileSource) -> _Head:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
    head_bytes, _ = _split_footer(b"".join(read_head_lines(source, has_quoted_lines=True)))
    encoded_lines = head_bytes.splitlines(keepends=True)
    lines = [line.decode() for line in encoded_lines]
    separator = detect_separator(lines)
    is_padded = detect_padding(lines, separator)

    reader = csv.reader(lines, delimiter=separator, skipinitialspace=is_padded)
    rows, last_line_numbers = [], []
    for row in islice(reader, HEAD_ROWS):
        rows.append(row)
        last_line_numbers.append(reader.line_num)

    # With commas, an extra cell may come from a thousands separator, so row names must be quoted.
    allow_row_names = separator != "," or all(line.startswith('"') for line in lines[1:])
    header = find_header(rows, source, allow_row_names=allow_row_names)
    header_line_count = last_line_numbers[header.row_index] if header.row_index >= 0 else 0
    data_rows = rows[header.row_index + 1 :]
    if header.is_present and data_rows and _RULE_LINE.fullmatch(lines[header_line_count]):
        header_line_count += 1
        data_rows = data_rows[1:]
    return _Head(
        separator=separator,
        is_padded=is_padded,
        column_names=header.column_names,
        has_header=header.is_present,
        header_line_count=header_line_count,
        header_bytes=b"".join(encoded_lines[:header_line_count]),
        data_rows=[row for row in data_rows if get_trimmed_width(row)],
    )
