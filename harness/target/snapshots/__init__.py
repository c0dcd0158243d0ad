"""Save and restore the whole VM, through whichever back end the config names."""

from harness.target.settings import CommandSettings, LibvirtSettings, QmpSettings, SnapshotSettings
from harness.target.snapshots.base import Snapshots
from harness.target.snapshots.command import CommandSnapshots
from harness.target.snapshots.libvirt import LibvirtSnapshots
from harness.target.snapshots.qmp import QmpSnapshots

__all__ = ["Snapshots", "open_snapshots"]


def open_snapshots(settings: SnapshotSettings) -> Snapshots:
    """The back end for `[target.snapshots]`. It holds nothing open between calls."""
    match settings:
        case QmpSettings():
            return QmpSnapshots(settings)
        case LibvirtSettings():
            return LibvirtSnapshots(settings)
        case CommandSettings():
            return CommandSnapshots(settings)
