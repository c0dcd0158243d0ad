"""Wait for the target after a boot or a restore."""

import time
from collections.abc import Callable

from harness.target.connections.ssh import Ssh

_POLL_SECONDS = 1.0
_UNSETTLED = ("initializing", "starting", "stopping")
# systemctl prints nothing while it cannot reach systemd yet.
_STATE = "[ ! -d /run/systemd/system ] && echo running || systemctl is-system-running"
# Only forwards, which is all that a restore calls for. A step back would upset the journal.
_CATCH_UP = '[ "$(date +%s)" -ge $(($1 - 2)) ] || date --set="@$1"'


def reboot(ssh: Ssh) -> bool:
    """Reboot. False unless a new boot has finished starting up within `boot_timeout`."""
    deadline = time.monotonic() + ssh.settings.boot_timeout
    old = _boot_id(ssh, fresh=False)
    if old is None:
        return False
    # Its ending tells nothing: the connection often drops first.
    ssh.shell("sync; systemctl reboot || reboot", timeout=30)
    ssh.disconnect()
    rebooted = _wait(lambda: _boot_id(ssh, fresh=True) not in (None, old), deadline)
    return rebooted and _wait(lambda: _settled(ssh), deadline)


def reconnect(ssh: Ssh) -> bool:
    """Connect anew. False unless the host answers, and has started up, within `boot_timeout`."""
    ssh.disconnect()
    if not _wait(lambda: _settled(ssh), time.monotonic() + ssh.settings.boot_timeout):
        return False
    if ssh.settings.set_clock:
        ssh.shell(_CATCH_UP, str(int(time.time())))
    return True


def _boot_id(ssh: Ssh, *, fresh: bool) -> str | None:
    completed = ssh.run(["cat", "/proc/sys/kernel/random/boot_id"], timeout=10, fresh=fresh)
    return completed.text if completed.ok else None


def _settled(ssh: Ssh) -> bool:
    state = ssh.run(["sh", "-c", _STATE], timeout=10).text.strip()
    return bool(state) and state not in _UNSETTLED


def _wait(condition: Callable[[], bool], deadline: float) -> bool:
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
