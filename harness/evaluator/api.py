"""`evaluate`, for the command and for Python alike."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Literal

from harness import config as configuration
from harness.config import DEFAULT_TARGET, Config, Location
from harness.config.target import TargetSettings
from harness.core import judge
from harness.core.attempt import Attempt, Fix
from harness.core.evidence import HealthStatus, Notice
from harness.core.text import inert
from harness.errors import HarnessError
from harness.evaluator import arguments, given
from harness.evaluator.delivery import deliver
from harness.evaluator.evaluate import judge_attempt
from harness.evaluator.evidence import Evidence
from harness.evaluator.record import record, refuse_stale
from harness.readers.script import read_script
from harness.readers.source import Source
from harness.scap.results import read_results
from harness.store.database import Database

_REVERT_PATIENCE_SECONDS = 5.0
"""How long a health failure waits for a locked history: the host is broken meanwhile."""
_ASSUMED_FIX_SECONDS = 300.0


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
    called_at = time.monotonic()
    errors = _InputErrors()
    settings = _load(config, db, errors)
    target_settings = TargetSettings(name=arguments.text(target))
    with errors.held():
        target_settings = settings.target_named(arguments.text(target))
    policy = settings.policy_for(target_settings)
    health_settings = target_settings.health or settings.health
    rule = inert(rule.strip())

    health_files = arguments.files(health_file)
    checks = given.given_checks(
        arguments.health_word(health), health_files, arguments.commands(health_cmd), health_settings.timeout
    )
    evidence = Evidence(checks=checks)
    if not (scan or errors.any or evidence.health_failed):  # With --scan, the collector runs them.
        configured = given.configured_checks(health_settings, target_settings)
        evidence = replace(evidence, checks=[*checks, *configured])

    seconds = None
    with errors.held():
        arguments.require_one_stdin(results, before, *health_files, journal, journal_before, fix)
    with errors.held():
        seconds = arguments.seconds(duration)
    described_fix = _read_fix(fix, approach, fix_exit, errors)

    # The earlier scan comes first, so that only one of the two is in memory at a time.
    evidence = _with_before(evidence, before, host, errors)
    if scan:
        if results is not None:
            errors.add(HarnessError("usage", "give --scan or --results, not both"))
        evidence = _with_collected(
            evidence, rule, described_fix.script, called_at, seconds, settings, target_settings, errors
        )
    else:
        evidence = _with_results(evidence, rule, results, host, errors)
    if journal is not None:
        noise, warnings = given.read_journal(journal, journal_before, policy)
        evidence = replace(evidence, journal=noise, warnings=warnings)

    attempt = judge_attempt(
        evidence,
        policy,
        target=inert(target_settings.name or DEFAULT_TARGET),
        target_named=target_settings.name is not None,
        rule=rule,
        fix=described_fix,
        worker=arguments.text(worker),
        duration=seconds,
    )
    attempt = errors.settle(attempt)
    _require_health_evidence(attempt)
    if attempt.scan.digest and attempt.scan.digest == evidence.before_digest:
        why = "--results and --before are the same scan; scan again after the fix, to a new path"
        attempt = refuse_stale(attempt, why)
    if scan and attempt.accepted and not dry_run:
        _mark_for_next_fix(settings, target_settings, evidence)
    return _record_and_deliver(
        attempt, settings, evidence, arguments.text(attempt_id), dry_run=dry_run, results_given=not scan
    )


class _InputErrors:
    """Held back until health is known: a health failure outranks them all, and must still say REVERT."""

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

    def settle(self, attempt: Attempt) -> Attempt:
        """Raise the first error, or with failed health turn them all into warnings."""
        if self._errors and not attempt.health.failed:
            raise self._errors[0]
        warnings = [Notice(error.code, error.message) for error in self._errors]
        return judge.warned(attempt, *warnings)


def _load(config: Location | None, db: Location | None, errors: _InputErrors) -> Config:
    with errors.held():
        return configuration.load(config, db)
    return configuration.salvage(config, db)


def _read_fix(
    source: Source | None, label: str | None, fix_exit: int | str | None, errors: _InputErrors
) -> Fix:
    script = None
    exit_code = None
    if source is not None:
        with errors.held():
            script = read_script(source)
    with errors.held():
        exit_code = arguments.exit_code(fix_exit)
    return Fix(script, arguments.text(label), exit_code)


def _with_before(
    evidence: Evidence, source: Source | None, host: str | None, errors: _InputErrors
) -> Evidence:
    if source is not None:
        with errors.held():
            before = read_results(source, host)
            return replace(
                evidence, before=before.by_rule, before_host=before.host, before_digest=before.digest
            )
    return evidence


def _with_results(
    evidence: Evidence, rule: str, source: Source | None, host: str | None, errors: _InputErrors
) -> Evidence:
    if source is None:
        if not evidence.health_failed:
            message = "no results to judge by; give --results FILE or --scan"
            errors.add(HarnessError("results_missing", message))
        return evidence
    with errors.held():
        results = read_results(source, host)
        evidence = replace(evidence, results=results)  # Even without the rule, they may show a regression.
        return replace(evidence, rule_result=results.find(rule))
    return evidence


def _with_collected(
    evidence: Evidence,
    rule: str,
    script: str | None,
    called_at: float,
    duration: float | None,
    settings: Config,
    target_settings: TargetSettings,
    errors: _InputErrors,
) -> Evidence:
    # Loaded here, since most calls are given files and must start fast.
    from harness.evaluator import other_rules, watch
    from harness.evaluator.baseline import read_baseline
    from harness.evaluator.collect import TimedStart, collect
    from harness.target.changes import marks
    from harness.target.target import open_target

    if evidence.health_failed:
        return evidence
    policy = settings.decision_policy
    fix_began = called_at - (duration or _ASSUMED_FIX_SECONDS)
    earliest = called_at - (duration or watch.MARK_LASTS)
    given_evidence = evidence
    with errors.held(), open_target(target_settings, settings.health, settings.scan) as target:
        mark, seconds_ago = marks.load(target_settings), time.monotonic() - fix_began
        watching = watch.of_another(target.host, mark, script, seconds_ago)
        collected = collect(
            target, rule, TimedStart(fix_began), lambda _: given_evidence.before, policy, watching
        )
        checks = [*given_evidence.checks, *collected.checks]
        evidence = replace(collected, checks=checks, before_host=given_evidence.before_host)

        # A scan of the whole profile takes long, and a fix that is reverted anyway needs none.
        if evidence.rule_passes and given_evidence.before is None:
            assert evidence.rule_result
            baseline = read_baseline(
                settings,
                inert(target_settings.name or DEFAULT_TARGET),
                evidence.rule_result.rule,
                mark,
                is_fresh=watch.is_fresh(mark, seconds_ago),
                fix_began=time.time() - (time.monotonic() - earliest),
            )
            touched = other_rules.Touched(target.host.connection, evidence.delta, script, fix_began, earliest)
            evidence = other_rules.with_other_rules(
                evidence, target.scanner.scan(), baseline, touched, policy
            )
        if evidence.scan_error:
            errors.add(evidence.scan_error)
    return evidence


def _mark_for_next_fix(settings: Config, target_settings: TargetSettings, evidence: Evidence) -> None:
    from harness.evaluator import watch
    from harness.target.target import open_target

    with suppress(HarnessError), open_target(target_settings, settings.health, settings.scan) as target:
        watch.mark_for_next_fix(target.host, target_settings, evidence.rescan or evidence.results)


def _require_health_evidence(attempt: Attempt) -> None:
    if attempt.policy.health_required and attempt.health.status is HealthStatus.UNCHECKED:
        raise HarnessError(
            "health_required",
            "health.required is set and there is no health evidence; give --health, --health-cmd or "
            "--health-file, or add a [[health.check]]",
        )


def _record_and_deliver(
    attempt: Attempt,
    settings: Config,
    evidence: Evidence,
    attempt_id: str | None,
    *,
    dry_run: bool,
    results_given: bool,
) -> Attempt:
    # The caller reverts only once we return, so a broken host waits little for the history and not at all
    # for the architect. Its payload stays in the outbox for the next call.
    timeout = settings.history.timeout
    if attempt.health.failed:
        timeout = min(timeout, _REVERT_PATIENCE_SECONDS)
    with Database(settings.db, timeout) as database:
        attempt = record(
            database,
            attempt,
            aliases=evidence.aliases,
            delta=evidence.delta,
            attempt_id=attempt_id,
            dry_run=dry_run,
            results_given=results_given,
        )
        may_send = attempt.recorded and not dry_run and not attempt.health.failed
        if may_send and settings.architect.configured:
            attempt = deliver(database, settings.architect, attempt)
    return attempt
