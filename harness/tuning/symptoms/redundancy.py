"""Fixes that a model wrote although one was at hand."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache

from harness.core.attempt import Attempt, Attempts
from harness.fixes import shell
from harness.store.history import History
from harness.tuning.authorship import was_ready
from harness.tuning.episodes import Episode
from harness.tuning.figures import Ratio, ratio


def redundant_fixes(history: History, episodes: Sequence[Episode]) -> Ratio | None:
    """Of the rules that a model or program fixed, those for which a stored or vendor fix went untried."""

    @cache  # Each host of a fleet asks about the same rules.
    def stored_fixes(rule: str, content: tuple[str | None, ...]) -> dict[str, float]:
        return _first_accepted(history.reusable(history.rules.lookup(rule), content))

    answers = []
    for episode in episodes:
        last = episode.last
        if episode.fixed and last.authorship and not was_ready(last):
            answers.append(_is_redundant(episode.attempts, stored_fixes(last.rule, last.scan.content)))
    return ratio(answers)


def _first_accepted(accepts: Attempts) -> dict[str, float]:
    """When each approach was first accepted, by its fingerprint."""
    times: dict[str, float] = {}
    for attempt in accepts:
        if attempt.approach:
            times.setdefault(attempt.approach.fingerprint, _judged_at(attempt))
    return times


def _is_redundant(episode: Attempts, first_accepted: Mapping[str, float]) -> bool:
    # Targets are worked on side by side, so another may get its ACCEPT while this model is writing.
    began = _judged_at(episode[0]) - (episode[0].duration or 0)
    at_hand = {fingerprint for fingerprint, time in first_accepted.items() if time < began}

    # The vendor's script is known to work only if the accepted fix turned out to be the same.
    accepted = episode[-1].approach
    if accepted and _is_vendors(accepted.fingerprint, episode):
        at_hand.add(accepted.fingerprint)

    for attempt in episode[:-1]:
        if attempt.approach:  # What was tried here, and failed, left the model its due.
            at_hand.discard(attempt.approach.fingerprint)
    return bool(at_hand)


def _is_vendors(fingerprint: str, episode: Attempts) -> bool:
    # Only a rejected attempt records the content's script, so a fix at the first try is never caught.
    scripts = {attempt.vendor_fix for attempt in episode if attempt.vendor_fix}
    for script in scripts:
        approach = shell.approach_of(script)
        if approach and approach.fingerprint == fingerprint:
            return True
    return False


def _judged_at(attempt: Attempt) -> float:
    return datetime.fromisoformat(attempt.time).timestamp()
