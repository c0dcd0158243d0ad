"""Map a function over items in a pool of processes."""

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
_MAX_PROCESSES = 8


def parallel_map(function: Callable[[Item], T], items: Sequence[Item]) -> Iterator[T]:
    """Like `map`, on all cores. No result is kept once it is yielded. A single item needs no pool."""
    processes = min(len(items), _cores(), _MAX_PROCESSES)
    if processes < 2:
        yield from map(function, items)
        return
    # A fork keeps our logging, and a pipe given as /dev/fd/N. The caller must have no other thread.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _init_child)
    try:
        yield from pool.map(function, items)
    except BrokenProcessPool:
        raise HarnessError(
            "process_killed", "a child process was killed, probably because memory ran out"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _init_child() -> None:
    """Leave Ctrl-C to the parent, and exit when the parent does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
