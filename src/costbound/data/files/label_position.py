"""Pair the labels in a second file with the predictions by row position."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise

import polars as pl

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.data.files.label_join import LabelledTable
from costbound.data.files.sources import Files
from costbound.data.files.table import Table


def pair_labels_by_position(tables: list[Table], files: Files, label: str) -> list[Table]:
    """Append the column `label` of `files.labels`, which must have one row per prediction."""
    label_files = Files(files.labels or "", encoding=files.encoding)
    _check_file_order(files)
    _check_file_order(label_files)
    labels = pl.concat([pl.Series(dtype=pl.Categorical), *_iter_labels(label_files, label)])
    row_counts = [_count_rows(table) for table in tables]
    if sum(row_counts) != len(labels):
        raise InputError(
            f"{label_files.input_files[0].name} has {len(labels):,} labels, but there are "
            f"{sum(row_counts):,} predictions. Pairing by position requires one label per "
            "prediction, and empty lines are not counted. If both files have a key, set `on`.",
            parameters=("on",),
        )
    paired: list[Table] = []
    offset = 0
    for table, row_count in zip(tables, row_counts, strict=True):
        paired.append(LabelledTable(table, label, labels.slice(offset, row_count)))
        offset += row_count
    for note in label_files.notes:
        files.add_note(note)
    files.add_note("The labels are paired with the predictions by position, which is not verified.")
    return paired


def _iter_labels(files: Files, label: str) -> Iterator[pl.Series]:
    tables = files.open_tables([label])
    is_bare = all(len(table.columns) == 1 and label not in table.lookup for table in tables)
    if is_bare:  # A header would add a row, which the caller rejects.
        tables = files.open_tables(is_headerless=True)
        files.add_note(
            f"{tables[0].name} has no column {format_value(label)}, so every row is a label."
        )
    for table in tables:
        for chunk in table.iter_chunks([], [0 if is_bare else table.get_column_index(label)]):
            if chunk.values[0].dtype.is_nested():
                raise InputError(f"{chunk.locate(0)}: the label is not one value. Correct it.")
            yield chunk.values[0].alias("").cast(pl.String).cast(pl.Categorical)


def _count_rows(table: Table) -> int:
    if table.row_count is not None:
        return table.row_count
    return sum(chunk.row_count for chunk in table.iter_raw_chunks([], range(len(table.columns))))


def _check_file_order(files: Files) -> None:
    """Reject files whose sorted order differs from their listed order or their numeric order."""
    paths = [] if isinstance(files.paths, str | os.PathLike) else files.paths
    listed = [os.fspath(path) for path in paths]
    numbered = sorted((file.name for file in files.input_files), key=_make_numeric_key)
    for first, second in (*pairwise(listed), *pairwise(numbered)):
        if second < first:
            raise InputError(
                f"Files are read in the sorted order of their names, so {format_value(second)} "
                f"precedes {format_value(first)}, and pairing by position is ambiguous. Rename "
                "them with zero-padded numbers, or join on a key with `on`.",
                parameters=("on",),
            )


def _make_numeric_key(name: str) -> str:
    return re.sub(r"\d+", lambda match: match[0].zfill(20), name)
