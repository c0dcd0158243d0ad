"""Locks that let only one run, undo or scan work on a target at a time."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from harness.config.target import TargetSettings
from harness.errors import HarnessError, TargetBusy
from harness.folders import state_folder
from harness.store.database import Database
from harness.target.rootfs import preflight


@contextmanager
def exclusive(name: str, target: TargetSettings, history: str) -> Iterator[None]:
    """Lock the target by its name in the history, and by its VM. The locks end with the process.

    They hold for one user of one machine, and the name also for all who share the history's server. The
    token on the host keeps out everybody else.
    """
    history_identity = history if "://" in history else Path(history).resolve()
    with (
        _local_lock(name, f"{history_identity} {name}"),
        _machine_lock(name, target),
        Database(history) as database,
        database.claim(name) as claimed,
    ):
        if not claimed:
            raise TargetBusy(f"another run that shares this history is working on {name}; wait for it to end")
        yield


def _machine_lock(name: str, target: TargetSettings) -> AbstractContextManager[None]:
    if target.root:
        return _folder_lock(name, target.root)
    # Two labs have the same host name, and differ only in how their snapshots are taken. Live hosts may
    # have the same address, each behind its own jump host.
    difference = target.snapshots or (target.ssh_config, target.ssh_args)
    return _local_lock(name, f"{target.host} {target.port} {difference!r}")


@contextmanager
def _folder_lock(name: str, root: Path) -> Iterator[None]:
    """Lock the folder itself, so that the lock holds for every user and under any of its names."""
    with ExitStack() as stack:
        try:
            descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            _lock(descriptor, name)
        except OSError as error:
            raise preflight.unusable_error(root, str(error.strerror)) from None
        yield


@contextmanager
def _local_lock(name: str, identity: str) -> Iterator[None]:
    folder = state_folder() / "locks"
    path = folder / hashlib.sha256(os.fsencode(identity)).hexdigest()[:32]
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = stack.enter_context(path.open("a"))
            _lock(file.fileno(), name)
        except OSError as error:
            raise HarnessError("lock_failed", f"cannot lock {name} in {folder}: {error.strerror}") from None
        yield


def _lock(descriptor: int, name: str) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise TargetBusy(f"another run is working on {name}; wait for it to end") from None
