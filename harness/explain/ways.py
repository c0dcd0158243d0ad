"""Word the ways to a pass: a paragraph for each failing test, and a line on each alternative."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import cast

from msgspec.structs import replace

from harness.core.explanation import Cause, Finding, Subject
from harness.core.fix import Change
from harness.core.names import short_name
from harness.explain.comparisons import on_other_bounds
from harness.explain.conditions import paragraph_on_computed_value, paragraph_on_system_fact
from harness.explain.fix_notes import on_actions, on_misplaced_fix
from harness.explain.line_notes import on_first_line
from harness.explain.lines import paragraph_on_lines
from harness.explain.near_misses import NearMisses
from harness.explain.objects import paragraph_on_resources
from harness.explain.paragraph import MOST_ITEMS, Paragraph
from harness.explain.words import MEDIUM, series, shorten, visible
from harness.fixes.formats import format_of
from harness.fixes.formats.generated import Generated
from harness.oval import ssg_conventions
from harness.oval.blame import Criterion, tests_in
from harness.oval.failing_tests import FailingTest
from harness.oval.requirements import (
    ComputedValue,
    LineRequirement,
    Requirement,
    ResourceRequirement,
    SystemFact,
)
from harness.oval.running import NotLoaded
from harness.oval.ways import Way

_MOST_TESTS = 40  # Of one way.
_MOST_ALTERNATIVES = 2
_MOST_FINDINGS_PER_ALTERNATIVE = 2
_WANTED_WIDTH = 140
_HOW_TO_LOAD = {
    Subject.SYSCTL: "run `sysctl --system`",
    Subject.MOUNT: "mount or remount it",
    Subject.UNIT: "start or stop the unit",
}


class Wording:
    """Words the ways of one rule. They share most of their tests, and each of those is worded once."""

    def __init__(self, nearest: Way, rule: str, changes: Sequence[Change]) -> None:
        self._nearest = nearest
        self._changes = changes
        unmet = tests_in(nearest.criteria[:_MOST_TESTS])
        self._near_misses = NearMisses(changes, nearest.tests, unmet, short_name(rule))
        self._worded: dict[Criterion, tuple[Requirement, Paragraph]] = {}

    def paragraphs(self, way: Way) -> list[Paragraph]:
        """The most urgent first. Tests that come to the same words share a paragraph."""
        unique = {}
        for criterion in way.criteria[:_MOST_TESTS]:
            requirement, paragraph = self._word(way, criterion)
            # This depends on the way and not only on the test, so it is added to the shared paragraph here.
            if not_loaded := way.not_loaded(requirement):
                paragraph = _as_not_loaded(paragraph, not_loaded)
            finding = paragraph.finding
            unique[finding.place, finding.wanted, finding.pattern, finding.found] = paragraph
        return sorted(_one_for_each_line(unique.values()), key=_urgency)

    def on_misplaced_fix(self) -> str | None:
        matchers = []
        for criterion in self._nearest.criteria[:_MOST_TESTS]:
            requirement, _ = self._word(self._nearest, criterion)
            if isinstance(requirement, LineRequirement):
                matchers.append(requirement.matcher)
        return on_misplaced_fix(self._changes, self._nearest.tests, matchers)

    def _word(self, way: Way, criterion: Criterion) -> tuple[Requirement, Paragraph]:
        """The paragraph on a criterion, and the requirement that leads it."""
        if criterion not in self._worded:
            requirements = _first_few(way.requirements_of(criterion))
            self._worded[criterion] = (requirements[0], self._paragraph(requirements))
        return self._worded[criterion]

    def _paragraph(self, requirements: Sequence[Requirement]) -> Paragraph:
        """The requirements are those of one test, and so all are on lines, or none is."""
        first = requirements[0]
        match first:
            case SystemFact():
                return paragraph_on_system_fact(first)
            case LineRequirement():
                paragraph = paragraph_on_lines(cast(Sequence[LineRequirement], requirements))
                paragraph = self._near_misses.add_to(paragraph, first.matcher)
                paragraph = paragraph.noting(on_first_line(first.matcher, paragraph.finding))
            case ResourceRequirement():
                paragraph = paragraph_on_resources(cast(Sequence[ResourceRequirement], requirements))
                paragraph = paragraph.noting(on_other_bounds(first.failing))
            case ComputedValue():
                paragraph = paragraph_on_computed_value(first).noting(on_other_bounds(first.failing))
        paragraph = paragraph.noting(on_actions(paragraph.finding, self._changes))
        return _with_origin(paragraph, first.failing)


def _first_few(requirements: Iterator[Requirement]) -> list[Requirement]:
    """Only of the items known to be to blame: to look for one more could mean judging every line."""
    first = next(requirements)
    if isinstance(first, SystemFact) or not first.failing.items:
        return [first]
    most = min(len(first.failing.items), MOST_ITEMS)
    return [first, *islice(requirements, most - 1)]


def _one_for_each_line(paragraphs: Iterable[Paragraph]) -> list[Paragraph]:
    """Tests that want the very same line share a paragraph, which tells what each asks of it."""
    by_line: dict[object, Paragraph] = {}
    for index, paragraph in enumerate(paragraphs):
        finding = paragraph.finding
        line = (paragraph.headline, finding.example) if finding.example else index
        first = by_line.setdefault(line, paragraph)
        if first is not paragraph:
            wanted = first.finding.wanted
            if (on_value := finding.wanted.partition("` ")[2]) not in wanted:
                wanted += f" {on_value}"
            first = first.with_finding(wanted=wanted.replace(") (part ", "; part ")).noting(*paragraph.notes)
            by_line[line] = replace(first, further=(*first.further, finding, *paragraph.further))
    return list(by_line.values())


def _as_not_loaded(paragraph: Paragraph, stored: NotLoaded) -> Paragraph:
    where = "for the next boot"
    if stored.path is not None:
        where = f"in {visible(stored.path)}"
    note = f"It is set {where}, but not loaded: {_HOW_TO_LOAD[stored.subject]}, or reboot."
    return paragraph.with_finding(cause=Cause.NOT_LOADED).noting(note)


def on_alternatives(nearest: Sequence[Paragraph], alternatives: Sequence[Sequence[Paragraph]]) -> list[str]:
    """A line on what each alternative asks that the nearest way does not."""
    nearest_lines = [each.finding for each in nearest if each.finding.subject is Subject.LINE]
    lines = []
    for paragraphs in alternatives:
        findings = [paragraph.finding for paragraph in paragraphs if paragraph not in nearest]
        if all(ssg_conventions.is_socket(finding.name or "") for finding in findings):
            continue  # It is offered for every service, and so is no advice.
        if any(isinstance(format_of(finding.path or ""), Generated) for finding in findings):
            continue  # It would take a line in a file that nobody should write.
        only = nearest_lines[0] if len(nearest_lines) == len(findings) == 1 else None
        phrases = [_in_short(finding, only) for finding in findings]
        asked = series(phrases, _MOST_FINDINGS_PER_ALTERNATIVE)
        if len(findings) == len(paragraphs):
            lines.append(f"Also accepted: {asked}.")
        else:
            lines.append(f"Also accepted for part of that: {asked}.")
    return list(dict.fromkeys(lines))[:_MOST_ALTERNATIVES]


def _in_short(finding: Finding, only: Finding | None) -> str:
    """`only` is the one other line that is asked for, and so all that "the same" could mean."""
    place = shorten(finding.place, MEDIUM)
    wanted = shorten(finding.wanted, _WANTED_WIDTH)
    if finding.subject is not Subject.LINE:
        return f"{place} ({wanted})"
    if finding.example and only and finding.wanted == only.wanted:
        return f"the same line in {place}"
    return f"{wanted} in {place}"


def _with_origin(paragraph: Paragraph, failing: FailingTest) -> Paragraph:
    """Add where in the content the requirement comes from."""
    other_rule = None
    if failing.other_rule:
        other_rule = short_name(failing.other_rule)
        note = f"That belongs to another rule, {visible(other_rule)}, which this check includes."
        paragraph = paragraph.noting(note)
    return paragraph.with_all_findings(
        other_rule=other_rule,
        profile_value=failing.profile_value,
        definition_id=failing.definition_id,
        test_id=failing.test.id,
        object_id=failing.object.id or None,
        state_ids=tuple(state.id for state in failing.expected.states),
    )


def _urgency(paragraph: Paragraph) -> tuple[bool, bool, bool]:
    """First what no fix can mend, then what is nearly right, and last what could not be tested."""
    finding = paragraph.finding
    can_be_mended = finding.cause is not Cause.UNMET_CONDITION
    is_untested = finding.cause is Cause.SCANNER_ERROR
    is_nearly_right = bool(finding.fix_line or finding.line)
    return can_be_mended, is_untested, not is_nearly_right
