"""The worker that works its fixes out from the scan's evidence, offline and the same way every time."""

from harness.core.attempt import Attempt, Attempts, Authorship, Fix
from harness.core.brief import Decline, Proposal, Situation
from harness.core.effective import InForce
from harness.core.text import clip, listed, one_line
from harness.core.verdict import Mode


class DeriveWorker:
    adapts = False

    def propose(self, situation: Situation) -> Proposal | Decline | None:
        tried = {attempt.fix.script for attempt in situation.this_run}
        question = None
        for derived in situation.derived_fixes() if situation.derived_fixes else ():
            if isinstance(derived, Decline):
                question = question or derived
            elif derived not in tried:
                return Proposal(derived, Authorship(kind="derive", source="the scan's evidence"))
        return question or _question_after(_still_telling(situation))


def _still_telling(situation: Situation) -> list[Attempt]:
    """The host may have changed since an earlier run. Only its harm counts, as that script is not retried."""
    judged = [attempt for attempt in situation.earlier if attempt.mode.was_judged]
    return [attempt for attempt in judged if attempt.run == situation.run or attempt.harmed_host]


def _question_after(attempts: Attempts) -> Decline | None:
    """What stands in the way of the fixes that were tried, where only a person can move it."""
    if harmful := [attempt for attempt in attempts if _broke_something(attempt)]:
        failures = listed([check.summary for check in harmful[-1].health.failures], most=2)
        return Decline(f"Decide between this rule and what its fix breaks ({failures}).", needs_person=True)
    last = attempts[-1] if attempts else None
    if last and last.withdrawn:
        return Decline(
            f"Decide whether to waive it, since its fix was withdrawn ({last.withdrawn.reason}).",
            needs_person=True,
        )
    if last and last.mode is Mode.FIX_FAILED:
        return Decline(f"See to what stops the fix ({_last_words(last.fix)}).", needs_person=True)
    if last and last.effective and last.effective.status is InForce.UNMET:
        return Decline(f"Find out why {last.effective.in_words}.", needs_person=True)
    return None


def _broke_something(attempt: Attempt) -> bool:
    return attempt.health.failed and (attempt.harmed_host or (attempt.rule_passed and attempt.broke_rules))


def _last_words(fix: Fix) -> str:
    lines = (fix.output or "").strip().splitlines()
    return clip(one_line(" ".join(lines[-2:])), 200) or f"it exited with {fix.exit_code}"
