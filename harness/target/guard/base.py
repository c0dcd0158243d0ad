"""What a guard is told, and what it answers."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from harness.errors import TargetFailed
from harness.process import Completed


class NotSaved(TargetFailed):
    """The host could not be saved, so nothing was changed."""


class Needs(Struct, frozen=True):
    """What a rollback needs besides the usual configuration folders."""

    paths: Sequence[str] = ()
    removals: Sequence[str] = ()
    """The packages whose archives are to be saved."""
    reloads: Sequence[str] = ()
    """The units that have to read their files again, besides those of the programs that we know."""
    firewall: bool = False
    spare: bool = False
    """Whether to go on if one of the archives cannot be had."""


class Ran(Struct, frozen=True):
    completed: Completed
    left_processes: bool = False
    """Whether the script ended while its children were still at work. They have been killed."""


class Ending(Struct, frozen=True):
    """The host's own verdict on a change."""

    change: str
    kept: bool | None
    """None if the host did not say."""
    left: tuple[str, ...] = ()
    """What a rollback could not put back."""


class Guard(Protocol):
    """One change at a time. Its `note` stays on the host, for whoever has to record it if we are cut off."""

    def begin(self, needs: Needs, note: bytes) -> None:
        """Save the host. Raises NotSaved."""

    def run(self, script: str, timeout: float) -> Ran:
        """Run one of the change's scripts as root."""

    def seal(self) -> None:
        """Settle what the change consists of. What anybody writes after this is not taken back."""

    def keep(self, note: bytes | None = None) -> Ending:
        """Confirm the change on a fresh login. The host may have taken it back already."""

    def roll_back(self, note: bytes | None = None) -> Ending: ...

    def unrecorded(self) -> list[tuple[Ending, bytes]]:
        """Return the earlier changes whose ending nobody has recorded, each with its note."""

    def mark_recorded(self, ending: Ending) -> None: ...
