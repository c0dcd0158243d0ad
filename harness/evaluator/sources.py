"""Read the files and run the checks that `evaluate` is given."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from harness.config.target import CheckSettings, HealthSettings, TargetSettings
from harness.core import noise
from harness.core.evidence import Check, Entry, Health, Journal, Notice
from harness.core.policy import Policy
from harness.errors import HarnessError
from harness.readers.health import read_health
from harness.readers.journal import read_entries
from harness.readers.source import Source
from harness.target.checks import run_checks
from harness.target.connections.ssh import Ssh

NO_JOURNAL = Notice("journal_unreadable", "the host's journal could not be read")


def given_checks(
    health: str | None, files: Sequence[Source], commands: Sequence[str], timeout: float
) -> list[Check]:
    """The health sources among the arguments. Once one has failed, no revert waits for a command."""
    checks = [] if health is None else [Check("--health", ok=health == "ok", detail=f"given as {health}")]
    checks += map(read_health, files)
    if Health.of(checks).failed:
        return checks
    if not all(command.strip() for command in commands):  # An unset shell variable, most likely.
        return [*checks, Check("--health-cmd", ok=False, detail="the command is empty")]
    return checks + run_checks([CheckSettings(command=command) for command in commands], timeout=timeout)


def configured_checks(settings: HealthSettings, target: TargetSettings) -> list[Check]:
    with ExitStack() as stack:
        ssh = stack.enter_context(Ssh(target)) if target.host else None
        return run_checks(settings.check, timeout=settings.timeout, ssh=ssh)


def read_journal(source: Source, before: Source | None, policy: Policy) -> tuple[Journal, list[Notice]]:
    """The journal never decides, so trouble with it is only a warning."""
    old, old_warnings = _entries(before) if before is not None else ([], [])
    journal, warnings = assess_journal(source, old or (), policy)
    return journal, warnings + old_warnings


def assess_journal(
    source: Source | None, before: Iterable[Entry], policy: Policy
) -> tuple[Journal, list[Notice]]:
    """`source` is None where a host would not give its journal."""
    if source is None:
        return Journal(), [NO_JOURNAL]
    entries, warnings = _entries(source)
    return Journal() if entries is None else noise.assess(entries, before, policy), warnings


def _entries(source: Source) -> tuple[list[Entry] | None, list[Notice]]:
    try:
        return read_entries(source), []
    except HarnessError as error:
        return None, [Notice(error.code, error.message)]
