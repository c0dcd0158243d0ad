"""One attempt: apply a script, look at the host, decide, and keep or revert."""

import time
import uuid
from dataclasses import replace

from harness import explain
from harness.core import events, judge
from harness.core.attempt import Attempt, Fix
from harness.core.events import Phase
from harness.core.evidence import Check, Health, Notice
from harness.core.text import counted
from harness.core.verdict import Mode
from harness.errors import HarnessError
from harness.evaluator.evidence import Seen, evidence_of
from harness.evaluator.sources import assess_journal
from harness.fixes import shell
from harness.loop.night import Night
from harness.workers.ladder import Offer

UNFINISHED = 124
"""The exit code recorded for a script that hung or was cut off, as timeout(1) has it."""


def attempt(night: Night, rule: str, offer: Offer, asked_at: float) -> Attempt:
    """Try a fix. When this returns, the host is in a saved state again: a new one, or the one before."""
    log, script = night.log, offer.proposal.script
    begun = events.AttemptBegun(str(uuid.uuid4()), rule, offer.worker, script, offer.proposal.authorship)
    if refusal := _refusal(night, rule, script):
        return close_unjudged(night, begun, Mode.REFUSED, refusal, time.monotonic() - asked_at)
    night.keeper.diverge(begun)
    seen = replace(_observe(night, begun), duration=round(time.monotonic() - asked_at, 3))
    evaluation = judge.judge(evidence_of(seen, night.config.decision_policy), night.config.decision_policy)
    evaluation = log.judged(evaluation, begun.attempt, seen.aliases)
    if evaluation.accepted:
        assert seen.results
        night.keeper.save(len(log.state.accepted))
        night.survey.learn(seen.results)
        night.old_noise.extend(evaluation.journal.noise)
    else:
        night.keeper.revert()
    return evaluation


def close_unjudged(
    night: Night, begun: events.AttemptBegun, mode: Mode, reason: str, seconds: float | None = None
) -> Attempt:
    """Record an attempt that never reached the verdict table."""
    policy = night.config.decision_policy
    evidence = evidence_of(replace(_seen(night, begun), duration=seconds and round(seconds, 3)), policy)
    return night.log.judged(judge.unjudged(mode, reason, evidence, policy), begun.attempt)


def reboot(night: Night) -> list[Check]:
    """Reboot, and check health."""
    night.log.working(Phase.REBOOT)
    if not night.host.reboot():
        return [Check("reboot", ok=False, detail="the host did not come back")]
    return night.keeper.health()


def _refusal(night: Night, rule: str, script: str) -> str | None:
    """Why a script is not worth a snapshot. An ACCEPT of any rule changes the host, and so the odds."""
    if fault := shell.syntax_error(script):
        return f"The script was not applied, because its syntax is bad: {fault}."
    with night.log.database.read() as history:
        earlier = history.since_any_accept(night.log.target, history.rules.lookup(rule))
    digest = shell.text_digest(script)
    for rejected in earlier:
        if (
            rejected.mode.was_judged
            and rejected.fix.script
            and shell.text_digest(rejected.fix.script) == digest
        ):
            return f"The script was not applied, because it is the one rejected in attempt {rejected.number}."
    return None


def _seen(night: Night, begun: events.AttemptBegun) -> Seen:
    return Seen(
        target=night.log.target,
        rule=begun.rule,
        fix=Fix(begun.script),
        worker=begun.worker,
        run=night.log.id,
        authorship=begun.authorship,
    )


def _observe(night: Night, begun: events.AttemptBegun) -> Seen:
    host = night.host
    mark = host.journal_mark()
    host.mark_files()
    night.log.working(Phase.APPLY, begun.worker)
    applied = host.apply(begun.script, night.config.run.fix_timeout)
    output = (
        applied.output if applied.code is not None else f"{applied.output}\nThe fix {applied.ending}.".strip()
    )
    code = UNFINISHED if applied.code is None else applied.code

    night.log.working(Phase.CHECK)
    seen = replace(
        _seen(night, begun), fix=Fix(begun.script, None, code, output), checks=night.keeper.health()
    )
    # Listed before any reboot, whose own churn is not the fix's doing.
    changed = None if Health.of(seen.checks).failed else host.changed_files()
    seen = _with_scan(night, seen, changed)
    if night.config.run.reboot and _only_running_state_lags(seen):
        fix = Fix(begun.script, None, code, output, rebooted=True)
        seen = _with_scan(night, replace(_seen(night, begun), fix=fix, checks=reboot(night)), changed)
    if Health.of(seen.checks).failed:
        seen = replace(seen, diagnostics=host.diagnostics())
        if not seen.checks[0].ok:  # No login, so no journal to wait for.
            return seen
    journal, warnings = assess_journal(
        host.journal_since(mark), night.old_noise, night.config.decision_policy
    )
    return replace(seen, journal=journal, warnings=[*seen.warnings, *warnings])


def _with_scan(night: Night, seen: Seen, changed: list[str] | None) -> Seen:
    """Scan the rule, and the passing rules that the fix may have disturbed."""
    if Health.of(seen.checks).failed:
        return seen
    survey = night.survey
    others = survey.disturbed_by(seen.fix.script or "", changed, rebooted=seen.fix.rebooted)
    night.log.working(Phase.SCAN, f"the rule and {counted(len(others), 'other')}" if others else "the rule")
    try:
        results = survey.scan([seen.rule, *others])
        found = results.find(seen.rule)
    except HarnessError as error:
        return replace(seen, warnings=[Notice("scan_failed", error.message)])
    return replace(seen, results=results, found=found, before={rule: survey.results[rule] for rule in others})


def _only_running_state_lags(seen: Seen) -> bool:
    explanation = explain.explain(seen.results, seen.found) if seen.results and seen.found else None
    return explanation is not None and explanation.only_not_loaded
