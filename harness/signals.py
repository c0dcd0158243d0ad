"""Turn a request to stop into KeyboardInterrupt, and shield the revert that follows from all but `kill -9`.

Only the main thread receives signals. Any other thread is given an event instead. Once that is set,
`raise_if_interrupted` and `pause` raise KeyboardInterrupt in that thread.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _ThreadState(threading.local):
    interrupt: threading.Event | None = None


_thread = _ThreadState()


def install_stop_handlers() -> None:
    """Make SIGINT, SIGTERM and SIGHUP raise KeyboardInterrupt.

    A shell starts background jobs with SIGINT ignored, which this overrides. It leaves nohup's SIGHUP alone.
    """
    for number in _STOP_SIGNALS:
        under_nohup = number is signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN
        if not under_nohup:
            signal.signal(number, signal.default_int_handler)


@contextmanager
def interruptible_by(interrupt: threading.Event | None) -> Iterator[None]:
    """Let an event interrupt this thread for the length of the block."""
    previous = _thread.interrupt
    _thread.interrupt = interrupt
    try:
        yield
    finally:
        _thread.interrupt = previous


def raise_if_interrupted() -> None:
    if _thread.interrupt and _thread.interrupt.is_set():
        _thread.interrupt = None  # Raise only once, so that the clean-up can run.
        raise KeyboardInterrupt


def pause(seconds: float) -> None:
    """Sleep, unless this thread is interrupted."""
    if seconds <= 0:
        return
    if _thread.interrupt is None:
        time.sleep(seconds)
        return
    _thread.interrupt.wait(seconds)
    raise_if_interrupted()


@contextmanager
def ignored() -> Iterator[None]:
    """Ignore stop signals, and this thread's event, for the length of the block."""
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in _STOP_SIGNALS:
            # Not SIG_IGN, which the programs that we start would inherit.
            handlers[number] = signal.signal(number, lambda *_: None)
    try:
        with interruptible_by(None):
            yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
