"""What the measures show to be wrong with the loop, and what to do about it."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from statistics import median

from msgspec import Struct

from harness.core.names import short_name
from harness.core.text import counted
from harness.tuning.episodes import Episode, was_ready
from harness.tuning.figures import Share, share
from harness.tuning.measures import Measures

FEWEST_CASES = 3
_PATIENCE = 3
"""A worker that needs more attempts than this is guessing."""


class Status(StrEnum):
    RAISED = "raised"
    CLEAR = "clear"
    TOO_FEW = "too_few"
    NOT_RECORDED = "not_recorded"


class Symptom(Struct, frozen=True):
    name: str
    status: Status
    figure: float | None
    threshold: float
    finding: str
    """The figure in words, or what the history lacks."""
    raised_when: str
    remedy: str


class _Reading(Struct, frozen=True):
    figure: float
    cases: int
    finding: str


class _Limit(Struct, frozen=True):
    threshold: float
    words: str
    is_passed_by: Callable[[float], bool]


class _Test(Struct, frozen=True, kw_only=True):
    name: str
    read: Callable[[Measures, Sequence[Episode]], _Reading | None]
    limit: _Limit
    fewest: int = FEWEST_CASES
    lacking: str
    remedy: str


def symptoms(measures: Measures, worked: Sequence[Episode]) -> list[Symptom]:
    return [_symptom(test, test.read(measures, worked)) for test in TESTS]


def _symptom(test: _Test, reading: _Reading | None) -> Symptom:
    limit = test.limit
    if reading is None:
        status = Status.NOT_RECORDED
    elif not limit.is_passed_by(reading.figure):
        status = Status.CLEAR
    else:
        status = Status.RAISED if reading.cases >= test.fewest else Status.TOO_FEW
    figure, finding = (reading.figure, reading.finding) if reading else (None, test.lacking)
    return Symptom(test.name, status, figure, limit.threshold, finding, limit.words, test.remedy)


def _over(rate: float) -> _Limit:
    return _Limit(rate, f"over {rate:.0%}", lambda figure: figure > rate)


def _rate(part: Share | None, what: str) -> _Reading | None:
    if part is None:
        return None
    return _Reading(part.rate, part.of, f"{part.count:,} of {part.of:,} {what} ({part.rate:.0%})")


def _futile_retries(_: Measures, worked: Sequence[Episode]) -> _Reading | None:
    retries = (not episode.fixed for episode in worked for _ in episode.attempts[1:])
    return _rate(share(retries), "retries went to rules that stayed unfixed")


def _tail(_: Measures, worked: Sequence[Episode]) -> _Reading | None:
    if not worked:
        return None
    longest = max(worked, key=lambda episode: len(episode.attempts))
    most, usual = len(longest.attempts), median(len(episode.attempts) for episode in worked)
    finding = f"{short_name(longest.last.rule)} took {counted(most, 'attempt')}, and the median is {usual:g}"
    return _Reading(most / usual, len(worked), finding)


def _brute_force(_: Measures, worked: Sequence[Episode]) -> _Reading | None:
    tries = (
        sum(attempt.worker == episode.last.worker for attempt in episode.attempts)
        for episode in worked
        if episode.fixed and not was_ready(episode.last)
    )
    what = f"written fixes took their worker more than {_PATIENCE} attempts"
    return _rate(share(count > _PATIENCE for count in tries), what)


def _costliest_route(measures: Measures, _: Sequence[Episode]) -> _Reading | None:
    readings = [
        _Reading(
            lost,
            route.fallbacks,
            f"asking {route.worker or 'the unnamed worker'} first {'lost' if lost > 0 else 'saved'} "
            f"{abs(lost):,.0f} s: it fixed {route.fixed:,} and passed on {route.fallbacks:,}",
        )
        for route in measures.by_worker
        if (lost := route.net_seconds_lost) is not None
    ]
    return max(
        readings, key=lambda seen: (seen.figure > 0, seen.cases >= FEWEST_CASES, seen.figure), default=None
    )


TESTS = (
    _Test(
        name="retries_do_not_converge",
        read=_futile_retries,
        limit=_over(0.5),
        lacking="no rule was tried twice",
        remedy="Give the worker the explanation and its earlier attempts, and stop at a gap: "
        "`harness replay` shows what that saves.",
    ),
    _Test(
        name="self_certified_completion",
        read=lambda measures, _: _rate(measures.refused_claims, "claims of success were refused"),
        limit=_over(0.2),
        lacking="no worker claimed a success",
        remedy="Let nothing but the evaluator's verdict end a rule, and have the worker put its line to "
        "`judge_line` before it answers.",
    ),
    _Test(
        name="cap_does_the_stopping",
        read=lambda measures, _: _rate(measures.cap_hits, "rules were ended by a cap"),
        limit=_over(0.2),
        lacking="only `harness run` records caps",
        remedy="Stop on evidence, not on the cap: lower `gap.threshold`, `architect.every` or "
        "`architect.max_pivots`.",
    ),
    _Test(
        name="long_tail",
        read=_tail,
        limit=_Limit(10, "10 times the median or more", lambda figure: figure >= 10),
        lacking="there are no attempts",
        remedy="Read that rule's explanation, fix it by hand or waive it, and lower `run.rule_attempts`.",
    ),
    _Test(
        name="brute_force",
        read=_brute_force,
        limit=_over(0.5),
        lacking="no model or program fixed a rule",
        remedy="Check the explanations first (`harness payload`): if they name the place and the line, "
        "make the worker act on `findings`; if not, give the evaluator results with OVAL details.",
    ),
    _Test(
        name="model_repeats_known_work",
        read=lambda measures, _: _rate(measures.redundant_fixes, "written fixes had a ready one go untried"),
        limit=_over(0.1),
        fewest=1,
        lacking="no model or program fixed a rule in a run",
        remedy="Put the `reuse` and `vendor` workers ahead of the model on the ladder.",
    ),
    _Test(
        name="cheap_route_costs_more",
        read=_costliest_route,
        limit=_Limit(0, "a net loss of time", lambda figure: figure > 0),
        lacking="no timed attempts fell back to a model or program",
        remedy="Lower that worker's `attempts`, or take it off the ladder.",
    ),
    _Test(
        name="people_disagree",
        read=lambda measures, _: _rate(measures.agreement, "labelled verdicts were agreed with"),
        limit=_Limit(0.8, "under 80%", lambda figure: figure < 0.8),
        fewest=1,
        lacking="agreement was never measured; use `harness label`",
        remedy="Mend the evaluator before tuning anything by it: add the health check that a disputed "
        "ACCEPT lacked, or correct the one behind a disputed REVERT.",
    ),
)
