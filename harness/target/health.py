"""The health checks that every target gets, and what to collect when they fail."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from harness.config.target import HealthSettings
from harness.core.evidence import Check
from harness.process import Completed
from harness.target.checks import check_of, run_checks
from harness.target.connections import Connection

_ACCESS_CHECKS = ("login", "sudo", "shell")
UNITS_CHECK = "failed_units"
FAILED_UNITS = (
    "[ ! -d /run/systemd/system ] || systemctl list-units --state=failed --plain --no-legend --full"
)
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


def scanner_digests(connection: Connection, oscap: str) -> dict[str, str]:
    return _digests(connection.require(connection.shell(_SCANNER_DIGESTS, oscap), "find the scanner"))


def failed_units(connection: Connection) -> tuple[str, ...]:
    return _units(connection.require(connection.shell(FAILED_UNITS), "list the failed units"))


def check_health(
    connection: Connection, settings: HealthSettings, oscap: str, before: Baseline | None
) -> list[Check]:
    """Every check, or only login and sudo if one of those fails."""
    timeout = settings.timeout
    checks = _check_access(connection, timeout)
    if not all(check.ok for check in checks):
        return checks
    checks += run_checks(settings.check, timeout=timeout, connection=connection)
    if before is not None:
        checks.append(_check_units(connection.shell(FAILED_UNITS, timeout=timeout), before))
        checks.append(check_scanner(connection, oscap, before, timeout))
    return checks


def is_locked_out(checks: Sequence[Check]) -> bool:
    return any(check.name in _ACCESS_CHECKS and not check.ok for check in checks)


def diagnostics(connection: Connection) -> str:
    """What a person would look at first. The shared connection often outlives a lock-out."""
    for root in (True, False):  # It may be sudo that broke.
        completed = connection.run(["sh", "-c", _DIAGNOSTICS], timeout=30, root=root, cap=_DIAGNOSTICS_CAP)
        if completed.stdout:
            return completed.text.strip()
        if completed.timed_out:
            break
    return f"No diagnostics: the command {completed.complaint}"


def _check_access(connection: Connection, timeout: float) -> list[Check]:
    """Both on a new login: an old session keeps groups that the user has since lost."""

    def become_root() -> Completed:
        return connection.run(["id", "-u"], timeout=timeout, root=True, fresh=True)

    # On a healthy host, one login answers both checks.
    login = root = become_root()
    if not root.ok:
        login = connection.run(["true"], timeout=timeout, fresh=True)
        if not login.ok:
            return [check_of("login", login)]
        root = become_root()
    uid = root.text.strip()
    not_root = ""
    if uid != "0":
        not_root = f"commands run as user {uid}, and not as root"
    return [_check("login", login), _check("sudo", root, not_root)]


def _check_units(listed: Completed, before: Baseline) -> Check:
    new = [unit for unit in _units(listed) if unit not in before.failed_units]
    if new:
        return _check(UNITS_CHECK, listed, f"newly failed: {', '.join(new)}")
    return _check(UNITS_CHECK, listed)


def check_shell(connection: Connection, timeout: float) -> Check:
    """In place of `login` and `sudo`, where there are none. Fixes and scans need this much."""
    return _check("shell", connection.run(["bash", "-c", "id root"], timeout=timeout))


def check_scanner(connection: Connection, oscap: str, before: Baseline, timeout: float) -> Check:
    summed = connection.shell(_SCANNER_DIGESTS, oscap, timeout=timeout)
    differing = _digests(summed).items() ^ before.scanner.items()
    changed = sorted({path for path, _ in differing})
    if changed:
        return _check("scanner", summed, f"changed: {', '.join(changed)}")
    return _check("scanner", summed)


def _check(name: str, completed: Completed, fault: str = "") -> Check:
    """A check that needs its command to work, and to show no fault."""
    if not completed.ok:
        return check_of(name, completed)
    return Check(name, ok=not fault, detail=fault, seconds=round(completed.seconds, 3))


def _units(listed: Completed) -> tuple[str, ...]:
    units = []
    for line in listed.text.splitlines():
        # Some versions of systemctl put a bullet before a failed unit, even with --plain.
        words = line.lstrip("●* ").split()
        # A scope is somebody's login session, ours included, and no service of the host.
        if words and not words[0].endswith(".scope"):
            units.append(words[0])
    return tuple(units)


def _digests(summed: Completed) -> dict[str, str]:
    digests = {}
    for line in summed.text.splitlines():
        digest, _, path = line.partition("  ")
        digests[path] = digest
    return digests
