"""The health and the journal that `evaluate` is given, as files and commands."""

from collections.abc import Iterator, Sequence

from harness.config.target import CheckSettings, HealthSettings, TargetSettings
from harness.core import noise
from harness.core.evidence import Check, Entry, Health, Journal, Notice
from harness.core.policy import Policy
from harness.errors import HarnessError
from harness.readers.health import read_health
from harness.readers.source import Source

# The code that runs commands and reads journals is loaded on demand. It would add a tenth to the time of a
# call that needs neither.


def given_checks(
    health: str | None, files: Sequence[Source], commands: Sequence[str], timeout: float
) -> list[Check]:
    """The health sources among the arguments. Once one has failed, no revert waits for a command."""
    checks = []
    if health is not None:
        checks.append(Check("--health", ok=health == "ok", detail=f"given as {health}"))
    for file in files:
        checks.append(read_health(file))
    if Health.of(checks).failed or not commands:
        return checks
    if not all(command.strip() for command in commands):  # An unset shell variable, most likely.
        return [*checks, Check("--health-cmd", ok=False, detail="the command is empty")]

    from harness.target.checks import run_checks

    return checks + run_checks([CheckSettings(command=command) for command in commands], timeout=timeout)


def configured_checks(settings: HealthSettings, target: TargetSettings) -> list[Check]:
    """With no host or folder configured, they all run on this machine."""
    is_local = not (target.host or target.root)
    if is_local and not settings.check:
        return []

    from harness.target.checks import run_checks
    from harness.target.connections import open_connection

    if is_local:
        return run_checks(settings.check, timeout=settings.timeout)
    with open_connection(target) as connection:
        return run_checks(settings.check, timeout=settings.timeout, connection=connection)


def read_journal(source: Source, before: Source | None, policy: Policy) -> tuple[Journal, list[Notice]]:
    """The journal never decides, so trouble with it is only a warning."""
    from harness.readers.journal import JournalFile

    warnings = []

    def old_entries() -> Iterator[Entry]:
        if before is None:
            return
        old_journal = JournalFile(before)
        try:
            yield from old_journal
        except HarnessError as error:
            warnings.append(Notice(error.code, error.message))
        warnings.extend(old_journal.warnings)

    journal = JournalFile(source)
    try:
        assessed = noise.assess(journal, old_entries(), policy)
    except HarnessError as error:
        return Journal(), [Notice(error.code, error.message), *warnings]
    return assessed, [*journal.warnings, *warnings]
