"""Compare what a fix wrote with what the check reads. Results hold no trace of a line that did not match."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from harness.core.explanation import Cause, Finding, Subject
from harness.core.fix import Action, Change
from harness.explain.faults import Kind
from harness.explain.goal import Goal, flagged_pattern, line_of
from harness.explain.patterns import matches
from harness.explain.remark import Remark
from harness.explain.repairs import why_missed
from harness.explain.variables import queries_of
from harness.explain.wording import listed, quote, visible
from harness.scap.oval import Outcome, Test

WRITES = (Action.APPEND, Action.WRITE, Action.EDIT)
_MOST_LINES = 2000
_WORD = re.compile(r"[a-z][a-z0-9_]+|\d+")
_ACTIONS = {
    Cause.WRONG_MODE: (Action.MODE, "mode"),
    Cause.WRONG_OWNER: (Action.OWNER, "owner"),
    Cause.WRONG_GROUP: (Action.OWNER, "owner"),
}


class _Written(Struct, frozen=True):
    line: str
    path: str
    is_edit: bool


def with_fix_lines(remark: Remark, goal: Goal, changes: Sequence[Change], tests: Sequence[Test]) -> Remark:
    """Add what became of the line that the fix meant for this test. `tests` are all those of the check."""
    if goal.fault.kind not in (Kind.ABSENT, Kind.MISMATCH):
        return remark
    written = _nearest_line(remark.finding, goal, changes, tests)
    if written is None:
        return remark
    cause, note = _judge(written, remark.finding, goal)
    # A wrong line that stands has to be mended, whatever else the fix did.
    cause = cause if goal.fault.kind is Kind.ABSENT else remark.finding.cause
    finding = replace(remark.finding, cause=cause, fix_path=written.path, fix_line=written.line)
    return replace(remark, finding=finding).noting(note)


def with_fix_actions(remark: Remark, changes: Sequence[Change]) -> Remark:
    """Add what the fix did to the file, package, unit or key of a finding, or to another in its place."""
    finding = remark.finding
    if finding.cause in _ACTIONS:
        action, noun = _ACTIONS[finding.cause]
        done = [c for c in changes if c.action is action and c.subject == finding.path and c.value]
        return remark.noting(f"Your fix set the {noun} {quote(done[-1].value or '')}." if done else None)
    if finding.subject is Subject.PACKAGE and finding.cause is Cause.MISSING:
        names = [
            c.subject for c in changes if c.action is Action.PACKAGE and c.value == "install" and c.subject
        ]
        if finding.name in names:
            return remark.noting("Your fix installs it, so that step must have failed.")
        others = listed(map(visible, names))
        return remark.noting(
            f"Your fix installed {others}; the check takes no other name." if names else None
        )
    if finding.subject is Subject.UNIT and finding.name:
        stem = finding.name.rpartition(".")[0]
        verbs = [c.value for c in changes if c.action is Action.UNIT and c.subject in (stem, finding.name)]
        done_to = listed(quote(verb) for verb in verbs if verb)
        return remark.noting(f"Your fix ran {done_to} on it." if done_to else None)
    if finding.subject is Subject.LINE:
        keys = [c.subject for c in changes if c.action is Action.SYSCTL and c.subject]
        if not finding.fix_line and any(key in (finding.example or "") for key in keys):
            return remark.noting("Your fix set only the running value, and the check wants it in a file too.")
    return remark


def _nearest_line(
    finding: Finding, goal: Goal, changes: Sequence[Change], tests: Sequence[Test]
) -> _Written | None:
    lines = list(islice(_written(changes, whole="\n" in (finding.example or "")), _MOST_LINES))
    matching = [written for written in lines if goal.read(written.line)]
    if matching:
        return max(matching, key=lambda item: (goal.accepts(item.line), goal.places.covers(item.path)))
    # A line that satisfies another test of the check was meant for that one.
    served = [flagged_pattern(test.object) for test in tests if test.outcome is Outcome.TRUE and test.items]
    spare = [item for item in lines if not any(matches(pattern, f"{item.line}\n") for pattern in served)]
    model = finding.example or re.sub(r"\\[a-zA-Z]", " ", goal.pattern)
    scored = [(score, item) for item in spare if (score := _likeness(item, model, goal))]
    return (
        max(scored, key=lambda pair: (pair[0], not pair[1].line.lstrip().startswith("#")))[1]
        if scored
        else None
    )


def _written(changes: Sequence[Change], *, whole: bool) -> Iterator[_Written]:
    """Each line that a fix writes. For a pattern that spans lines, all that it writes to a file instead."""
    by_file: dict[tuple[str, bool], list[str]] = {}
    for change in changes:
        if change.action in WRITES and change.subject:
            by_file.setdefault((change.subject, change.action is Action.EDIT), []).extend(change.lines)
    for (path, is_edit), lines in by_file.items():
        texts = ["\n".join(lines)] if whole else lines
        yield from (_Written(text, path, is_edit) for text in texts if text.strip() and len(text) < 4000)


def _likeness(written: _Written, model: str, goal: Goal) -> float:
    """From 0 to 1. A line must share the model's longest word, its key, or match after one respelling."""
    wanted, words = _WORD.findall(model.lower()), set(_WORD.findall(written.line.lower()))
    key = max((word for word in wanted if word in goal.pattern.lower()), key=len, default=None)
    likeness = len(words.intersection(wanted)) / max(len(words.union(wanted)), 1)
    if key in words and len(words.intersection(wanted)) * 2 >= len(set(wanted)):
        return likeness
    respelt = goal.places.covers(written.path) and why_missed(written.line, None, goal.accepts)
    return max(likeness, 0.01) if respelt else 0


def _judge(written: _Written, finding: Finding, goal: Goal) -> tuple[Cause, str | None]:
    line, path = quote(written.line, 140), visible(written.path)
    if not goal.places.covers(written.path):
        also = "" if goal.accepts(written.line) else " The line would not pass there either."
        return Cause.WRONG_FILE, f"Your fix wrote {line} to {path}, which this check does not read.{also}"
    if not goal.read(written.line):
        why = why_missed(written.line, finding.example, lambda mended: goal.read(mended) is not None)
        return (
            Cause.PATTERN_MISSED,
            f"Your fix wrote {line}, which misses the pattern{f': {why}' if why else ''}.",
        )
    if any(line_of(item).strip() in written.line for item in goal.fault.items[:_MOST_LINES]):
        return finding.cause, None if goal.accepts(written.line) else "Your fix wrote that line."
    if finding.cause is Cause.CONFLICT:
        return finding.cause, None
    if goal.fault.items and _reads_first_only(goal):
        return finding.cause, f"Your fix added {line}, but the check reads only the first match in a file."
    if not goal.accepts(written.line):
        return finding.cause, f"Your fix has {line}, whose value is not accepted."
    if written.is_edit:
        return (
            Cause.NO_EFFECT,
            f"Your fix edits {path} to {line}, but an edit does nothing where no line matches.",
        )
    return (
        Cause.NO_EFFECT,
        f"Your fix has {line} for {path}, which would pass, but the scan did not find it there.",
    )


def _reads_first_only(goal: Goal) -> bool:
    instance = queries_of(goal.fault.object)[0].entities.get("instance")
    return instance is not None and (instance.operation, instance.text) == ("equals", "1")
