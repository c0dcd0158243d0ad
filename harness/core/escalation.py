"""What a run does after a REVERT: obey the architect, or stand in for it in a scanner gap.

With no architect's reply, the built-in one decides. At a gap it pivots once, if the scanner wants a setting
that no attempt has addressed and a worker could follow a plan. Otherwise, or when that pivot has had its
chance, it escalates.
"""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from harness.core import streak
from harness.core.attempt import Attempt, Attempts, Decision, Reply
from harness.core.events import Decided
from harness.core.preambles import without_preambles
from harness.core.text import join_items, pluralize

# `cat` does not mention `at`, nor /etc/ssh/sshd_config.d/x /etc/ssh/sshd_config. But a line may follow
# printf's `\n`, and stand before the slash that ends sed's `s` command.
_NAME_START = r"(?:(?<![\w.-])|(?<=\\[nt]))"
_NAME_END = r"""(?![\w.-]|/(?![gI]*(?:['";\s]|$)))"""


def mentions(attempt: Attempt, text: str) -> bool:
    """Return whether the attempt's script has `text` as a whole word or path."""
    searched = without_preambles(attempt.fix.script or "") + "\n"
    if attempt.approach:
        # The summary has the script's variables filled in.
        searched += attempt.approach.summary
    name = re.escape(text)
    if "/" not in text:
        # systemctl takes a service with or without its suffix.
        name = re.escape(text.removesuffix(".service")) + r"(?:\.service)?"
    return re.search(_NAME_START + name + _NAME_END, searched) is not None


ARCHITECT = "architect"
BUILT_IN = "built-in architect"
_ATTEMPTS_AFTER_GAP = 2
"""The built-in pivot gets a second attempt only if its first told nothing of the scanner."""


class UnmetSetting(Struct, frozen=True):
    """Something that the scanner wants and the host lacks, in the terms that a script would use."""

    test_id: str
    place: str
    """A path, or the name of a package, unit, sysctl, mount or account."""
    value: str | None
    """A line or a value that would do there."""


def decide(
    latest: Attempt,
    attempts: Attempts,
    earlier: Sequence[Decided],
    unmet: Iterable[UnmetSetting],
    *,
    can_adapt: bool,
) -> Decided | None:
    """Return the decision after a rejected attempt, or None if there is nothing to decide.

    `earlier` are this run's decisions on the rule, and `unmet` is what the scanner still wanted after the
    attempt. `can_adapt` says whether any worker could follow a plan; if none can, a pivot would waste time.
    """
    reverts = streak.since_accept(attempts)
    # A health failure ends the streak but leaves the gap open, and so must not renew the allowance.
    in_gap = latest.scanner_gap_detected or streak.has_gap(reverts)
    pivots_used = _count_pivots(earlier)
    has_pivots_left = pivots_used < latest.policy.max_pivots

    def decided(reply: Reply, by: str = BUILT_IN) -> Decided:
        return Decided(latest.rule, reply.decision, reply.plan, by, in_gap, latest.number)

    payload = latest.reengagement
    if payload and payload.reply:
        wants_to_go_on = payload.reply.decision is not Decision.ESCALATE
        if in_gap and wants_to_go_on and not has_pivots_left:
            return decided(_escalate(reverts, f"and has had its {pluralize(pivots_used, 'pivot')}"))
        return decided(payload.reply, ARCHITECT)

    if earlier and earlier[-1].by == BUILT_IN and _pivot_has_had_its_chance(latest, reverts):
        return decided(_escalate(reverts, "and a pivot did not help"))

    if not (payload and latest.scanner_gap_detected and latest.mode.extends_streak):
        return None
    if _is_retry_of_ready_script(latest, reverts):
        return None
    if can_adapt and pivots_used == 0 and has_pivots_left:
        unaddressed = [setting for setting in unmet if not _is_addressed(setting, reverts)]
        if unaddressed:
            return decided(Reply(Decision.PIVOT, _describe_plan(unaddressed, latest)))
    return decided(_escalate(reverts))


def _is_retry_of_ready_script(latest: Attempt, reverts: Attempts) -> bool:
    """Return whether the attempt repeats a ready script from an earlier run.

    That run's gap must not end the turn before the other ready scripts have been tried on today's host.
    """
    if not (latest.authorship and latest.authorship.is_ready_made):
        return False
    return any(each.run != latest.run and each.fix.script == latest.fix.script for each in reverts)


def _count_pivots(decisions: Sequence[Decided]) -> int:
    # In a gap CONTINUE buys another attempt just as PIVOT does, so it draws on the same allowance.
    return sum(decided.in_gap and decided.decision is not Decision.ESCALATE for decided in decisions)


def _pivot_has_had_its_chance(latest: Attempt, reverts: Attempts) -> bool:
    if latest.mode.extends_streak:
        return True
    this_run = [attempt for attempt in reverts if attempt.run == latest.run]
    for index, attempt in enumerate(this_run):
        if attempt.scanner_gap_detected:
            after_gap = this_run[index + 1 :]
            return len(after_gap) >= _ATTEMPTS_AFTER_GAP
    return False


def _escalate(reverts: Attempts, more: str = "") -> Reply:
    # A health failure since the gap has ended the streak, so take the streak at its longest.
    most = max(attempt.streak.distinct_approaches for attempt in reverts if attempt.streak)
    distinct = pluralize(most, "distinct approach", "distinct approaches")
    return Reply(Decision.ESCALATE, f"it is in a scanner gap after {distinct} {more}".strip())


def _is_addressed(setting: UnmetSetting, attempts: Attempts) -> bool:
    """Return whether some fix has named both the setting's place and its value."""
    for attempt in attempts:
        names_place = attempt.mode.was_judged and mentions(attempt, setting.place)
        if names_place and (not setting.value or mentions(attempt, setting.value)):
            return True
    return False


def _describe_plan(settings: Sequence[UnmetSetting], attempt: Attempt) -> str:
    """Word the plan as the attempt's explanation does, which has the secrets masked."""
    planned = {(setting.test_id, setting.place) for setting in settings}
    steps = []
    for finding in attempt.explanation.findings if attempt.explanation else ():
        if (finding.test_id, finding.path or finding.name) in planned:
            steps.append(f"In {finding.place}, the scanner wants {finding.wanted}.")
    if not steps:
        places = sorted({setting.place for setting in settings})
        return f"The scanner wants a change to {join_items(places)}."
    return " ".join(dict.fromkeys(steps))
