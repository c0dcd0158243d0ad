"""How a run takes being told to stop: through a revert, which nothing short of `kill -9` cuts short."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interrupt_on_endings() -> None:
    """A shell starts background jobs deaf to SIGINT, which is undone here. Only nohup's choice stands."""
    for ending in _ENDINGS:
        under_nohup = ending is signal.SIGHUP and signal.getsignal(ending) is signal.SIG_IGN
        if not under_nohup:
            signal.signal(ending, signal.default_int_handler)


@contextmanager
def ignored() -> Iterator[None]:
    handlers = {}
    if threading.current_thread() is threading.main_thread():  # No other gets signals.
        for ending in _ENDINGS:
            # Not SIG_IGN, which would pass on to the programs that we start.
            handlers[ending] = signal.signal(ending, lambda *_: None)
    try:
        yield
    finally:
        for ending, handler in handlers.items():
            signal.signal(ending, handler)
