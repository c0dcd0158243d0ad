"""Health checks, and the diagnostics to collect when they fail.

Every machine gets the built-in checks: `login`, `sudo`, `failed_units` and `scanner`. A root folder gets
`shell` and `scanner`. The user's checks are each a command, a systemd unit or a URL, here or on the target.
A check that times out or cannot start has failed, and raises nothing.
"""

import shlex
from collections.abc import Mapping, Sequence

from msgspec import Struct

from harness import process, retry
from harness.config.target import CheckSettings, HealthSettings, to_argv
from harness.core.evidence import Check
from harness.process import Completed
from harness.target.connections import Connection

UNITS_CHECK = "failed_units"
LIST_FAILED_UNITS = (
    "[ ! -d /run/systemd/system ] || systemctl list-units --state=failed --plain --no-legend --full"
)

_ACCESS_CHECKS = ("login", "sudo", "shell")
_MAX_OUTPUT = 4000
_CURL = ("curl", "--disable", "--silent", "--show-error", "--fail", "--location", "--globoff")
_SCANNER_DIGESTS = """
program=$(command -v "$1") || { echo "$1 is not installed" >&2; exit 1; }
sha256sum "$program" $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*libopenscap[^ ]*')
"""
_DIAGNOSTICS = """
export PATH="$PATH:/usr/sbin:/sbin" SYSTEMD_COLORS=0
show() { echo "\\$ $*"; timeout 5 "$@" 2>&1 | tail -n 40 | cut -c -300; echo; }
show systemctl status --failed --no-pager --lines=5
show journalctl --boot --no-pager --quiet --priority=warning --lines=25
show journalctl --boot --no-pager --quiet --identifier=sshd --identifier=sshd-session --lines=15
[ ! -e /sys/fs/selinux/enforce ] || show sh -c "grep -a 'avc: *denied' /var/log/audit/audit.log | tail -n 10"
show sshd -t
show ss -ltn
show df -hl
"""
_DIAGNOSTICS_CAP = 1 << 15


class Baseline(Struct, frozen=True):
    """The host before any fix, for later health checks to compare with."""

    failed_units: tuple[str, ...]
    scanner: Mapping[str, str]
    """The SHA-256 of oscap and of its library, by path."""


def baseline(connection: Connection, oscap: str) -> Baseline:
    return Baseline(failed_units(connection), scanner_digests(connection, oscap))


def failed_units(connection: Connection) -> tuple[str, ...]:
    return _parse_units(connection.require(connection.shell(LIST_FAILED_UNITS), "list the failed units").text)


def scanner_digests(connection: Connection, oscap: str) -> dict[str, str]:
    completed = connection.require(connection.shell(_SCANNER_DIGESTS, oscap), "find the scanner")
    return _parse_digests(completed.text)


def check_health(
    connection: Connection, settings: HealthSettings, oscap: str, before: Baseline | None
) -> list[Check]:
    """Run all checks of a machine. Stop after `login` and `sudo` if one of those fails."""
    timeout = settings.timeout
    checks = check_access(connection, timeout)
    if is_locked_out(checks):
        return checks
    checks += run_checks(settings.check, timeout=timeout, connection=connection)
    if before is not None:
        checks.append(_check_units(connection, before, timeout))
        checks.append(check_scanner(connection, oscap, before, timeout))
    return checks


def is_locked_out(checks: Sequence[Check]) -> bool:
    return any(check.name in _ACCESS_CHECKS and not check.ok for check in checks)


def diagnostics(connection: Connection) -> str:
    """Return what a person would look at first. The shared connection often outlives a lock-out."""
    for root in (True, False):  # It may be sudo that broke.
        completed = connection.run(["sh", "-c", _DIAGNOSTICS], timeout=30, root=root, cap=_DIAGNOSTICS_CAP)
        if completed.stdout:
            return completed.text.strip()
        if completed.timed_out:
            break
    return f"No diagnostics: the command {completed.error_summary}"


# The user's checks


def run_checks(
    checks: Sequence[CheckSettings], *, timeout: float, connection: Connection | None = None
) -> list[Check]:
    """Run the user's checks in turn. Without a connection, all of them run on this machine."""
    return [_run_check(check, check.timeout or timeout, connection) for check in checks]


def name_of(check: CheckSettings) -> str:
    return check.name or name_and_command(check)[0]


def name_and_command(check: CheckSettings) -> tuple[str, Sequence[str]]:
    """Return a check's default name, and the command that performs it."""
    if check.unit:
        return f"unit {check.unit}", ("systemctl", "is-active", "--", check.unit)
    if check.url:
        return check.url, (*_CURL, "--output", "/dev/null", "--url", check.url)
    assert check.command
    if isinstance(check.command, str):
        return check.command, to_argv(check.command)
    return shlex.join(check.command), check.command


def _run_check(check: CheckSettings, timeout: float, connection: Connection | None) -> Check:
    name = name_of(check)
    _, argv = name_and_command(check)
    is_in_folder = connection is not None and not connection.boots and check.on == "target"
    if is_in_folder and check.unit:
        argv = ("systemctl", "is-enabled", "--", check.unit)
    if is_in_folder and check.url:
        detail = "nothing runs in a root folder that could answer; check it with a `command`"
        return Check(name, ok=False, detail=detail, required=check.required)

    def run() -> Completed:
        if connection is None:
            return process.run(argv, timeout=timeout)
        if check.on == "target":
            return connection.run(argv, timeout=timeout, root=check.root)
        return connection.run_locally(argv, timeout=timeout)

    completed = retry.repeat(run, lambda result: result.ok, retries=check.retries, interval=check.retry_delay)
    return _from_exit_code(name, completed, required=check.required)


# The built-in checks


def check_shell(connection: Connection, timeout: float) -> Check:
    """Check that a shell runs, which fixes and scans need. This replaces `login` and `sudo` in a folder."""
    return _builtin("shell", connection.run(["bash", "-c", "id root"], timeout=timeout))


def check_scanner(connection: Connection, oscap: str, before: Baseline, timeout: float) -> Check:
    """Check that oscap and its library are unchanged."""
    completed = connection.shell(_SCANNER_DIGESTS, oscap, timeout=timeout)
    differing = _parse_digests(completed.text).items() ^ before.scanner.items()
    if changed := sorted({path for path, _ in differing}):
        return _builtin("scanner", completed, f"changed: {', '.join(changed)}")
    return _builtin("scanner", completed)


def check_access(connection: Connection, timeout: float) -> list[Check]:
    """Check `login` and `sudo` on a new login, since an old session keeps groups that the user has lost."""

    def become_root() -> Completed:
        return connection.run(["id", "-u"], timeout=timeout, root=True, fresh=True)

    # On a healthy host, one login answers both checks.
    login = root = become_root()
    if not root.ok:
        login = connection.run(["true"], timeout=timeout, fresh=True)
        if not login.ok:
            return [_builtin("login", login)]
        root = become_root()
    uid = root.text.strip()
    problem = ""
    if uid != "0":
        problem = f"commands run as user {uid}, and not as root"
    return [_builtin("login", login), _builtin("sudo", root, problem)]


def _check_units(connection: Connection, before: Baseline, timeout: float) -> Check:
    completed = connection.shell(LIST_FAILED_UNITS, timeout=timeout)
    if new := [unit for unit in _parse_units(completed.text) if unit not in before.failed_units]:
        return _builtin(UNITS_CHECK, completed, f"newly failed: {', '.join(new)}")
    return _builtin(UNITS_CHECK, completed)


def _builtin(name: str, completed: Completed, problem: str = "") -> Check:
    """Return a check that passes if its command succeeded and its output showed no problem."""
    if not completed.ok:
        return _from_exit_code(name, completed)
    return Check(name, ok=not problem, detail=problem, seconds=round(completed.seconds, 3))


def _from_exit_code(name: str, completed: Completed, *, required: bool = True) -> Check:
    return Check(
        name=name,
        ok=completed.ok,
        detail="" if completed.ok else completed.error_summary,
        output=completed.output[-_MAX_OUTPUT:],
        seconds=round(completed.seconds, 3),
        required=required,
    )


def _parse_units(output: str) -> tuple[str, ...]:
    units = []
    for line in output.splitlines():
        # Some versions of systemctl put a bullet before a failed unit, even with --plain.
        words = line.lstrip("●* ").split()
        # A scope is somebody's login session, ours included, and no service of the host.
        if words and not words[0].endswith(".scope"):
            units.append(words[0])
    return tuple(units)


def _parse_digests(output: str) -> dict[str, str]:
    digests = {}
    for line in output.splitlines():
        digest, _, path = line.partition("  ")
        digests[path] = digest
    return digests
