"""`evaluate`, for the command and for Python alike."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Literal

from harness import config as configuration
from harness.config import DEFAULT_TARGET, Config, Location
from harness.config.target import TargetSettings
from harness.core import judge
from harness.core.attempt import Attempt, Fix
from harness.core.evidence import Health, HealthStatus, Notice
from harness.core.text import inert
from harness.errors import HarnessError
from harness.evaluator import sources
from harness.evaluator.evidence import Seen, evidence_of
from harness.evaluator.record import deliver, record
from harness.readers.script import read_script
from harness.readers.source import Source
from harness.scap.results import Results, read_results
from harness.store.database import Database

_REVERT_PATIENCE_SECONDS = 5.0
"""How long a health failure waits for a locked history: the host is broken meanwhile."""
_YEAR_SECONDS = 366 * 24 * 3600


def evaluate(
    rule: str,
    results: Source | None = None,
    *,
    scan: bool = False,
    before: Source | None = None,
    target: str | None = None,
    host: str | None = None,
    health: Literal["ok", "failed"] | bool | None = None,
    health_cmd: str | Sequence[str] = (),
    health_file: Source | list[Source] | None = None,
    journal: Source | None = None,
    journal_before: Source | None = None,
    fix: Source | None = None,
    fix_exit: int | str | None = None,
    approach: str | None = None,
    worker: str | None = None,
    duration: float | str | None = None,
    attempt_id: str | None = None,
    dry_run: bool = False,
    config: Location | None = None,
    db: Location | None = None,
) -> Attempt:
    """Decide whether to keep a fix, record the attempt, and tell the architect if the rule is stuck.

    The arguments are the flags of `harness evaluate`. A file is a path, `-`, or its content as bytes.
    A failed fix is a verdict; HarnessError is raised for bad input, and never once health has failed.
    """
    faults = _Faults()
    settings = _settings(config, db, faults)
    policy, machine = settings.decision_policy, TargetSettings(name=_given(target))
    with faults.held():
        machine = settings.target_named(_given(target))
    commands = [health_cmd] if isinstance(health_cmd, str) else health_cmd
    files = health_file if isinstance(health_file, list) else [] if health_file is None else [health_file]
    seen = Seen(
        target=inert(machine.name or DEFAULT_TARGET),
        target_named=machine.name is not None,
        rule=inert(rule.strip()),
        checks=sources.given_checks(_health_word(health), files, commands, settings.health.timeout),
        fix=Fix(label=_given(approach)),
        worker=_given(worker),
    )
    if not (scan or faults.any or Health.of(seen.checks).failed):
        seen = replace(
            seen,
            checks=[*seen.checks, *sources.configured_checks(machine.health or settings.health, machine)],
        )
    with faults.held():
        _require_one_stdin(results, before, *files, journal, journal_before, fix)
    with faults.held():
        seen = replace(seen, duration=_seconds(duration))
    with faults.held():
        seen = replace(seen, fix=Fix(None if fix is None else read_script(fix), seen.fix.label))
    with faults.held():
        seen = replace(seen, fix=Fix(seen.fix.script, seen.fix.label, _exit_code(fix_exit)))
    # The earlier scan comes first, so that only one of the two is in memory at a time.
    with faults.held():
        seen = seen if before is None else _with_before(seen, read_results(before, host))
    if scan and results is not None:
        faults.add(HarnessError("usage", "give --scan or --results, not both"))
    seen = _from_target(seen, settings, machine, faults) if scan else _from_file(seen, results, host, faults)
    if journal is not None:
        noise, warnings = sources.read_journal(journal, journal_before, policy)
        seen = replace(seen, journal=noise, warnings=warnings)

    evaluation = faults.settle(judge.judge(evidence_of(seen, policy), policy))
    aliases = seen.aliases
    del seen  # Free the scan, which is large, before a new history has Alembic loaded.
    return _enter(evaluation, settings, aliases, _given(attempt_id), dry_run=dry_run)


def _enter(
    evaluation: Attempt, settings: Config, aliases: Sequence[str], attempt_id: str | None, *, dry_run: bool
) -> Attempt:
    patience = _REVERT_PATIENCE_SECONDS if evaluation.health.failed else math.inf
    with Database(settings.db, min(settings.history.timeout, patience)) as database:
        evaluation = record(database, evaluation, aliases=aliases, attempt_id=attempt_id, dry_run=dry_run)
        may_send = evaluation.recorded and not dry_run and not evaluation.health.failed
        if may_send and settings.architect.configured:
            evaluation = deliver(database, settings.architect, evaluation)
    return evaluation


class _Faults:
    """Input errors, held back until health is known: a health failure outranks them all."""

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

    def settle(self, evaluation: Attempt) -> Attempt:
        """Raise the first error, or with failed health turn them all into warnings."""
        if evaluation.health.failed:
            return judge.warned(evaluation, *(Notice(error.code, error.message) for error in self._errors))
        if self._errors:
            raise self._errors[0]
        if evaluation.health.status is HealthStatus.UNCHECKED and evaluation.policy.health_required:
            raise HarnessError(
                "health_required",
                "health.required is set and there is no health evidence; give --health, --health-cmd or "
                "--health-file, or add a [[health.check]]",
            )
        return evaluation


def _settings(config: Location | None, db: Location | None, faults: _Faults) -> Config:
    with faults.held():
        return configuration.load(config, db)
    return configuration.salvage(config, db)


def _with_before(seen: Seen, before: Results) -> Seen:
    return replace(seen, before=before.outcomes, before_host=before.host)


def _from_file(seen: Seen, results: Source | None, host: str | None, faults: _Faults) -> Seen:
    if results is None:
        if not Health.of(seen.checks).failed:
            faults.add(
                HarnessError("results_missing", "no results to judge by; give --results FILE or --scan")
            )
        return seen
    with faults.held():
        scan = read_results(results, host)
        seen = replace(seen, results=scan)  # Even without the rule, the scan may show a regression.
        return replace(seen, found=scan.find(seen.rule))
    return seen


def _from_target(seen: Seen, settings: Config, machine: TargetSettings, faults: _Faults) -> Seen:
    from harness.evaluator import gathering
    from harness.target.host import Host

    if Health.of(seen.checks).failed:
        return seen
    with faults.held(), Host(machine, settings.health, settings.scan) as host:
        seen = gathering.with_health(seen, host)
        if not Health.of(seen.checks).failed:
            seen = gathering.with_scan(gathering.with_journal(seen, host, settings.decision_policy), host)
    return seen


def _health_word(health: str | bool | None) -> str | None:
    if isinstance(health, bool):
        return "ok" if health else "failed"
    if health not in (None, "ok", "failed"):
        raise HarnessError("usage", f"health is {health!r}, and must be 'ok' or 'failed'")
    return health


def _given(text: str | None) -> str | None:
    return inert(text.strip()) or None if text else None


def _seconds(duration: float | str | None) -> float | None:
    if duration is None:
        return None
    with suppress(ValueError):
        if 0 <= (seconds := float(duration)) <= _YEAR_SECONDS:
            return seconds
    raise HarnessError("usage", f"--duration is {duration!r}, and must be in seconds, from 0 to a year")


def _exit_code(fix_exit: int | str | None) -> int | None:
    try:
        return None if fix_exit is None else int(fix_exit)
    except ValueError:
        raise HarnessError("usage", f"--fix-exit is {fix_exit!r}, and must be a whole number") from None


def _require_one_stdin(*files: Source | None) -> None:
    if sum(isinstance(file, str) and file == "-" for file in files) > 1:
        raise HarnessError("usage", "only one file can be `-`, since there is one standard input")
