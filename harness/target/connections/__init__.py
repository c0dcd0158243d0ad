"""Back ends that run commands on a target. Code outside this package sees only `Connection`."""

from harness.config.target import TargetSettings
from harness.target.connections.base import Connection
from harness.target.connections.folder import RootFolder
from harness.target.connections.ssh import Ssh

__all__ = ["Connection", "RootFolder", "open_connection"]


def open_connection(settings: TargetSettings, *, in_run: bool = False) -> Connection:
    """Return the connection for `[target]`. It opens on first use, and closes with its `with` block."""
    if settings.root:
        return RootFolder(settings, in_run=in_run)
    return Ssh(settings)
