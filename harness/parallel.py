"""Our own functions, on every core."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from harness.errors import HarnessError

Item = TypeVar("Item")
T = TypeVar("T")

# Each may take some hundreds of megabytes.
_MOST_PROCESSES = 8


def in_parallel(work: Callable[[Item], T], items: Sequence[Item]) -> Iterator[T]:
    """As `map`. A result is let go of once it has been yielded. One item is worked on in this process."""
    processes = min(len(items), _cores(), _MOST_PROCESSES)
    if processes < 2:
        yield from map(work, items)
        return
    # A fork keeps our logging, and a pipe given as /dev/fd/N. The caller must have no other thread.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _follow_parent)
    try:
        yield from pool.map(work, items)
    except BrokenProcessPool:
        raise HarnessError("process_killed", "a process was killed, perhaps for want of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, however that comes about."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
