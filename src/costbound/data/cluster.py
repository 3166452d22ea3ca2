"""Run tasks on a Dask cluster, with a timeout on its having no workers."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, wait
from contextlib import contextmanager, suppress
from typing import Any

from costbound.core.errors import InputError
from costbound.core.formatting import format_value, summarize_error

CONNECT_SECONDS = 5
# The timeout for a first worker, and for a replacement of the last one.
WORKER_SECONDS = 15
_POLL_SECONDS = 0.5


class ClusterExecutor(Executor):
    """Implements only ``map``, for two tasks a worker. Dask reruns a dead worker's tasks."""

    def __init__(self, client: Any) -> None:
        self._client = client
        address = getattr(client.scheduler, "address", None)  # A closed client has none.
        self._name = f"The Dask cluster at {format_value(address)}" if address else "The cluster"
        self.task_count = 2 * max(self._count_workers(), 1)

    def map[R](self, fn: Callable[..., R], *iterables: Iterable[Any], **_: Any) -> Iterator[R]:
        """Yield the results in order. Closing the generator cancels the remaining tasks."""
        futures: deque[Any] = deque()
        try:
            for arguments in zip(*iterables, strict=True):
                futures.append(self._client.submit(_OpaqueCall(fn, arguments), pure=False))
            while futures:
                yield self._wait_for_result(futures[0])
                futures.popleft()
        except Exception as error:
            if isinstance(error, InputError) or not self._is_cluster_failure(error):
                raise
            raise InputError(
                f"{self._name} could not finish ({summarize_error(error)}). Check that it is "
                "running, with the same version of costbound on every worker."
            ) from error
        finally:
            if futures:
                with suppress(Exception):  # The connection may be closed.
                    self._client.cancel(list(futures))

    def _wait_for_result(self, dask_future: Any) -> Any:
        # Dask's own timeout would also abort a slow transfer of a finished result.
        future = _call_in_daemon_thread(dask_future.result)
        deadline = time.monotonic() + WORKER_SECONDS
        while not wait([future], _POLL_SECONDS).done:
            if self._count_workers():
                deadline = time.monotonic() + WORKER_SECONDS
            elif time.monotonic() > deadline and not future.done():
                raise InputError(
                    f"{self._name} has reported no workers for {WORKER_SECONDS} seconds. Check "
                    "the scheduler, start a worker with `dask worker ADDRESS`, and run again."
                )
        return future.result()

    def _count_workers(self) -> int:
        """Return 0 if the scheduler does not reply."""
        try:
            return len(self._client.nthreads(callback_timeout=CONNECT_SECONDS))
        except Exception:  # The type depends on how far the client has closed.
            return 0

    def _is_cluster_failure(self, error: Exception) -> bool:
        """Distinguish a failure of the cluster from an exception that a task raised."""
        return (
            isinstance(error, CancelledError | ModuleNotFoundError)
            or type(error).__module__.startswith("distributed.")
            or self._client.status != "running"
        )


class _OpaqueCall:
    """Hides the arguments from Dask, which searches tuples, lists and partials for tasks."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self) -> Any:
        return self.function(*self.arguments)


def _call_in_daemon_thread[R](function: Callable[[], R]) -> Future[R]:
    """Unlike a thread pool's thread, a daemon thread that is blocked does not prevent exit."""
    future: Future[R] = Future()

    def store_outcome() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=store_outcome, daemon=True).start()
    return future


@contextmanager
def connect_cluster(address: str | None) -> Iterator[Executor | None]:
    """Yield an executor for the scheduler at ``address``, or None if ``address`` is None."""
    if address is None:
        yield None
        return
    with _disable_logging():
        client = _create_client(address)
        try:
            _wait_for_first_worker(client, address)
            yield ClusterExecutor(client)
        finally:
            with suppress(Exception):  # A lost connection must not replace the outcome.
                client.close(timeout=CONNECT_SECONDS)


@contextmanager
def _disable_logging() -> Iterator[None]:
    """Dask, Tornado and asyncio each log tracebacks when a connection is lost."""
    previous_level = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(previous_level)


def _create_client(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise InputError(
            'A scheduler requires Dask. Install costbound with its extra: pip install ".[dask]".'
        ) from None
    dask: Any = distributed
    try:
        return dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {format_value(address)} ({summarize_error(error)}). "
            "Check the address, or start one with `dask scheduler`."
        ) from None


def _wait_for_first_worker(client: Any, address: str) -> None:
    future = _call_in_daemon_thread(lambda: client.wait_for_workers(1, timeout=WORKER_SECONDS))
    if not wait([future], WORKER_SECONDS).done or future.exception():
        raise InputError(
            f"The scheduler at {format_value(address)} has no workers. Check that it is running, "
            "and start one with `dask worker ADDRESS`."
        )
