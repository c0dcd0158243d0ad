"""Save and restore the whole VM, through whichever back end the config names."""

from harness.config.target import CommandSnapshotSettings, LibvirtSettings, QmpSettings, SnapshotSettings
from harness.target.checkpoints.base import Snapshots
from harness.target.checkpoints.command import CommandSnapshots
from harness.target.checkpoints.libvirt import LibvirtSnapshots
from harness.target.checkpoints.qmp import QmpSnapshots

__all__ = ["Snapshots", "open_snapshots"]


def open_snapshots(settings: SnapshotSettings) -> Snapshots:
    """The back end for `[target.snapshots]`. It holds nothing open between calls."""
    match settings:
        case QmpSettings():
            return QmpSnapshots(settings)
        case LibvirtSettings():
            return LibvirtSnapshots(settings)
        case CommandSnapshotSettings():
            return CommandSnapshots(settings)
