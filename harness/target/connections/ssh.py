"""Run commands on a host through the system's OpenSSH, and ride out dropped connections and login limits."""

import logging
import math
import re
import secrets
import shlex
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from socket import getaddrinfo
from typing import NamedTuple

from msgspec.structs import replace

from harness import process, signals
from harness.config.target import TargetSettings
from harness.errors import HarnessError
from harness.process import OUTPUT_CAP, Completed, OutputCallback
from harness.retry import Retry
from harness.target.connections import framing
from harness.target.connections.base import Connection
from harness.target.connections.framing import Outcome, Reply, RootShell
from harness.target.connections.sudo import DENIED, Sudo

logger = logging.getLogger(__name__)

# These override the user's config. Host key checking is not among them: it stays as the user has it.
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
# Long enough for an sshd that is restarting. Any longer would hold up the revert of a lock-out.
_RETRY = Retry(10)
# A guest that is restored with its memory lags by the time since the save. A step back is never needed, and
# would upset the journal.
_ADVANCE_CLOCK = '[ "$(date +%s)" -ge $(($1 - 2)) ] || date --set="@$1"'

# ufw's rate limit, with a margin. See `LoginThrottle`.
_LIMIT_WINDOW = 31.0
_LOGINS_PER_WINDOW = 5
_SAFE_LOGIN_INTERVAL = 6.5


class _Command(NamedTuple):
    """The arguments of `Connection.run`."""

    argv: Sequence[str]
    timeout: float
    stdin: bytes
    root: bool
    fresh: bool
    once: bool
    cap: int
    on_stderr: OutputCallback | None

    @property
    def timeout_args(self) -> list[str]:
        """The arguments of the target's `timeout` program."""
        return [f"{self.timeout:.3f}", *self.argv]

    @property
    def fits_root_shell(self) -> bool:
        # A shell would silently drop a NUL, which has to be refused.
        return self.root and not (self.fresh or self.once) and "\0" not in "".join(self.argv)


class Ssh(Connection):
    """Commands share one SSH connection, which opens on first use. Those for root share a shell too."""

    def __init__(self, settings: TargetSettings) -> None:
        if not settings.host:
            raise HarnessError("target_missing", "no host is configured; set `host` or `root` in [target]")
        self.name = settings.host
        self.boot_timeout = settings.boot_timeout
        self.sudo_password = settings.sudo_password
        self._settings = settings
        self._sudo = Sudo(settings.sudo_password) if settings.sudo else None
        self._throttle = LoginThrottle(settings.login_interval)
        self._socket: Path | None = None
        self._root_shell: RootShell | None = None
        self._is_unreachable = False
        self._last_shared_failed = False
        self._root_works = False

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
        on_stderr: OutputCallback | None = None,
    ) -> Completed:
        command = _Command(argv, timeout, stdin, root, fresh, once, cap, on_stderr)
        completed = self._send_with_retries(command)
        # Its environment is the one that sudo gave it before the latest fixes. But it may be the last way in.
        if fresh and root and self._root_shell and not self.password_refused:
            self._root_shell.close()
        return completed

    def _send_with_retries(self, command: _Command) -> Completed:
        # Once the retries have run out, each command gets a single try until one gets through.
        if command.once or self._is_unreachable:
            return self._send(command).completed

        reply = _RETRY.until(Reply.is_answered, lambda: self._send(command))
        if reply.outcome is Outcome.NO_LOGIN and self._may_be_rate_limited():
            reply = self._send_after_rate_limit(command)
        self._is_unreachable = not reply.is_answered()
        return reply.completed

    def command_line(self, argv: Sequence[str]) -> str:
        return shlex.join([*self._login_argv(), self.name, *argv])

    def direct_address(self) -> tuple[str, int] | None:
        """Behind a jump host or a forwarded port, the address that we connect to is another machine's."""
        printed = process.run([*self._login_argv(), "-G", "--", self.name], timeout=10).text
        config = dict(line.partition(" ")[::2] for line in printed.splitlines())
        port_there = self.run(["sh", "-c", 'echo "${SSH_CONNECTION##* }"'], timeout=30).text.strip()
        if config.keys() & {"proxyjump", "proxycommand"} or config.get("port") != port_there:
            return None
        try:
            address = str(getaddrinfo(config["hostname"], None)[0][4][0])
        except OSError:
            return None
        return None if ip_address(address).is_loopback else (address, int(port_there))

    def disconnect(self) -> None:
        if self._root_shell:
            self._root_shell.close()
        socket = self._socket
        if socket is None:
            return
        self._socket = None
        if socket.exists():
            process.run([*self._ssh_argv(socket), "-O", "exit", "--", self.name], timeout=10)
        shutil.rmtree(socket.parent, ignore_errors=True)

    def reconnect(self) -> bool:
        # A restore brings back the host's count of the logins before the save.
        self._throttle.restart_interval()
        is_up = super().reconnect()
        if is_up and self._settings.set_clock:
            self.shell(_ADVANCE_CLOCK, str(int(time.time())))
        return is_up

    # One try

    def _send(self, command: _Command) -> Reply:
        """Try a command once, and keep track of what that shows about the connection."""
        is_new_login = command.fresh or self._socket is None
        if is_new_login:
            self._throttle.wait_for_turn()

        marker = secrets.token_hex(8)
        raw = self._run_in_root_shell(command, marker) or self._run_in_own_session(command, marker)
        reply = framing.unframe(raw, marker, command.timeout, command.cap)

        if is_new_login:
            self._throttle.record(refused=reply.outcome is Outcome.NO_LOGIN)
        if reply.is_answered():
            self._is_unreachable = False
        if not command.fresh:
            self._disconnect_if_broken(failed=not reply.is_answered(), timed_out=raw.timed_out)
        if command.root:
            self._root_works = not reply.completed.cut_off
        return reply

    def _run_in_own_session(self, command: _Command, marker: str) -> Completed:
        wrapped = ["sh", "-c", framing.ONE_COMMAND, "harness", marker, *command.timeout_args]
        sudo = self._sudo if command.root else None
        raw = process.run(
            self._remote_argv(wrapped, sudo, fresh=command.fresh),
            timeout=command.timeout + self._settings.connect_timeout,
            stdin=sudo.first_input() + command.stdin if sudo else command.stdin,
            cap=command.cap + framing.NOISE_ALLOWANCE,
            on_stderr=command.on_stderr,
        )
        return sudo.read(raw, has_run=framing.has_started(raw, marker)) if sudo else raw

    def _run_in_root_shell(self, command: _Command, marker: str) -> Completed | None:
        """Run a command in the shared shell, or return None if it did not start there.

        If the shell has gone, only a session of its own can tell why.
        """
        if not command.fits_root_shell:
            return None
        self._open_root_shell()
        if not (self._root_shell and self._root_shell.is_open):
            return None
        raw = self._root_shell.run(
            marker,
            command.timeout_args,
            command.stdin,
            timeout=command.timeout + self._settings.connect_timeout,
            cap=command.cap + framing.NOISE_ALLOWANCE,
            on_stderr=command.on_stderr,
        )
        if raw.code is not None or raw.timed_out:
            return raw
        if framing.has_started(raw, marker):
            return replace(raw, code=framing.SSH_ERROR)
        return None

    def _open_root_shell(self) -> None:
        """Open the shell once a command has run as root, so that neither login nor sudo can be what fails."""
        if self._root_shell and self._root_shell.is_open:
            return
        if self._root_works and self._is_connected():
            sudo = self._sudo
            argv = self._remote_argv(["sh", "-c", framing.COMMAND_LOOP], sudo)
            with suppress(OSError):
                shell = RootShell(argv, self._settings.connect_timeout, sudo.first_input() if sudo else b"")
                self._root_shell = shell
                if sudo:
                    sudo.read(shell.opening, has_run=shell.is_open)

    def _disconnect_if_broken(self, *, failed: bool, timed_out: bool) -> None:
        """Drop a shared connection that would stall the next command too.

        A new one costs a login, so a single failure is forgiven while the socket is still there.
        """
        if timed_out or (failed and (self._last_shared_failed or not self._is_connected())):
            self.disconnect()
        self._last_shared_failed = failed

    def _is_connected(self) -> bool:
        return self._socket is not None and self._socket.exists()

    # Rate limits

    def _may_be_rate_limited(self) -> bool:
        """Return whether our own logins may be why the port is shut."""
        if not self._throttle.has_logged_in:
            return False
        sudo = self._sudo
        if not (sudo and self._is_connected()):
            return True
        # A broken PAM stack also makes sudo fail on the connection that is still open. No rate limit does.
        argv = self._remote_argv(["true"], sudo)
        raw = process.run(argv, timeout=self._settings.connect_timeout, stdin=sudo.first_input())
        return sudo.read(raw, has_run=raw.ok).code != DENIED

    def _send_after_rate_limit(self, command: _Command) -> Reply:
        """Try again after a silence. A rate limit looks like a lock-out, but it expires."""
        self._throttle.wait_out_limit()
        reply = self._send(command)
        if not reply.is_answered():
            if reply.completed.seconds >= self._settings.connect_timeout:
                # A gateway, such as QEMU's, may go on trying a connection that we have given up.
                self._throttle.wait_out_limit()
            reply = self._send(command)  # Also in case the first failed by chance.
        if reply.outcome is not Outcome.NO_LOGIN:
            self._throttle.slow_down()
        return reply

    # Command lines

    def _remote_argv(self, argv: list[str], sudo: Sudo | None, *, fresh: bool = False) -> list[str]:
        """Return the local command that runs `argv` on the target."""
        if sudo:
            argv = sudo.argv(argv)
        socket = None if fresh else self._control_socket()
        return [*self._ssh_argv(socket), "--", self.name, shlex.join(argv)]

    def _ssh_argv(self, socket: Path | None) -> list[str]:
        options = [*_OPTIONS, f"ConnectTimeout={math.ceil(self._settings.connect_timeout)}"]
        if socket:
            # The limit on idling ends a connection that a killed harness left behind.
            options += [f"ControlPath={socket}", "ControlMaster=auto", "ControlPersist=300"]
        else:
            options += ["ControlPath=none"]
        return self._login_argv(options)

    def _login_argv(self, options: Sequence[str] = ()) -> list[str]:
        settings = self._settings
        argv = ["ssh"]
        for flag, value in (("-F", settings.ssh_config), ("-l", settings.user), ("-p", settings.port)):
            if value:
                argv += [flag, str(value)]
        for option in options:
            argv += ["-o", option]
        return [*argv, *settings.ssh_args]  # Last, since the first value of an option holds.

    def _control_socket(self) -> Path:
        if self._socket is None:
            parent = tempfile.gettempdir()
            # A socket's path has about 100 bytes, and ssh expands `%` and splits at spaces.
            if not re.fullmatch(r"[\w/.-]{1,50}", parent, re.ASCII):
                parent = "/tmp"
            self._socket = Path(tempfile.mkdtemp(prefix="harness-", dir=parent), "ssh")
        return self._socket


class LoginThrottle:
    """Spaces out new logins, for a host that rate-limits them.

    `ufw limit ssh`, which the Ubuntu STIG requires, rejects the sixth new connection in 30 seconds. Rejected
    ones count, so a client that keeps trying keeps the port shut. Most hosts have no limit, and a fix may
    bring one in the middle of a run. So logins go at full speed until the host has shown that it has one.
    """

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._last_login = -math.inf
        self._refusals_in_a_row = 0
        self.has_logged_in = False

    def wait_for_turn(self) -> None:
        interval = self._interval
        if self._refusals_in_a_row >= _LOGINS_PER_WINDOW:
            interval = max(interval, _SAFE_LOGIN_INTERVAL)
        self._wait_since_last_login(interval)
        self.restart_interval()

    def restart_interval(self) -> None:
        self._last_login = time.monotonic()

    def record(self, *, refused: bool) -> None:
        """Record how a new login went."""
        if refused:
            self._refusals_in_a_row += 1
            self.restart_interval()  # A login that timed out has been sending packets until now.
        else:
            self._refusals_in_a_row = 0
            self.has_logged_in = True

    def wait_out_limit(self) -> None:
        """Wait until our earlier logins no longer count against the limit."""
        self._wait_since_last_login(_LIMIT_WINDOW)

    def slow_down(self) -> None:
        """Lengthen the interval: first to one that suits ufw, and then by doubling.

        A limit that is hit again is stricter than ufw's, or others log in from our address.
        """
        doubled = min(2 * self._interval, _LIMIT_WINDOW)
        self._interval = max(self._interval, doubled, _SAFE_LOGIN_INTERVAL)
        logger.warning("the host seems to limit new logins; leaving %g s between them", self._interval)

    def _wait_since_last_login(self, seconds: float) -> None:
        signals.pause(self._last_login + seconds - time.monotonic())
