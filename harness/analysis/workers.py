"""A grade for each worker or model."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from statistics import fmean

from msgspec import Struct

from harness.analysis import habits
from harness.analysis.episodes import Episode, was_ready
from harness.analysis.figures import Share, grouped, share
from harness.analysis.score import level_of, score
from harness.analysis.turns import Turn, turns
from harness.core.attempt import Evaluation

_NO_PROMPT = "Its scripts are ready-made, so there is no prompt to change."


class By(StrEnum):
    WORKER = "worker"
    MODEL = "model"

    def author(self, attempt: Evaluation) -> str | None:
        if self is By.WORKER:
            return attempt.worker
        return attempt.authorship.model if attempt.authorship else None


class Grade(Struct, frozen=True, kw_only=True):
    """The fields are the keys of a worker in `harness report workers --json`."""

    name: str | None
    rules: int
    fixed: int
    attempts: int
    attempts_without_budget: int
    ignores_old_noise: Share | None
    uses_evidence: Share | None
    steady_when_late: Share | None
    right_kind: Share | None
    right_place: Share | None
    score: float
    level: int
    level_name: str
    advice: str


def grade(worked: Iterable[Episode], by: By, assumed_budget: int) -> list[Grade]:
    """The best first. `assumed_budget` stands in where an attempt recorded none."""
    taken = (turn for episode in worked for turn in turns(episode.attempts, by.author, assumed_budget))
    grades = (_grade(name, own) for name, own in grouped(taken, lambda turn: turn.author).items())
    return sorted(grades, key=lambda grade: (-grade.score, grade.name or ""))


def _grade(name: str | None, own: Sequence[Turn]) -> Grade:
    attempts = [step.attempt for turn in own for step in turn.steps]
    mean = fmean(map(score, own))
    level = level_of(mean)
    return Grade(
        name=name,
        rules=len(own),
        fixed=sum(turn.fixed for turn in own),
        attempts=len(attempts),
        attempts_without_budget=sum(attempt.authorship is None for attempt in attempts),
        ignores_old_noise=share(answer for turn in own for answer in habits.ignores_old_noise(turn)),
        uses_evidence=share(answer for turn in own for answer in habits.uses_evidence(turn)),
        steady_when_late=share(answer for turn in own for answer in habits.steady_when_late(turn)),
        right_kind=share(answer for turn in own for answer in habits.right_kind(turn)),
        right_place=share(turn.right_place for turn in own),
        score=round(mean, 4),
        level=level.number,
        level_name=level.name,
        advice=_NO_PROMPT if all(map(was_ready, attempts)) else level.advice,
    )
