"""A grade for each worker or model."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from statistics import fmean

from msgspec import Struct

from harness.core.attempt import Attempt
from harness.tuning import habits
from harness.tuning.episodes import Episode, was_ready
from harness.tuning.figures import Share, grouped, share
from harness.tuning.score import level_of, score
from harness.tuning.turns import Turn, turns

_NO_PROMPT = "Its scripts are ready-made, so there is no prompt to change."


class By(StrEnum):
    WORKER = "worker"
    MODEL = "model"

    def author(self, attempt: Attempt) -> str | None:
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


class _Marks(Struct, frozen=True, kw_only=True):
    """All that a grade needs of one turn, so that its attempts need not stay in memory."""

    author: str | None
    fixed: bool
    ready: bool
    attempts: int
    without_budget: int
    ignores_old_noise: tuple[bool, ...]
    uses_evidence: tuple[bool, ...]
    steady_when_late: tuple[bool, ...]
    right_kind: tuple[bool | None, ...]
    right_place: bool | None
    score: float


def grade(worked: Iterable[Episode], by: By, assumed_budget: int) -> list[Grade]:
    """The best first. `assumed_budget` stands in where an attempt recorded none."""
    marked = (
        _marks(turn) for episode in worked for turn in turns(episode.attempts, by.author, assumed_budget)
    )
    grades = (_grade(name, own) for name, own in grouped(marked, lambda marks: marks.author).items())
    return sorted(grades, key=lambda grade: (-grade.score, grade.name or ""))


def _marks(turn: Turn) -> _Marks:
    return _Marks(
        author=turn.author,
        fixed=turn.fixed,
        ready=all(was_ready(step.attempt) for step in turn.steps),
        attempts=len(turn.steps),
        without_budget=sum(step.attempt.authorship is None for step in turn.steps),
        ignores_old_noise=tuple(habits.ignores_old_noise(turn)),
        uses_evidence=tuple(habits.uses_evidence(turn)),
        steady_when_late=tuple(habits.steady_when_late(turn)),
        right_kind=tuple(habits.right_kind(turn)),
        right_place=turn.right_place,
        score=score(turn),
    )


def _grade(name: str | None, own: Sequence[_Marks]) -> Grade:
    mean = fmean(marks.score for marks in own)
    level = level_of(mean)
    return Grade(
        name=name,
        rules=len(own),
        fixed=sum(marks.fixed for marks in own),
        attempts=sum(marks.attempts for marks in own),
        attempts_without_budget=sum(marks.without_budget for marks in own),
        ignores_old_noise=share(answer for marks in own for answer in marks.ignores_old_noise),
        uses_evidence=share(answer for marks in own for answer in marks.uses_evidence),
        steady_when_late=share(answer for marks in own for answer in marks.steady_when_late),
        right_kind=share(answer for marks in own for answer in marks.right_kind),
        right_place=share(marks.right_place for marks in own),
        score=round(mean, 4),
        level=level.number,
        level_name=level.name,
        advice=_NO_PROMPT if all(marks.ready for marks in own) else level.advice,
    )
