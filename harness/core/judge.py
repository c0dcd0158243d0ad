"""An attempt's verdict, and then its place among the rule's earlier attempts.

The verdict needs no history, which is why no trouble with the history can change it.
"""

from enum import Enum, auto

from msgspec.structs import replace

from harness.core import effective, payload, regressions, streak, survey, verdict
from harness.core.attempt import Attempt, AttemptId, Attempts, Fix, signals_of
from harness.core.evidence import Health, HealthStatus, Journal, Notice, Result, Scan
from harness.core.fix import Approach
from harness.core.names import short_name
from harness.core.scans import ScanSummary
from harness.core.text import clip, join_items, one_line, pluralize
from harness.core.verdict import Mode

_FAILURE_LIMIT = 200


class Difference(Enum):
    """What sets two attempts apart that might have been one."""

    RESULTS = auto()
    FIX = auto()


def judge(health: Health, scan: Scan, fix: Fix, journal: Journal) -> tuple[Mode, str]:
    """Return the mode, which gives the verdict, and the reason in a sentence."""
    mode = verdict.decide(signals_of(health, scan, fix, journal))
    return mode, _reason(mode, health, scan, fix, journal)


def unjudged(attempt: Attempt, mode: Mode, reason: str) -> Attempt:
    """Mark an attempt as refused or interrupted. Nothing was checked, and that needs no warning."""
    return replace(attempt, verdict=mode.verdict, mode=mode, reason=reason, warnings=())


def add_history(
    attempt: Attempt, attempt_id: AttemptId, earlier: Attempts, build_payload: payload.Builder
) -> Attempt:
    """Add what follows from the rule's earlier attempts: repeats, the streak, the gap and the payload."""
    policy = attempt.policy
    attempt = with_warnings(attempt, *_history_warnings(attempt, earlier))
    attempt = replace(attempt, attempt=attempt_id, approach=_with_repeat(attempt.approach, earlier))

    measured = streak.measure(streak.current_streak([*earlier, attempt]))
    in_gap = measured.distinct_approaches >= policy.gap_threshold
    attempt = replace(attempt, streak=measured, scanner_gap_detected=in_gap)

    attempts = [*earlier, attempt]
    trigger = payload.trigger_for(attempts, policy)
    if trigger is None:
        return replace(attempt, reengagement=None)
    return replace(attempt, reengagement=build_payload(attempts, trigger, policy))


def difference(one: Attempt, other: Attempt) -> Difference | None:
    """Return how two calls with one attempt id differ, or None if the second repeats the first."""
    if one.scan.digest != other.scan.digest:
        return Difference.RESULTS
    if _fix_identity(one) != _fix_identity(other):
        return Difference.FIX
    return None


def why_stale(attempt: Attempt, with_same_scan: Attempts) -> str | None:
    """Return why the attempt's results cannot be of its fix, given the attempts that came with them before.

    oscap leaves an old file in place when it fails. A scan is of the fix that it first came with, and may
    be judged for any number of rules. A call that names no fix claims no other.
    """
    if not with_same_scan:
        return None
    first = with_same_scan[0]
    if attempt.fix.declared and _fix_identity(attempt) != _fix_identity(first):
        fix = "another fix" if first.fix.declared else "no --fix"
        return (
            f"these results came with {_named(first)}, which had {fix}; scan again after each fix, to a new "
            "path, or give the same --fix for each rule that one scan covers"
        )
    return None


def why_of_another_target(attempt: Attempt, with_same_scan: Attempts) -> str | None:
    """Return why the attempt's results may be another target's, as when a loop over hosts has one path."""
    named = next((each for each in with_same_scan if each.target_named), None)
    if named and attempt.target_named and named.target != attempt.target:
        return f"these results came with {_named(named)}; scan {attempt.target} itself, to a new path"
    return None


def predates_imported_failure(scanned_at: str | None, scan: ScanSummary, result: Result) -> bool:
    """Return whether results from `scanned_at`, in UTC, are older than an imported scan that fails the rule.

    Only an imported scan can be compared: its time comes from the host's clock, as that of the results does.
    """
    return bool(scan.file) and result.is_open and scanned_at is not None and scanned_at < scan.time


def with_warnings(attempt: Attempt, *notices: Notice) -> Attempt:
    return replace(attempt, warnings=(*attempt.warnings, *notices))


def _named(attempt: Attempt) -> str:
    return f"attempt {attempt.number} of {short_name(attempt.rule)} on {attempt.target}"


def _with_repeat(approach: Approach | None, earlier: Attempts) -> Approach | None:
    if approach is None:
        return None
    same = streak.with_approach(approach.fingerprint, streak.since_accept(earlier))
    if not same:
        return approach
    return replace(approach, repeat_of=same[0].number)


def _fix_identity(attempt: Attempt) -> str | None:
    if attempt.fix.script is not None:
        return attempt.fix.script.strip()
    if attempt.fix.label and attempt.approach:
        return attempt.approach.fingerprint
    return None


def _history_warnings(attempt: Attempt, earlier: Attempts) -> list[Notice]:
    streak_host = streak.conflicting_host(streak.current_streak(earlier), attempt)
    if streak_host:
        message = (
            f"these results are from {attempt.scan.host} and the streak was on {streak_host}, so a new "
            "streak starts; name each host with --target"
        )
        return [Notice("target_changed", message)]
    return []


def _reason(mode: Mode, health: Health, scan: Scan, fix: Fix, journal: Journal) -> str:
    noise = pluralize(journal.noise_count, "journal entry", "journal entries")
    healthy = "The host is healthy" if health.status is HealthStatus.OK else "Health was not checked"
    match mode:
        case Mode.HEALTH_FAILURE if [check.name for check in health.failures] == [regressions.CHECK]:
            return (
                f"The fix causes a regression ({clip(one_line(health.failures[0].detail), _FAILURE_LIMIT)})."
            )
        case Mode.HEALTH_FAILURE if [check.name for check in health.failures] == [effective.CHECK]:
            detail = clip(one_line(health.failures[0].detail), 2 * _FAILURE_LIMIT)
            return f"{detail[0].upper()}{detail[1:]}."
        case Mode.HEALTH_FAILURE if health.failures[0].name in (survey.LOST_CHECK, survey.LOOSENED_CHECK):
            detail = clip(one_line(health.failures[0].detail), 2 * _FAILURE_LIMIT)
            return f"{detail[0].upper()}{detail[1:]}."
        case Mode.HEALTH_FAILURE:
            failures = [clip(one_line(check.summary), _FAILURE_LIMIT) for check in health.failures]
            return f"The host is not healthy ({join_items(failures, most=2)})."
        case _ if scan.after_boot:
            return f"{healthy}. As for the rule, {scan.after_boot.in_words}."
        case Mode.PASSED if journal.noise_count:
            return f"{healthy} and the rule passes, so the noise in {noise} is only recorded."
        case Mode.PASSED:
            return f"{healthy} and the rule passes."
        case Mode.INCONCLUSIVE if scan.result is None:
            return "The scan after the fix gave no result."
        case Mode.INCONCLUSIVE:
            return f"The scanner's result is {scan.result}, which does not show that the fix worked."
        case Mode.FIX_FAILED:
            return f"The fix exited {fix.exit_code} and the rule still fails."
        case Mode.JOURNAL_ERRORS:
            return f"{healthy}, but the rule still fails and there is noise in {noise}."
        case _:
            return f"{healthy}, but the scanner still says fail."
