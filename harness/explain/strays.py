"""Say where a fix went, when none of its lines came near to what a check wants."""

from collections.abc import Sequence

from harness.core.fix import Action, Change
from harness.explain.checks import objects_of
from harness.explain.faults import Kind
from harness.explain.goal import Goal
from harness.explain.near_misses import WRITES
from harness.explain.reach import Footprint, footprint_of
from harness.explain.wording import listed, quote, visible
from harness.scap.oval import Test

ON_FILES = (*WRITES, Action.DELETE, Action.MODE, Action.OWNER)


def on_unread_files(changes: Sequence[Change], tests: list[Test]) -> str | None:
    """A sentence if the fix changed only files that none of the tests reads."""
    changed = _out_of_reach(changes, footprint_of(objects_of(tests))) if changes else ""
    return f"Your fix changed {changed}, which this check does not read." if changed else None


def on_vain_writes(changes: Sequence[Change], goals: Sequence[Goal]) -> str | None:
    """A sentence if the fix wrote where a line is still missing, or only beside the files that fail."""
    for goal in (goal for goal in goals if goal.fault.kind is Kind.ABSENT):
        writes = [c for c in changes if c.action in WRITES and c.subject and goal.places.covers(c.subject)]
        if writes:
            paths = listed(visible(change.subject or "") for change in writes)
            lines = listed((quote(line, 80) for c in writes for line in c.lines[:50] if line.strip()), 2)
            did = f"wrote {lines} to" if lines else "changed"
            return f"Your fix {did} {paths}, but no line there matches the pattern."
    failing = footprint_of(objects_of([goal.fault.test for goal in goals]))
    changed = _out_of_reach(changes, failing)
    return (
        f"Your fix changed {changed}, but the line is looked for in {goals[0].places}." if changed else None
    )


def _out_of_reach(changes: Sequence[Change], footprint: Footprint) -> str:
    """The files that the fix changed. Empty if any of them may be read."""
    paths = [change.subject for change in changes if change.action in ON_FILES]
    if any(path is None or footprint.reads(path) for path in paths):
        return ""
    return listed(visible(path) for path in paths if path)
