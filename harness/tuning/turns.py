"""A turn: what one worker, or one model, did in one episode."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from harness.core import streak
from harness.core.attempt import Attempt, Attempts
from harness.core.explanation import names_a_cause
from harness.core.verdict import Mode
from harness.tuning.diagnosis import diagnose
from harness.tuning.figures import grouped

HALF = 0.5


class Step(Struct, frozen=True):
    attempt: Attempt
    progress: float
    """The share of the rule's budget that is spent with this attempt."""
    repeats: bool
    """It was rejected, and took the approach of an earlier attempt in the episode."""

    @property
    def late(self) -> bool:
        return self.progress > HALF

    @property
    def tools(self) -> tuple[str, ...]:
        return self.attempt.authorship.tools if self.attempt.authorship else ()


class Turn(Struct, frozen=True):
    author: str | None
    steps: list[Step]
    episode: Attempts

    @property
    def fixed(self) -> bool:
        return self.steps[-1].attempt.accepted

    @property
    def right_place(self) -> bool | None:
        """Whether any of its fixes touched what the scanner reads, by the measure of `harness advise`."""
        attempts = [step.attempt for step in self.steps]
        if any(map(rule_passed, attempts)):
            return True
        report = diagnose(attempts)
        if report and report.layer_2_cognitive and report.layer_2_cognitive.knowledge_index:
            return True
        scripted = any(attempt.fix.script is not None for attempt in attempts)
        return False if scripted and names_a_cause(streak.latest_explanation(attempts)) else None


def rule_passed(attempt: Attempt) -> bool:
    """Whether the scanner was satisfied, even if health was not."""
    return attempt.scan.result is not None and attempt.scan.result.passing


def turns(episode: Attempts, author: Callable[[Attempt], str | None], assumed_budget: int) -> Iterator[Turn]:
    for name, steps in grouped(_steps(episode, assumed_budget), lambda step: author(step.attempt)).items():
        yield Turn(name, steps, episode)


def _steps(episode: Attempts, assumed_budget: int) -> Iterator[Step]:
    seen = set()
    for position, attempt in enumerate(episode, start=1):
        if attempt.mode is Mode.INTERRUPTED:  # Not the worker's doing, and it may well try the same again.
            continue
        given, fix = attempt.authorship, _identity(attempt)
        progress = given.step / given.budget if given else position / assumed_budget
        repeats = fix is not None and fix in seen and attempt.mode is not Mode.PASSED
        yield Step(attempt, min(progress, 1), repeats)
        seen.add(fix)


def _identity(attempt: Attempt) -> str | None:
    """Two fixes may leave the scanner seeing the same, so only a declared one can be called a repeat."""
    return attempt.approach.fingerprint if attempt.approach and attempt.fix.declared else attempt.fix.script
