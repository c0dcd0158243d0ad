"""A contribution: what one worker, or one model, did in one episode. It is what gets a score."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from harness.core import streak
from harness.core.attempt import Attempt, Attempts
from harness.core.explanation import names_a_cause
from harness.core.verdict import Mode
from harness.tuning.advice.diagnosis import diagnose
from harness.tuning.episodes import Episode
from harness.tuning.figures import grouped

LATE_AFTER = 0.5
"""An attempt is late once more than this share of the rule's budget is spent."""


class BudgetStep(Struct, frozen=True):
    """An attempt, and where it stood in its episode."""

    attempt: Attempt
    progress: float
    """The share of the rule's budget that is spent with this attempt."""
    repeats: bool
    """It was rejected, and took the approach of an earlier attempt in the episode."""

    @property
    def late(self) -> bool:
        return self.progress > LATE_AFTER

    @property
    def tools(self) -> tuple[str, ...]:
        if self.attempt.authorship is None:
            return ()
        return self.attempt.authorship.tools


class Contribution(Struct, frozen=True):
    author: str | None
    steps: list[BudgetStep]
    """The author's own attempts. There is at least one."""
    attempts: Attempts
    """Those of the steps."""
    episode: Attempts
    """Everybody's attempts."""
    ended_fixed: bool
    """An ACCEPT is not enough, since a later scan of the run may not bear it out."""

    @property
    def fixed(self) -> bool:
        return self.ended_fixed and self.steps[-1].attempt.accepted

    @property
    def right_place(self) -> bool | None:
        """Whether any of its fixes touched what the scanner reads, by the measure of `harness advise`."""
        attempts = self.attempts
        if any(attempt.rule_passed for attempt in attempts):
            return True
        report = diagnose(attempts)
        if report and report.layer_2_cognitive and report.layer_2_cognitive.knowledge_index:
            return True
        # To call it a miss, we must know both where the fixes went and where they should have gone.
        has_script = any(attempt.fix.script is not None for attempt in attempts)
        if has_script and names_a_cause(streak.latest_explanation(attempts)):
            return False
        return None


def contributions(
    episode: Episode, author_of: Callable[[Attempt], str | None], assumed_budget: int
) -> Iterator[Contribution]:
    by_author = grouped(_steps(episode.attempts, assumed_budget), lambda step: author_of(step.attempt))
    for author, steps in by_author.items():
        own = [step.attempt for step in steps]
        yield Contribution(author, steps, own, episode.attempts, ended_fixed=episode.fixed)


def _steps(episode: Attempts, assumed_budget: int) -> Iterator[BudgetStep]:
    earlier_fixes = set()
    for position, attempt in enumerate(episode, start=1):
        if attempt.mode is Mode.INTERRUPTED:  # Not the worker's doing, and it may well try the same again.
            continue
        fix = _identity_of_fix(attempt)
        repeats = fix is not None and fix in earlier_fixes and attempt.mode is not Mode.PASSED
        yield BudgetStep(attempt, _progress(attempt, position, assumed_budget), repeats)
        earlier_fixes.add(fix)


def _progress(attempt: Attempt, position: int, assumed_budget: int) -> float:
    if attempt.authorship:
        spent = attempt.authorship.step / attempt.authorship.budget
    else:
        spent = position / assumed_budget
    # Nothing holds a caller of `evaluate` to the budget that we assume.
    return min(spent, 1)


def _identity_of_fix(attempt: Attempt) -> str | None:
    # Two fixes may leave the scanner seeing the same, so only a declared one can be called a repeat.
    if attempt.approach and attempt.fix.declared:
        return attempt.approach.fingerprint
    return attempt.fix.script
