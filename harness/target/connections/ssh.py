"""Commands on the target, through the system's OpenSSH."""

import math
import re
import secrets
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness import process
from harness.config.target import TargetSettings
from harness.errors import HarnessError
from harness.process import OUTPUT_CAP, Completed
from harness.target.connections import boot
from harness.target.connections.base import Connection, with_expiry

# These outrank the user's config. Host key checking is not among them: it stays as the user has it.
_OPTIONS = (
    "BatchMode=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "LogLevel=INFO",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=6",
)
# Marks on both streams set the command's output apart from what banners, rc files and sudo print, and
# its exit code from ssh's own 255. Closing a connection ends nothing on the host, so `timeout` has to.
_FRAME = (
    'mark=$1; shift; printf %s "$mark<"; printf %s "$mark<" >&2; exec 3>&2 2>/dev/null; '
    '(exec timeout -s KILL "$@" 2>&3 3>&-); code=$?; '
    'printf %s "$mark>$code;"; printf %s "$mark>$code;" >&3; exit $code'
)
_SSH_ERROR = 255
_NOISE_ALLOWANCE = 1 << 16


class Ssh(Connection):
    """Commands share one SSH connection, which opens on first use."""

    def __init__(self, settings: TargetSettings) -> None:
        if not settings.host:
            raise HarnessError("target_missing", "no host is configured; set `host` in [target]")
        self.name = settings.host
        self._settings = settings
        self._socket: Path | None = None

    def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        root: bool = False,
        fresh: bool = False,
        cap: int = OUTPUT_CAP,
    ) -> Completed:
        mark = secrets.token_hex(8)
        remote = ["sh", "-c", _FRAME, "harness", mark, f"{timeout:.3f}", *argv]
        if root and self._settings.sudo:
            remote = ["sudo", "-n", "--", *remote]
        socket = None if fresh else self._shared_socket()
        completed = process.run(
            [*self._ssh(socket), "--", self.name, shlex.join(remote)],
            timeout=timeout + self._settings.connect_timeout,
            stdin=stdin,
            cap=cap + _NOISE_ALLOWANCE,
        )
        if completed.timed_out and not fresh:
            self.disconnect()  # It has stalled, and would stall the next command too.
        return _unframed(completed, mark.encode(), timeout, cap)

    def disconnect(self) -> None:
        socket = self._socket
        if socket is None:
            return
        self._socket = None
        if socket.exists():
            process.run([*self._ssh(socket), "-O", "exit", "--", self.name], timeout=10)
        shutil.rmtree(socket.parent, ignore_errors=True)

    def reconnect(self) -> bool:
        self.disconnect()
        if not boot.wait_until_up(self, self._settings.boot_timeout):
            return False
        if self._settings.set_clock:
            boot.catch_clock_up(self)
        return True

    def reboot(self) -> bool:
        return boot.reboot(self, self._settings.boot_timeout)

    def _shared_socket(self) -> Path:
        if self._socket is None:
            parent = tempfile.gettempdir()
            # A socket's path has about 100 bytes, and ssh expands `%` and splits at spaces.
            if not re.fullmatch(r"[\w/.-]{1,50}", parent, re.ASCII):
                parent = "/tmp"
            self._socket = Path(tempfile.mkdtemp(prefix="harness-", dir=parent), "ssh")
        return self._socket

    def _ssh(self, socket: Path | None) -> list[str]:
        options = [*_OPTIONS, f"ConnectTimeout={math.ceil(self._settings.connect_timeout)}"]
        if socket:
            # The limit on idling ends a connection that a killed harness left behind.
            options += [f"ControlPath={socket}", "ControlMaster=auto", "ControlPersist=300"]
        else:
            options += ["ControlPath=none"]
        argv = self._login()
        for option in options:
            argv += ["-o", option]
        return argv

    def _login(self) -> list[str]:
        settings = self._settings
        argv = ["ssh"]
        for flag, value in (("-F", settings.ssh_config), ("-l", settings.user), ("-p", settings.port)):
            if value:
                argv += [flag, str(value)]
        return argv

    def by_hand(self, argv: Sequence[str]) -> str:
        return shlex.join([*self._login(), self.name, *argv])


def _unframed(raw: Completed, mark: bytes, timeout: float, cap: int) -> Completed:
    """What the command itself printed, and how it ended."""
    if mark + b"<" not in raw.stdout:
        return replace(raw, code=None, fault=_why_not_begun(raw))
    stdout = _between_marks(raw.stdout, mark)
    stderr = _between_marks(raw.stderr, mark)
    truncated = max(len(stdout), len(stderr)) > cap
    own = replace(raw, stdout=stdout[:cap], stderr=stderr[:cap], truncated=truncated)
    # Either stream will do: the cap may have cut the closing mark off the other.
    exit_code = re.search(mark + rb">(\d+);", raw.stdout + raw.stderr)
    if exit_code:
        own = replace(own, code=int(exit_code[1]), timed_out=False, fault=None)
    elif raw.code == _SSH_ERROR:
        return replace(own, code=None, fault="lost the connection")
    return with_expiry(own, timeout)


def _between_marks(stream: bytes, mark: bytes) -> bytes:
    from_start = stream.split(mark + b"<", 1)[-1]
    return from_start.partition(mark + b">")[0]


def _why_not_begun(raw: Completed) -> str:
    if raw.timed_out:
        return "got no answer"
    if raw.fault:
        return raw.fault
    if raw.code == _SSH_ERROR:
        return "could not log in"
    return "could not start"
