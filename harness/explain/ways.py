"""Describe the ways to pass: a paragraph for each failing test, notes on the fix, and the alternatives."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import cast

from msgspec.structs import replace

from harness.core.explanation import Cause, Finding, Subject
from harness.core.fix import CONTENT_ACTIONS, Action, Change
from harness.core.names import short_name
from harness.explain.lines import describe_lines, first_line_note
from harness.explain.near_misses import NearMisses
from harness.explain.resources import describe_computed_value, describe_resources, describe_system_fact
from harness.explain.words import (
    MEDIUM,
    MOST_ITEMS,
    SHORT,
    Paragraph,
    describe_files,
    join_phrases,
    other_bounds_note,
    quote,
    sanitize,
    shorten,
)
from harness.oval import ssg_conventions
from harness.oval.blame import Criterion, tests_in
from harness.oval.failing_tests import FailingTest, Problem
from harness.oval.footprint import FILE_ACTIONS, footprint_of_tests
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import Files
from harness.oval.requirements import (
    ComputedValue,
    LineRequirement,
    Requirement,
    ResourceRequirement,
    SystemFact,
)
from harness.oval.ways import NotLoaded, Way
from harness.programs import format_of
from harness.programs.generated import Generated
from harness.scap.oval import Test

_MOST_TESTS = 40  # Of one way.
_MOST_ALTERNATIVES = 2
_MOST_FINDINGS_PER_ALTERNATIVE = 2
_WANTED_WIDTH = 140
_HOW_TO_LOAD = {
    Subject.SYSCTL: "run `sysctl --system`",
    Subject.MOUNT: "mount or remount it",
    Subject.UNIT: "start or stop the unit",
}

_ACTION_FOR_CAUSE = {
    Cause.WRONG_MODE: Action.MODE,
    Cause.WRONG_OWNER: Action.OWNER,
    Cause.WRONG_GROUP: Action.OWNER,
}
_MOST_LINES_READ = 50  # Of each change.
_MOST_LINES_SHOWN = 2


class WayDescriber:
    """Describes the ways of one rule. They share most of their tests, and each test is described once."""

    def __init__(self, nearest: Way, rule: str, changes: Sequence[Change]) -> None:
        self._nearest = nearest
        self._changes = changes
        unmet = tests_in(nearest.criteria[:_MOST_TESTS])
        self._near_misses = NearMisses(changes, nearest.tests, unmet, short_name(rule))
        self._described: dict[Criterion, tuple[Requirement, Paragraph]] = {}

    def paragraphs(self, way: Way) -> list[Paragraph]:
        """Return the way's paragraphs, most urgent first. Tests with the same description share one."""
        unique = {}
        for criterion in way.criteria[:_MOST_TESTS]:
            requirement, paragraph = self._describe_criterion(way, criterion)
            # This depends on the way and not only on the test, so it is added to the shared paragraph here.
            if not_loaded := way.not_loaded(requirement):
                paragraph = _as_not_loaded(paragraph, not_loaded)
            finding = paragraph.finding
            unique[finding.place, finding.wanted, finding.pattern, finding.found] = paragraph
        return sorted(_merge_by_example(unique.values()), key=_urgency)

    def misplaced_fix_note(self) -> str | None:
        matchers = []
        for criterion in self._nearest.criteria[:_MOST_TESTS]:
            requirement, _ = self._describe_criterion(self._nearest, criterion)
            if isinstance(requirement, LineRequirement):
                matchers.append(requirement.matcher)
        return _misplaced_fix_note(self._changes, self._nearest.tests, matchers)

    def _describe_criterion(self, way: Way, criterion: Criterion) -> tuple[Requirement, Paragraph]:
        """Return a criterion's first requirement, and its paragraph."""
        if criterion not in self._described:
            requirements = _first_few(way.requirements_of(criterion))
            self._described[criterion] = (requirements[0], self._describe(requirements))
        return self._described[criterion]

    def _describe(self, requirements: Sequence[Requirement]) -> Paragraph:
        """Describe the requirements of one test, which are therefore all of one kind."""
        first = requirements[0]
        match first:
            case SystemFact():
                return describe_system_fact(first)
            case LineRequirement():
                paragraph = describe_lines(cast(Sequence[LineRequirement], requirements))
                paragraph = self._near_misses.add_to(paragraph, first.matcher)
                paragraph = paragraph.with_notes(first_line_note(first.matcher, paragraph.finding))
            case ResourceRequirement():
                paragraph = describe_resources(cast(Sequence[ResourceRequirement], requirements))
                paragraph = paragraph.with_notes(other_bounds_note(first.failing))
            case ComputedValue():
                paragraph = describe_computed_value(first).with_notes(other_bounds_note(first.failing))
        paragraph = paragraph.with_notes(_action_note(paragraph.finding, self._changes))
        return _with_origin(paragraph, first.failing)


def describe_alternatives(
    nearest: Sequence[Paragraph], alternatives: Sequence[Sequence[Paragraph]]
) -> list[str]:
    """Return a line on what each alternative asks that the best way does not."""
    nearest_lines = [each.finding for each in nearest if each.finding.subject is Subject.LINE]
    lines = []
    for paragraphs in alternatives:
        findings = [paragraph.finding for paragraph in paragraphs if paragraph not in nearest]
        if all(ssg_conventions.is_socket(finding.name or "") for finding in findings):
            continue  # It is offered for every service, and so is no advice.
        if any(isinstance(format_of(finding.path or ""), Generated) for finding in findings):
            continue  # It would take a line in a file that nobody should write.
        only = nearest_lines[0] if len(nearest_lines) == len(findings) == 1 else None
        phrases = [_describe_briefly(finding, only) for finding in findings]
        asked = join_phrases(phrases, _MOST_FINDINGS_PER_ALTERNATIVE)
        if len(findings) == len(paragraphs):
            lines.append(f"Also accepted: {asked}.")
        else:
            lines.append(f"Also accepted for part of that: {asked}.")
    return list(dict.fromkeys(lines))[:_MOST_ALTERNATIVES]


def _first_few(requirements: Iterator[Requirement]) -> list[Requirement]:
    """Return requirements only for items known to be at fault.

    Finding one more could mean trying every line.
    """
    first = next(requirements)
    if isinstance(first, SystemFact) or not first.failing.items:
        return [first]
    most = min(len(first.failing.items), MOST_ITEMS)
    return [first, *islice(requirements, most - 1)]


def _merge_by_example(paragraphs: Iterable[Paragraph]) -> list[Paragraph]:
    """Merge the paragraphs of tests that want the very same line, keeping what each asks of it."""
    by_line: dict[object, Paragraph] = {}
    for index, paragraph in enumerate(paragraphs):
        finding = paragraph.finding
        line = (paragraph.headline, finding.example) if finding.example else index
        first = by_line.setdefault(line, paragraph)
        if first is not paragraph:
            wanted = first.finding.wanted
            if (value_hint := finding.wanted.partition("` ")[2]) not in wanted:
                wanted += f" {value_hint}"
            first = first.with_finding(wanted=wanted.replace(") (part ", "; part ")).with_notes(
                *paragraph.notes
            )
            by_line[line] = replace(
                first, extra_findings=(*first.extra_findings, finding, *paragraph.extra_findings)
            )
    return list(by_line.values())


def _as_not_loaded(paragraph: Paragraph, stored: NotLoaded) -> Paragraph:
    where = "for the next boot"
    if stored.path is not None:
        where = f"in {sanitize(stored.path)}"
    note = f"It is set {where}, but not loaded: {_HOW_TO_LOAD[stored.subject]}, or reboot."
    return paragraph.with_finding(cause=Cause.NOT_LOADED).with_notes(note)


def _describe_briefly(finding: Finding, only: Finding | None) -> str:
    """Describe a finding in a phrase. `only` is the best way's one line, which "the same" can refer to."""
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
        note = f"That belongs to another rule, {sanitize(other_rule)}, which this check includes."
        paragraph = paragraph.with_notes(note)
    return paragraph.with_all_findings(
        other_rule=other_rule,
        profile_value=failing.profile_value,
        definition_id=failing.definition_id,
        test_id=failing.test.id,
        object_id=failing.object.id or None,
        state_ids=tuple(state.id for state in failing.expected.states),
    )


def _urgency(paragraph: Paragraph) -> tuple[bool, bool, bool]:
    """Sort first what no fix can change, then what is nearly right, and last what could not be tested."""
    finding = paragraph.finding
    can_be_mended = finding.cause is not Cause.UNMET_CONDITION
    is_untested = finding.cause is Cause.SCANNER_ERROR
    is_nearly_right = bool(finding.fix_line or finding.line)
    return can_be_mended, is_untested, not is_nearly_right


def _action_note(finding: Finding, changes: Sequence[Change]) -> str | None:
    """Return a note on what the fix did to the subject of a finding, or to another in its place."""
    if finding.cause in _ACTION_FOR_CAUSE:
        return _file_note(finding.path, _ACTION_FOR_CAUSE[finding.cause], changes)
    if finding.subject is Subject.PACKAGE and finding.cause is Cause.MISSING:
        return _package_note(finding.name, changes)
    if finding.subject is Subject.UNIT and finding.name:
        return _unit_note(finding.name, changes)
    if finding.example and not finding.fix_line:
        return _running_value_note(finding.example, changes)
    return None


def _misplaced_fix_note(
    changes: Sequence[Change], tests: Sequence[Test], matchers: Sequence[LineMatcher]
) -> str | None:
    """Return a note on a fix in which no line came close to what is wanted.

    `tests` are all those of the rule, and `matchers` are for the text tests that it fails.
    """
    if not changes:
        return None
    if changed := _unread_files(changes, tests):
        return f"Your fix changed {changed}, which this check does not read."
    for matcher in matchers:
        if matcher.failing.problem is not Problem.NO_ITEM:
            continue
        if writes := _writes_to(matcher.files, changes):
            return _unmatched_writes_note(writes)
    if changed := _unread_files(changes, [matcher.failing.test for matcher in matchers]):
        files = describe_files(matchers[0].files)
        return f"Your fix changed {changed}, but the line is looked for in {files}."
    return None


def _file_note(path: str | None, action: Action, changes: Sequence[Change]) -> str | None:
    values = _values_set(changes, action, path)
    if not values:
        return None
    return f"Your fix set the {action} {quote(values[-1])}."


def _package_note(name: str | None, changes: Sequence[Change]) -> str | None:
    installed = []
    for change in changes:
        if change.action is Action.PACKAGE and change.value == "install" and change.subject:
            installed.append(change.subject)
    if not installed:
        return None
    if name in installed:
        return "Your fix installs it, so that step did not succeed."
    others = join_phrases(sanitize(package) for package in installed)
    return f"Your fix installed {others}, but the check takes only this name."


def _unit_note(unit: str, changes: Sequence[Change]) -> str | None:
    # systemctl takes a name without a suffix for a service.
    verbs = _values_set(changes, Action.UNIT, unit, unit.removesuffix(".service"))
    if not verbs:
        return None
    return f"Your fix ran {join_phrases(quote(verb) for verb in verbs)} on it."


def _running_value_note(example: str, changes: Sequence[Change]) -> str | None:
    for change in changes:
        if change.action is Action.SYSCTL and change.subject and change.subject in example:
            return "Your fix set only the running value, and the check wants it in a file too."
    return None


def _values_set(changes: Sequence[Change], action: Action, *subjects: str | None) -> list[str]:
    values = []
    for change in changes:
        if change.action is action and change.subject and change.subject in subjects and change.value:
            values.append(change.value)
    return values


def _writes_to(files: Files, changes: Sequence[Change]) -> list[Change]:
    writes = []
    for change in changes:
        if change.action in CONTENT_ACTIONS and change.subject and files.covers(change.subject):
            writes.append(change)
    return writes


def _unmatched_writes_note(writes: Sequence[Change]) -> str:
    paths = join_phrases(sanitize(change.subject or "") for change in writes)
    lines = []
    for change in writes:
        lines += [quote(line, SHORT) for line in change.lines[:_MOST_LINES_READ] if line.strip()]
    if not lines:
        return f"Your fix changed {paths}, but no line there matches the pattern."
    shown = join_phrases(lines, _MOST_LINES_SHOWN)
    return f"Your fix wrote {shown} to {paths}, but no line there matches the pattern."


def _unread_files(changes: Sequence[Change], tests: Sequence[Test]) -> str:
    """List the files that the fix changed, or return "" if the tests may read any of them."""
    footprint = footprint_of_tests(tests)
    paths = []
    for change in changes:
        if change.action not in FILE_ACTIONS:
            continue
        if change.subject is None or footprint.reads(change.subject):
            return ""
        paths.append(sanitize(change.subject))
    return join_phrases(paths)
