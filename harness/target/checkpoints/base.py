"""What every snapshot back end promises."""

import re
from typing import Protocol

from harness.errors import HarnessError

# Safe in a shell, a monitor command and an argument list. QEMU would read a number as a snapshot's id.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,127}")


class Snapshots(Protocol):
    """Named states of one VM. Every failure is a HarnessError."""

    def save(self, name: str) -> None:
        """Save the present state, in place of any snapshot of that name."""

    def restore(self, name: str) -> None:
        """Go back to a snapshot, in any order, and leave the VM running."""

    def delete(self, name: str) -> None:
        """Delete a snapshot and no other. A missing one is fine."""

    def names(self) -> list[str] | None:
        """All the VM's snapshots, or None if the back end cannot list them."""


def checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise failure(
            f"{name!r} cannot name a snapshot: start with a letter, then use letters, digits and _.-"
        )
    return name


def failure(message: str) -> HarnessError:
    return HarnessError("snapshot_failed", message)
