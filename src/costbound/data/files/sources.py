"""Resolve the caller's paths to input files. Importing this module does not import polars."""

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from costbound.core.errors import InputError
from costbound.core.filesystem import PathLike, translate_read_errors
from costbound.core.forking import check_polars_threads
from costbound.core.formatting import escape_control_characters, join_truncated
from costbound.core.names import Lookup, normalize_name
from costbound.data.files.directories import list_directory
lazy from costbound.data.files.parts import open_parts
lazy from costbound.data.files.table import FileSource, Table

_STANDARD_INPUT = "-"


class InputFile(NamedTuple):
    """A file's name in error messages, and a path that can be read more than once."""

    name: str
    path: Path


def create_temporary_path(owner: object) -> Path:
    """Return a private temporary path that is deleted when `owner` is garbage-collected."""
    directory = tempfile.mkdtemp(prefix="costbound-")
    weakref.finalize(owner, shutil.rmtree, directory, ignore_errors=True)
    return Path(directory, "rows")


@dataclass(frozen=True, eq=False)
class Files:
    """Input files, with options for reading them.

    Any function that accepts `Files` also accepts a path or a list of paths.

    Parameters
    ----------
    paths : str, os.PathLike or sequence of these
        Files, directories, or ``"-"`` for standard input. Directories are searched recursively.
        The files are read in the sorted order of their names.
    labels : str or os.PathLike, optional
        A second file that contains the label column. Requires `on` or `by_position`.
    on : str, optional
        The key column on which `labels` is joined. Keys must be unique in both inputs.
    by_position : bool
        Pair the rows of `labels` with the predictions in order. The row counts must be equal.
    label_map : mapping, optional
        The class of each code in the label column, such as ``{0: "ok", 1: "fraud"}``.
    encoding : str, optional
        The encoding of text files. By default, UTF-8, UTF-16 with a byte-order mark and
        Windows-1252 are detected.
    sheet : str, optional
        The worksheet to read. Required only if a workbook has tables on several sheets.

    Attributes
    ----------
    notes : list of str
        Filled while reading: the files that were skipped, the labels that were not used, and
        whether a header was absent.

    Raises
    ------
    InputError
        Unless `labels` is given with exactly one of `on` and `by_position`, or all are omitted.
    """

    paths: PathLike | Sequence[PathLike]
    _: KW_ONLY
    labels: PathLike | None = None
    on: str | None = None
    by_position: bool = False
    label_map: Mapping[Any, Any] | None = None
    encoding: str | None = None
    sheet: str | None = None
    # Set while the files are read, and printed in a command's summary.
    prediction_columns: list[str] = field(default_factory=list, init=False, repr=False)
    notes: list[str] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        if (self.on is not None) + bool(self.by_position) != (self.labels is not None):
            raise InputError(
                "`labels` and `on` must be given together: the label file and its key column. If "
                "its rows are in the order of the predictions, set `by_position` in place of `on`.",
                parameters=("labels", "on", "by_position"),
            )
        if self.label_map is not None and not isinstance(self.label_map, Mapping):
            raise InputError("`label_map` must map each code to its class, as {0: 'ok'} does.")

    @cached_property
    def input_files(self) -> list[InputFile]:
        """Internal: the input files, with directories expanded, sorted by name."""
        paths = [self.paths] if isinstance(self.paths, str | os.PathLike) else self.paths
        names = sorted(name for path in paths for name in self._expand_path(os.fspath(path)))
        if not names:
            raise InputError(
                "`paths` is empty. Pass a file, a directory, or '-' for standard input."
            )
        files_by_identity: dict[object, InputFile] = {}
        for name in names:
            with translate_read_errors(name):
                identity = _get_file_identity(name)
                if identity in files_by_identity:
                    raise InputError(
                        f"{escape_control_characters(name)} is given twice, which would count "
                        "its rows twice. Pass each file once."
                    )
                files_by_identity[identity] = self._resolve_file(name)
        return list(files_by_identity.values())

    def get_file_signatures(self) -> list[tuple[int, int]]:
        """Internal: return each file's size and modification time, for detecting changes."""
        with translate_read_errors(self.input_files[0].name):
            statuses = [file.path.stat() for file in self.input_files]
        return [(status.st_size, status.st_mtime_ns) for status in statuses]

    def open_tables(
        self,
        hints: Iterable[object] = (),
        *,
        classes: Lookup | None = None,
        is_headerless: bool = False,
    ) -> list[Table]:
        """Internal: open the files. `hints` are column names that the header should contain.

        Pass `classes`, even if empty, for files of predictions, which may have no header.
        """
        check_polars_threads()
        header_hints = frozenset(map(normalize_name, hints))
        sources = [
            FileSource(path, name, self.encoding, self.sheet, header_hints, classes, is_headerless)
            for name, path in self.input_files
        ]
        return open_parts(sources, self.add_note)

    def add_note(self, note: str) -> None:
        """Internal: record `note` once, although the files may be opened several times."""
        if note not in self.notes:
            self.notes.append(note)

    def _expand_path(self, name: str) -> list[str]:
        """Return the tables under `name` if it is a directory, and otherwise `name` itself."""
        directory = Path(name)
        if name == _STANDARD_INPUT or not directory.is_dir():
            return [name]
        tables, skipped = list_directory(directory)
        if skipped:
            # Checksum files are as numerous as the tables, so they are the first to be truncated.
            skipped.sort(key=lambda path: (path.suffix == ".crc", path))
            skipped_names = join_truncated([str(path.relative_to(directory)) for path in skipped])
            note = f"Skipped in {name}, as not data: {skipped_names}."
            self.add_note(escape_control_characters(note))
        return list(map(str, tables))

    def _resolve_file(self, name: str) -> InputFile:
        if name == _STANDARD_INPUT:
            if sys.stdin is None:
                raise InputError("Standard input is closed. Pass a file instead of '-'.")
            return InputFile("standard input", self._spool_stream(sys.stdin.fileno()))
        path = Path(name).resolve() if Path(name).is_file() else self._spool_stream(name)
        return InputFile(escape_control_characters(name), path)

    def _spool_stream(self, file: str | int) -> Path:
        """Copy a pipe, given by name or descriptor, to a temporary file that can be reread."""
        path = create_temporary_path(self)
        with open(file, "rb", closefd=isinstance(file, str)) as stream, path.open("wb") as spool:
            shutil.copyfileobj(stream, spool)
        return path


def _get_file_identity(name: str) -> object:
    """Return a key that is equal for all paths to the same file."""
    if name == _STANDARD_INPUT:
        return name
    status = Path(name).stat()
    return status.st_dev, status.st_ino or name
