"""Small delimited files with the same header, whose data rows are parsed as one block."""

import csv
from collections.abc import Sequence

import numpy as np
import polars as pl

from costbound.core.errors import InputError
from costbound.data.files.delimited import DelimitedTable
from costbound.data.files.file_groups import MAX_FILE_BYTES, FileGroup
from costbound.data.files.header import TYPE_SAMPLE_ROWS
from costbound.data.files.irregular_csv import IrregularBlockParser
from costbound.data.files.missing_header import is_data_row
from costbound.data.files.regular_csv import RegularBlockParser
from costbound.data.files.streams import iter_line_blocks
from costbound.data.files.table import FileSource, RawChunk
from costbound.maths.arrays import IntArray


class DelimitedGroup(FileGroup):
    def __init__(self, template: DelimitedTable) -> None:
        super().__init__(template)
        head = template.head
        self.separator, self.is_padded = head.separator, head.is_padded
        self.header_line_count = head.header_line_count
        self.header_bytes = head.header_bytes
        self.sample_rows = head.data_rows[:TYPE_SAMPLE_ROWS]

    def measure_file(self, source: FileSource) -> int | None:
        content = _try_read_small_file(source)
        if not content or not content.startswith(self.header_bytes):
            return None
        return len(content) if self.has_header or self._starts_with_data(content, source) else None

    def _starts_with_data(self, content: bytes, source: FileSource) -> bool:
        first_line = content.partition(b"\n")[0].splitlines()[:1]
        row = next(csv.reader(map(bytes.decode, first_line), delimiter=self.separator), [])
        if source.classes is None or len(row) != len(self.columns):
            return False
        return is_data_row(row, self.sample_rows[:2], source.classes)

    def try_read_together(self, numbers: Sequence[int], values: Sequence[int]) -> RawChunk | None:
        if numbers and self.detect_decimal_separator(numbers) != ".":
            return None
        contents = [_try_read_small_file(source) for source in self.sources]
        bodies = [content[len(self.header_bytes) :] for content in contents if content]
        if len(bodies) < len(contents):
            return None
        line_counts = np.array([len(body.splitlines()) for body in bodies])
        selected = sorted({*numbers, *values})
        parsed = self._try_parse_block(b"".join(bodies), selected, set(numbers) - set(values))
        if parsed is None:
            return None
        frame, line_indices = parsed
        line_ends = line_counts.cumsum()
        first_lines = (line_ends - line_counts)[line_counts > 0]
        if not np.isin(first_lines, line_indices).all():
            return None  # A quote may be open at the end of a file.

        series_by_index = dict(zip(selected, frame.get_columns(), strict=False))
        # A formatted number depends on its own file's decimal separator.
        floats = [series_by_index[index].cast(pl.Float64, strict=False) for index in numbers]
        if any(column.has_nulls() for column in floats):
            return None
        row_counts = np.diff(np.searchsorted(line_indices, line_ends), prepend=0).tolist()
        locate_line = self.make_locator("line", line_counts.tolist(), self.header_line_count + 1)
        chunk = self.make_chunk(
            series_by_index, (), values, row_counts, lambda row: locate_line(int(line_indices[row]))
        )
        return chunk._replace(numbers=floats)

    def _try_parse_block(
        self, block: bytes, selected: list[int], float_columns: set[int]
    ) -> tuple[pl.DataFrame, IntArray] | None:
        """Return the selected columns, and the index of the line on which each row starts."""
        width = len(self.columns)
        regular = RegularBlockParser(self.separator, width, selected, float_columns)
        if not self.is_padded and (frame := regular.try_parse_block(block)) is not None:
            return frame, np.arange(frame.height)
        irregular = IrregularBlockParser(self.name, self.separator, self.is_padded, width, selected)
        try:
            parsed = irregular.parse_block(block, 1)
        except InputError:
            return None
        if parsed.open_record or parsed.first_empty_line:
            return None
        return parsed.frame, np.array(parsed.line_numbers, dtype=np.int64) - 1


def _try_read_small_file(source: FileSource) -> bytes | None:
    """Return the file as UTF-8, or None if it is large or is not text."""
    content = b""
    try:
        for block in iter_line_blocks(source):
            content += block
            if len(content) > MAX_FILE_BYTES:
                return None
    except InputError:
        return None
    return content
