"""A JSON array whose items are the rows: records, lists of numbers, or label and score lists."""

import json
import re
from pathlib import Path

import polars as pl

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.filesystem import translate_read_errors
from costbound.core.formatting import format_value, summarize_error
from costbound.data.files.columnar import POLARS_ERRORS, InMemoryFile
from costbound.data.files.header import EmptyFileError, generate_column_names
from costbound.data.files.json_lines import SURROGATE_ESCAPE, quote_non_finite_literals
from costbound.data.files.streams import iter_text_blocks
from costbound.data.files.table import FileSource, make_locator
from costbound.data.files.vectors import detect_vector_column, split_vectors

# Inside one JSON value, a comma always separates two arrays.
_ARRAY_PER_LINE = re.compile(rb"\][ \t\r]*+\n\s*+\[")
_LABEL_SCORE_LIST = re.compile(rb'\s*\[\s*\{\s*"label"[^{}]{1,500}"score"[^{},]{1,50}\}')


class JsonArrayTable(InMemoryFile):
    def __init__(self, source: FileSource) -> None:
        self.source = source
        super().__init__(source)

    def load_frame(self) -> pl.DataFrame:
        rows = self._parse_items()
        if rows.is_empty():
            raise EmptyFileError(f"{self.name} is an empty array. Provide one item per row.")
        if isinstance(rows.dtype, pl.Struct) and rows.dtype.fields:
            return rows.struct.unnest()
        if not rows.dtype.is_nested():
            self.has_header = False
            return rows.to_frame(generate_column_names(1)[0])
        vector = detect_vector_column("each item", rows)
        if vector is None:
            raise InputError(
                f"{self.name} is not a table. Write an array of records, of lists of numbers, or "
                'of lists of {"label": ..., "score": ...}.'
            )
        matrix = split_vectors(
            vector, rows, make_locator(self.name, "row", range(1, len(rows) + 1))
        )
        self.has_header = vector.labels is not None
        names = vector.labels or generate_column_names(vector.length)
        return pl.DataFrame(dict(zip(names, matrix, strict=True)))

    def _parse_items(self) -> pl.Series:
        content = self._read_content()
        self._check_surrogates(content)
        try:
            # Under a key, polars accepts items of any type, and not only records.
            document = b'{"rows":%b}' % quote_non_finite_literals(content)
            frame = pl.read_json(document, infer_schema_length=None)
        except POLARS_ERRORS as error:
            with translate_read_errors(self.name, ValueError, RecursionError):
                json.loads(content)  # Its message gives the line and the column.
            raise InputError(
                f"The items of {self.name} do not form a table ({summarize_error(error)}). Give "
                "every item the same structure."
            ) from None
        rows: pl.Series = frame.to_series()[0]
        return rows.alias("")

    def _read_content(self) -> bytes:
        blocks, byte_count = [], 0
        for block in iter_text_blocks(self.source):
            byte_count += len(block)
            limits.check_size(f"or more bytes in {self.name}", byte_count, limits.JSON_BYTES)
            blocks.append(block)
        content, separator_count = _ARRAY_PER_LINE.subn(b"],\n[", b"".join(blocks))
        is_json_lines = not {".jsonl", ".ndjson"}.isdisjoint(Path(self.name.lower()).suffixes)
        is_one_row = is_json_lines and _LABEL_SCORE_LIST.match(content)
        return b"[%b]" % content if separator_count or is_one_row else content

    def _check_surrogates(self, content: bytes) -> None:
        """polars reads every lone surrogate as the same character, which would merge keys."""
        if not SURROGATE_ESCAPE.search(content):
            return
        with translate_read_errors(self.name, ValueError, RecursionError):
            text = json.dumps(json.loads(content), ensure_ascii=False)
        if surrogate := re.search(r"[\ud800-\udfff]", text):
            raise InputError(
                f"{self.name} contains the lone surrogate {format_value(surrogate[0])}, which is "
                "not a character. Correct the text."
            )
