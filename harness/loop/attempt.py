"""One attempt: apply a script, check the host, judge the evidence, and keep or revert.

`apply`, `check`, `judge` and `keep` are the steps of every fix. `run_attempt` takes them for a fix that is
tried alone, and `group` for several at once.
"""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from msgspec import structs

from harness.core import events
from harness.core.attempt import TIMED_OUT, Attempt, Fix
from harness.core.delta import Delta
from harness.core.events import AttemptBegun, Phase, RuleBegun
from harness.core.evidence import Notice, Result
from harness.core.host_state import Move
from harness.core.judge import unjudged
from harness.core.verdict import Mode
from harness.errors import RevertFailed, ScanDisconnected, TargetFailed
from harness.evaluator.collect import MarkedStart, RulesBefore, collect
from harness.evaluator.evaluate import judge_attempt
from harness.evaluator.evidence import Evidence
from harness.evaluator.watch import Watch
from harness.fixes import lockouts
from harness.loop import blame
from harness.loop.blame import Try
from harness.loop.guard import CheckpointLost, delay_after_failure
from harness.loop.health import REBOOT_FAILED, Failure, FailureKind
from harness.loop.log import AttemptRecord
from harness.loop.proposals import why_refused
from harness.loop.state import Run
from harness.oval.nearest_way import needs_reboot
from harness.process import Completed
from harness.workers.ladder import Offer

_FAILURES_TO_BLAME = 2


class RebootFailsWithoutFix(TargetFailed):
    """The host failed the reboot within an attempt, and does so without that attempt's fix too."""


@dataclass(frozen=True)
class JudgedFix:
    """An attempt that has its verdict, with the evidence behind it."""

    begun: AttemptBegun
    attempt: Attempt
    evidence: Evidence


def run_attempt(run: Run, rule: str, offer: Offer, worker_seconds: float) -> JudgedFix | None:
    """Try a fix, and record the attempt. The host is then at a checkpoint: a new one, or the one before.

    Returns None if an earlier fix may have settled the rule, which then has to be scanned again. Raises
    TargetFailed if the fix got no fair try, and leaves the attempt for `recovery` to close.
    """
    begun = new_attempt(rule, offer)
    # A worker that gave no usable script has spent an attempt too, so that nonsense has an end.
    refusal = offer.proposal.refusal
    if not refusal and (cause := why_refused(run, rule, begun.script)):
        refusal = f"The script was not applied, because {cause}."
    if refusal:
        return record_unjudged(run, begun, Mode.REFUSED, refusal, worker_seconds)

    with run.guard.changing(begun):
        tries = _try_until_clear(run, begun, worker_seconds)
        run.log.working(Phase.JUDGE)
        judged = _judge_last(run, begun, tries, worker_seconds)
        if _may_have_needed_no_fix(run, judged):
            run.guard.discard()
            reason = "An earlier fix may have settled the rule, so it is scanned without this one."
            record_unjudged(run, begun, Mode.INTERRUPTED, reason)
            return None
        if judged.attempt.accepted:
            return keep(run, [judged])[0]
        return _reject(run, judged)


def new_attempt(rule: str, offer: Offer) -> AttemptBegun:
    proposal = offer.proposal
    return AttemptBegun(str(uuid.uuid4()), rule, offer.worker, proposal.script, proposal.authorship)


def apply(run: Run, begun: AttemptBegun, label: str) -> tuple[Fix, Completed]:
    """Note how the host stands, and run the attempt's script. `label` is for the progress display."""
    run.log.working(Phase.CHANGES)
    # A program or a model takes its time, and may have been on the host itself.
    run.host.mark(reuse=begun.authorship.is_ready_made)
    run.log.working(Phase.APPLY, label)
    completed = run.guard.apply(begun.script, run.settings.fix_timeout)
    return _fix_of(begun.script, completed), completed


def check(
    run: Run,
    rules: Sequence[str],
    changed: Callable[[], Delta | None],
    others: RulesBefore,
    start: MarkedStart | None,
) -> Evidence:
    """Check the host after the fixes for these rules, and scan the first with the `others` that must pass."""
    watch = Watch(
        changed,
        run.old_load_errors,
        survey=run.survey,
        scans=run.scans.latest,
        in_force=run.scans.in_force_by,
        rules=rules,
        has_consent=all(rule in run.allowed for rule in rules),
        may_reload=True,
        is_tried_again=_has_flaw if len(rules) > 1 else partial(_needs_repair, run),
    )
    baseline = run.guard.health.baseline
    evidence = collect(run.target, rules[0], start, others, run.policy, watch, baseline, run.log.working)
    if evidence.results:
        run.scans.warn_of_fallback()
    return evidence


def judge(run: Run, begun: AttemptBegun, fix: Fix, evidence: Evidence, seconds: float | None) -> JudgedFix:
    """Reach a verdict, without recording it."""
    policy = run.policy
    # The scanner is satisfied already, so any script at all would be kept.
    if begun.rule in run.scans.false_passes:
        policy = structs.replace(policy, on_ineffective="revert")
    attempt = judge_attempt(
        evidence,
        policy,
        target=run.log.target,
        rule=begun.rule,
        fix=fix,
        worker=begun.worker,
        duration=seconds and round(seconds, 3),
        run=run.log.id,
        authorship=begun.authorship,
    )
    return JudgedFix(begun, attempt, evidence)


def keep(
    run: Run, accepted: Sequence[JudgedFix], turns: Mapping[str, RuleBegun] | None = None
) -> list[JudgedFix]:
    """Record accepted fixes that share one scan, all or none, and save the host as the good checkpoint.

    `turns` is given for a group, whose turns and attempts have not been logged as begun.
    """
    run.guard.require(Move.ACCEPT)
    if any(each.evidence.is_survey_put_off for each in accepted):
        raise AssertionError("no fix may be kept without a survey of what still works")
    accepted = _record(run, accepted, turns)
    effective = {}
    for each in accepted:
        attempt = each.attempt
        run.scans.invalidate(each.begun.script, each.evidence.delta, rebooted=attempt.fix.rebooted)
        run.old_noise += attempt.journal.noise
        run.old_load_errors |= each.evidence.load_errors
        run.survey |= each.evidence.survey
        if attempt.effective:
            effective[attempt.rule] = attempt.effective
    results = accepted[0].evidence.results
    assert results
    run.scans.update(results, effective)
    run.guard.save()
    return accepted


def record_unjudged(
    run: Run, begun: AttemptBegun, mode: Mode, reason: str, seconds: float | None = None
) -> JudgedFix:
    """Record an attempt that was refused or interrupted, and so never reached the verdict table."""
    judged = judge(run, begun, Fix(begun.script), Evidence(), seconds)
    return _record(run, [replace(judged, attempt=unjudged(judged.attempt, mode, reason))])[0]


def may_lock_us_out(run: Run, script: str) -> bool:
    return run.host.boots and lockouts.by_script(script, run.login) is not None


def _has_flaw(of_group: Evidence) -> bool:
    """Return whether a rule fails or is not in force, so that a group has to be split."""
    answers = [of_group.effective, *of_group.others_effective.values()]
    is_unmet = any(each and each.doubt for each in answers)
    return is_unmet or of_group.breaks_rules or not of_group.rule_passes


def _needs_repair(run: Run, evidence: Evidence) -> bool:
    """Return whether an install has broken a rule. Every program would have to be tried, and twice."""
    packages = evidence.delta.packages.values() if evidence.delta else ()
    only_installs = bool(packages) and all(version for _, version in packages)
    return only_installs and evidence.breaks_rules and run.policy.on_regression == "revert"


def _reject(run: Run, judged: JudgedFix) -> JudgedFix:
    # The revert comes before the record, so that a stalled history never keeps a host broken.
    try:
        run.guard.discard()
    except (CheckpointLost, RevertFailed):
        _record(run, [judged])
        raise
    return _record(run, [judged])[0]


def _record(
    run: Run, fixes: Sequence[JudgedFix], turns: Mapping[str, RuleBegun] | None = None
) -> list[JudgedFix]:
    """Store the attempts, and return them with what the history adds, such as their numbers."""
    records = []
    for each in fixes:
        record = AttemptRecord(each.attempt, each.begun.attempt, each.evidence.aliases, each.evidence.delta)
        if turns:
            record = replace(record, preceded_by=(turns[each.begun.rule], each.begun))
        records.append(record)
    stored = run.log.add_attempts(records)
    return [replace(each, attempt=attempt) for each, attempt in zip(fixes, stored, strict=True)]


def _try_until_clear(run: Run, begun: AttemptBegun, worker_seconds: float) -> list[Try]:
    """Apply the script until it goes well or its failure is confirmed. A failure is left reverted."""
    tries: list[Try] = []

    def trial() -> Failure | None:
        earlier_failures = [earlier.failure for earlier in tries]
        tries.append(run.take_rejected_try(begun) or _try_once(run, begun))
        failure = tries[-1].failure
        # A script that always ends its own runner may still do its job.
        if failure and failure.kind is FailureKind.NO_EXIT_CODE and failure in earlier_failures:
            return None
        return failure

    def control() -> bool:
        """Note what does not work without the fix either, such as a password that has just expired."""
        if lost_in := {loss.program for loss in tries[-1].evidence.losses}:
            run.survey |= run.host.survey_of(lost_in)
        return tries[-1].is_loss_confirmed_by(run.survey)

    try:
        failure = run.guard.confirm_failure(trial, _FAILURES_TO_BLAME, delay_after_failure, control)
        if failure and tries[-1].fix.rebooted:
            _require_reboot_without_fix(run)
    except RevertFailed:
        # Nothing is proven, but whoever has to repair the host will need the diagnostics.
        judged = _judge_last(run, begun, tries, worker_seconds)
        reason = f"No verdict was reached: {tries[-1].failure}, and the revert did not cure that."
        _record(run, [replace(judged, attempt=unjudged(judged.attempt, Mode.INTERRUPTED, reason))])
        raise
    return tries


def _try_once(run: Run, begun: AttemptBegun) -> Try:
    """Raises TargetFailed if the script may not have run to its end, through no fault of its own."""
    began = time.monotonic()
    lockout_predicted = may_lock_us_out(run, begun.script)
    run.log.working(Phase.JOURNAL)
    mark = run.host.journal_mark()
    fix, completed = apply(run, begun, begun.worker)
    # Listed once, and so before any reboot, whose own churn is not the fix's doing.
    changed = cache(run.host.changed)
    lost = completed.error_summary if completed.cut_off else None
    tried = finish_try(run, begun, fix, changed, mark, began, lost_connection=lost)
    return replace(tried, lockout_predicted=lockout_predicted)


def finish_try(
    run: Run,
    begun: AttemptBegun,
    fix: Fix,
    changed: Callable[[], Delta | None],
    journal_mark: str,
    began: float,
    lost_connection: str | None = None,
) -> Try:
    """Check the host after one script alone, with a reboot if the fix needs one."""
    host = run.host
    start = MarkedStart(journal_mark, run.old_noise)
    evidence = _check_alone(run, begun, changed, start, rebooted=False)
    # On an unhealthy host, it may have been the fix that cut the connection.
    if lost_connection and not evidence.health_failed:
        raise TargetFailed(f"the command that runs the fix {lost_connection}")
    if _should_reboot(run, evidence):
        run.log.working(Phase.REBOOT)
        fix = structs.replace(fix, rebooted=True)
        if host.reboot():
            evidence = _check_alone(run, begun, changed, start, rebooted=True)
        else:
            evidence = Evidence(checks=[REBOOT_FAILED], delta=changed(), diagnostics=host.diagnostics())

    is_certain = blame.is_harm_certain(begun.script, evidence, host.checked_units())
    again = {}
    if not is_certain and (program := blame.program_to_try_again(evidence)):
        run.log.working(Phase.PROBE, f"{program} once more")
        again = {name: found for name, found in host.survey_of([program]).items() if name == program}
    return Try(fix, evidence, time.monotonic() - began, is_harm_certain=is_certain, second_survey=again)


def _check_alone(
    run: Run, begun: AttemptBegun, changed: Callable[[], Delta | None], start: MarkedStart, *, rebooted: bool
) -> Evidence:
    def affected_rules(delta: Delta | None) -> dict[str, Result]:
        affected = run.scans.passes_affected_by(begun.script, delta, rebooted=rebooted)
        return {rule: result for rule, result in affected.items() if not run.may_break(begun.rule, rule)}

    run.log.working(Phase.CHECK)
    evidence = check(run, [begun.rule], changed, affected_rules, start)
    if not isinstance(evidence.scan_error, ScanDisconnected | TargetFailed):
        return evidence
    # The fix may have been slow to take the network down. If not, the check has to be made again.
    again = Evidence(checks=run.host.check_health(run.guard.health.baseline))
    if again.health_failed:
        return replace(again, delta=evidence.delta, diagnostics=run.host.diagnostics())
    raise TargetFailed(evidence.scan_error.message)


def _should_reboot(run: Run, evidence: Evidence) -> bool:
    may_reboot = run.settings.reboot and run.host.boots and run.guard.health.survives_reboot
    if not may_reboot or evidence.results is None or evidence.rule_result is None:
        return False
    return needs_reboot(evidence.results, evidence.rule_result)


def _require_reboot_without_fix(run: Run) -> None:
    """Raise unless the host survives a reboot without the fix, so that the fix can be blamed."""
    with run.guard.changing(events.Diverging("trying a reboot without the fix")):
        failure = run.guard.confirm_failure(run.guard.health.reboot_and_check, _FAILURES_TO_BLAME)
    if failure:
        raise RebootFailsWithoutFix(f"after a reboot without the fix too, {failure}")


def _judge_last(run: Run, begun: AttemptBegun, tries: Sequence[Try], worker_seconds: float) -> JudgedFix:
    last = tries[-1]
    warnings = []
    # A fix can break the scanner, so a failed scan makes the attempt inconclusive and ends no run.
    if last.evidence.scan_error:
        warnings.append(Notice("scan_failed", last.evidence.scan_error.message))
    if len(tries) > 1:
        times = f"the script was applied {len(tries)} times, with a revert between"
        warnings.append(Notice("tried_again", f"{times}: at first {tries[0].failure}"))
    evidence = replace(last.evidence, warnings=[*warnings, *last.evidence.warnings])
    return judge(run, begun, last.fix, evidence, worker_seconds + last.seconds)


def _may_have_needed_no_fix(run: Run, judged: JudgedFix) -> bool:
    """Return whether an earlier fix may have made the rule pass or not apply, and if so invalidate it.

    A rule is not scanned before its fix unless its footprint says so, and a footprint lacks links, tmpfs
    and platforms.
    """
    attempt = judged.attempt
    if attempt.rule in run.scans.false_passes:  # Its fix may be in files that the check does not read.
        return False
    is_unexplained = attempt.accepted and not run.scans.is_affected(
        attempt.rule, judged.begun.script, judged.evidence.delta, rebooted=attempt.fix.rebooted
    )
    no_longer_applies = attempt.scan.result is Result.NOT_APPLICABLE
    return (is_unexplained or no_longer_applies) and run.scans.invalidate_if_unsure(attempt.rule)


def _fix_of(script: str, completed: Completed) -> Fix:
    if completed.code is not None:
        return Fix(script, exit_code=completed.code, output=completed.output)
    output = f"{completed.output}\nThe fix {completed.status_text}.".strip()
    if completed.timed_out and not completed.cut_off:
        return Fix(script, exit_code=TIMED_OUT, output=output)
    return Fix(script, output=output)
