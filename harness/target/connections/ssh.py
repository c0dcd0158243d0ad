"""Commands on the target, through the system's OpenSSH."""

import math
import re
import secrets
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from harness import process
from harness.config.target import TargetSettings
from harness.errors import HarnessError, TargetFailed
from harness.process import OUTPUT_CAP, Completed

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
_KILLED = 128 + 9
_SSH_ERROR = 255
_NOISE_ALLOWANCE = 1 << 16


class Ssh:
    """A way into one host. Commands share a connection, which opens on first use."""

    def __init__(self, settings: TargetSettings) -> None:
        if not settings.host:
            raise HarnessError("target_missing", "no host is configured; set `host` in [target]")
        self.settings = settings
        self.host = settings.host
        self._socket: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()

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
        """Run a program on the host. `code` is None if it timed out, never began, or was cut off.

        `fresh` logs in anew, where a shared connection would hide a broken sshd or PAM.
        """
        mark = secrets.token_hex(8)
        sudo = ["sudo", "-n", "--"] if root and self.settings.sudo else []
        remote = shlex.join([*sudo, "sh", "-c", _FRAME, "harness", mark, f"{timeout:.3f}", *argv])
        completed = process.run(
            [*self._ssh(None if fresh else self._shared_socket()), "--", self.host, remote],
            timeout=timeout + self.settings.connect_timeout,
            stdin=stdin,
            cap=cap + _NOISE_ALLOWANCE,
        )
        if completed.timed_out and not fresh:
            self.disconnect()  # It has stalled, and would stall the next command too.
        return _unframed(completed, mark.encode(), timeout, cap)

    def shell(
        self, script: str, *args: str, timeout: float = 60, stdin: bytes = b"", cap: int = OUTPUT_CAP
    ) -> Completed:
        """Run one of our own `sh` scripts as root, with `args` as `$1` and so on."""
        argv = ["sh", "-c", f"export LC_ALL=C; umask 077; {script}", "harness", *args]
        return self.run(argv, timeout=timeout, stdin=stdin, root=True, cap=cap)

    def require(self, completed: Completed, purpose: str) -> Completed:
        """Pass on a command that worked, and raise for one that did not."""
        if not completed.ok:
            raise TargetFailed(f"cannot {purpose} on {self.host}: {completed.complaint}")
        return completed

    def disconnect(self) -> None:
        """Close the shared connection. The next command opens another."""
        socket, self._socket = self._socket, None
        if socket is None:
            return
        if socket.exists():
            process.run([*self._ssh(socket), "-O", "exit", "--", self.host], timeout=10)
        shutil.rmtree(socket.parent, ignore_errors=True)

    def _shared_socket(self) -> Path:
        if self._socket is None:
            # A socket's path has about 100 bytes, and ssh expands `%` and splits at spaces.
            plain = re.fullmatch(r"[\w/.-]{1,50}", tempfile.gettempdir(), re.ASCII)
            self._socket = Path(tempfile.mkdtemp(prefix="harness-", dir=None if plain else "/tmp"), "ssh")
        return self._socket

    def _ssh(self, socket: Path | None) -> list[str]:
        settings = self.settings
        options = [*_OPTIONS, f"ConnectTimeout={math.ceil(settings.connect_timeout)}"]
        if socket:
            # The limit on idling ends a connection that a killed harness left behind.
            options += [f"ControlPath={socket}", "ControlMaster=auto", "ControlPersist=300"]
        else:
            options += ["ControlPath=none"]
        flags = [("-F", settings.ssh_config), ("-l", settings.user), ("-p", settings.port)]
        pairs = [*flags, *(("-o", option) for option in options)]
        return ["ssh", *(word for flag, value in pairs if value for word in (flag, str(value)))]


def _unframed(raw: Completed, mark: bytes, timeout: float, cap: int) -> Completed:
    """What the command itself printed, and how it ended."""
    if mark + b"<" not in raw.stdout:
        return replace(raw, code=None, fault=_why_not_begun(raw))
    stdout, stderr = (
        stream.split(mark + b"<", 1)[-1].partition(mark + b">")[0] for stream in (raw.stdout, raw.stderr)
    )
    own = replace(
        raw, stdout=stdout[:cap], stderr=stderr[:cap], truncated=max(len(stdout), len(stderr)) > cap
    )
    ended = re.search(mark + rb">(\d+);", raw.stdout + raw.stderr)
    if ended:
        return with_expiry(replace(own, code=int(ended[1]), timed_out=False, fault=None), timeout)
    if raw.code == _SSH_ERROR:
        return replace(own, code=None, fault="lost the connection")
    return with_expiry(own, timeout)


def _why_not_begun(raw: Completed) -> str:
    if raw.timed_out:
        return "got no answer"
    return raw.fault or ("could not log in" if raw.code == _SSH_ERROR else "could not start")


def with_expiry(completed: Completed, timeout: float) -> Completed:
    """Read a kill by the host's `timeout` program as the time-out that it is."""
    if completed.timed_out or (completed.code == _KILLED and completed.seconds >= timeout):
        return replace(completed, code=None, timed_out=True, fault=f"timed out after {timeout:g} s")
    return completed
