"""Join labels from a second file on a key column."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from costbound.core.errors import InputError, make_missing_label_error
from costbound.core.formatting import format_value
from costbound.core.names import normalize_name
from costbound.data.files.keys import hash_keys
from costbound.data.files.sources import Files
from costbound.data.files.table import HEAD_ROWS, RawChunk, Table, TableChunk
from costbound.maths.arrays import BoolArray, IntArray


class LabelledTable(Table):
    """A table with an appended label column, which is held in memory."""

    def __init__(self, table: Table, label_column: str, labels: pl.Series) -> None:
        self.table = table
        self.labels = labels
        self.label_index = len(table.columns)
        self.name = table.name
        self.row_count = len(labels)
        self.has_positional_columns = table.has_positional_columns
        self.has_header = table.has_header
        self.column_pattern = table.column_pattern
        # The joined column shadows any existing column with the same name.
        shadowed = normalize_name(label_column)
        self.columns = ["" if normalize_name(name) == shadowed else name for name in table.columns]
        self.columns.append(label_column)

    def read_head(self, column: int) -> pl.Series:
        if column == self.label_index:
            return self.labels.head(HEAD_ROWS)
        return self.table.read_head(column)

    def detect_decimal_separator(self, columns: Sequence[int]) -> str | None:
        return self.table.detect_decimal_separator(self._exclude_label(columns))

    def iter_raw_chunks(self, numbers: Sequence[int], values: Sequence[int]) -> Iterator[RawChunk]:
        offset = 0
        file_numbers, file_values = self._exclude_label(numbers), self._exclude_label(values)
        if not file_numbers and not file_values:
            file_values = [0]  # Only for the row count.
        for chunk in self.table.iter_raw_chunks(file_numbers, file_values):
            labels = self.labels.slice(offset, chunk.row_count)
            offset += len(labels)
            columns = iter(chunk.numbers + chunk.values)
            yield chunk._replace(
                numbers=[labels if i == self.label_index else next(columns) for i in numbers],
                values=[labels if i == self.label_index else next(columns) for i in values],
            )

    def _exclude_label(self, columns: Sequence[int]) -> list[int]:
        return [index for index in columns if index != self.label_index]


class _LabelIndex(NamedTuple):
    """The rows of the label file, sorted by key hash."""

    file_name: str
    key_hashes: IntArray
    labels: pl.Series


class _KeyMatches(NamedTuple):
    # For each row of a chunk, the index of its key in `_LabelIndex`.
    indices: IntArray
    is_found: BoolArray
    # The hashes of the keys that occur twice in the chunk, or also in an earlier chunk.
    duplicate_hashes: IntArray


def join_labels(
    tables: list[Table], files: Files, label: str, *, allows_missing: bool
) -> list[Table]:
    """Append the column `label` of `files.labels` to each table.

    Unless `allows_missing`, every key in `tables` must occur in the label file. A key that has a
    label must be unique on both sides.
    """
    key_column = str(files.on)
    label_files = Files(files.labels or "", encoding=files.encoding)
    index = _build_label_index(label_files.open_tables([key_column, label]), key_column, label)
    is_matched = np.zeros(len(index.key_hashes), dtype=bool)
    joined: list[Table] = []
    for table in tables:
        label_chunks = [index.labels.clear()]
        for chunk in table.iter_chunks([], [table.get_column_index(key_column)]):
            matches = _match_keys(chunk, index, is_matched, allows_missing=allows_missing)
            _check_no_duplicates(tables, key_column, matches.duplicate_hashes)
            is_matched[matches.indices[matches.is_found]] = True
            indices = pl.Series(matches.indices).scatter(np.flatnonzero(~matches.is_found), None)
            label_chunks.append(index.labels.gather(indices))
        joined.append(LabelledTable(table, label, pl.concat(label_chunks)))
    if not is_matched.any() and any(table.row_count for table in joined):
        raise InputError(
            f"No key in {index.file_name} occurs in {tables[0].name}. Check that "
            f"{format_value(key_column)} holds the same keys in both files."
        )
    if unmatched_count := len(is_matched) - np.count_nonzero(is_matched):
        files.add_note(
            f"{unmatched_count:,} keys in {index.file_name} have no prediction, and are not used."
        )
    for note in label_files.notes:
        files.add_note(note)
    return joined


def _build_label_index(tables: list[Table], key_column: str, label_column: str) -> _LabelIndex:
    hash_chunks, label_chunks = [], []
    for table in tables:
        columns = [table.get_column_index(key_column), table.get_column_index(label_column)]
        for chunk in table.iter_chunks([], columns):
            keys, labels = chunk.values
            hash_chunks.append(hash_keys(keys, "key", chunk.locate))
            label_chunks.append(labels.cast(pl.String).cast(pl.Categorical))
    if not hash_chunks:
        raise InputError(f"{tables[0].name} has no rows. Provide a label for each key.")
    key_hashes = np.concatenate(hash_chunks)
    # Freeing the chunks and sorting in place lower the peak memory.
    hash_chunks.clear()
    order = np.argsort(key_hashes)
    key_hashes.sort()
    equals_previous = key_hashes[1:] == key_hashes[:-1]
    _check_no_duplicates(tables, key_column, key_hashes[1:][equals_previous])
    sorted_labels = pl.concat(label_chunks, rechunk=True).gather(order)
    return _LabelIndex(tables[0].name, key_hashes, sorted_labels)


def _match_keys(
    chunk: TableChunk, index: _LabelIndex, is_matched: BoolArray, *, allows_missing: bool
) -> _KeyMatches:
    """Look up each key of `chunk`, and unless `allows_missing` raise for the first absent one."""
    keys = chunk.values[0]
    key_hashes = hash_keys(keys, "key", chunk.locate)
    order = np.argsort(key_hashes)  # Searching in sorted order has better cache locality.
    sorted_indices = np.searchsorted(index.key_hashes, key_hashes[order])
    indices = np.empty_like(order)
    indices[order] = sorted_indices.clip(max=len(index.key_hashes) - 1)
    is_found = index.key_hashes[indices] == key_hashes
    if not (allows_missing or is_found.all()):
        row = int(is_found.argmin())
        raise make_missing_label_error(
            f"{chunk.locate(row)}: the key {format_value(keys[row])} is missing from "
            f"{index.file_name}."
        )
    found_hashes = key_hashes[order[is_found[order]]]
    repeated_hashes = found_hashes[1:][found_hashes[1:] == found_hashes[:-1]]
    duplicate_hashes = np.append(repeated_hashes, key_hashes[is_found & is_matched[indices]])
    return _KeyMatches(indices, is_found, duplicate_hashes)


def _check_no_duplicates(tables: list[Table], key_column: str, duplicate_hashes: IntArray) -> None:
    """If there is a duplicate key, reread `tables` to report its first two locations."""
    if not len(duplicate_hashes):
        return
    occurrences = _iter_key_occurrences(tables, key_column, duplicate_hashes[0])
    first_location, key = next(occurrences)
    second_location, _ = next(occurrences)
    raise InputError(
        f"{second_location}: the key {format_value(key)} is repeated from {first_location}. "
        "Correct the key, or delete the row if it is a copy."
    )


def _iter_key_occurrences(
    tables: list[Table], key_column: str, key_hash: np.uint64
) -> Iterator[tuple[str, object]]:
    """Yield the location and the key of each row whose key has `key_hash`."""
    for table in tables:
        for chunk in table.iter_chunks([], [table.get_column_index(key_column)]):
            keys = chunk.values[0]
            for row in np.flatnonzero(hash_keys(keys, "key", chunk.locate) == key_hash).tolist():
                yield chunk.locate(row), keys[row]
