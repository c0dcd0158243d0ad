"""Fixes that a model wrote although one was at hand."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache

from harness.core.attempt import Attempt
from harness.fixes import shell
from harness.store.history import History
from harness.tuning.episodes import Episode, was_ready
from harness.tuning.figures import Share, share


def redundant_fixes(history: History, worked: Sequence[Episode]) -> Share | None:
    """Of the rules that a model or program fixed, those for which a stored or vendor fix went untried."""

    @cache
    def stored(rule: str, content: tuple[str | None, ...]) -> dict[str, float]:
        """When each approach was first accepted, on any target."""
        return {
            accept.approach.fingerprint: _judged_at(accept)
            for accept in reversed(history.reusable(history.rules.lookup(rule), content))
            if accept.approach
        }

    def is_redundant(episode: Episode) -> bool:
        first, last = episode.attempts[0], episode.last
        # Targets are worked on side by side, so another may get its ACCEPT while this model is writing.
        began = _judged_at(first) - (first.duration or 0)
        at_hand = {
            approach for approach, time in stored(last.rule, last.scan.content).items() if time < began
        }
        if last.approach and last.approach.fingerprint in _vendor_approaches(episode):
            at_hand.add(last.approach.fingerprint)
        failed = {attempt.approach.fingerprint for attempt in episode.attempts[:-1] if attempt.approach}
        return bool(at_hand - failed)

    return share(
        is_redundant(episode)
        for episode in worked
        if episode.fixed and episode.last.authorship and not was_ready(episode.last)
    )


def _judged_at(attempt: Attempt) -> float:
    return datetime.fromisoformat(attempt.time).timestamp()


def _vendor_approaches(episode: Episode) -> Iterator[str]:
    """Only a rejected attempt records the content's script."""
    for script in {attempt.vendor_fix for attempt in episode.attempts}:
        if script and (approach := shell.approach_of(script)):
            yield approach.fingerprint
