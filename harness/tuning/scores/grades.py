"""A grade for each worker or model: its habits, its mean score and its level."""

from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from statistics import fmean

from msgspec import Struct

from harness.core.attempt import Attempt
from harness.tuning.authorship import was_ready
from harness.tuning.episodes import Episode
from harness.tuning.figures import Ratio, ratio
from harness.tuning.scores import habits
from harness.tuning.scores.contributions import Contribution, contributions
from harness.tuning.scores.formula import level_of, score

UNREAD = ("changes", "diagnostics", "effective", "policy", "regressions", "streak", "vendor_fix", "warnings")
"""The fields of an attempt that no grade depends on."""

_NO_PROMPT = "Its scripts are ready-made, so there is no prompt to change."
_SCORE_DECIMALS = 4


class GroupBy(StrEnum):
    WORKER = "worker"
    MODEL = "model"

    def author_of(self, attempt: Attempt) -> str | None:
        if self is GroupBy.WORKER:
            return attempt.worker
        if attempt.authorship is None:
            return None
        return attempt.authorship.model


class Grade(Struct, frozen=True, kw_only=True):
    """The fields are the keys of a worker in `harness report workers --json`."""

    name: str | None
    rules: int
    fixed: int
    attempts: int
    attempts_without_budget: int
    ignores_old_noise: Ratio | None
    uses_evidence: Ratio | None
    steady_when_late: Ratio | None
    right_kind: Ratio | None
    right_place: Ratio | None
    score: float
    level: int
    level_name: str
    advice: str


def grade(episodes: Iterable[Episode], by: GroupBy, assumed_budget: int) -> list[Grade]:
    """The best first. `assumed_budget` stands in where an attempt recorded none."""
    scorecards: defaultdict[str | None, _Scorecard] = defaultdict(_Scorecard)
    for episode in episodes:
        for contribution in contributions(episode, by.author_of, assumed_budget):
            scorecards[contribution.author].add(contribution)
    grades = [scorecard.grade(author) for author, scorecard in scorecards.items()]
    return sorted(grades, key=lambda grade: (-grade.score, grade.name or ""))


class _Scorecard:
    """One author's results so far. It holds no attempt, so a long history need not fit in memory."""

    def __init__(self) -> None:
        self._fixed = 0
        self._attempts = 0
        self._attempts_without_budget = 0
        self._only_ready_scripts = True
        # These have an entry for each attempt that can tell.
        self._ignores_old_noise: list[bool] = []
        self._uses_evidence: list[bool] = []
        self._steady_when_late: list[bool] = []
        self._right_kind: list[bool] = []
        # These have one for each contribution.
        self._right_place: list[bool | None] = []
        self._scores: list[float] = []

    def add(self, contribution: Contribution) -> None:
        if contribution.fixed:
            self._fixed += 1
        for attempt in contribution.attempts:
            self._attempts += 1
            if attempt.authorship is None:
                self._attempts_without_budget += 1
            if not was_ready(attempt):
                self._only_ready_scripts = False
        self._ignores_old_noise.extend(habits.ignores_old_noise(contribution))
        self._uses_evidence.extend(habits.uses_evidence(contribution))
        self._steady_when_late.extend(habits.steady_when_late(contribution))
        self._right_kind.extend(habits.right_kind(contribution))
        self._right_place.append(contribution.right_place)
        self._scores.append(score(contribution))

    def grade(self, name: str | None) -> Grade:
        mean = fmean(self._scores)
        level = level_of(mean)
        return Grade(
            name=name,
            rules=len(self._scores),
            fixed=self._fixed,
            attempts=self._attempts,
            attempts_without_budget=self._attempts_without_budget,
            ignores_old_noise=ratio(self._ignores_old_noise),
            uses_evidence=ratio(self._uses_evidence),
            steady_when_late=ratio(self._steady_when_late),
            right_kind=ratio(self._right_kind),
            right_place=ratio(self._right_place),
            score=round(mean, _SCORE_DECIMALS),
            level=level.number,
            level_name=level.name,
            advice=_NO_PROMPT if self._only_ready_scripts else level.advice,
        )
