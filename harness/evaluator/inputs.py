"""What `evaluate` is given: its arguments, health checks and journal.

The command passes numbers on as text, and Python may not. The code that runs commands and reads journals is
imported on demand, since it would add a tenth to the time of a call that needs neither.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from harness.config.target import CheckSettings, HealthSettings, TargetSettings
from harness.core import evidence, judge
from harness.core.attempt import Attempt
from harness.core.evidence import Check, Entry, Health, Journal, Notice
from harness.core.policy import Policy
from harness.core.text import escape_controls
from harness.errors import HarnessError
from harness.readers.health import read_health
from harness.readers.source import Source

_YEAR_SECONDS = 366 * 24 * 3600


class InputErrors:
    """Errors in the input, held back until health is known: a health failure must still say REVERT."""

    def __init__(self) -> None:
        self._errors: list[HarnessError] = []

    @property
    def any(self) -> bool:
        return bool(self._errors)

    def add(self, error: HarnessError) -> None:
        self._errors.append(error)

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            yield
        except HarnessError as error:
            self.add(error)

    def raise_or_warn(self, attempt: Attempt) -> Attempt:
        """Raise the first error, or with failed health turn them all into warnings."""
        if self._errors and not attempt.health.failed:
            raise self._errors[0]
        warnings = [Notice(error.code, error.message) for error in self._errors]
        return judge.with_warnings(attempt, *warnings)


def optional_text(value: str | None) -> str | None:
    """Return the text made safe to print, or None for the blank that an unset shell variable gives."""
    return escape_controls((value or "").strip()) or None


def health_word(health: str | bool | None) -> str | None:
    if health is True:
        return "ok"
    if health is False:
        return "failed"
    if health not in (None, "ok", "failed"):
        raise HarnessError("usage", f"health is {health!r}, and must be 'ok' or 'failed'")
    return health


def health_commands(health_cmd: str | Sequence[str]) -> Sequence[str]:
    if isinstance(health_cmd, str):
        return [health_cmd]
    return health_cmd


def health_files(health_file: Source | list[Source] | None) -> list[Source]:
    if health_file is None:
        return []
    if isinstance(health_file, list):
        return health_file
    return [health_file]


def parse_duration(duration: float | str | None) -> float | None:
    if duration is None:
        return None
    with suppress(ValueError):
        if 0 <= float(duration) <= _YEAR_SECONDS:
            return float(duration)
    raise HarnessError("usage", f"--duration is {duration!r}, and must be in seconds, from 0 to a year")


def parse_exit_code(fix_exit: int | str | None) -> int | None:
    if fix_exit is None:
        return None
    try:
        return int(fix_exit)
    except ValueError:
        raise HarnessError("usage", f"--fix-exit is {fix_exit!r}, and must be a whole number") from None


def require_one_stdin(*sources: Source | None) -> None:
    if sum(isinstance(source, str) and source == "-" for source in sources) > 1:
        raise HarnessError("usage", "only one file can be `-`, since there is one standard input")


def given_checks(
    health: str | None, files: Sequence[Source], commands: Sequence[str], timeout: float
) -> list[Check]:
    """Run the health checks among the arguments. Once one has failed, no revert waits for a command."""
    checks = []
    if health is not None:
        checks.append(Check("--health", ok=health == "ok", detail=f"given as {health}"))
    for file in files:
        checks.append(read_health(file))
    if Health.of(checks).failed or not commands:
        return checks
    if not all(command.strip() for command in commands):  # An unset shell variable, most likely.
        return [*checks, Check("--health-cmd", ok=False, detail="the command is empty")]

    from harness.target.health import run_checks

    return checks + run_checks([CheckSettings(command=command) for command in commands], timeout=timeout)


def configured_checks(settings: HealthSettings, target: TargetSettings) -> list[Check]:
    """Run the health checks of the config. With no host or folder there, they all run on this machine."""
    is_local = not (target.host or target.root)
    if is_local and not settings.check:
        return []

    from harness.target.connections import open_connection
    from harness.target.health import run_checks

    if is_local:
        return run_checks(settings.check, timeout=settings.timeout)
    with open_connection(target) as connection:
        return run_checks(settings.check, timeout=settings.timeout, connection=connection)


def read_journal(source: Source, before: Source | None, policy: Policy) -> tuple[Journal, list[Notice]]:
    """Find the new noise in a journal. That never decides, so trouble with it is only a warning."""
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
        assessed = evidence.assess_journal(journal, old_entries(), policy)
    except HarnessError as error:
        return Journal(), [Notice(error.code, error.message), *warnings]
    return assessed, [*journal.warnings, *warnings]
