"""The user's health checks: a command, a systemd unit or a URL, here or on the target."""

import shlex
from collections.abc import Sequence

from harness import process, signals
from harness.config.target import CheckSettings, argv_of
from harness.core.evidence import Check
from harness.process import Completed
from harness.target.connections import Connection

_OUTPUT_KEPT = 4000
_CURL = ("curl", "--disable", "--silent", "--show-error", "--fail", "--location", "--globoff")


def run_checks(
    checks: Sequence[CheckSettings], *, timeout: float, connection: Connection | None = None
) -> list[Check]:
    """Run each check in turn. One that times out or cannot start has failed; nothing is raised."""
    return [_run_check(check, check.timeout or timeout, connection) for check in checks]


def check_of(name: str, completed: Completed, *, required: bool = True) -> Check:
    """A command's ending as a check: healthy on exit 0."""
    return Check(
        name=name,
        ok=completed.ok,
        detail="" if completed.ok else completed.complaint,
        output=completed.output[-_OUTPUT_KEPT:],
        seconds=round(completed.seconds, 3),
        required=required,
    )


def _run_check(check: CheckSettings, timeout: float, connection: Connection | None) -> Check:
    is_in_folder = connection is not None and not connection.boots and check.on == "target"
    default_name, argv = probe_of(check)
    if is_in_folder and check.unit:
        argv = ("systemctl", "is-enabled", "--", check.unit)
    if is_in_folder and check.url:
        detail = "nothing runs in a root folder that could answer; check it with a `command`"
        return Check(check.name or default_name, ok=False, detail=detail, required=check.required)

    def run() -> Completed:
        if connection is None:
            return process.run(argv, timeout=timeout)
        if check.on == "target":
            return connection.run(argv, timeout=timeout)
        return connection.run_locally(argv, timeout=timeout)

    completed = run()
    for _ in range(check.retries):
        if completed.ok:
            break
        signals.pause(check.retry_delay)
        completed = run()
    return check_of(check.name or default_name, completed, required=check.required)


def probe_of(check: CheckSettings) -> tuple[str, Sequence[str]]:
    """A check's default name, and the program that answers it."""
    if check.unit:
        return f"unit {check.unit}", ("systemctl", "is-active", "--", check.unit)
    if check.url:
        return check.url, (*_CURL, "--output", "/dev/null", "--url", check.url)
    assert check.command
    if isinstance(check.command, str):
        return check.command, argv_of(check.command)
    return shlex.join(check.command), check.command
