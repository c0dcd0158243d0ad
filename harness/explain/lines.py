"""Word the faults of text tests."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from harness.core.explanation import Cause, Finding, Subject
from harness.explain.demands import Demand, is_number
from harness.explain.faults import Kind
from harness.explain.goal import VALUE_FIELDS, Goal, key_of, line_of, pattern_of, runs_on
from harness.explain.places import KERNEL_FOLDERS, Places, path_of
from harness.explain.remark import MOST_ITEMS, Remark
from harness.explain.requirements import requirement
from harness.explain.samples import Sample
from harness.explain.variables import functions_of, values_of
from harness.explain.wording import field_values, listed, quote, visible
from harness.scap.oval import Item, Outcome, Test

_BACKUP = re.compile(r"(~|\.(bak|backup|old|orig|save|swp|tmp|disabled|rpm\w+|dpkg-\w+|ucf-\w+)[\d._-]*)$")


def remark_on_lines(goal: Goal, tests: Sequence[Test]) -> Remark:
    """`tests` are all those of the check."""
    alike = [test for test in tests if pattern_of(test.object) == goal.pattern]
    fault = goal.fault
    if fault.kind is Kind.UNRECORDED or not all(item.fields.get("text") for item in fault.items[:1]):
        return _unrecorded(goal)
    if fault.kind is Kind.ABSENT:
        return _absent(goal, alike)
    if fault.kind is Kind.COUNT:
        return _too_many(goal)
    remarks = [
        _forbidden(goal, item) if fault.kind is Kind.PRESENT else _wrong_value(goal, item, alike)
        for item in fault.items[:MOST_ITEMS]
    ]
    others = [f"{quote(line_of(item), 60)} in {visible(path_of(item))}" for item in fault.items[1:3]]
    likewise = f"Likewise {listed(others, 2, total=len(fault.items) - 1)}." if others else None
    return replace(remarks[0], alike=tuple(remark.finding for remark in remarks[1:])).noting(likewise)


def on_first_line(goal: Goal, finding: Finding) -> str | None:
    """A trap of some patterns, unless the fix shows that the cause is another."""
    may_be_why = finding.cause in (Cause.NO_MATCHING_LINE, Cause.NO_EFFECT)
    if may_be_why and finding.example and goal.needs_line_before(finding.example):
        return "The pattern does not match on the first line of a file."
    return None


def _wanting(goal: Goal, cause: Cause, found: str, item: Item | None = None) -> Finding:
    """A finding that says which line is wanted."""
    example = goal.example(item)
    path = path_of(item) if item else goal.path
    return Finding(
        cause,
        place=visible(path_of(item)) if item else str(goal.places),
        wanted=_in_words(example) + _on_value(goal.fault.demand, example),
        found=found,
        subject=Subject.LINE,
        path=path,
        pattern=goal.pattern,
        example=example.text if example else None,
        example_has_placeholder=bool(example and example.has_stand_in),
        line=line_of(item) if item else None,
        value=goal.value_in(example.text) if example else None,
    )


def _in_words(example: Sample | None) -> str:
    if example is None:
        return "a line that matches the pattern"
    noun = "lines" if "\n" in example.text else "a line"
    return f"{noun} {'of the form' if example.has_stand_in else 'like'} {quote(example.text, 300)}"


def _on_value(demand: Demand, example: Sample | None) -> str:
    """What the value must be, unless the example shows all there is to it."""
    entities = demand.entities
    equal = not demand.negated and all(entity.operation == "equals" for entity in entities)
    numeric = any(entity.datatype == "int" for entity in entities)
    values = (value.strip() for entity in entities for value in values_of(entity))
    if not entities or (example and equal and not numeric and all(value in example.text for value in values)):
        return ""
    if any(entity.name not in VALUE_FIELDS for entity in entities):
        return f" ({requirement(demand, entities)})"
    return f" (value {'exactly ' if equal and numeric else ''}{requirement(demand, entities, named=False)})"


def _absent(goal: Goal, alike: Sequence[Test]) -> Remark:
    finding = _wanting(goal, Cause.NO_MATCHING_LINE, "no matching line")
    elsewhere = set(Places.of(*(test.object for test in alike)).all) - set(goal.places.all)
    if elsewhere or len(goal.places.all) > 1:
        headline = f"The scanner found no matching line in {goal.places}."
    else:
        headline = f"The scanner reads only {goal.places} and found no matching line."
    starved = "The check takes from such lines what it goes on to test, so it could test nothing."
    remark = Remark(headline, finding).noting(starved if goal.fault.starves else None)
    if (goal.path or "").startswith(KERNEL_FOLDERS):
        return remark.amended(path=None).noting("The kernel makes that file, so a fix cannot write the line.")
    return remark


def _unrecorded(goal: Goal) -> Remark:
    fault = goal.fault
    if fault.kind is Kind.PRESENT or (fault.demand.negated and not fault.demand.states):
        place, path = str(goal.places), goal.path
        finding = Finding(Cause.NO_EVIDENCE, place, "no line that matches the pattern", "", Subject.LINE)
        finding = replace(finding, path=path, pattern=goal.pattern)
    else:
        finding = _wanting(goal, Cause.NO_EVIDENCE, "")
    if fault.kind is Kind.UNRECORDED:
        return Remark(f"The check reads {goal.places}.", replace(finding, found="not recorded"))
    cause = {Kind.PRESENT: Cause.FORBIDDEN_LINE, Kind.COUNT: Cause.WRONG_COUNT}.get(
        fault.kind, Cause.WRONG_VALUE
    )
    finding = replace(finding, cause=cause, found="a matching line, whose text is not recorded")
    return Remark(f"The scanner rejected a line in {goal.places}.", finding)


def _too_many(goal: Goal) -> Remark:
    items = goal.fault.items
    lines = [f"{quote(line_of(item), 80)} in {visible(path_of(item))}" for item in items[:3]]
    found = f"{len(items):,} matching lines: {listed(lines)}"
    finding = _wanting(goal, Cause.WRONG_COUNT, found, items[-1])
    finding = replace(finding, wanted=f"exactly one, {finding.wanted}")
    return Remark(f"The setting must stand exactly once in {goal.places}.", finding)


def _forbidden(goal: Goal, item: Item) -> Remark:
    path, line = path_of(item), line_of(item)
    finding = Finding(
        Cause.FORBIDDEN_LINE,
        place=visible(path),
        wanted="no line that matches the pattern",
        found=quote(line),
        subject=Subject.LINE,
        path=path,
        pattern=goal.pattern,
        line=line,
    )
    return Remark(f"{finding.place} has a line that must not be there.", finding).noting(
        _on_backup(goal, path)
    )


def _wrong_value(goal: Goal, item: Item, alike: Sequence[Test]) -> Remark:
    values = field_values(item, "subexpression")
    found = quote(line_of(item))
    if values and values != (line_of(item),):
        found += f", read as {listed(quote(value, 100) for value in values)}"
    right = _rival(item, goal, alike)
    finding = _wanting(goal, Cause.CONFLICT if right else Cause.WRONG_VALUE, found, item)
    headline = f"{finding.place} has a line with the wrong value."
    if item.outcome is Outcome.ERROR:
        numeric = any(entity.datatype == "int" for entity in goal.fault.demand.entities)
        trouble = "read as a number" if numeric and not all(map(is_number, values)) else "compare"
        headline = f"{finding.place} has a value that the scanner cannot {trouble}, which is an error."
    conflict = _on_conflict(right) if right else None
    reason = _on_spelling(goal, item) or (None if finding.example else _on_lack(goal, item))
    spill = "The line ends before the value, so the pattern reads on." if runs_on(item) else None
    notes = (spill, reason, _on_computing(goal, item), conflict, _on_backup(goal, path_of(item)))
    return Remark(headline, finding).noting(*notes)


def _rival(wrong: Item, goal: Goal, alike: Sequence[Test]) -> Item | None:
    """An accepted line that sets the same key."""
    items = (item for test in alike for item in (test.items or test.object.items)[:MOST_ITEMS])
    key = key_of(wrong)
    return next((item for item in items if key and key_of(item) == key and goal.fault.accepts(item)), None)


def _on_conflict(right: Item) -> str:
    line = f"{quote(line_of(right), 100)} in {visible(path_of(right))}"
    return f"{line} is right, but every matching line must be, whichever one takes effect."


def _on_spelling(goal: Goal, item: Item) -> str | None:
    """Say so if the value is the right one, written another way."""
    value = item.get("subexpression")
    respellings = {
        "The trailing whitespace counts as part of the value.": [value.rstrip()],
        "The quotes count as part of the value.": [value.strip("\"'")],
        "The comment counts as part of the value.": [value.partition("#")[0].rstrip()],
        "The value is compared with regard to case.": [value.lower(), value.upper(), value.capitalize()],
    }
    for note, values in respellings.items():
        for other in set(values) - {value}:
            if goal.fault.accepts(Item({**item.fields, "subexpression": (other,)})):
                return note
    return None


def _on_lack(goal: Goal, item: Item) -> str | None:
    """Name the words that may stand anywhere in the value, and do not."""
    demand = goal.fault.demand
    unmet = [entity for entity in demand.unmet_by(item.fields) if entity.operation == "pattern match"]
    words = [text for entity in unmet for text in values_of(entity) if re.fullmatch(r"\w[^$]*", text)]
    return f"That line lacks {quote(words[0], 100)}." if words and not demand.negated else None


def _on_computing(goal: Goal, item: Item) -> str | None:
    """Show what the check makes of a value before it compares, where that explains the failure."""
    fault = goal.fault
    functions = functions_of(fault.via)
    if "split" in functions:
        pieces = fault.compared(item)["value"]
        bad = [quote(piece, 60) for piece in pieces if fault.demand.met_by({"value": (piece,)}) is False]
        return f"Not accepted in the list: {listed(bad, 4)}." if bad else None
    wanted = next(iter(fault.demand.suggestions("value")), "")
    if "substring" in functions and wanted and len(wanted) != len(item.get("subexpression")):
        return f"The check cuts the value up by position, so it must be {len(wanted)} characters long."
    return None


def _on_backup(goal: Goal, path: str) -> str | None:
    if not _BACKUP.search(path):
        return None
    return f"That file looks like a backup copy, but the scanner reads all of {goal.places}."
