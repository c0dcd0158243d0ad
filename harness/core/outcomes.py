"""How a rule was left. A run's summary, every report and every measure take their outcomes from here.

What the loop says at the end of a rule's turn is only the first word. A later fix may cure the rule or undo
its fix, and a rule may be cured before it has had a turn at all. So the scanner has the last word:

                            | passes or does not apply | anything else
    ------------------------+--------------------------+----------------
    ended as fixed          | fixed                    | unfixed
    ended as cured          | cured                    | unfixed
    ended in any other way  | cured                    | as it ended
    failed, and had no turn | cured                    | no outcome
    never failed            | no outcome               | no outcome

In a root folder, a rule that the disk does not decide is to check after boot, however it ended.

A doubtful pass or a waiver changes no outcome. It only decides where a report lists the rule.
"""

from harness.core.attempt import Attempt, Decision
from harness.core.events import Outcome, RuleEnded
from harness.core.evidence import AfterBoot, Result


def in_run(rule: str, before: Result | None, now: Result | None, ended: RuleEnded | None) -> RuleEnded | None:
    """Return the outcome of a rule in a run, with its reason.

    `before` is the rule's result in the run's first scan, `now` its last known one, and `ended` the end of
    its latest turn.
    """
    if now is None:  # It was found cured in its turn, and no scan has come since.
        return ended
    if not is_settled(now):
        return _still_open(ended, now)
    if ended and ended.outcome is Outcome.FIXED:
        return ended
    failed_before = before is not None and before.is_open
    if ended or failed_before:
        return _cured(rule, now, ended)
    return None


def after_accept(rule: str, after_boot: AfterBoot | None) -> RuleEnded:
    if after_boot:
        return left_for_boot(rule, after_boot)
    return RuleEnded(rule, Outcome.FIXED)


def left_for_boot(rule: str, after_boot: AfterBoot) -> RuleEnded:
    return RuleEnded(rule, Outcome.AFTER_BOOT, after_boot.in_words, after_boot=after_boot)


def outside_run(last: Attempt) -> RuleEnded | None:
    """Return the outcome of attempts that came from `harness evaluate`, given the last of them."""
    if last.accepted:
        return after_accept(last.rule, last.scan.after_boot)
    if last.scan.after_boot is AfterBoot.UNSEEN:
        return left_for_boot(last.rule, last.scan.after_boot)
    if last.withdrawn:
        return RuleEnded(last.rule, Outcome.WITHDRAWN, last.withdrawn.reason)
    payload = last.reengagement
    if payload and payload.reply and payload.reply.decision is Decision.ESCALATE:
        reason = payload.reply.plan or "the architect handed it to a person"
        return RuleEnded(last.rule, Outcome.ESCALATED, reason)
    return None


def after_superseded_accept(accept: Attempt) -> Outcome:
    """Return the outcome of an ACCEPT after which the same run had to take the rule up again."""
    if accept.withdrawn:
        return Outcome.WITHDRAWN
    return Outcome.UNFIXED


def is_settled(result: Result) -> bool:
    """Return whether a failed rule needs no more work. One that the scanner could not judge still does."""
    return result.passing or result is Result.NOT_APPLICABLE


def is_lost(before: Result | None, now: Result | None) -> bool:
    """Return whether a rule passed at the start of a run, and now fails or cannot be judged."""
    if before is None or now is None:
        return False
    return before.passing and now.is_open


def _cured(rule: str, now: Result, ended: RuleEnded | None) -> RuleEnded:
    if now.passing:
        return RuleEnded(rule, Outcome.CURED, "it passes with no fix of its own")
    if ended and ended.outcome is Outcome.CURED:
        return ended  # Its own reason already names the result.
    return RuleEnded(rule, Outcome.CURED, "it no longer applies")


def _still_open(ended: RuleEnded | None, now: Result) -> RuleEnded | None:
    if ended and ended.outcome is Outcome.FIXED:
        return RuleEnded(ended.rule, Outcome.UNFIXED, f"its fix was accepted, but its result is now {now}")
    if ended and ended.outcome is Outcome.AFTER_BOOT and now is not Result.NOT_CHECKED:
        return RuleEnded(
            ended.rule, Outcome.UNFIXED, f"it was left for the boot, but its result is now {now}"
        )
    if ended and ended.outcome is Outcome.CURED:
        return RuleEnded(
            ended.rule, Outcome.UNFIXED, f"it needed no fix in its turn, but its result is now {now}"
        )
    return ended
