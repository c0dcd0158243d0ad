"""Work out a fix from a rule's results: the smallest edit that satisfies the scanner and takes effect.

Each way to a pass is a list of typed requirements, and each of those gives edits, or raises NeedsPerson.
Nothing here knows a rule or a program's syntax: the edits come from `harness.programs`.
"""

import logging
import re
from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import islice
from typing import cast

from msgspec import Struct

from harness.core.effective import Effective
from harness.core.explanation import Subject
from harness.core.secrets import mask
from harness.core.survey import Survey
from harness.core.text import clip, join_items, one_line
from harness.fixes import computed, own_values
from harness.fixes.examples import example_for
from harness.oval import conflicts, ssg_conventions
from harness.oval.computed import LineForEachFile, fault_behind
from harness.oval.conflicts import missing_packages
from harness.oval.failing_tests import as_line_test
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import FoundLine
from harness.oval.requirements import (
    ComputedValue,
    LineAbsent,
    LineOnce,
    LinePresent,
    LineRequirement,
    LineUnrecorded,
    LineValue,
    NoRepeats,
    Present,
    Requirement,
    ResourceRequirement,
    Scannable,
    SystemFact,
    UnitEnabled,
)
from harness.oval.tree import ResultTree, tests_of, trees_of
from harness.oval.variables import undecodable_files, values_of
from harness.oval.ways import Way, ways_to_pass
from harness.programs import PROGRAMS, decision_on, format_of
from harness.programs.accounts import Accounts
from harness.programs.edits import Edit, NeedsPerson, Stage, script_of
from harness.programs.file_modes import file_edits
from harness.programs.formats import UnknownFormat, WantedLine
from harness.programs.pam import Pam
from harness.programs.selinux import label_edits
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

logger = logging.getLogger(__name__)

_MOST_ITEMS = 500
"""Of one test. The next attempt gets to the rest."""
_MOST_REPEATS = 100
_RESOURCE_NAME = re.compile(r"[\w/][\w@.+:/\\-]*")
_COMMENT = re.compile(r'("[^"\n]*")|[ \t]+#.*')
"""It also matches text in quotes, as its group, since a `#` there starts no comment."""
_MOST_LINES_COMPARED = 5
_NOTHING_KNOWN: Survey = {}
_MOST_QUESTIONS = 2
_LONGEST_QUESTION = 400


class Derivation(Struct, frozen=True):
    edits: tuple[Edit, ...] = ()
    needs_person: str | None = None
    """Why there are no edits."""

    @property
    def script(self) -> str | None:
        return script_of(self.edits) if self.edits else None


class RuleFix(Struct, frozen=True):
    rule: str
    derivation: Derivation
    conflicts_with: str | None = None
    """A rule that passes, or that comes earlier, and that the fix would break."""
    disputed: conflicts.Disputed | None = None


def derive(
    results: Results,
    rule: RuleResult,
    barred_packages: Collection[str] = (),
    survey: Survey | None = _NOTHING_KNOWN,
) -> list[Derivation]:
    """Return a fix for each way to pass, the best first. If there is none, return a question.

    No fix loosens a value that the results or the `survey` of the host show. With None for that, one may.
    """
    try:
        ways = ways_to_pass(results, rule, include_longer=True) if rule.result.is_open else []
        ways = [way for way in ways if not _is_dead_end(way, barred_packages)] or ways
        derivations = [_derive_way(way, survey) for way in sorted(ways, key=_risk)]
    except Exception as error:
        return [_after_crash(rule, error)]
    if not derivations:
        return [_question(_why_no_way(results, rule))]
    fixes = [derivation for derivation in derivations if derivation.edits]
    return list(dict.fromkeys(fixes)) or derivations[:1]


def derive_in_force(
    results: Results, rule: RuleResult, effective: Effective, survey: Survey | None = _NOTHING_KNOWN
) -> Derivation:
    """Return a fix for a rule that passes while its program has another value."""
    try:
        return Derivation(tuple(_rewrite_setting(results, rule, effective, survey)))
    except NeedsPerson as question:
        return _question(str(question))
    except Exception as error:
        return _after_crash(rule, error)


def fixes_for(results: Results, rules: Sequence[RuleResult]) -> list[RuleFix]:
    """Return the fixes for several rules of one scan, such that none takes another's away."""

    @cache  # Reading them is slow, and many scans have no rule that needs them.
    def passing_trees() -> dict[str, list[ResultTree]]:
        return {id_: trees_of(results, rule) for id_, rule in results.rules.items() if rule.result.passing}

    fixes = []
    planned: list[tuple[str, LineMatcher]] = []
    for rule in rules:
        fix = RuleFix(rule.rule, derive(results, rule)[0])
        if fix.derivation.edits:
            ways = ways_to_pass(results, rule, include_longer=True)
            lines = _lines_without_choice(ways)
            fix = _against_passing(rule, ways, passing_trees) or _against_planned(rule, lines, planned) or fix
            if fix.conflicts_with is None:
                planned += [(rule.rule, line) for line in lines]
        fixes.append(fix)
    return fixes


def _rewrite_setting(
    results: Results, rule: RuleResult, effective: Effective, survey: Survey | None
) -> list[Edit]:
    if effective.is_exception:
        raise NeedsPerson(f"Decide whether this exception can go: {effective.in_words}.")
    if effective.needs_person:
        decision = decision_on(effective.source or "", effective.output or "")
        question = decision.question if decision else "on the value"
        raise NeedsPerson(f"Decide {question}. The rule passes, but {effective.in_words}.")
    for program in PROGRAMS:
        if program.name == effective.program and (edits := program.enforce(effective)):
            return edits
    tests = tests_of(trees_of(results, rule))
    source = effective.source or ""
    # The test that found the line goes first, since it tells where the scanner wants it.
    for test in sorted(tests, key=lambda test: (not test.items, not test.states)):
        judged = as_line_test(test, tests) if test.existence != "none_exist" else None
        matcher = LineMatcher(judged) if judged else None
        if matcher and _is_about(matcher, effective.setting or ""):
            # A file that is included may have any name.
            is_alike = type(format_of(source)) in (UnknownFormat, type(format_of(matcher.path or "")))
            overrides = source.startswith("/etc/") and is_alike
            return _set_line(matcher, None, survey, (source,) if overrides else ())
    raise NeedsPerson(f"The setting is not in force: {effective.in_words}. Find out what overrides it.")


def _after_crash(rule: RuleResult, error: Exception) -> Derivation:
    """Turn a crash into a question, since one odd rule must not end a run."""
    logger.warning("could not derive a fix for %s", rule.rule, exc_info=True)
    return _question(f"Fix this by hand. Its evidence could not be read ({type(error).__name__}: {error}).")


def _is_about(matcher: LineMatcher, setting: str) -> bool:
    example = matcher.example()
    return example is not None and _words(setting) in _words(example.text)


def _words(text: str) -> str:
    """Reduce text to its words, since a program may write `usb_storage` for `usb-storage`."""
    return re.sub(r"[\W_]+", " ", f" {text.lower()} ")


def _question(text: str) -> Derivation:
    return Derivation(needs_person=clip(one_line(mask(text)), _LONGEST_QUESTION))


def _why_no_way(results: Results, rule: RuleResult) -> str:
    if not rule.result.is_open:
        return f"There is nothing to fix: the result is {rule.result}."
    if any(check.output for check in rule.checks) or results.oval:
        return "Follow the rule's description. Its check gives no evidence to work from."
    return "Scan again with --results-arf, since this file has no evidence."


def _is_dead_end(way: Way, barred_packages: Collection[str]) -> bool:
    """Return whether a way needs a barred package or a socket, which content offers for every service."""
    leading = (next(way.requirements_of(criterion)) for criterion in way.criteria)
    wanted = [each.resource.name or "" for each in leading if isinstance(each, UnitEnabled)]
    return any(map(ssg_conventions.is_socket, wanted)) or not missing_packages(way).isdisjoint(
        barred_packages
    )


def _risk(way: Way) -> int:
    """Count the edits best avoided: of a PAM stack, and outside /etc, where an update would undo them."""
    count = 0
    for criterion in way.criteria:
        match next(way.requirements_of(criterion)):
            case LinePresent(path=str(path)):
                count += isinstance(format_of(path), Pam) or not path.startswith("/etc/")
            case LineValue(line=line):
                count += not line.path.startswith("/etc/")
    return count


def _derive_way(way: Way, survey: Survey | None) -> Derivation:
    by_test = [list(islice(way.requirements_of(criterion), _MOST_ITEMS)) for criterion in way.criteria]
    with_lines = [each[0].files for each in by_test if isinstance(each[0], LinePresent)]
    faults = [fault_behind(each[0]) for each in by_test if isinstance(each[0], ComputedValue)]
    counted = [fault.matcher.failing.object.id for fault in faults if isinstance(fault, LineForEachFile)]
    edits: list[Edit] = []
    questions = []
    for requirements in by_test:
        first = requirements[0]
        if isinstance(first, Present) and any(
            files.covers(first.resource.path or "/") for files in with_lines
        ):
            continue  # The file comes with its line.
        if isinstance(first, LinePresent) and first.failing.object.id in counted:
            continue  # It is among the lines that the count needs.
        try:
            edits += _test_edits(requirements, survey)
        except NeedsPerson as question:
            questions.append(str(question))
    if not questions:
        return Derivation(tuple(edits))
    # What is missing may well come with the package, and the next scan will tell.
    installs = [edit for edit in edits if edit.stage is Stage.INSTALL]
    if installs and all(isinstance(each[0], Present | LinePresent) for each in by_test):
        return Derivation(tuple(installs))
    return _question(" ".join(list(dict.fromkeys(questions))[:_MOST_QUESTIONS]))


def _test_edits(requirements: Sequence[Requirement], survey: Survey | None) -> list[Edit]:
    """Return the edits for the requirements of one test, which are all of one kind."""
    first = requirements[0]
    if isinstance(first, SystemFact):
        fact = first.definition.title or first.definition.id
        raise NeedsPerson(
            f"The rule needs `{fact}` to be {str(first.wanted).lower()}, which no fix can change."
        )
    if undecodable := undecodable_files(first.failing.object):
        raise NeedsPerson(
            f"Rewrite the bytes in {join_items(undecodable)} that are not UTF-8, such as a Latin-1 comment. "
            "The scanner cannot search a file that has one."
        )
    if isinstance(first, NoRepeats):
        raise NeedsPerson(
            f"Several entries share {join_items(list(first.shared))}. Decide which one keeps it."
        )
    if isinstance(first, ComputedValue):
        if fault := fault_behind(first):
            return computed.edits_for(fault)
        raise NeedsPerson(_by_hand(first.failing.test.comment))
    if isinstance(first, LineRequirement):
        lines = cast(Sequence[LineRequirement], requirements)
        return [edit for line in lines for edit in _line_edits(line, survey)]
    resources = cast(Sequence[ResourceRequirement], requirements)
    for resource in resources if survey is not None else ():
        own_values.require_no_looser(resource)
    if first.resource.subject is Subject.FILE:
        for program in PROGRAMS if isinstance(first, Present) else ():
            if edits := program.create_file(first.resource.path or ""):
                return edits
        return label_edits(resources) or file_edits(resources)
    return [edit for resource in resources for edit in _resource_edits(resource)]


def _line_edits(requirement: LineRequirement, survey: Survey | None) -> list[Edit]:
    matcher = requirement.matcher
    found = requirement.line if isinstance(requirement, LineValue | LineAbsent) else None
    path = found.path if found else matcher.path or ""
    format_ = format_of(path)
    if isinstance(requirement, LineUnrecorded):
        raise NeedsPerson("These results omit the matched lines. Scan again with only --results-arf.")
    if isinstance(format_, Accounts):
        return format_.line_edits(matcher, found)
    if isinstance(requirement, LineAbsent):
        format_.check_editable(matcher, path, requirement.line.text)
        return format_.move_comment(matcher, requirement.line) or format_.remove_line(
            matcher, requirement.line
        )
    if isinstance(requirement, LineOnce):
        lines = list(islice(requirement.lines(), _MOST_REPEATS))
        format_.check_editable(matcher, lines[0].path, lines[0].text)
        return format_.remove_repeats(matcher, lines)
    return _set_line(matcher, found, survey)


def _set_line(
    matcher: LineMatcher, found: FoundLine | None, survey: Survey | None, overriding: tuple[str, ...] = ()
) -> list[Edit]:
    """Return the edits that correct the line found, or else add one."""
    example = example_for(matcher, found)
    format_, line = example.format, example.line
    place = found.path if found else matcher.path or ", ".join(matcher.files.globs()[:1])
    format_.check_editable(matcher, place, line.text if line else "")
    if example.decision:
        raise NeedsPerson(f"Decide {example.decision}, and set that in {place}.")
    if line is None:
        raise NeedsPerson(f"Write what the rule asks for into {place}. Its pattern does not spell that out.")
    if line.has_placeholder and not format_.edits_one_option(line.text):
        raise NeedsPerson(f"Fill in `{line.display_text}` for {place}.")
    path = found.path if found else format_.file_for(matcher, line.text)
    if not (path and path.startswith("/")):
        raise NeedsPerson(f"Decide which file should have `{line.display_text}`.")
    # The comment is the old line's, which keeps it. The lines that continue it are replaced with it.
    bare = _COMMENT.sub(r"\1", line.text).removesuffix("\\").rstrip(" \t")
    text = bare if found and "\n" not in bare and matcher.accepts(bare) else line.text
    if survey is not None:
        text = own_values.keep_in_line(matcher, path, text, survey)
    return format_.set_line(WantedLine(matcher, text, path, found, overriding))


def _resource_edits(requirement: ResourceRequirement) -> list[Edit]:
    name = _resource_name(requirement)
    for program in PROGRAMS:
        if edits := program.resource_edits(requirement, name):
            return edits
    if isinstance(requirement, Scannable):
        raise NeedsPerson(f"Find out why the scanner could not test {name}.")
    raise NeedsPerson(_by_hand(requirement.failing.test.comment or f"the rule rejects {name}"))


def _resource_name(requirement: ResourceRequirement) -> str:
    failing = requirement.failing
    name = requirement.resource.name
    if ssg_conventions.asks_for_enabled_unit(failing.object) and not isinstance(requirement, UnitEnabled):
        name = next((value for entity in failing.expected.entities for value in values_of(entity)), None)
    if name is None or not _RESOURCE_NAME.fullmatch(name):
        raise NeedsPerson(_by_hand(failing.test.comment or failing.test.id))
    return name


def _by_hand(test: str) -> str:
    return f"Fix this by hand, since no script can be derived for the failing test: {test.rstrip('.')}."


def _against_passing(
    rule: RuleResult, ways: Sequence[Way], passing_trees: Callable[[], dict[str, list[ResultTree]]]
) -> RuleFix | None:
    at_stake = conflicts.changed_by(ways[0])
    if not (at_stake.paths or at_stake.packages or at_stake.units):
        return None
    for other, trees in passing_trees().items():
        if disputed := conflicts.find_conflict(ways, trees):
            return RuleFix(rule.rule, Derivation(), other, disputed)
    return None


def _against_planned(
    rule: RuleResult, lines: Sequence[LineMatcher], planned: Sequence[tuple[str, LineMatcher]]
) -> RuleFix | None:
    for other, theirs in planned:
        if any(conflicts.want_different_values(own, theirs) for own in lines):
            return RuleFix(rule.rule, Derivation(), other)
    return None


def _lines_without_choice(ways: Sequence[Way]) -> list[LineMatcher]:
    requirements = islice(ways[0], _MOST_LINES_COMPARED) if len(ways) == 1 else ()
    lines = [each for each in requirements if isinstance(each, LinePresent | LineValue)]
    return [line.matcher for line in lines if line.failing.expected.states]
