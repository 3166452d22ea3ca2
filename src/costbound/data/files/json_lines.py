"""JSON Lines: one flat object per line.

The json module collects the column names from the head of the file. polars parses the rows.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

import polars as pl

from costbound.core.errors import InputError
from costbound.data.files.columnar import POLARS_ERRORS
from costbound.data.files.header import EmptyFileError
from costbound.data.files.streams import iter_line_blocks, read_head_lines
from costbound.data.files.table import FileSource, RawChunk, Table, make_locator

type _Schema = dict[str, type[pl.DataType]]

# Python's json module writes these literals, which are not valid JSON.
_NON_FINITE_REPLACEMENTS = frozendict(
    {b"NaN": b'"nan"', b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}
)
# Strings are matched too, so that their content is skipped.
_STRING_OR_NON_FINITE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|NaN|-?Infinity')
SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")


class JsonLinesTable(Table):
    def __init__(self, source: FileSource) -> None:
        self.source = source
        self.name = source.name
        lines = [line.rstrip(b"\r\n") for line in read_head_lines(source)]
        self.columns = self._collect_keys(lines)
        if not self.columns:
            raise EmptyFileError(
                f"{self.name} is empty. Provide a file with one JSON object per line."
            )
        self.head = self._parse_lines(lines, 1, dict.fromkeys(self.columns, pl.String))

    def read_head(self, column: int) -> pl.Series:
        return self.head.to_series(column).alias("")

    def iter_raw_chunks(self, numbers: Sequence[int], values: Sequence[int]) -> Iterator[RawChunk]:
        schema: _Schema = {self.columns[index]: pl.Float64 for index in numbers}
        schema |= {self.columns[index]: pl.String for index in values}
        first_line = 1
        for block in iter_line_blocks(self.source):
            lines = block.splitlines()
            frame = self._parse_lines(lines, first_line, schema)
            line_numbers: Sequence[int] = range(first_line, first_line + len(lines))
            if frame.height != len(lines):
                numbered_lines = enumerate(lines, first_line)
                line_numbers = [number for number, line in numbered_lines if line.strip()]
            if SURROGATE_ESCAPE.search(block):
                self._check_surrogates(lines, first_line, [self.columns[i] for i in values])
            # Series methods would treat a name such as "^a$" as a pattern.
            yield RawChunk(
                [frame[self.columns[index]].alias("") for index in numbers],
                [frame[self.columns[index]].alias("") for index in values],
                make_locator(self.name, "line", line_numbers),
            )
            first_line += len(lines)

    def _check_surrogates(self, lines: list[bytes], first_line: int, keys: list[str]) -> None:
        """Reject a lone surrogate under `keys`: polars reads every one as the same character."""
        for line_number, line in enumerate(lines, first_line):
            if not keys or not SURROGATE_ESCAPE.search(line):
                continue
            try:
                record = json.loads(line)
                json.dumps([record.get(key) for key in keys], ensure_ascii=False).encode()
            except UnicodeEncodeError:
                raise InputError(
                    f"{self.name}, line {line_number}: a string contains a lone surrogate, which "
                    "is not a character. Correct the text."
                ) from None
            except ValueError, RecursionError, AttributeError:
                raise self._make_invalid_line_error(line_number) from None

    def _collect_keys(self, head_lines: list[bytes]) -> list[str]:
        """Return the distinct keys in order of first occurrence."""
        merged: dict[str, object] = {}
        for line_number, line in enumerate(head_lines, 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
                "".join(record).encode()  # polars rejects a key with a lone surrogate.
            except ValueError, TypeError, RecursionError:
                record = None
            if not isinstance(record, dict):
                raise self._make_invalid_line_error(line_number)
            merged |= record
        if len(head_lines) == 1 and _is_pandas_document(merged):
            raise InputError(
                f"{self.name} holds a whole data frame in one JSON object. Save it with "
                "to_json(orient='records'), or as Parquet."
            )
        return list(merged)

    def _parse_lines(self, lines: list[bytes], first_line: int, schema: _Schema) -> pl.DataFrame:
        """Parse with `schema`, or as strings if a number is quoted or not finite."""
        frame = _try_read_ndjson(lines, schema)
        if frame is not None:
            return frame
        lines = [quote_non_finite_literals(line) for line in lines]
        string_schema: _Schema = dict.fromkeys(schema, pl.String)
        frame = _try_read_ndjson(lines, string_schema)
        if frame is None:
            invalid_index = _find_first_invalid_line(lines, string_schema)
            raise self._make_invalid_line_error(first_line + invalid_index)
        return frame

    def _make_invalid_line_error(self, line_number: int) -> InputError:
        return InputError(
            f"{self.name}, line {line_number}: the line is not one valid JSON object. Correct it, "
            "or move the file if it is not data."
        )


def _is_pandas_document(record: dict[str, object]) -> bool:
    """Recognize the orientations "split", "table", "columns" and "index"."""
    if record.keys() >= {"columns", "data"} or record.keys() == {"schema", "data"}:
        return True
    key_lists = [tuple(value) if isinstance(value, dict) else () for value in record.values()]
    return len(set(key_lists)) == 1 and bool(key_lists[0]) and "values" not in key_lists[0]


def _try_read_ndjson(lines: list[bytes], schema: _Schema) -> pl.DataFrame | None:
    content = b"\n".join(line for line in lines if line.strip())
    if not content:
        return pl.DataFrame(schema=schema)
    try:
        return pl.read_ndjson(content, schema=schema)
    except (*POLARS_ERRORS, OSError):  # OSError: text that starts like a zlib stream.
        return None


def quote_non_finite_literals(line: bytes) -> bytes:
    if b"NaN" not in line and b"Infinity" not in line:
        return line
    return _STRING_OR_NON_FINITE.sub(
        lambda match: _NON_FINITE_REPLACEMENTS.get(match[0], match[0]), line
    )


def _find_first_invalid_line(lines: list[bytes], schema: _Schema) -> int:
    """Bisect for the index of the first line that polars rejects: its errors name no line."""

    def is_prefix_invalid(last_index: int) -> bool:
        return _try_read_ndjson(lines[: last_index + 1], schema) is None

    return bisect_left(range(len(lines)), True, key=is_prefix_invalid)
