"""The general path for delimited text: normalize a block to RFC 4180, then parse it with polars.

polars reports no line numbers, fills short rows with nulls, and rejects CR line terminators,
spaces before a quote and quotes in an unquoted cell. So this module finds the record boundaries,
validates each record's width and rewrites those forms first.

A record is the text of one row. It spans several lines if a quoted cell contains a line break.
"""

import re
from typing import NamedTuple

import polars as pl

from costbound.core.errors import InputError

# These two patterns are valid for both `re` and polars.
_LINE_TERMINATOR = r"\r\n|\r|\n"
_QUOTED_CELL = r'"[^"]*(?:""[^"]*)*"'


class ParsedBlock(NamedTuple):
    # The selected columns, as strings.
    frame: pl.DataFrame
    # The line on which each row of `frame` starts.
    line_numbers: list[int]
    # The line after the last complete record.
    next_line: int
    # A final record whose quoted cell continues in the next block.
    open_record: bytes
    # The first skipped row that has as many cells as the header, all of them blank.
    first_empty_line: int | None


class IrregularBlockParser:
    """Parses the `selected` columns of a table whose header has `width` columns."""

    def __init__(
        self, table_name: str, separator: str, is_padded: bool, width: int, selected: list[int]
    ) -> None:
        self.table_name = table_name
        self.separator = separator
        self.is_padded = is_padded
        self.width = width
        self.selected = selected
        self.separator_pattern = separator_pattern = rf"\x{ord(separator):02x}"
        # Possessive quantifiers keep `re` linear in time and constant in memory.
        padding = " *+" if is_padded else ""
        unclosed_cell = r'"[^"]*+(?:""[^"]*+)*+'
        cell = rf'{padding}(?:{unclosed_cell}"|(?!")[^{separator_pattern}\r\n]*+)'
        record = rf"{cell}(?:{separator_pattern}{cell})*+(?:{_LINE_TERMINATOR})"
        self.complete_record = re.compile(record)
        self.record_or_remainder = re.compile(rf"{record}|.+", re.DOTALL)
        self.open_record = re.compile(rf"(?:{cell}{separator_pattern})*+{padding}{unclosed_cell}")

    def parse_block(self, block: bytes, first_line: int) -> ParsedBlock:
        """Parse a block of complete lines that starts at a record boundary, on `first_line`."""
        texts = self.record_or_remainder.findall(block.decode())
        has_remainder = texts and not self.complete_record.fullmatch(texts[-1])
        remainder = texts.pop() if has_remainder else ""

        raw_records = pl.Series(texts, dtype=pl.String)
        line_counts = raw_records.str.count_matches(_LINE_TERMINATOR).cast(pl.Int64)
        next_line = first_line + int(line_counts.sum())
        normalized = self._normalize_records(raw_records)
        records = pl.DataFrame(
            {
                "text": normalized,
                "line": first_line + line_counts.cum_sum() - line_counts,
                "width": self._count_cells(normalized),
                "trimmed_width": self._count_cells(self._trim_blank_cells(normalized)),
            }
        )
        data_records = records.filter(pl.col("trimmed_width") > 0)
        empty_records = records.filter(trimmed_width=0, width=self.width)

        self._check_widths(data_records)
        if remainder and not self.open_record.fullmatch(remainder):
            raise InputError(
                f"{self.table_name}, line {next_line}: a quote is misplaced. Escape a quote "
                'inside a quoted cell as "".'
            )
        return ParsedBlock(
            frame=self._read_csv(data_records["text"]),
            line_numbers=data_records["line"].to_list(),
            next_line=next_line,
            open_record=remainder.encode(),
            first_empty_line=empty_records["line"][0] if empty_records.height else None,
        )

    def _normalize_records(self, records: pl.Series) -> pl.Series:
        """Remove terminators and padding, and quote each cell that contains a literal quote.

        A separator is also prepended, so that a pattern can match every cell by the separator
        before it.
        """
        separator = self.separator_pattern
        records = self.separator + records.str.strip_chars_end("\r\n")
        if self.is_padded:
            records = records.str.replace_all(f"({separator}) *({_QUOTED_CELL})?", "${1}${2}")
        is_valid = records.str.contains(f'^(?:{separator}(?:{_QUOTED_CELL}|[^{separator}"]*))*$')
        if is_valid.all():
            return records
        cell_pattern = re.compile(
            f'(?<={separator})(?:{_QUOTED_CELL}|[^{separator}"]*"[^{separator}]*)'
        )
        escaped = [cell_pattern.sub(_quote_cell, record) for record in records.filter(~is_valid)]
        return records.scatter((~is_valid).arg_true(), escaped)

    def _count_cells(self, records: pl.Series) -> pl.Series:
        return records.str.count_matches(f"{self.separator_pattern}(?:{_QUOTED_CELL})?")

    def _trim_blank_cells(self, records: pl.Series) -> pl.Series:
        return records.str.replace(rf'(?:{self.separator_pattern}(?:"\s*"|\s*))+$', "")

    def _check_widths(self, records: pl.DataFrame) -> None:
        """Reject the first record that is too short, or that has extra cells with content."""
        is_short = pl.col("width") < self.width
        is_long = pl.col("trimmed_width") > self.width
        cell_counts = pl.when(is_short).then("width").otherwise("trimmed_width")
        invalid = records.filter(is_short | is_long).select("line", cell_counts)
        if invalid.is_empty():
            return
        line, cell_count = invalid.row(0)
        actual = "is 1 cell" if cell_count == 1 else f"are {cell_count} cells"
        raise InputError(
            f"{self.table_name}, line {line}: there {actual}, but the header has {self.width}. "
            f"Correct the line; a cell that contains {self.separator!r} must be quoted."
        )

    def _read_csv(self, records: pl.Series) -> pl.DataFrame:
        # The prepended separator adds an empty first column. polars takes the column count from
        # the first line, and a record may have extra blank cells, so a blank row comes first.
        blank_row = self.separator * self.width
        content = f"{blank_row}\n{(records + '\n').str.join().item()}"
        frame = pl.read_csv(
            content.encode(),
            has_header=False,
            separator=self.separator,
            schema={str(index): pl.String for index in range(self.width + 1)},
            columns=[index + 1 for index in self.selected],
            truncate_ragged_lines=True,
        )
        return frame.slice(1)


def _quote_cell(match: re.Match[str]) -> str:
    cell = match[0]
    return cell if cell.startswith('"') else '"' + cell.replace('"', '""') + '"'
