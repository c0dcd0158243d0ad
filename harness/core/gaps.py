"""The scanner gaps among the attempts of one rule on one target."""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct

from harness.core import streak
from harness.core.attempt import Attempts
from harness.core.effective import Effective, GapKind
from harness.core.explanation import Explanation
from harness.core.masking import masked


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


def gaps_of(attempts: Attempts) -> Iterator[Gap]:
    """Oldest first. Only an ACCEPT that stands closes a gap, so at most the last is open."""
    start = 0
    for end, attempt in enumerate(attempts, start=1):
        if attempt.accepted or end == len(attempts):
            up_to_accept = attempts[start:end]
            if streak.has_gap(up_to_accept):
                yield masked(_gap(up_to_accept))
            start = end


def _gap(attempts: Attempts) -> Gap:
    last = attempts[-1]
    flagged = [index for index, attempt in enumerate(attempts) if attempt.scanner_gap_detected]
    # A health failure may have ended the streak since, so take it as it was when last flagged.
    members = streak.members(attempts[: flagged[-1] + 1])
    rejected = _rejected_approaches(members)
    status, resolved_by = GapStatus.OPEN, None
    if last.accepted:
        status, resolved_by = GapStatus.RESOLVED, last.number
    probed = streak.most_telling_probe(members)
    return Gap(
        target=last.target,
        rule=last.rule,
        title=members[-1].title,
        status=status,
        attempts=len(members),
        distinct_approaches=len(rejected),
        detected_at=attempts[flagged[0]].time,
        last_attempt_at=last.time,
        resolved_by=resolved_by,
        approaches=tuple(rejected),
        explanation=streak.latest_explanation([attempt for attempt in attempts if attempt.mode.counts]),
        effective=probed.effective if probed else None,
        gap_kind=probed.gap_kind if probed else None,
    )


def _rejected_approaches(members: Attempts) -> list[RejectedApproach]:
    """In the order of their first attempts, each under the summary of its last."""
    distinct = streak.approaches(members)
    summaries: dict[str, str] = {}
    for attempt in members:
        if attempt.approach and attempt.approach.fingerprint in distinct:
            summaries[attempt.approach.fingerprint] = attempt.approach.summary
    rejected = []
    for fingerprint, summary in summaries.items():
        numbers = tuple(attempt.number for attempt in streak.with_approach(fingerprint, members))
        rejected.append(RejectedApproach(fingerprint, summary, numbers))
    return rejected
