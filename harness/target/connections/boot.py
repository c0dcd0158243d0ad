"""Reboot a machine, and wait for it after a boot or a restore."""

import time
from collections.abc import Callable

from harness import signals
from harness.target.connections.base import Connection

_POLL_SECONDS = 1.0
_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_REBOOT = "sync; systemctl reboot || reboot"
_UNSETTLED = ("initializing", "starting", "stopping")
# systemctl prints nothing while it cannot reach systemd yet.
_STATE = "[ ! -d /run/systemd/system ] && echo running || systemctl is-system-running"
# Only forwards, which is all that a restore calls for. A step back would upset the journal.
_CATCH_UP = '[ "$(date +%s)" -ge $(($1 - 2)) ] || date --set="@$1"'


def reboot(connection: Connection, timeout: float) -> bool:
    """False unless a new boot has finished starting up within `timeout`."""
    deadline = time.monotonic() + timeout
    old_boot = _boot_id(connection)
    if old_boot is None:
        return False
    is_ordered = _order_reboot(connection)

    def is_new_boot() -> bool:
        nonlocal is_ordered
        # On a new login each time, since the old boot may still answer for a while.
        boot = _boot_id(connection, polling=True)
        if boot == old_boot and not is_ordered:
            is_ordered = _order_reboot(connection)
        return boot not in (None, old_boot)

    return _wait(is_new_boot, deadline) and _wait(lambda: _has_started_up(connection), deadline)


def wait_until_up(connection: Connection, timeout: float) -> bool:
    return _wait(lambda: _has_started_up(connection), time.monotonic() + timeout)


def catch_clock_up(connection: Connection) -> None:
    """A guest that was restored with its memory lags by the time since the save."""
    connection.shell(_CATCH_UP, str(int(time.time())))


def _order_reboot(connection: Connection) -> bool:
    """False says little: the connection often drops first, but the order may also never have arrived."""
    ordered = connection.run(["sh", "-c", _REBOOT], timeout=30, root=True, once=True)
    connection.disconnect()
    return not ordered.cut_off


def _boot_id(connection: Connection, *, polling: bool = False) -> str | None:
    completed = connection.run(["cat", _BOOT_ID], timeout=10, fresh=polling, once=polling)
    if not completed.ok:
        return None
    return completed.text


def _has_started_up(connection: Connection) -> bool:
    state = connection.run(["sh", "-c", _STATE], timeout=10, once=True).text.strip()
    return bool(state) and state not in _UNSETTLED


def _wait(condition: Callable[[], bool], deadline: float) -> bool:
    while not condition():
        if time.monotonic() >= deadline:
            return False
        signals.pause(_POLL_SECONDS)
    return True
