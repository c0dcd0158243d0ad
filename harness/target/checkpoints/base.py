"""What every checkpoint back end promises."""

import re
from typing import Protocol

from harness.errors import CheckpointFailed

# Safe in a shell, a monitor command and an argument list. QEMU would read a number as a snapshot's id.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,127}")


class CheckpointBackend(Protocol):
    """Named states of one target. Every failure is a CheckpointFailed."""

    def save(self, name: str) -> None:
        """Save the present state, in place of any checkpoint of that name."""

    def restore(self, name: str) -> None:
        """Go back to a checkpoint, in any order, and leave the target running."""

    def delete(self, name: str) -> None:
        """Delete a checkpoint and no other. A missing one is fine."""

    def names(self) -> list[str] | None:
        """All the target's checkpoints, or None if the back end cannot list them."""


def checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise CheckpointFailed(
            f"{name!r} cannot name a snapshot: start with a letter, then use letters, digits and _.-"
        )
    return name
