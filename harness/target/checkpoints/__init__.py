"""Save and restore a whole target. On a VM, a checkpoint is a snapshot that its hypervisor takes."""

from harness.config.target import CommandSnapshotSettings, LibvirtSettings, QmpSettings, TargetSettings
from harness.errors import HarnessError
from harness.target.checkpoints.base import CheckpointBackend
from harness.target.checkpoints.command import CommandSnapshots
from harness.target.checkpoints.folder import FolderCheckpoints
from harness.target.checkpoints.libvirt import LibvirtSnapshots
from harness.target.checkpoints.qmp import QmpSnapshots
from harness.target.rootfs.workspace import Workspace

__all__ = ["CheckpointBackend", "open_checkpoints"]


def open_checkpoints(target: TargetSettings) -> CheckpointBackend:
    """The back end for `[target]`. It holds nothing open between calls."""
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
        "snapshots_missing", "no snapshots, no run: nothing could be reverted; add [target.snapshots]"
    )
