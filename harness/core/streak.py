"""Streaks and scanner gaps. Every function takes the attempts of one rule on one target, oldest first.

A streak is the attempts that the scanner rejected on a healthy host, since the last ACCEPT or health failure.
A gap is a streak with enough distinct approaches.
"""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct

from harness.core.attempt import Attempt, Attempts, Streak
from harness.core.effective import Effective, GapKind
from harness.core.explanation import Explanation
from harness.core.masking import masked
from harness.core.verdict import Verdict


class GapStatus(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"


class RejectedApproach(Struct, frozen=True):
    """One approach that the scanner rejected, and the attempts that took it."""

    fingerprint: str
    summary: str
    attempts: tuple[int, ...]


class Gap(Struct, frozen=True):
    """A streak in which the scanner rejected enough distinct approaches."""

    target: str
    rule: str
    title: str
    status: GapStatus
    attempts: int
    distinct_approaches: int
    detected_at: str
    last_attempt_at: str
    resolved_by: int | None
    """The number of the attempt that was accepted."""
    approaches: tuple[RejectedApproach, ...]
    explanation: Explanation | None
    effective: Effective | None
    gap_kind: GapKind | None


def since_accept(attempts: Attempts) -> Attempts:
    """Return the REVERTs that follow the last ACCEPT, whether or not that still stands."""
    for index in reversed(range(len(attempts))):
        if attempts[index].verdict is Verdict.ACCEPT:
            return attempts[index + 1 :]
    return attempts


def current_streak(attempts: Attempts) -> list[Attempt]:
    """Return the attempts that make up the streak after the last attempt."""
    streak: list[Attempt] = []
    for attempt in attempts:
        if attempt.mode.ends_streak or conflicting_host(streak, attempt):
            streak = []
        if attempt.mode.extends_streak:
            streak.append(attempt)
    return streak


def conflicting_host(streak: Attempts, attempt: Attempt) -> str | None:
    """Return the streak's host, if no target was named and this attempt's results come from another."""
    if attempt.target_named or not attempt.scan.host:
        return None
    hosts = [member.scan.host for member in streak if member.scan.host]
    if hosts and hosts[0].casefold() != attempt.scan.host.casefold():
        return hosts[0]
    return None


def approaches(streak: Attempts) -> set[str]:
    """Return the distinct fingerprints. One read from a scan counts only where no fix was declared."""
    declared = [attempt for attempt in streak if attempt.fix.declared]
    return {attempt.approach.fingerprint for attempt in declared or streak if attempt.approach}


def measure(streak: Attempts) -> Streak:
    return Streak(attempts=len(streak), distinct_approaches=len(approaches(streak)))


def with_approach(fingerprint: str, attempts: Attempts) -> list[Attempt]:
    return [
        attempt for attempt in attempts if attempt.approach and attempt.approach.fingerprint == fingerprint
    ]


def has_gap(attempts: Attempts) -> bool:
    """Return whether any attempt was in a gap. A health failure ends a streak, but closes no gap."""
    return any(attempt.scanner_gap_detected for attempt in attempts)


def latest_explanation(attempts: Attempts) -> Explanation | None:
    """Return the latest explanation. An attempt that broke the host was never scanned, and so has none."""
    for attempt in reversed(attempts):
        if attempt.explanation:
            return attempt.explanation
    return None


def latest_vendor_fix(attempts: Attempts) -> str | None:
    for attempt in reversed(attempts):
        if attempt.vendor_fix:
            return attempt.vendor_fix
    return None


def latest_title(attempts: Attempts) -> str:
    for attempt in reversed(attempts):
        if attempt.title:
            return attempt.title
    return ""


def best_probed_attempt(attempts: Attempts) -> Attempt | None:
    """Return the attempt whose value in force says most about a gap.

    One right fix that was rejected shows a blind scanner, however many wrong ones follow it.
    """
    probed = [attempt for attempt in reversed(attempts) if attempt.gap_kind]
    for kind in (GapKind.SCANNER_BLIND, GapKind.FIX_WRONG, GapKind.UNKNOWN):
        for attempt in probed:
            if attempt.gap_kind is kind:
                return attempt
    return None


def gaps_of(attempts: Attempts) -> Iterator[Gap]:
    """Yield the gaps, oldest first. Only an ACCEPT that stands closes one, so at most the last is open."""
    start = 0
    for end, attempt in enumerate(attempts, start=1):
        if attempt.accepted or end == len(attempts):
            up_to_accept = attempts[start:end]
            if has_gap(up_to_accept):
                yield masked(_gap(up_to_accept))
            start = end


def _gap(attempts: Attempts) -> Gap:
    last = attempts[-1]
    flagged = [index for index, attempt in enumerate(attempts) if attempt.scanner_gap_detected]
    # A health failure may have ended the streak since, so take it as it was when last flagged.
    streak = current_streak(attempts[: flagged[-1] + 1])
    rejected = _rejected_approaches(streak)
    status, resolved_by = GapStatus.OPEN, None
    if last.accepted:
        status, resolved_by = GapStatus.RESOLVED, last.number
    probed = best_probed_attempt(streak)
    return Gap(
        target=last.target,
        rule=last.rule,
        title=streak[-1].title,
        status=status,
        attempts=len(streak),
        distinct_approaches=len(rejected),
        detected_at=attempts[flagged[0]].time,
        last_attempt_at=last.time,
        resolved_by=resolved_by,
        approaches=tuple(rejected),
        explanation=latest_explanation([attempt for attempt in attempts if attempt.mode.extends_streak]),
        effective=probed.effective if probed else None,
        gap_kind=probed.gap_kind if probed else None,
    )


def _rejected_approaches(streak: Attempts) -> list[RejectedApproach]:
    """Return the approaches in the order of their first attempts, each with the summary of its last."""
    distinct = approaches(streak)
    summaries: dict[str, str] = {}
    for attempt in streak:
        if attempt.approach and attempt.approach.fingerprint in distinct:
            summaries[attempt.approach.fingerprint] = attempt.approach.summary
    rejected = []
    for fingerprint, summary in summaries.items():
        numbers = tuple(attempt.number for attempt in with_approach(fingerprint, streak))
        rejected.append(RejectedApproach(fingerprint, summary, numbers))
    return rejected
