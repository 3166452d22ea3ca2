"""The fast path for delimited text: blocks in which every line is one complete row."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

_LINE_FEED, _CARRIAGE_RETURN = b"\n\r"


class _BlockShape(NamedTuple):
    row_count: int
    column_count: int


@dataclass(frozen=True)
class RegularBlockParser:
    separator: str
    # The number of columns in the header.
    width: int
    # The indices of the columns to return, in ascending order.
    selected: list[int]
    float_columns: set[int]

    def try_parse_block(self, block: bytes) -> pl.DataFrame | None:
        """Return a frame that starts with the selected columns, or None if `block` is irregular."""
        separator = self.separator.encode()
        # Counting separators is faster than scanning, but a short row can offset a long one. The
        # short row has a null in the last column, so counting suffices if that column is read.
        counted_shape = None
        if self.width - 1 in self.selected:
            counted_shape = _count_unquoted_block_shape(block, separator, self.width)
        shape = counted_shape or _scan_quoted_block_shape(block, separator)
        if shape is None or shape.column_count < self.width:
            return None

        frame = self._try_read_csv(block, shape.column_count)
        if frame is None or frame.height != shape.row_count:
            return None
        columns = frame.get_columns()
        may_have_short_row = counted_shape is not None and columns[-1].has_nulls()
        if may_have_short_row and _scan_quoted_block_shape(block, separator) is None:
            return None
        extra_columns = columns[len(self.selected) :]
        has_extra_cells = any(column.null_count() < frame.height for column in extra_columns)
        return None if has_extra_cells or _has_blank_row(columns) else frame

    def _try_read_csv(self, block: bytes, column_count: int) -> pl.DataFrame | None:
        """Read the selected columns, and any beyond the header's width."""
        schema = {
            str(index): pl.Float64 if index in self.float_columns else pl.String
            for index in range(column_count)
        }
        try:
            return pl.read_csv(
                block,
                has_header=False,
                separator=self.separator,
                schema=schema,
                columns=[*self.selected, *range(self.width, column_count)],
            )
        except pl.exceptions.PolarsError, OSError:  # OSError: text that starts like a zlib stream.
            return None


def _count_unquoted_block_shape(block: bytes, separator: bytes, width: int) -> _BlockShape | None:
    """Return the shape if `block` has no quotes and a mean of `width` cells per line."""
    if b'"' in block:
        return None
    codes = np.frombuffer(block, np.uint8)
    row_count = int(np.count_nonzero(codes == _LINE_FEED))
    separator_count = int(np.count_nonzero(codes == ord(separator)))
    if not row_count or separator_count != row_count * (width - 1):
        return None
    if b"\r" in block:
        is_lone_carriage_return = (codes[:-1] == _CARRIAGE_RETURN) > (codes[1:] == _LINE_FEED)
        if codes[-1] == _CARRIAGE_RETURN or is_lone_carriage_return.any():
            return None
    return _BlockShape(row_count, width)


def _scan_quoted_block_shape(block: bytes, separator: bytes) -> _BlockShape | None:
    """Return the shape if every line has the same number of separators outside quotes."""
    content_bytes = bytes(set(range(256)) - set(separator + b'\r\n"'))
    delimiters = block.translate(None, delete=content_bytes)
    if b'"' in delimiters:
        segments = delimiters.replace(b'""', b"").split(b'"')
        has_open_quote = len(segments) % 2 == 0
        has_quoted_line_break = bool(b"".join(segments[1::2]).strip(separator))
        if has_open_quote or has_quoted_line_break:
            return None
        delimiters = b"".join(segments[::2])
    first_line = delimiters[: delimiters.find(b"\n") + 1]
    if not first_line or b"\r" in first_line[:-2]:
        return None
    row_count = len(delimiters) // len(first_line)
    if delimiters != first_line * row_count:
        return None
    return _BlockShape(row_count, first_line.count(separator) + 1)


def _has_blank_row(columns: list[pl.Series]) -> bool:
    """Return whether some row is blank in all of `columns`."""
    if any(column.dtype != pl.String and not column.has_nulls() for column in columns):
        return False
    is_blank_row = pl.Series([True])
    for column in columns:
        is_blank = column.str.strip_chars() == "" if column.dtype == pl.String else column.is_null()
        is_blank_row = is_blank_row & is_blank.fill_null(True)
        if not is_blank_row.any():
            return False
    return True
