"""Commands on the target, through the system's OpenSSH."""

import math
import re
import secrets
import shlex
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness import process
from harness.config.target import TargetSettings
from harness.errors import HarnessError
from harness.process import OUTPUT_CAP, Completed, Watcher
from harness.retry import Patience
from harness.target.connections import boot
from harness.target.connections.base import Connection, with_expiry
from harness.target.connections.pace import LoginPace
from harness.target.connections.root_shell import SERVE, RootShell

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
_DENIALS = (b"Permission denied", b"Host key verification failed")
# Long enough for an sshd that is restarting. Any longer would hold up the revert of a lock-out.
_BLIP = Patience(10)


class _Fate(Enum):
    """What became of one call of `ssh`."""

    ANSWERED = auto()
    """By the command, or by a no of sshd or sudo. Another try would get the same."""
    NO_LOGIN = auto()
    LOST = auto()


class _Command(NamedTuple):
    argv: Sequence[str]
    timeout: float
    stdin: bytes
    cap: int
    on_stderr: Watcher | None

    @property
    def limited(self) -> list[str]:
        """The arguments of `timeout`."""
        return [f"{self.timeout:.3f}", *self.argv]


class _SshCall(NamedTuple):
    completed: Completed
    fate: _Fate

    def is_answered(self) -> bool:
        return self.fate is _Fate.ANSWERED


class Ssh(Connection):
    """Commands share one SSH connection, which opens on first use. Those for root share a shell too."""

    def __init__(self, settings: TargetSettings) -> None:
        if not settings.host:
            raise HarnessError("target_missing", "no host is configured; set `host` or `root` in [target]")
        self.name = settings.host
        self._settings = settings
        self._socket: Path | None = None
        self._pace = LoginPace(settings.login_interval)
        self._is_out_of_reach = False
        self._shared_has_failed = False
        self._got_through_as_root = False
        self._root_shell: RootShell | None = None

    def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        root: bool = False,
        fresh: bool = False,
        once: bool = False,
        cap: int = OUTPUT_CAP,
        on_stderr: Watcher | None = None,
    ) -> Completed:
        command = _Command(argv, timeout, stdin, cap + _NOISE_ALLOWANCE, on_stderr)
        # A shell would drop a NUL, which has to be refused.
        shares_shell = root and not (fresh or once) and "\0" not in "".join(argv)

        if fresh and root and self._root_shell:
            self._root_shell.close()  # It has the environment that sudo gave it before any fix since.

        def call() -> _SshCall:
            mark = secrets.token_hex(8)
            is_new_login = fresh or self._socket is None
            if is_new_login:
                self._pace.wait_for_turn()
            raw = None
            if shares_shell:
                raw = self._in_root_shell(command, mark)
            raw = raw or self._in_own_session(command, mark, root=root, fresh=fresh)
            called = _unframed(raw, mark.encode(), timeout, cap)
            if is_new_login:
                self._pace.note(refused=called.fate is _Fate.NO_LOGIN)
            if called.is_answered():
                self._is_out_of_reach = False
            if not fresh:
                self._drop_if_unsound(called, timed_out=raw.timed_out)
            if root:
                self._got_through_as_root = not called.completed.cut_off
            return called

        if once:
            return call().completed
        called = self._call_patiently(call)
        self._is_out_of_reach = not called.is_answered()
        return called.completed

    def _drop_if_unsound(self, called: _SshCall, *, timed_out: bool) -> None:
        """A shared connection that has stalled would stall the next command too. A new one costs a login."""
        has_failed = not called.is_answered()
        is_gone = not self._shared_socket().exists()
        if timed_out or (has_failed and (is_gone or self._shared_has_failed)):
            self.disconnect()
        self._shared_has_failed = has_failed

    def _call_patiently(self, call: Callable[[], _SshCall]) -> _SshCall:
        if self._is_out_of_reach:
            # Patience has run out, so each command gets one try until one gets through.
            return call()
        called = _BLIP.until(_SshCall.is_answered, call)
        if called.fate is not _Fate.NO_LOGIN or not self._pace.has_logged_in or self._is_sudo_refused():
            return called
        # A limit on new logins looks like a lock-out, but yields to silence.
        self._pace.keep_silent()
        called = call()
        if called.completed.seconds >= self._settings.connect_timeout and not called.is_answered():
            # A gateway, such as QEMU's, may go on knocking for a login that we have given up.
            self._pace.keep_silent()
        if not called.is_answered():
            called = call()  # Also in case the first failed by chance.
        if called.fate is not _Fate.NO_LOGIN:
            self._pace.slow_down()
        return called

    def _is_sudo_refused(self) -> bool:
        """On the connection that is still open. No limit on logins does that, but a broken PAM stack does."""
        if not (self._settings.sudo and self._socket and self._socket.exists()):
            return False
        refused = process.run(self._remote(["true"], root=True), timeout=self._settings.connect_timeout)
        return refused.code == 1

    def _in_own_session(self, command: _Command, mark: str, *, root: bool, fresh: bool) -> Completed:
        return process.run(
            self._remote(["sh", "-c", _FRAME, "harness", mark, *command.limited], root=root, fresh=fresh),
            timeout=command.timeout + self._settings.connect_timeout,
            stdin=command.stdin,
            cap=command.cap,
            on_stderr=command.on_stderr,
        )

    def _in_root_shell(self, command: _Command, mark: str) -> Completed | None:
        """None if there is none, or it has gone. Only a session of its own can tell why."""
        self._open_root_shell()
        if not (self._root_shell and self._root_shell.is_open):
            return None
        raw = self._root_shell.run(
            mark,
            command.limited,
            command.stdin,
            timeout=command.timeout + self._settings.connect_timeout,
            cap=command.cap,
            on_stderr=command.on_stderr,
        )
        if raw.code is not None or raw.timed_out:
            return raw
        if f"{mark}<".encode() in raw.stdout:
            return replace(raw, code=_SSH_ERROR)
        return None

    def _remote(self, argv: list[str], *, root: bool, fresh: bool = False) -> list[str]:
        """The command that runs this one on the target."""
        if root and self._settings.sudo:
            argv = ["sudo", "-n", "--", *argv]
        socket = None if fresh else self._shared_socket()
        return [*self._ssh(socket), "--", self.name, shlex.join(argv)]

    def _open_root_shell(self) -> None:
        """Only once a command has got through as root, so that it is no login and no sudo that fails."""
        if self._root_shell and self._root_shell.is_open:
            return
        if self._got_through_as_root and self._socket and self._socket.exists():
            serve = self._remote(["sh", "-c", SERVE], root=True)
            with suppress(OSError):
                self._root_shell = RootShell(serve, self._settings.connect_timeout)

    def disconnect(self) -> None:
        if self._root_shell:
            self._root_shell.close()
        socket = self._socket
        if socket is None:
            return
        self._socket = None
        if socket.exists():
            process.run([*self._ssh(socket), "-O", "exit", "--", self.name], timeout=10)
        shutil.rmtree(socket.parent, ignore_errors=True)

    def reconnect(self) -> bool:
        self.disconnect()
        self._pace.start_interval()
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


def _unframed(raw: Completed, mark: bytes, timeout: float, cap: int) -> _SshCall:
    """What the command itself printed, and how it ended."""
    if mark + b"<" not in raw.stdout:
        fault, fate = _why_not_begun(raw)
        return _SshCall(replace(raw, code=None, cut_off=True, fault=fault), fate)
    stdout = _between_marks(raw.stdout, mark)
    stderr = _between_marks(raw.stderr, mark)
    truncated = max(len(stdout), len(stderr)) > cap
    own = replace(raw, stdout=stdout[:cap], stderr=stderr[:cap], truncated=truncated)

    # Only the closing mark shows that the output is whole, unless the cap has cut the mark off.
    closed = raw.stdout + raw.stderr if truncated else raw.stdout
    exit_code = re.search(mark + rb">(\d+);", closed)
    if exit_code:
        own = replace(own, code=int(exit_code[1]), timed_out=False, fault=None)
    elif not raw.timed_out and (raw.code == _SSH_ERROR or not truncated):
        return _SshCall(replace(own, code=None, cut_off=True, fault="lost the connection"), _Fate.LOST)
    return _SshCall(with_expiry(own, timeout), _Fate.ANSWERED)


def _between_marks(stream: bytes, mark: bytes) -> bytes:
    from_start = stream.split(mark + b"<", 1)[-1]
    return from_start.partition(mark + b">")[0]


def _why_not_begun(raw: Completed) -> tuple[str, _Fate]:
    if raw.timed_out:
        return "got no answer", _Fate.LOST
    if raw.code is None:  # ssh itself is missing.
        return raw.ending, _Fate.ANSWERED
    if raw.code <= 0:
        return "lost the connection", _Fate.LOST
    if raw.code != _SSH_ERROR:  # sudo or the login shell said no.
        return "could not start", _Fate.ANSWERED
    if any(denial in raw.stderr for denial in _DENIALS):
        return "could not log in", _Fate.ANSWERED
    return "could not log in", _Fate.NO_LOGIN
