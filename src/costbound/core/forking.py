"""Detect a forked process in which polars would wait forever for its parent's threads."""

import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

lazy import polars as pl

from costbound.core.errors import InputError

PROBE_TIMEOUT_SECONDS = 5
# PF_FORKNOEXEC, in the flags field of /proc/self/stat.
_FORKED_WITHOUT_EXEC_FLAG = 0x40
_IMPORTING_PROCESS_ID = os.getpid()


def is_forked_process() -> bool:
    return os.getpid() != _IMPORTING_PROCESS_ID or _is_imported_after_fork()


def check_polars_threads() -> None:
    """Raise an InputError if this process inherited polars' thread pools without their threads.

    polars has no API that tells whether its pools were started before a fork, so a forked
    process runs one small query, with a timeout.
    """
    if is_forked_process() and not _run_probe_once(os.getpid()).is_set():
        raise InputError(
            "This process was forked after its parent used polars, so polars would deadlock. "
            "costbound needs polars for files, polars frames and non-integer `groups`. Start the "
            "process with the 'spawn' method, as in multiprocessing.get_context('spawn'), or "
            "pass NumPy arrays."
        )


@cache
def _is_imported_after_fork() -> bool:
    """Imports are lazy, so the fork may precede this module's import. Only Linux reports it."""
    try:
        fields_after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return False
    return bool(int(fields_after_name[6]) & _FORKED_WITHOUT_EXEC_FLAG)


@cache
def _run_probe_once(process_id: int) -> threading.Event:
    """Return an event that is set when the query finishes, even if that is after the timeout."""
    # A CSV scan uses each of the thread pools. The import must not count toward the timeout.
    query = pl.scan_csv(b"key\n2\n1\n").sort("key")
    finished = threading.Event()

    def run_query() -> None:
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            query.collect()
            finished.set()

    threading.Thread(target=run_query, daemon=True).start()
    finished.wait(PROBE_TIMEOUT_SECONDS)
    return finished
