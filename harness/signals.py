"""How a run takes being told to stop: through a revert, which nothing short of `kill -9` cuts short.

Only the main thread gets a signal. Any other watches an event, at which `check` and `pause` raise the same
KeyboardInterrupt.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Watched(threading.local):
    interrupt: threading.Event | None = None


_watched = _Watched()


def interrupt_on_endings() -> None:
    """A shell starts background jobs deaf to SIGINT, which is undone here. Only nohup's choice stands."""
    for ending in _ENDINGS:
        under_nohup = ending is signal.SIGHUP and signal.getsignal(ending) is signal.SIG_IGN
        if not under_nohup:
            signal.signal(ending, signal.default_int_handler)


@contextmanager
def watching(interrupt: threading.Event | None) -> Iterator[None]:
    before = _watched.interrupt
    _watched.interrupt = interrupt
    try:
        yield
    finally:
        _watched.interrupt = before


def check() -> None:
    if _watched.interrupt and _watched.interrupt.is_set():
        _watched.interrupt = None  # Once only: the steps that follow are those of breaking off.
        raise KeyboardInterrupt


def pause(seconds: float) -> None:
    if seconds <= 0:
        return
    if _watched.interrupt is None:
        time.sleep(seconds)
        return
    _watched.interrupt.wait(seconds)
    check()


@contextmanager
def ignored() -> Iterator[None]:
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for ending in _ENDINGS:
            # Not SIG_IGN, which would pass on to the programs that we start.
            handlers[ending] = signal.signal(ending, lambda *_: None)
    try:
        with watching(None):
            yield
    finally:
        for ending, handler in handlers.items():
            signal.signal(ending, handler)
