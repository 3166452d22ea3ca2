"""An ordered thread-pool map, and a process-wide limit of one BLAS thread."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice

lazy from threadpoolctl import ThreadpoolController

from costbound.core.validation import check_count

_MAX_DEFAULT_THREADS = 8


def get_thread_count() -> int:
    """Return ``COSTBOUND_THREADS`` if set, otherwise the usable CPU count, up to eight."""
    if setting := os.environ.get("COSTBOUND_THREADS"):
        return check_count("COSTBOUND_THREADS", int(setting) if setting.isdecimal() else setting, 1)
    return min(os.process_cpu_count() or 1, _MAX_DEFAULT_THREADS)


@cache
def _find_blas_libraries(scipy_loaded: bool) -> ThreadpoolController:
    """Return the loaded BLAS libraries. SciPy bundles its own, so it is part of the cache key."""
    return ThreadpoolController().select(user_api="blas")


class _BlasThreadLimit:
    """A reference-counted limit: the first context to enter sets it, and the last restores it."""

    def __init__(self) -> None:
        # Keyed by whether SciPy was loaded when the limit was set.
        self._restore_callbacks: dict[bool, Callable[[], None]] = {}
        self.reset_state()

    def reset_state(self) -> None:
        """Replace the lock and count, which a forked child inherits without their threads."""
        self._lock = threading.Lock()
        self._reference_count = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            self._reference_count += 1
            scipy_loaded = "scipy.linalg" in sys.modules
            if scipy_loaded not in self._restore_callbacks:
                limiter = _find_blas_libraries(scipy_loaded).limit(limits=1)
                self._restore_callbacks[scipy_loaded] = limiter.restore_original_limits
        try:
            yield
        finally:
            with self._lock:
                self._reference_count -= 1
                while self._restore_callbacks and self._reference_count <= 0:
                    _, restore_limits = self._restore_callbacks.popitem()
                    restore_limits()


# Prevents oversubscription, and makes fitted values independent of the CPU count.
limit_blas_threads = _BlasThreadLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=limit_blas_threads.reset_state)


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield ``function(item)`` in input order, with at most ``thread_count + 2`` items pending.

    A single item runs on the calling thread. Closing the generator cancels the calls that have
    not started, and waits for the others.
    """
    iterator = iter(items)
    first_items = list(islice(iterator, 2))
    all_items = chain(first_items, iterator)
    thread_count = get_thread_count()
    if len(first_items) < 2 or thread_count == 1:
        yield from map(function, all_items)
        return
    # Use one pool per call: a forked child would inherit a global pool without its threads.
    with limit_blas_threads(), ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(function, all_items, buffersize=thread_count + 1)
