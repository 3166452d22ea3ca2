"""Atomic file writes, and translation of I/O errors to InputError."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
lazy import shutil
lazy import tempfile
lazy import uuid
lazy from pathlib import Path

from costbound.core.errors import InputError
from costbound.core.formatting import escape_control_characters, summarize_error
from costbound.core.signals import unwind_before_termination

type PathLike = str | os.PathLike[str]


@contextmanager
def translate_read_errors(name: object, *parse_errors: type[BaseException]) -> Iterator[None]:
    """Raise an InputError that names the file in place of OSError or one of ``parse_errors``."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        cause = error.strerror or summarize_error(error)
        raise InputError(
            f"Cannot read {escape_control_characters(name)}: {cause}. Check the path and the file."
        ) from error
    except parse_errors as error:
        raise InputError(
            f"Cannot read {escape_control_characters(name)}: {summarize_error(error)}. "
            "The file may be damaged; export it again."
        ) from error


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path whose content replaces that of ``path`` if the block succeeds."""
    display_path = escape_control_characters(path)
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{display_path} is a directory. Give the path of an output file.")
    try:
        is_special_file = target.exists() and not target.is_file()
        write_target = _copy_on_success if is_special_file else _replace_on_success
        with unwind_before_termination(), write_target(target) as temporary_path:
            yield temporary_path
    except OSError as error:
        cause = error.strerror or summarize_error(error)
        raise InputError(f"Cannot write {display_path}: {cause}. Choose another path.") from error


@contextmanager
def _copy_on_success(target: Path) -> Iterator[Path]:
    """Yield a temporary path, then copy it to a pipe or device, which cannot be replaced."""
    with tempfile.TemporaryDirectory() as directory:
        temporary_path = Path(directory, "out")
        yield temporary_path
        with temporary_path.open("rb") as source, target.open("wb") as destination:
            shutil.copyfileobj(source, destination)


@contextmanager
def _replace_on_success(target: Path) -> Iterator[Path]:
    """Yield a temporary path in the directory of ``target``, then rename it to ``target``."""
    target = target.resolve()
    temporary_path = target.with_name(f".costbound-{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.touch()
        if target.exists():
            shutil.copymode(target, temporary_path)
        yield temporary_path
        with temporary_path.open("rb+") as stream:
            os.fsync(stream.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
