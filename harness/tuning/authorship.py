"""Who wrote a fix."""

from harness.core.attempt import Attempt, Attempts


def was_ready(attempt: Attempt) -> bool:
    """Whether the script is known to have been there beforehand, and not written by a model or a program."""
    return attempt.authorship is not None and attempt.authorship.was_ready


def count_by_last_worker(attempts: Attempts) -> int:
    """How many of these the worker of the last one made."""
    return sum(attempt.worker == attempts[-1].worker for attempt in attempts)
