"""The streak: a rule's attempts that the scanner rejected on a healthy host, since one that ended the last.

Every function here takes the attempts of one rule on one target, oldest first.
"""

from harness.core.attempt import Attempt, Attempts, Streak
from harness.core.effective import GapKind
from harness.core.explanation import Explanation
from harness.core.verdict import Verdict


def since_accept(attempts: Attempts) -> Attempts:
    """The REVERTs that follow the last ACCEPT, whether or not that still stands."""
    for index in reversed(range(len(attempts))):
        if attempts[index].verdict is Verdict.ACCEPT:
            return attempts[index + 1 :]
    return attempts


def members(attempts: Attempts) -> list[Attempt]:
    """The attempts that make up the streak as it is after the last."""
    streak: list[Attempt] = []
    for attempt in attempts:
        if attempt.mode.ends_streak or other_host(streak, attempt):
            streak = []
        if attempt.mode.counts:
            streak.append(attempt)
    return streak


def other_host(streak: Attempts, attempt: Attempt) -> str | None:
    """The streak's host, if no target was named and this attempt's results come from a different one."""
    if attempt.target_named or not attempt.scan.host:
        return None
    hosts = [member.scan.host for member in streak if member.scan.host]
    if hosts and hosts[0].casefold() != attempt.scan.host.casefold():
        return hosts[0]
    return None


def approaches(streak: Attempts) -> set[str]:
    """The distinct fingerprints. What the scanner saw counts only where no fix was declared."""
    declared = [attempt for attempt in streak if attempt.fix.declared]
    return {attempt.approach.fingerprint for attempt in declared or streak if attempt.approach}


def measure(streak: Attempts) -> Streak:
    return Streak(attempts=len(streak), distinct_approaches=len(approaches(streak)))


def with_approach(fingerprint: str, attempts: Attempts) -> list[Attempt]:
    return [
        attempt for attempt in attempts if attempt.approach and attempt.approach.fingerprint == fingerprint
    ]


def has_gap(attempts: Attempts) -> bool:
    """Whether any of these was in a gap. A health failure ends a streak, but closes no gap."""
    return any(attempt.scanner_gap_detected for attempt in attempts)


# An attempt that broke the host was never scanned, and so lacks what these three look for.


def latest_explanation(attempts: Attempts) -> Explanation | None:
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


def most_telling_probe(attempts: Attempts) -> Attempt | None:
    """One right fix that was rejected shows a blind scanner, however many wrong ones follow it."""
    probed = [attempt for attempt in reversed(attempts) if attempt.gap_kind]
    for kind in (GapKind.SCANNER_BLIND, GapKind.FIX_WRONG, GapKind.UNKNOWN):
        for attempt in probed:
            if attempt.gap_kind is kind:
                return attempt
    return None
