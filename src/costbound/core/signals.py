"""Turn termination signals into an exception, so that temporary files are removed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_TERMINATION_SIGNALS = tuple(
    number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")
)


class TerminationRequest(BaseException):
    """The process received SIGTERM or SIGHUP."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def install_termination_handlers() -> list[signal.Signals]:
    """Handle each termination signal that has its default action, and return those signals."""
    if threading.current_thread() is not threading.main_thread():
        return []
    numbers = [n for n in _TERMINATION_SIGNALS if signal.getsignal(n) == signal.SIG_DFL]

    def raise_request(signal_number: int, _: FrameType | None) -> None:
        for number in numbers:  # A repeated signal must not interrupt the cleanup.
            signal.signal(number, lambda *_: None)
        raise TerminationRequest(signal_number)

    for number in numbers:
        signal.signal(number, raise_request)
    return numbers


@contextmanager
def unwind_before_termination() -> Iterator[None]:
    """On a termination signal, unwind the block and then take the signal's default action."""
    handled_signals = install_termination_handlers()
    received_signal = None
    try:
        yield
    except TerminationRequest as request:
        received_signal = request.signal_number
        raise
    finally:
        for number in handled_signals:
            signal.signal(number, signal.SIG_DFL)
            if number == received_signal:
                signal.raise_signal(number)
