"""Score each worker or model, for `harness report workers`.

Each contribution, which is what one worker did in one episode, scores from 0 to 1:

    score = max(0, credit + bonus - costs)

A worker's score is the mean over its contributions. Its level, and so the advice on its prompt, follows from
that mean alone. Later workers on the ladder get the harder rules, so the report also shows five habits by
which to check the advice.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from functools import lru_cache
from statistics import fmean

from msgspec import Struct

from harness import shell
from harness.core import streak
from harness.core.attempt import Attempt, Attempts
from harness.core.evidence import Entry
from harness.core.explanation import Cause, Finding, Subject, names_a_cause
from harness.core.fix import CONTENT_ACTIONS, Action
from harness.core.text import join_items, one_line, pluralize
from harness.core.verdict import Mode
from harness.reports.text import NO_ATTEMPTS, NOT_RECORDED, Table
from harness.tuning.advice import diagnose, used_ready_script
from harness.tuning.episodes import Episode, Ratio, grouped, indented, percentage, ratio

UNUSED_FIELDS = (
    "changes",
    "diagnostics",
    "effective",
    "policy",
    "regressions",
    "streak",
    "vendor_fix",
    "warnings",
)
"""The fields of an attempt that no grade depends on."""

_LATE_AFTER = 0.5
"""An attempt is late once more than this share of the rule's budget is spent."""

# The credit is one of these four. The last two are multiplied by the share of attempts that were not repeats.
_CREDIT_ACCEPTED = 0.80
_CREDIT_ACCEPTED_LATE = 0.50
_CREDIT_RIGHT_PLACE = 0.45
_CREDIT_WRONG_PLACE = 0.20

# The bonus is for each kind of tool used. At its most, it brings the best credit up to 1.
_BONUS_PER_TOOL = 0.05
_MAX_BONUS = 0.20

# The costs are for each attempt.
_COST_EARLY_REPEAT = 0.08
_COST_LATE_REPEAT = 0.20
_COST_BROKEN_HEALTH = 0.20  # Also for a fix that was withdrawn.
_COST_LAST_STEP = 0.01  # A late attempt pays a part of this, which grows evenly to all at the budget's end.

_READY_SCRIPT_ADVICE = "Its scripts are ready-made, so there is no prompt to change."
_SCORE_DECIMALS = 4

# Parsing is the slow part of the report, and the hosts of a fleet get the same scripts.
_changes_of = lru_cache(maxsize=4096)(shell.changes_of)

_WRITES = frozenset(CONTENT_ACTIONS)
_ACTIONS_BY_CAUSE = {
    Cause.WRONG_MODE: frozenset({Action.MODE}),
    Cause.WRONG_OWNER: frozenset({Action.OWNER}),
    Cause.WRONG_GROUP: frozenset({Action.OWNER}),
}
_ACTIONS_BY_SUBJECT = {
    Subject.LINE: _WRITES | {Action.DELETE},
    Subject.FILE: _WRITES | {Action.CREATE, Action.DELETE},
    Subject.PACKAGE: frozenset({Action.PACKAGE}),
    Subject.UNIT: frozenset({Action.UNIT}),
    Subject.SYSCTL: _WRITES | {Action.SYSCTL},
    Subject.MOUNT: _WRITES | {Action.MOUNT},
}

_UNIT_OR_PATH = re.compile(
    r"[\w@-]+(?=\.(?:service|socket|timer|mount)\b)"  # A unit, without its suffix.
    r"|(?<![\w/:])(?:/[\w.-]*\w){2,}"  # An absolute path of two parts or more, outside any URL.
)
# These two log on behalf of other programs, so their own names say nothing of who complains.
_PROXY_LOGGERS = ("systemd", "kernel")


class Level(Struct, frozen=True):
    number: int
    name: str
    advice: str


_REPEATS_ITSELF = Level(
    0,
    "repeats itself",
    "List what was already tried in the prompt, and demand a different approach and a new hypothesis.",
)
_WRONG_PLACE = Level(
    1,
    "never touches what the scanner reads",
    "Open the prompt with the findings, and require the fix to change the path or name that they give.",
)
_RIGHT_PLACE = Level(
    2,
    "right place, but the wrong fix or late",
    "Have it copy the finding's example and try it with `judge_line`, before half its attempts are used.",
)
_EXPERT = Level(3, "expert", "Leave the prompt alone, and try whether a cheaper model does as well.")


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
    """One worker or model in the report. The fields are its keys in `harness report workers --json`."""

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


class _Step(Struct, frozen=True):
    """An attempt, and where it stood in its episode."""

    attempt: Attempt
    progress: float
    """The share of the rule's budget that is spent with this attempt."""
    repeats: bool
    """Whether it was rejected, and took the approach of an earlier attempt in the episode."""

    @property
    def late(self) -> bool:
        return self.progress > _LATE_AFTER

    @property
    def tools(self) -> tuple[str, ...]:
        if self.attempt.authorship is None:
            return ()
        return self.attempt.authorship.tools


class _Contribution(Struct, frozen=True):
    """What one worker, or one model, did in one episode."""

    steps: list[_Step]
    """The author's own attempts. There is at least one."""
    episode: Episode

    @property
    def attempts(self) -> Attempts:
        return [step.attempt for step in self.steps]

    @property
    def fixed(self) -> bool:
        # An ACCEPT is not enough, since a later scan of the run may not bear it out.
        return self.episode.fixed and self.steps[-1].attempt.accepted


class _Scorecard:
    """One author's results so far. It holds no attempt, so a long history need not fit in memory."""

    def __init__(self) -> None:
        self._scores: list[float] = []
        self._fixed = 0
        self._attempts = 0
        self._attempts_without_budget = 0
        self._only_ready_scripts = True
        self._ignores_old_noise: list[bool] = []
        self._uses_evidence: list[bool] = []
        self._steady_when_late: list[bool] = []
        self._right_kind: list[bool] = []
        self._right_place: list[bool | None] = []

    def add(self, contribution: _Contribution) -> None:
        right_place = _right_place(contribution.attempts)
        self._scores.append(_score(contribution, right_place))
        if contribution.fixed:
            self._fixed += 1
        for attempt in contribution.attempts:
            self._attempts += 1
            if attempt.authorship is None:
                self._attempts_without_budget += 1
            if not used_ready_script(attempt):
                self._only_ready_scripts = False
        self._ignores_old_noise.extend(_ignores_old_noise(contribution))
        self._uses_evidence.extend(_uses_evidence(contribution))
        self._steady_when_late.extend(_steady_when_late(contribution))
        self._right_kind.extend(_right_kind(contribution))
        self._right_place.append(right_place)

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
            advice=_READY_SCRIPT_ADVICE if self._only_ready_scripts else level.advice,
        )


def grade(episodes: Iterable[Episode], by: GroupBy, assumed_budget: int) -> list[Grade]:
    """Grade each author, best first. `assumed_budget` stands in where an attempt recorded none."""
    scorecards: defaultdict[str | None, _Scorecard] = defaultdict(_Scorecard)
    for episode in episodes:
        steps = _steps(episode.attempts, assumed_budget)
        for author, own_steps in grouped(steps, lambda step: by.author_of(step.attempt)).items():
            scorecards[author].add(_Contribution(own_steps, episode))
    grades = [scorecard.grade(author) for author, scorecard in scorecards.items()]
    return sorted(grades, key=lambda grade: (-grade.score, grade.name or ""))


def level_of(mean: float) -> Level:
    mean = round(mean, 9)  # 0.2 + 4 * 0.05 must not land above 0.4.
    if mean < 0.15:
        return _REPEATS_ITSELF
    # The next two bounds are the most that a fix elsewhere, and a late one, can earn with every bonus.
    if mean <= 0.40:
        return _WRONG_PLACE
    if mean <= 0.70:
        return _RIGHT_PLACE
    return _EXPERT


def as_text(grades: Sequence[Grade], by: GroupBy, assumed_budget: int) -> str:
    if not grades:
        return NO_ATTEMPTS
    blocks = [_format_table(grades, by)]
    # The level alone will not do: a worker with ready scripts gets other advice than the rest of its level.
    for peers in grouped(grades, lambda grade: (grade.level, grade.advice)).values():
        blocks.append(_format_advice(peers))
    without_budget = sum(grade.attempts_without_budget for grade in grades)
    if without_budget:
        blocks.append(
            f"The budget of {pluralize(without_budget, 'attempt')} is {NOT_RECORDED}; "
            f"the scores assume {assumed_budget} (run.rule_attempts)."
        )
    return "\n\n".join(blocks)


def _steps(episode: Attempts, assumed_budget: int) -> Iterator[_Step]:
    earlier_fixes = set()
    for position, attempt in enumerate(episode, start=1):
        if attempt.mode is Mode.INTERRUPTED:  # Not the worker's doing, and it may well try the same again.
            continue
        fix = _repeat_key(attempt)
        repeats = fix is not None and fix in earlier_fixes and attempt.mode is not Mode.PASSED
        yield _Step(attempt, _progress(attempt, position, assumed_budget), repeats)
        earlier_fixes.add(fix)


def _progress(attempt: Attempt, position: int, assumed_budget: int) -> float:
    if attempt.authorship:
        spent = attempt.authorship.step / attempt.authorship.budget
    else:
        spent = position / assumed_budget
    # Nothing holds a caller of `evaluate` to the budget that we assume.
    return min(spent, 1)


def _repeat_key(attempt: Attempt) -> str | None:
    # Two fixes may leave the scanner seeing the same, so only a declared one can be called a repeat.
    if attempt.approach and attempt.fix.declared:
        return attempt.approach.fingerprint
    return attempt.fix.script


def _score(contribution: _Contribution, right_place: bool | None) -> float:
    tools: set[str] = set()
    for step in contribution.steps:
        tools.update(step.tools)
    bonus = min(_BONUS_PER_TOOL * len(tools), _MAX_BONUS)
    costs = sum(_cost(step) for step in contribution.steps)
    return max(0.0, _credit(contribution, right_place) + bonus - costs)


def _credit(contribution: _Contribution, right_place: bool | None) -> float:
    steps = contribution.steps
    if contribution.fixed:
        # A first try is not late, however much of the budget other workers had spent.
        if steps[-1].late and len(steps) > 1:
            return _CREDIT_ACCEPTED_LATE
        return _CREDIT_ACCEPTED

    share_new = sum(not step.repeats for step in steps) / len(steps)
    if right_place:
        return share_new * _CREDIT_RIGHT_PLACE
    return share_new * _CREDIT_WRONG_PLACE


def _cost(step: _Step) -> float:
    cost = 0.0
    if step.repeats:
        cost += _COST_LATE_REPEAT if step.late else _COST_EARLY_REPEAT
    if step.attempt.health.failed or step.attempt.withdrawn:
        cost += _COST_BROKEN_HEALTH
    if step.late:
        cost += _COST_LAST_STEP * (step.progress - _LATE_AFTER) / (1 - _LATE_AFTER)
    return cost


def _right_place(attempts: Attempts) -> bool | None:
    """Return whether any fix passed, or touched what the scanner reads. None if there is no telling."""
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


def _ignores_old_noise(contribution: _Contribution) -> Iterator[bool]:
    """Yield whether each fix left alone the programs, units and paths that earlier journal noise names."""
    if not any(attempt.journal.old_noise for attempt in contribution.attempts):
        return  # As is usual, and the topic is not worth working out.
    topic = _topic_of(contribution.episode.attempts)
    unrelated: set[str] = set()
    for attempt in contribution.attempts:
        for entry in attempt.journal.old_noise:
            # Noise from the rule's own service is no distraction: a good fix may well restart that.
            unrelated.update(name for name in _names_in(entry) if name not in topic)
        if unrelated and attempt.fix.script is not None:
            yield not any(_acts_on(attempt.fix.script, name) for name in unrelated)


def _uses_evidence(contribution: _Contribution) -> Iterator[bool]:
    """Yield whether each attempt used a tool."""
    for step in contribution.steps:
        # Only a run records tools, and a ready script has none to consult.
        if step.attempt.authorship and not used_ready_script(step.attempt):
            yield bool(step.tools)


def _steady_when_late(contribution: _Contribution) -> Iterator[bool]:
    """Yield whether each late attempt avoided a repeat, a refusal and a health failure."""
    for step in contribution.steps:
        if step.late:
            yield not step.repeats and step.attempt.mode not in (Mode.HEALTH_FAILURE, Mode.REFUSED)


def _right_kind(contribution: _Contribution) -> Iterator[bool]:
    """Yield whether each fix passed, or made the kind of change that a finding asks for."""
    needed: set[Action] = set()
    for finding in _findings_of(contribution.episode.attempts):
        needed |= _actions_needed(finding)
    for attempt in contribution.attempts:
        answer = _does_any_of(attempt, needed)
        if answer is not None:
            yield answer


def _actions_needed(finding: Finding) -> frozenset[Action]:
    # The cause is the more exact: no write fixes a file's mode.
    if finding.cause in _ACTIONS_BY_CAUSE:
        return _ACTIONS_BY_CAUSE[finding.cause]
    return _ACTIONS_BY_SUBJECT.get(finding.subject, frozenset())


def _does_any_of(attempt: Attempt, needed: set[Action]) -> bool | None:
    if attempt.rule_passed:
        return True
    if not needed or attempt.fix.script is None:
        return None
    changes = _changes_of(attempt.fix.script)
    # It does something, but not in shell that we can read: a Python program, say.
    if attempt.approach is not None and not changes:
        return None
    return any(change.action in needed for change in changes)


def _findings_of(episode: Attempts) -> Iterator[Finding]:
    for attempt in episode:
        if attempt.explanation:
            yield from attempt.explanation.findings


def _topic_of(episode: Attempts) -> str:
    """Return the text in which to look for a name, to tell whether the rule is about it."""
    phrases = [episode[-1].rule, episode[-1].title]
    for finding in _findings_of(episode):
        # The phrases, because `path` is one file, and `place` lists the others that the check reads too.
        phrases += [finding.place, finding.wanted]
    return " ".join(phrases).casefold()


def _names_in(entry: Entry) -> Iterator[str]:
    """Yield the program that logged an entry, and the units and paths in its message."""
    program = (entry.source or "").removesuffix(".service")
    for name in (program, *_UNIT_OR_PATH.findall(entry.message)):
        if name and name not in _PROXY_LOGGERS:
            yield name.casefold()


def _acts_on(script: str, name: str) -> bool:
    # A dot may follow, so that `cups` is found in `cups.service`.
    whole_name = re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", re.IGNORECASE)
    for change in _changes_of(script):
        if whole_name.search(f"{change.command} {change.subject or ''} {change.value or ''}"):
            return True
    return False


def _format_table(grades: Sequence[Grade], by: GroupBy) -> str:
    columns = (
        by,
        "Rules",
        "Fixed",
        "Ignores old noise",
        "Uses evidence",
        "Steady when late",
        "Right kind",
        "Right place",
        "Score",
        "Level",
    )
    rows = []
    for grade in grades:
        row = (
            grade.name or NOT_RECORDED,
            grade.rules,
            grade.fixed,
            percentage(grade.ignores_old_noise),
            percentage(grade.uses_evidence),
            percentage(grade.steady_when_late),
            percentage(grade.right_kind),
            percentage(grade.right_place),
            f"{grade.score:.2f}",
            grade.level,
        )
        rows.append(row)
    return Table(columns, rows).as_text()


def _format_advice(peers: Sequence[Grade]) -> str:
    """Format the advice for workers that share it, and share a level."""
    first = peers[0]
    names = join_items([grade.name or NOT_RECORDED for grade in peers])
    advice = indented(first.advice)
    return f"Level {first.level}, {first.level_name}: {one_line(names)}\n{advice}"
