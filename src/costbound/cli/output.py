"""Prepare the standard streams, validate output paths, and show progress."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TimeElapsedColumn

from costbound.core.errors import InputError
from costbound.core.formatting import escape_control_characters
lazy from costbound.data.execution import progress_callback


def prepare_standard_streams() -> None:
    """Escape unencodable output, and replace each closed stream by one whose use raises OSError.

    Python sets a closed stream to None, which makes ``print`` discard its output, and the next
    file to be opened would get the stream's descriptor.
    """
    for name, mode, opposite_flag in (
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_RDONLY),
    ):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, opposite_flag)
            setattr(sys, name, os.fdopen(descriptor, mode, encoding="utf-8", closefd=False))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def discard_unwritable_output() -> None:
    """Redirect each stream that cannot be flushed, or Python would exit with status 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the number of rows read, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    columns = ("Working", BarColumn(), "{task.completed:,.0f} rows read", TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("", total=None)
        token = progress_callback.set(lambda row_count: progress.advance(task, row_count))
        try:
            yield
        finally:
            progress_callback.reset(token)


def check_output_paths(outputs: list[Path], inputs: list[Path]) -> None:
    for output in outputs:
        name = escape_control_characters(output)
        if any(_is_same_file(output, path) for path in inputs):
            raise InputError(
                f"{name} is an input, and would be overwritten. Choose another name for the output."
            )
        if not _is_writable(output):
            raise InputError(
                f"Cannot write {name}. Name a file in a directory that exists and is writable."
            )
    for first, second in combinations(outputs, 2):
        if _is_same_file(first, second):
            raise InputError(
                f"{escape_control_characters(first)} is named for two outputs. "
                "Give each its own file."
            )


def _is_writable(path: Path) -> bool:
    if path.exists() and not path.is_file():
        return not path.is_dir()  # A pipe or a device.
    directory = path.resolve().parent
    return directory.is_dir() and os.access(directory, os.W_OK)


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()
