"""Save and restore a whole target. On a VM, a checkpoint is a snapshot that its hypervisor takes."""

from harness.config.target import CommandSnapshotSettings, LibvirtSettings, QmpSettings, SnapshotSettings
from harness.target.checkpoints.base import CheckpointBackend
from harness.target.checkpoints.command import CommandSnapshots
from harness.target.checkpoints.libvirt import LibvirtSnapshots
from harness.target.checkpoints.qmp import QmpSnapshots

__all__ = ["CheckpointBackend", "open_checkpoints"]


def open_checkpoints(settings: SnapshotSettings) -> CheckpointBackend:
    """The back end for `[target.snapshots]`. It holds nothing open between calls."""
    match settings:
        case QmpSettings():
            return QmpSnapshots(settings)
        case LibvirtSettings():
            return LibvirtSnapshots(settings)
        case CommandSnapshotSettings():
            return CommandSnapshots(settings)
