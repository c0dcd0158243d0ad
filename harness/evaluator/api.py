"""The `evaluate` function, which is both the Python API and the body of `harness evaluate`."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from harness import config as configuration
from harness.config import DEFAULT_TARGET, Config, Location
from harness.config.target import TargetSettings
from harness.core import names
from harness.core.attempt import Attempt, Fix
from harness.core.evidence import HealthStatus
from harness.core.text import escape_controls
from harness.errors import HarnessError
from harness.evaluator import inputs
from harness.evaluator.evaluate import judge_attempt
from harness.evaluator.evidence import Evidence
from harness.evaluator.inputs import InputErrors
from harness.evaluator.record import deliver, record, refuse_stale
from harness.readers.source import Source, read_script
from harness.scap.results import read_results
from harness.store.database import Database

_UNHEALTHY_HISTORY_TIMEOUT = 5.0
"""How long a health failure waits for a locked history: the host is broken meanwhile."""
_ASSUMED_FIX_SECONDS = 300.0
"""How long ago a fix is taken to have begun, if the caller gives no duration."""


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
    sudo_password: str | None = None,
) -> Attempt:
    """Decide whether to keep a fix, record the attempt, and tell the architect if the rule is stuck.

    The arguments are the flags of `harness evaluate`. A file is a path, `-`, or its content as bytes.
    `sudo_password` is what `-K` asks for.
    A failed fix is a verdict; HarnessError is raised for bad input, and never once health has failed.
    """
    called_at = time.monotonic()
    errors = InputErrors()
    settings = _load_config(config, db, sudo_password, errors)
    target_settings = TargetSettings(name=inputs.optional_text(target))
    with errors.held():
        target_settings = settings.target_named(inputs.optional_text(target))
    policy = settings.policy_for(target_settings)
    health_settings = target_settings.health or settings.health
    rule = escape_controls(rule.strip())

    health_files = inputs.health_files(health_file)
    checks = inputs.given_checks(
        inputs.health_word(health), health_files, inputs.health_commands(health_cmd), health_settings.timeout
    )
    evidence = Evidence(checks=checks)
    if not (scan or errors.any or evidence.health_failed):  # With --scan, the collector runs them.
        configured = inputs.configured_checks(health_settings, target_settings)
        evidence = replace(evidence, checks=[*checks, *configured])

    seconds = None
    with errors.held():
        inputs.require_one_stdin(results, before, *health_files, journal, journal_before, fix)
    with errors.held():
        seconds = inputs.parse_duration(duration)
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
        noise, warnings = inputs.read_journal(journal, journal_before, policy)
        evidence = replace(evidence, journal=noise, warnings=[*evidence.warnings, *warnings])

    attempt = judge_attempt(
        evidence,
        policy,
        target=escape_controls(target_settings.name or DEFAULT_TARGET),
        target_named=target_settings.name is not None,
        rule=rule,
        fix=described_fix,
        worker=inputs.optional_text(worker),
        duration=seconds,
    )
    attempt = errors.raise_or_warn(attempt)
    _require_health_evidence(attempt)
    if attempt.scan.digest and attempt.scan.digest == evidence.before_digest:
        why = "--results and --before are the same scan; scan again after the fix, to a new path"
        attempt = refuse_stale(attempt, why)
    if scan and attempt.accepted and not dry_run:
        _mark_for_next_fix(settings, target_settings, evidence)
    return _record_and_deliver(
        attempt, settings, evidence, inputs.optional_text(attempt_id), dry_run=dry_run, results_given=not scan
    )


def _load_config(
    config: Location | None, db: Location | None, sudo_password: str | None, errors: InputErrors
) -> Config:
    with errors.held():
        return configuration.load(config, db, sudo_password)
    return configuration.load_fallback(config, db)


def _read_fix(
    source: Source | None, label: str | None, fix_exit: int | str | None, errors: InputErrors
) -> Fix:
    script = None
    exit_code = None
    if source is not None:
        with errors.held():
            script = read_script(source)
    with errors.held():
        exit_code = inputs.parse_exit_code(fix_exit)
    return Fix(script, inputs.optional_text(label), exit_code)


def _with_before(
    evidence: Evidence, source: Source | None, host: str | None, errors: InputErrors
) -> Evidence:
    if source is not None:
        with errors.held():
            before = read_results(source, host)
            return replace(
                evidence, before=before.by_rule, before_host=before.host, before_digest=before.digest
            )
    return evidence


def _with_results(
    evidence: Evidence, rule: str, source: Source | None, host: str | None, errors: InputErrors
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
    errors: InputErrors,
) -> Evidence:
    """Add the evidence that `--scan` collects from the target."""
    # Imported here, since most calls are given files and must start fast.
    from harness.evaluator import other_rules, watch
    from harness.evaluator.collect import TimedStart, collect
    from harness.evaluator.harm import allowed_rules
    from harness.target import inventory
    from harness.target.target import open_target

    if evidence.health_failed:
        return evidence
    policy = settings.decision_policy
    fix_began = called_at - (duration or _ASSUMED_FIX_SECONDS)
    earliest = called_at - (duration or watch.MARK_LIFETIME)
    given_evidence = evidence
    with (
        errors.held(),
        open_target(
            target_settings, settings.health, settings.scan, settings.site_of(target_settings)
        ) as target,
    ):
        mark, seconds_ago = inventory.load_mark(target_settings), time.monotonic() - fix_began
        watching = watch.for_external_fix(target.host, mark, script, seconds_ago)
        allowed = allowed_rules(settings, target_settings, target.scanner.rule_ids)
        has_consent = bool(allowed) and names.resolve(rule, target.scanner.rule_ids, "the content") in allowed
        watching = replace(watching, has_consent=has_consent)
        collected = collect(
            target, rule, TimedStart(fix_began), lambda _: given_evidence.before, policy, watching
        )
        checks = [*given_evidence.checks, *collected.checks]
        evidence = replace(collected, checks=checks, before_host=given_evidence.before_host)

        # A scan of the whole profile takes long, and a fix that is reverted anyway needs none.
        if evidence.rule_passes and given_evidence.before is None:
            assert evidence.rule_result
            earlier = other_rules.earlier_results(
                settings,
                escape_controls(target_settings.name or DEFAULT_TARGET),
                evidence.rule_result.rule,
                mark,
                is_fresh=watch.is_fresh(mark, seconds_ago),
                fix_began=time.time() - (time.monotonic() - earliest),
            )
            touched = other_rules.FixReach(
                target.host.connection, evidence.delta, script, fix_began, earliest
            )
            evidence = other_rules.with_other_rules(evidence, target.scanner.scan(), earlier, touched, policy)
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
        timeout = min(timeout, _UNHEALTHY_HISTORY_TIMEOUT)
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
