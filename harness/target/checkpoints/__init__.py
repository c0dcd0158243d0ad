"""Back ends that save and restore a whole target."""

from typing import Protocol

from harness.config.target import CommandSnapshotSettings, LibvirtSettings, QmpSettings, TargetSettings
from harness.errors import HarnessError
from harness.target.checkpoints.folder import FolderCheckpoints
from harness.target.checkpoints.snapshots import CommandSnapshots, LibvirtSnapshots, QmpSnapshots
from harness.target.rootfs.workspace import Workspace


class CheckpointBackend(Protocol):
    """Named states of one target. Every failure is a CheckpointFailed. Nothing stays open between calls."""

    def save(self, name: str) -> None:
        """Save the present state, replacing any checkpoint of that name."""

    def restore(self, name: str) -> None:
        """Go back to a checkpoint, in any order, and leave the target running."""

    def delete(self, name: str) -> None:
        """Delete a checkpoint and no other. A missing one is not an error."""

    def names(self) -> list[str] | None:
        """Return all the target's checkpoints, or None if the back end cannot list them."""


def open_checkpoints(target: TargetSettings) -> CheckpointBackend:
    """Return the back end for `[target]`."""
    if target.root:
        return FolderCheckpoints(Workspace(target))
    match target.snapshots:
        case QmpSettings():
            return QmpSnapshots(target.snapshots)
        case LibvirtSettings():
            return LibvirtSnapshots(target.snapshots)
        case CommandSnapshotSettings():
            return CommandSnapshots(target.snapshots)
    raise HarnessError(
        "snapshots_missing",
        "a host with no snapshots is live, and no fix is tried out on it. Run on a twin, then use "
        "`harness plan` and `harness apply`; or add [target.snapshots] to the config",
    )
