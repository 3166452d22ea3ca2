"""Open the files of one input, combining consecutive small files that have the same columns."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from costbound.core.formatting import join_truncated
from costbound.data.files.columnar import ParquetTable
from costbound.data.files.delimited import DelimitedTable
from costbound.data.files.file_groups import FileGroup, ParquetGroup
from costbound.data.files.formats import open_table
from costbound.data.files.header import EmptyFileError
from costbound.data.files.path_columns import add_path_columns, parse_path_columns
from costbound.data.files.table import FileSource, Table
from costbound.data.files.text_group import DelimitedGroup


def open_parts(sources: Sequence[FileSource], add_note: Callable[[str], None]) -> list[Table]:
    """Return tables with the rows of `sources` in order. Empty text files are skipped."""
    empty_files: dict[str, EmptyFileError] = {}
    tables: list[Table] = []
    for _, run in groupby(sources, key=lambda source: list(parse_path_columns(source))):
        tables += _iter_tables(run, empty_files)
    if not tables:
        raise next(iter(empty_files.values()))
    if empty_files:
        add_note(f"Skipped, as empty: {join_truncated(list(empty_files))}.")
    if len(tables) > 1:
        # Columns are detected from the first table, which therefore needs rows.
        index = next((index for index, table in enumerate(tables) if _has_rows(table)), 0)
        tables.insert(0, tables.pop(index))
    return tables


def _iter_tables(
    sources: Iterator[FileSource], empty_files: dict[str, EmptyFileError]
) -> Iterator[Table]:
    source = next(sources, None)
    while source is not None:
        first, source = source, next(sources, None)
        try:
            table = open_table(first)
        except EmptyFileError as error:
            empty_files[first.name] = error
            continue
        group = None if source is None else _start_group(table, first)
        while group and source and group.try_add_file(source):
            source = next(sources, None)
        if group and len(group.sources) > 1:
            yield add_path_columns(group, group.sources)
        else:
            yield add_path_columns(table, [first])


def _start_group(table: Table, source: FileSource) -> FileGroup | None:
    """Return a group that holds only `source`, or None if the file must be read alone."""
    group: FileGroup
    if isinstance(table, ParquetTable):
        group = ParquetGroup(table)
    elif isinstance(table, DelimitedTable):
        group = DelimitedGroup(table)
    else:
        return None
    return group if _has_rows(table) and group.try_add_file(source) else None


def _has_rows(table: Table) -> bool:
    if table.row_count is not None:
        return table.row_count > 0
    return not table.read_head(0).is_empty()
