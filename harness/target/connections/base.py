"""The base class of connections. A back end supplies a constructor and `run`; the rest is built on those."""

import shlex
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

from harness import process, retry
from harness.config.sudo_password import SudoPassword
from harness.errors import HarnessError, TargetFailed
from harness.process import OUTPUT_CAP, Completed, OutputCallback

_EXIT_KILLED = 128 + signal.SIGKILL
_POLL_SECONDS = 1.0
_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_REBOOT = "sync; systemctl reboot || reboot"
# systemctl prints nothing while it cannot reach systemd yet.
_SYSTEM_STATE = "[ ! -d /run/systemd/system ] && echo running || systemctl is-system-running"
_TRANSIENT_STATES = ("initializing", "starting", "stopping")
# Overlays in namespaces that end with the script, so that nothing which it writes, starts or sends gets out.
# Other mounts are left out. Logs are copied empty, since to add a line would copy a whole one into memory.
# The kernel is the host's own: its settings are read-only, and a logger cannot open, and so drain, its log.
# Programs take a read-only selinuxfs to mean that SELinux is off, and so try no change of domain.
_IN_A_COPY = r"""
exec unshare --mount --net --ipc --uts --pid --fork --kill-child sh -ec '
    mount -n -t tmpfs tmpfs /run; mounted=" / " layer=/run/layer
    while read -r _ folder _; do mounted="$mounted$folder "; done </proc/self/mounts
    for folder in / /etc /home /opt /root /srv /tmp /usr /usr/local /var /var/lib /var/spool /var/tmp; do
        case $mounted in *" $folder "*) [ ! -L $folder ] || continue ;; *) continue ;; esac
        layer=$layer+; mkdir -p /run/root $layer/upper $layer/work; chmod --reference=$folder $layer/upper
        layers=lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work
        mount -n -t overlay -o $layers overlay /run/root$folder
    done
    cd /run/root; [ -d var/log ] || mkdir -p var/log
    for folder in run dev var/log; do mount -n -t tmpfs -o mode=755 tmpfs $folder; done
    cp -a /dev/null /dev/zero /dev/random /dev/urandom /dev/tty /dev/fd /dev/std* dev 2>/dev/null || :
    cp -a --attributes-only /var/log/. var/log 2>/dev/null || :
    mount -n -t proc proc proc; mount -n --rbind /sys sys; mount -n --bind proc/sys proc/sys
    for folder in sys proc/sys; do mount -n -o remount,bind,ro $folder; done
    [ ! -e sys/fs/selinux/enforce ] || mount -n -o remount,bind,ro sys/fs/selinux
    [ ! -e proc/kmsg ] || { mount -n --bind dev/null proc/kmsg; mount -n -o remount,bind,nodev proc/kmsg; }
    exec chroot . sh -c "$0" harness "$@"' "$@"
"""


class Connection(ABC):
    """Runs commands on one target. A command that fails, hangs or never starts raises nothing."""

    name: str
    """What to call the target in a message."""
    boots = True
    """False if the target is only files, so that any running state it shows is this machine's."""
    boot_timeout = 300.0
    """How many seconds `reconnect` and `reboot` wait for the target to start up."""
    sudo_password: SudoPassword | None = None

    @abstractmethod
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
        """Run a program on the target. `code` is None if it timed out or was cut off.

        A command that is cut off is run again, so it must be safe to repeat, unless `once` is given.
        `fresh` forces a new login, since a shared connection would hide a broken sshd or PAM.
        """

    def shell(
        self,
        script: str,
        *args: str,
        timeout: float = 60,
        stdin: bytes = b"",
        cap: int = OUTPUT_CAP,
        on_stderr: OutputCallback | None = None,
    ) -> Completed:
        """Run one of our own `sh` scripts as root, with `args` as `$1` and so on."""
        return self.run(
            shell_argv(script, args), timeout=timeout, stdin=stdin, root=True, cap=cap, on_stderr=on_stderr
        )

    def shell_in_copy(self, script: str, *args: str, timeout: float, cap: int) -> Completed:
        """Like `shell`, but in a throwaway copy of the target that has no network."""
        return self.shell(_IN_A_COPY, script, *args, timeout=timeout, cap=cap)

    @property
    def password_refused(self) -> bool:
        """Whether sudo has refused the password. It is then not sent again until `allow_password_again`.

        Root commands still work in a shared shell that is open, and where sudo asks for no password.
        """
        return self.sudo_password is not None and self.sudo_password.is_refused

    def allow_password_again(self) -> None:
        """Say that the host has been put back, so that a password which it once took may be used again."""
        if self.sudo_password:
            self.sudo_password.allow_again()

    def require_password(self) -> None:
        """Raise if sudo refuses the password. Call it first, or each later step would wait for an outage."""
        if self.sudo_password:
            completed = self.run(["true"], timeout=30, root=True)
            if self.password_refused and not completed.ok:
                raise HarnessError("sudo_refused", f"on {self.name}, {completed.error_summary}")

    def direct_address(self) -> tuple[str, int] | None:
        """Return the address at which this machine reaches the target's own ports, and our own port."""
        return None

    def run_locally(self, argv: Sequence[str], *, timeout: float) -> Completed:
        """Run a program on this machine that looks at the target from the outside."""
        return process.run(argv, timeout=timeout)

    def require(self, completed: Completed, purpose: str) -> Completed:
        """Return `completed` if the command succeeded, and raise TargetFailed if not."""
        if not completed.ok:
            raise TargetFailed(f"cannot {purpose} on {self.name}: {completed.error_summary}")
        return completed

    def command_line(self, argv: Sequence[str]) -> str:
        """Return the command line that a person would type to run this program on the target."""
        return shlex.join(argv)

    def disconnect(self) -> None:  # noqa: B027, since a back end may have nothing to close.
        """Close whatever is open. The next command opens it again."""

    def reconnect(self) -> bool:
        """Wait for a target that was just booted or restored. Return whether it started up in time."""
        self.disconnect()
        return retry.wait_until(self._has_started_up, timeout=self.boot_timeout, interval=_POLL_SECONDS)

    def reboot(self) -> bool:
        """Reboot the target. Return whether a new boot finished starting up in time."""
        deadline = time.monotonic() + self.boot_timeout
        old_boot = self.run(["cat", _BOOT_ID], timeout=10)
        if not old_boot.ok:
            return False
        is_confirmed = self._request_reboot()

        def has_rebooted() -> bool:
            nonlocal is_confirmed
            # On a new login each time, since the old boot may still answer for a while.
            boot = self.run(["cat", _BOOT_ID], timeout=10, fresh=True, once=True)
            if not boot.ok:
                return False
            if boot.text == old_boot.text and not is_confirmed:
                is_confirmed = self._request_reboot()
            return boot.text != old_boot.text

        for condition in (has_rebooted, self._has_started_up):
            if not retry.wait_until(condition, timeout=deadline - time.monotonic(), interval=_POLL_SECONDS):
                return False
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()

    def _request_reboot(self) -> bool:
        """Ask for a reboot, and return whether the request is known to have arrived.

        The connection often drops before the answer, which looks the same as a request that was lost.
        """
        completed = self.run(["sh", "-c", _REBOOT], timeout=30, root=True, once=True)
        self.disconnect()
        return not completed.cut_off

    def _has_started_up(self) -> bool:
        state = self.run(["sh", "-c", _SYSTEM_STATE], timeout=10, once=True).text.strip()
        return bool(state) and state not in _TRANSIENT_STATES


def shell_argv(script: str, args: Sequence[str]) -> list[str]:
    return ["sh", "-c", f"export LC_ALL=C; umask 077; {script}", "harness", *args]


def detect_timeout(completed: Completed, timeout: float) -> Completed:
    """Mark a command as timed out if the target's `timeout` program killed it."""
    was_killed_when_due = completed.code == _EXIT_KILLED and completed.seconds >= timeout
    if completed.timed_out or was_killed_when_due:
        return completed.as_timed_out(timeout)
    return completed
