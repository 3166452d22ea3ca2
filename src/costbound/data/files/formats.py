"""Choose the reader for a file. A new format is registered here."""

import re
import zipfile
from pathlib import Path

from costbound.core.errors import InputError
from costbound.core.filesystem import translate_read_errors
from costbound.data.files.columnar import (
    ArrowStreamTable,
    ArrowTable,
    NpyTable,
    NpzTable,
    ParquetTable,
)
from costbound.data.files.delimited import DelimitedTable
from costbound.data.files.json_array import JsonArrayTable
from costbound.data.files.json_lines import JsonLinesTable
from costbound.data.files.streams import ARCHIVE_ERRORS, iter_text_blocks
from costbound.data.files.table import FileSource, Table
from costbound.data.files.workbook import WorkbookTable

# The suffix selects the tables in a directory. A file's content determines its reader.
TABLE_SUFFIXES = frozenset(
    {
        *(".csv", ".tsv", ".tab", ".txt"),
        *(".gz", ".bz2", ".xz", ".zst", ".zstd"),
        *(".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc"),
        *(".json", ".jsonl", ".ndjson"),
        *(".xlsx", ".xlsm", ".npy", ".npz"),
    }
)
_SUFFIXES_REQUIRING_SIGNATURE = (".parquet", ".xlsx", ".npy", ".npz", ".arrow")
# Unlike a header such as "[id],[score]" or a title such as "[draft]".
_JSON_ARRAY_START = re.compile(rb'\[\s*(\{\s*["}]|\[|\]\s*$)')


def _open_zip_archive(source: FileSource) -> Table:
    with (
        translate_read_errors(source.name, *ARCHIVE_ERRORS),
        zipfile.ZipFile(source.path) as archive,
    ):
        entries = archive.namelist()
    if all(entry.endswith(".npy") for entry in entries):
        return NpzTable(source)
    if any(entry.startswith("xl/") for entry in entries):
        return WorkbookTable(source)
    raise InputError(
        f"{source.name} is a zip archive, but not xlsx or npz. Extract it, or save it as xlsx."
    )


_READERS_BY_SIGNATURE = frozendict(
    {
        b"PAR1": ParquetTable,
        b"ARROW1": ArrowTable,
        b"\xff\xff\xff\xff": ArrowStreamTable,
        b"\x93NUMPY": NpyTable,
        b"PK\x03\x04": _open_zip_archive,
    }
)
_UNSUPPORTED_BY_SIGNATURE = frozendict(
    {
        b"\xd0\xcf\x11\xe0": (
            "a legacy or password-protected Excel file. Save it as unencrypted xlsx or as CSV"
        ),
    }
)


def open_table(source: FileSource) -> Table:
    with translate_read_errors(source.name), source.path.open("rb") as stream:
        prefix = stream.read(8)
    for signature, reader in _READERS_BY_SIGNATURE.items():
        if prefix.startswith(signature):
            return reader(source)
    for signature, description in _UNSUPPORTED_BY_SIGNATURE.items():
        if prefix.startswith(signature):
            raise InputError(f"{source.name} is {description}.")
    if (suffix := Path(source.name).suffix.lower()) in _SUFFIXES_REQUIRING_SIGNATURE:
        raise InputError(
            f"{source.name} does not have the signature of a {suffix} file. Export it again, or "
            "correct its extension."
        )
    return _open_text_file(source)


def _open_text_file(source: FileSource) -> Table:
    suffixes = Path(source.name.lower()).suffixes
    start = next(iter_text_blocks(source), b"")[:4096].lstrip()
    if _JSON_ARRAY_START.match(start) or (".json" in suffixes and start.startswith(b"[")):
        return JsonArrayTable(source)
    if ".jsonl" in suffixes or ".ndjson" in suffixes or start.startswith(b"{"):
        return JsonLinesTable(source)
    return DelimitedTable(source)
