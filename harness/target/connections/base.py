"""What every connection promises, and what follows from that."""

import signal
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

from harness import process
from harness.errors import TargetFailed
from harness.process import OUTPUT_CAP, Completed, Watcher

_KILLED = 128 + signal.SIGKILL


class Connection(ABC):
    """A way into one target. A command that fails, hangs or never begins raises nothing."""

    name: str
    """What to call the target in a message."""
    boots = True
    """False where there are only files, and no running state but this machine's."""

    @abstractmethod
    def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        root: bool = False,
        fresh: bool = False,
        once: bool = False,
        cap: int = OUTPUT_CAP,
        on_stderr: Watcher | None = None,
    ) -> Completed:
        """Run a program on the target. `code` is None if it timed out or was cut off.

        One that is cut off is run again, so it must be safe to repeat, unless `once` is given.
        `fresh` logs in anew, where a shared connection would hide a broken sshd or PAM.
        """

    @abstractmethod
    def disconnect(self) -> None:
        """Close what is open. The next command opens it again."""

    @abstractmethod
    def reconnect(self) -> bool:
        """Wait for a target that was just booted or restored. False if it does not start up in time."""

    @abstractmethod
    def reboot(self) -> bool:
        """False unless a new boot has finished starting up in time."""

    @abstractmethod
    def by_hand(self, argv: Sequence[str]) -> str:
        """The line that a person would type to run this program there."""

    def run_locally(self, argv: Sequence[str], *, timeout: float) -> Completed:
        """Run a program on this machine that looks at the target from the outside."""
        return process.run(argv, timeout=timeout)

    def shell(
        self,
        script: str,
        *args: str,
        timeout: float = 60,
        stdin: bytes = b"",
        cap: int = OUTPUT_CAP,
        on_stderr: Watcher | None = None,
    ) -> Completed:
        """Run one of our own `sh` scripts as root, with `args` as `$1` and so on."""
        argv = ["sh", "-c", f"export LC_ALL=C; umask 077; {script}", "harness", *args]
        return self.run(argv, timeout=timeout, stdin=stdin, root=True, cap=cap, on_stderr=on_stderr)

    def require(self, completed: Completed, purpose: str) -> Completed:
        """Pass on a command that worked, and raise for one that did not."""
        if not completed.ok:
            raise TargetFailed(f"cannot {purpose} on {self.name}: {completed.complaint}")
        return completed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()


def with_expiry(completed: Completed, timeout: float) -> Completed:
    """Read a kill by the target's `timeout` program as the time-out that it is."""
    killed_when_due = completed.code == _KILLED and completed.seconds >= timeout
    if completed.timed_out or killed_when_due:
        return completed.as_timed_out(timeout)
    return completed
