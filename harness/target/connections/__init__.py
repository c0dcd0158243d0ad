"""Ways to run a command on a target. The rest of the harness sees only `Connection`."""

from harness.config.target import TargetSettings
from harness.target.connections.base import Connection
from harness.target.connections.ssh import Ssh

__all__ = ["Connection", "open_connection"]


def open_connection(settings: TargetSettings) -> Connection:
    """The connection for `[target]`. It opens on first use, and closes at the end of a `with` block."""
    return Ssh(settings)
