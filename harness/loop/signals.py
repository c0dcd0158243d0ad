"""How a run takes being told to stop: through a revert, which nothing short of `kill -9` cuts short."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interrupt_on_endings() -> None:
    """A shell starts background jobs deaf to SIGINT, which is undone here. Only nohup's choice stands."""
    for ending in _ENDINGS:
        if ending is not signal.SIGHUP or signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)


@contextmanager
def ignored() -> Iterator[None]:
    # Only the main thread gets signals. SIG_IGN would pass on to the programs that we start.
    endings = _ENDINGS if threading.current_thread() is threading.main_thread() else ()
    handlers = {ending: signal.signal(ending, lambda *_: None) for ending in endings}
    try:
        yield
    finally:
        for ending, handler in handlers.items():
            signal.signal(ending, handler)
