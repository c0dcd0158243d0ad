"""Reboot a machine, and wait for it after a boot or a restore."""

import time
from collections.abc import Callable

from harness.target.connections.base import Connection

_POLL_SECONDS = 1.0
_UNSETTLED = ("initializing", "starting", "stopping")
# systemctl prints nothing while it cannot reach systemd yet.
_STATE = "[ ! -d /run/systemd/system ] && echo running || systemctl is-system-running"
# Only forwards, which is all that a restore calls for. A step back would upset the journal.
_CATCH_UP = '[ "$(date +%s)" -ge $(($1 - 2)) ] || date --set="@$1"'


def reboot(connection: Connection, timeout: float) -> bool:
    """False unless a new boot has finished starting up within `timeout`."""
    deadline = time.monotonic() + timeout
    old_boot = _boot_id(connection, fresh=False)
    if old_boot is None:
        return False
    # Its ending tells nothing: the connection often drops first.
    connection.shell("sync; systemctl reboot || reboot", timeout=30)
    connection.disconnect()

    def is_new_boot() -> bool:
        # On a new login each time, since the old boot may still answer for a while.
        return _boot_id(connection, fresh=True) not in (None, old_boot)

    return _wait(is_new_boot, deadline) and _wait(lambda: _has_started_up(connection), deadline)


def wait_until_up(connection: Connection, timeout: float) -> bool:
    return _wait(lambda: _has_started_up(connection), time.monotonic() + timeout)


def catch_clock_up(connection: Connection) -> None:
    """A guest that was restored with its memory lags by the time since the save."""
    connection.shell(_CATCH_UP, str(int(time.time())))


def _boot_id(connection: Connection, *, fresh: bool) -> str | None:
    completed = connection.run(["cat", "/proc/sys/kernel/random/boot_id"], timeout=10, fresh=fresh)
    if not completed.ok:
        return None
    return completed.text


def _has_started_up(connection: Connection) -> bool:
    state = connection.run(["sh", "-c", _STATE], timeout=10).text.strip()
    return bool(state) and state not in _UNSETTLED


def _wait(condition: Callable[[], bool], deadline: float) -> bool:
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
