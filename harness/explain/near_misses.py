"""Compare the lines that a fix wrote with those that a check wants. Results hold no trace of a near miss."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from harness.core.explanation import Cause, Finding
from harness.core.fix import Action, Change
from harness.explain.faults import Kind
from harness.explain.goal import Goal, flagged_pattern, line_of, pattern_of
from harness.explain.patterns import matches
from harness.explain.places import Places
from harness.explain.remark import MOST_ITEMS, Remark
from harness.explain.repairs import missed_heading, why_missed
from harness.explain.variables import queries_of
from harness.explain.wording import quote, visible, words_in
from harness.scap.oval import Outcome, Test

WRITES = (Action.APPEND, Action.WRITE, Action.EDIT)
_MOST_LINES = 500
_LONGEST_TEXT = 4000


class _Written(Struct, frozen=True):
    line: str
    path: str
    needs_match: bool


class NearMisses:
    """`tests` are all those of the rule's check, and `unmet` those that the fix still has to satisfy."""

    def __init__(
        self, changes: Sequence[Change], tests: Sequence[Test], unmet: Sequence[Test], rule_name: str
    ) -> None:
        self._changes = changes
        self._unmet = unmet
        self._topic = words_in(rule_name)
        self._served = [flagged_pattern(t.object) for t in tests if t.outcome is Outcome.TRUE and t.items]

    def add_to(self, remark: Remark, goal: Goal) -> Remark:
        """Say what became of the line that the fix meant for this test."""
        if goal.fault.kind not in (Kind.ABSENT, Kind.MISMATCH):
            return remark
        written = self._nearest(remark.finding, goal)
        if written is None:
            return remark
        cause, note = _judge(written, remark.finding, goal)
        # A wrong line that stands has to be mended, whatever else the fix did.
        cause = cause if goal.fault.kind is Kind.ABSENT else remark.finding.cause
        finding = replace(remark.finding, cause=cause, fix_path=written.path, fix_line=written.line)
        return replace(remark, finding=finding).noting(note)

    def _nearest(self, finding: Finding, goal: Goal) -> _Written | None:
        model = finding.example or _literal(goal.pattern)
        lines = list(islice(self._written(whole="\n" in model), _MOST_LINES))
        matching = [item for item in lines if goal.read(item.line) and self._is_aimed(item, model, goal)]
        if matching:
            return max(matching, key=lambda item: (goal.accepts(item.line), goal.places.covers(item.path)))
        # A line that satisfies another test of the check was meant for that one.
        spare = [
            item for item in lines if not any(matches(served, f"{item.line}\n") for served in self._served)
        ]
        near = [
            item for item in spare if self._is_near(item, model, goal) and not self._is_claimed(item, goal)
        ]
        return max(near, key=lambda item: (not _is_comment(item), _likeness(item, model)), default=None)

    def _written(self, *, whole: bool) -> Iterator[_Written]:
        """Each line that the fix writes. For a pattern that spans lines, all that it writes to a file."""
        by_file: dict[tuple[str, bool], list[str]] = {}
        for change in self._changes:
            if change.action in WRITES and change.subject:
                needs_match = change.action is Action.EDIT and change.value != "insert"
                by_file.setdefault((change.subject, needs_match), []).extend(change.lines)
        for (path, needs_match), lines in by_file.items():
            texts = ["\n".join(lines)] if whole else lines
            yield from (
                _Written(text, path, needs_match) for text in texts if 0 < len(text.strip()) < _LONGEST_TEXT
            )

    def _is_aimed(self, written: _Written, model: str, goal: Goal) -> bool:
        """Some patterns match any line, so one in another file must also look like the one wanted."""
        return goal.places.covers(written.path) or _likeness(written, model) > 0

    def _is_claimed(self, written: _Written, goal: Goal) -> bool:
        """Whether the line is more like another that the check misses in the same file."""
        own = _likeness(written, _literal(goal.pattern))
        return any(
            _likeness(written, _literal(pattern_of(test.object) or "")) > own
            and Places.of(test.object).covers(written.path)
            for test in self._unmet
        )

    def _is_near(self, written: _Written, model: str, goal: Goal) -> bool:
        """Whether the line is about the same setting: it has the key, or it fits once it is respelt."""
        wanted, words = words_in(model), words_in(written.line)
        literal = sorted(word for word in wanted if word in goal.pattern.lower())
        # A rule is named after what sets its line apart from similar ones: the module, the system call.
        key = (wanted & self._topic) or set(sorted(literal, key=len)[-1:])
        has_key = bool(key) and len(key - words) <= len(key) // 5
        if not goal.places.covers(written.path):
            return has_key and _likeness(written, model) >= 0.5
        return has_key or bool(
            why_missed(written.line, None, goal.accepts) or missed_heading(written.line, model, goal.accepts)
        )


def _literal(pattern: str) -> str:
    return re.sub(r"\\[a-zA-Z]", " ", pattern)


def _likeness(written: _Written, model: str) -> float:
    wanted, words = words_in(model), words_in(written.line)
    return len(wanted & words) / max(len(wanted | words), 1)


def _is_comment(written: _Written) -> bool:
    return written.line.lstrip().startswith("#")


def _judge(written: _Written, finding: Finding, goal: Goal) -> tuple[Cause, str | None]:
    line, path = quote(written.line, 140), visible(written.path)
    if not goal.places.covers(written.path):
        also = "" if goal.accepts(written.line) else " The line would not pass there either."
        return Cause.WRONG_FILE, f"Your fix wrote {line} to {path}, which this check does not read.{also}"
    if not goal.read(written.line):
        # A change that also gets the value right is the truer reason.
        tests = (goal.accepts, lambda mended: goal.read(mended) is not None)
        why = next(filter(None, (why_missed(written.line, finding.example, fits) for fits in tests)), None)
        because = f": {why}" if why else ""
        return Cause.PATTERN_MISSED, f"Your fix wrote {line}, which misses the pattern{because}."
    if goal.accepts(written.line):
        return Cause.NO_EFFECT, None if finding.cause is Cause.CONFLICT else _why_unseen(written, goal)
    if any(line_of(item).strip() in written.line for item in goal.fault.items[:MOST_ITEMS]):
        return finding.cause, "Your fix wrote that line."
    return finding.cause, f"Your fix has {line}, whose value is not accepted."


def _why_unseen(written: _Written, goal: Goal) -> str:
    """The fix spells out a line that would pass, for a file that is read."""
    line, path = quote(written.line, 140), visible(written.path)
    instance = queries_of(goal.fault.object)[0].entities.get("instance")
    if goal.fault.items and instance and (instance.operation, instance.text) == ("equals", "1"):
        return f"Your fix adds {line}, but the check reads only the first match in a file."
    if any(_last_wins(written.line, line_of(item), goal) for item in goal.fault.items[:1]):
        return f"Your fix has {line}, but the check reads only the last match in a file, and that is another."
    if written.needs_match:
        return f"Your fix edits {path} to get {line}, but an edit does nothing if it matches no line."
    return f"Your fix has {line} for {path}, which would pass, but the scan did not find it there."


def _last_wins(right: str, wrong: str, goal: Goal) -> bool:
    return goal.accepts(f"{wrong}\n{right}") and not goal.accepts(f"{right}\n{wrong}")
