"""Streaks and gaps, read from a trail: the attempts of one rule on one target, oldest first."""

from collections.abc import Iterator, Sequence
from enum import StrEnum

from msgspec import Struct

from harness.core.attempt import Evaluation, Evidence, Streak
from harness.core.explanation import Explanation
from harness.core.verdict import Verdict

Trail = Sequence[Evaluation]


def since_accept(trail: Trail) -> Trail:
    accepts = [index for index, attempt in enumerate(trail) if attempt.verdict is Verdict.ACCEPT]
    return trail[accepts[-1] + 1 :] if accepts else trail


def members(trail: Trail) -> list[Evaluation]:
    """The attempts that make up the streak at the end of the trail."""
    streak: list[Evaluation] = []
    for attempt in trail:
        if attempt.mode.ends_streak or other_host(streak, attempt):
            streak = []
        if attempt.mode.counts:
            streak.append(attempt)
    return streak


def other_host(streak: Trail, attempt: Evidence) -> str | None:
    """The streak's host, if no target was named and this attempt's results come from a different one."""
    if attempt.target_named or not attempt.scan.host:
        return None
    host = next((member.scan.host for member in streak if member.scan.host), None)
    return host if host and host.casefold() != attempt.scan.host.casefold() else None


def approaches(streak: Trail) -> set[str]:
    """The distinct fingerprints. What the scanner saw counts only where no fix was declared."""
    declared = [attempt for attempt in streak if attempt.fix.declared]
    return {attempt.approach.fingerprint for attempt in declared or streak if attempt.approach}


def measure(streak: Trail) -> Streak:
    return Streak(attempts=len(streak), distinct_approaches=len(approaches(streak)))


def latest_explanation(trail: Trail) -> Explanation | None:
    return next((attempt.explanation for attempt in reversed(trail) if attempt.explanation), None)


class GapStatus(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"


class Rejected(Struct, frozen=True):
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
    approaches: tuple[Rejected, ...]
    explanation: Explanation | None


def gaps(trail: Trail) -> Iterator[Gap]:
    """Each gap in a trail. Only an ACCEPT that stands closes one, so at most the last is open."""
    start = 0
    for end, attempt in enumerate(trail, start=1):
        if attempt.accepted or end == len(trail):
            episode, start = trail[start:end], end
            if any(attempt.scanner_gap_detected for attempt in episode):
                yield _gap(episode)


def _gap(episode: Trail) -> Gap:
    flagged = [index for index, attempt in enumerate(episode) if attempt.scanner_gap_detected]
    streak = members(episode[: flagged[-1] + 1])
    last, counted = episode[-1], approaches(streak)
    summaries = {
        attempt.approach.fingerprint: attempt.approach.summary for attempt in streak if attempt.approach
    }
    return Gap(
        target=last.target,
        rule=last.rule,
        title=streak[-1].title,
        status=GapStatus.RESOLVED if last.accepted else GapStatus.OPEN,
        attempts=len(streak),
        distinct_approaches=len(counted),
        detected_at=episode[flagged[0]].time,
        last_attempt_at=last.time,
        resolved_by=last.number if last.accepted else None,
        approaches=tuple(
            Rejected(fingerprint, summary, tuple(attempt.number for attempt in taking(fingerprint, streak)))
            for fingerprint, summary in summaries.items()
            if fingerprint in counted
        ),
        explanation=latest_explanation([attempt for attempt in episode if attempt.mode.counts]),
    )


def taking(fingerprint: str, trail: Trail) -> list[Evaluation]:
    """The attempts that took one approach."""
    return [attempt for attempt in trail if attempt.approach and attempt.approach.fingerprint == fingerprint]
