"""Attempts, sorted by target and rule."""

from harness.core.attempt import Attempt, Attempts
from harness.store.history import History

AttemptsByRule = dict[str, list[Attempt]]
"""One target's attempts, oldest first, under the fullest name of each rule."""


def by_target(history: History, target: str | None = None) -> dict[str, AttemptsByRule]:
    found: dict[str, AttemptsByRule] = {}
    for attempt in history.attempts(target):
        by_rule = found.setdefault(attempt.target, {})
        # It may have been recorded under any name of its rule.
        by_rule.setdefault(history.rules.lookup(attempt.rule).id, []).append(attempt)
    return found


def on_target(history: History, target: str) -> AttemptsByRule:
    return by_target(history, target).get(target, {})


def of_rule(history: History, by_rule: AttemptsByRule, name: str) -> list[Attempt]:
    """A rule's attempts, by any of its names."""
    return by_rule.get(history.rules.lookup(name).id, [])


def flattened(by_rule: AttemptsByRule) -> list[Attempt]:
    """The attempts of all rules, oldest first."""
    everything = []
    for attempts in by_rule.values():
        everything += attempts
    return sorted(everything, key=lambda attempt: attempt.time)


def made_by(time: str, attempts: Attempts) -> list[Attempt]:
    # Stored times are all in UTC and of one width, so they compare as text.
    return [attempt for attempt in attempts if attempt.time <= time]


def made_after(time: str, attempts: Attempts) -> list[Attempt]:
    return [attempt for attempt in attempts if attempt.time > time]


def targets_of(attempts: Attempts) -> list[str]:
    return sorted({attempt.target for attempt in attempts})


def latest_scanned(attempts: Attempts) -> Attempt | None:
    """An attempt that broke the host was never scanned, and so names no content."""
    for attempt in reversed(attempts):
        if attempt.scan.result:
            return attempt
    return None
