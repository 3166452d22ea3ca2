"""List the tables in a directory, and the entries that are known not to be data."""

import re
from pathlib import Path
from typing import NamedTuple, NoReturn

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.filesystem import translate_read_errors
from costbound.core.formatting import escape_control_characters
lazy from costbound.data.files.formats import TABLE_SUFFIXES

_SKIPPED_SUFFIXES = frozenset({".md", ".html", ".crc", ".lock", ".log"})
# Hidden entries, and Excel's lock files.
_SKIPPED_PREFIXES = (".", "~$")
_SKIPPED_DIRECTORIES = frozenset({"_temporary", "_spark_metadata", "__MACOSX", "__pycache__"})
# These tables keep superseded files beside the current ones, and only their log tells them apart.
_TABLE_LOGS = frozendict({"_delta_log": "Delta", ".hoodie": "Hudi"})
# Spark's and Hadoop's marker files, such as _SUCCESS and _committed_123.
_MARKER_FILE = re.compile(r"_(SUCCESS|(common_)?metadata|(started|committed)_\w+)")
# Hive's and Hadoop's data files have no extension.
_PART_FILE = re.compile(r"\d{6}_\d+(_copy_\d+)?|part-([mr]-)?\d{5}")
# A policy or a monitor, with its keys in any order; or the start of a nested cost table.
_STORED_FORMAT = re.compile(rb'"format"\s*:\s*"costbound-(policy|monitor)"')
_COST_TABLE_START = re.compile(rb'\s*\{\s*"by_(action|class)"\s*:\s*\{')


class DirectoryListing(NamedTuple):
    tables: list[Path]
    skipped: list[Path]


def list_directory(root: Path) -> DirectoryListing:
    """Search `root` recursively. Raise for an entry that is neither a table nor skipped."""
    listing = DirectoryListing([], [])
    visited: set[Path] = set()
    for directory, subdirectories, files in root.walk(on_error=_raise_error, follow_symlinks=True):
        if directory.resolve() in visited:
            raise InputError(
                f"{escape_control_characters(directory)} is reached twice through a symbolic "
                "link, which would count its rows twice. Remove the link, or list the files."
            )
        visited.add(directory.resolve())
        for name in list(subdirectories):
            if name in _TABLE_LOGS:
                raise InputError(
                    f"{escape_control_characters(directory)} is a {_TABLE_LOGS[name]} table, "
                    "whose files may include deleted and superseded rows. Export its current "
                    "version to Parquet, or pass it as a frame."
                )
            if name.startswith(_SKIPPED_PREFIXES) or name in _SKIPPED_DIRECTORIES:
                subdirectories.remove(name)
                listing.skipped.append(directory / name)
        for path in map(directory.joinpath, sorted(files)):
            if _is_known_non_data(path):
                listing.skipped.append(path)
            else:
                _check_table_name(path, root)
                listing.tables.append(path)
    if not listing.tables:
        raise InputError(
            f"The directory {escape_control_characters(root)} contains no tables. Check the path."
        )
    return listing


def _raise_error(error: OSError) -> NoReturn:
    with translate_read_errors(error.filename):
        raise error


def _is_known_non_data(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in _SKIPPED_SUFFIXES or path.name.startswith(_SKIPPED_PREFIXES):
        return True
    if suffix != ".json":
        return bool(_MARKER_FILE.fullmatch(path.name))
    with translate_read_errors(path), path.open("rb") as stream:
        prefix = stream.read(limits.LINE_BYTES)
    return bool(_STORED_FORMAT.search(prefix) or _COST_TABLE_START.match(prefix))


def _check_table_name(path: Path, root: Path) -> None:
    # A name such as "_month=12" is a partition, which Spark reads too.
    parts = path.relative_to(root).parts
    if any(part.startswith("_") and "=" not in part for part in parts):
        cause = "has a path component that starts with '_', so it may not be data"
    elif path.suffix.lower() not in TABLE_SUFFIXES and not _PART_FILE.fullmatch(path.name):
        cause = "does not have the extension of a table format"
    else:
        return
    raise InputError(
        f"{escape_control_characters(path)} {cause}. Rename it if it is data, and otherwise move "
        "it out of the directory; or list the files to read."
    )
