"""Work out a fix from a rule's results: the smallest edit that satisfies the scanner and takes effect.

Each way to a pass is a list of typed requirements, and each of those gives edits, or raises NeedsPerson.
Nothing here knows a rule. Lines go by the format of their file, and all else by its kind.
"""

import logging
import re
from collections.abc import Collection, Sequence
from itertools import islice
from typing import cast

from msgspec import Struct

from harness.core.effective import Effective
from harness.core.explanation import Subject
from harness.core.secrets import mask
from harness.core.text import clip, listed, one_line
from harness.fixes import of_lines
from harness.fixes.edits import Edit, NeedsPerson, Stage, script_of
from harness.fixes.formats import format_of
from harness.fixes.formats.base import Format
from harness.fixes.formats.pam import PamStack
from harness.fixes.of_files import edits_of_files
from harness.fixes.of_resources import edits_of_resource
from harness.oval.conflicts import missing_packages
from harness.oval.failing_tests import as_test_of_lines
from harness.oval.line_matcher import LineMatcher
from harness.oval.requirements import (
    ComputedValue,
    LinePresent,
    LineRequirement,
    LineValue,
    NoRepeats,
    Present,
    Requirement,
    ResourceRequirement,
    SystemFact,
    UnitEnabled,
)
from harness.oval.ssg_conventions import is_socket
from harness.oval.tree import tests_of, trees_of
from harness.oval.variables import undecodable_files
from harness.oval.ways import Way, ways_to_pass
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

logger = logging.getLogger(__name__)

_MOST_ITEMS = 500
"""Of one test. A further round gets to the rest."""
_MOST_QUESTIONS = 2
_LONGEST_QUESTION = 400


class Derivation(Struct, frozen=True):
    edits: tuple[Edit, ...] = ()
    needs_person: str | None = None
    """Why there are no edits."""

    @property
    def script(self) -> str | None:
        return script_of(self.edits) if self.edits else None


def derive(results: Results, rule: RuleResult, barred_packages: Collection[str] = ()) -> list[Derivation]:
    """A fix for each way to a pass that has one, the best first. Without any, the question of the nearest."""
    try:
        ways = ways_to_pass(results, rule, longer_too=True) if rule.result.is_open else []
        ways = [way for way in ways if not _is_dead_end(way, barred_packages)] or ways
        derivations = [_of_way(way) for way in sorted(ways, key=_awkwardness)]
    except Exception as error:
        return [_after_crash(rule, error)]
    if not derivations:
        return [_question(_why_no_way(results, rule))]
    fixes = [derivation for derivation in derivations if derivation.edits]
    return list(dict.fromkeys(fixes)) or derivations[:1]


def derive_in_force(results: Results, rule: RuleResult, effective: Effective) -> Derivation:
    """For a rule that passes, while its program has another value. Its setting is made anew, and properly."""
    try:
        return Derivation(tuple(_setting_anew(results, rule, effective)))
    except NeedsPerson as question:
        return _question(str(question))
    except Exception as error:
        return _after_crash(rule, error)


def _setting_anew(results: Results, rule: RuleResult, effective: Effective) -> list[Edit]:
    if re.match(r"for (?!Match )", effective.when or ""):
        raise NeedsPerson(f"Decide whether this exception can go: {effective.in_words}.")
    tests = tests_of(trees_of(results, rule))
    source = effective.source or ""
    # That which found the line tells where the scanner wants it.
    for test in sorted(tests, key=lambda test: (not test.items, not test.states)):
        judged = as_test_of_lines(test, tests) if test.existence != "none_exist" else None
        matcher = LineMatcher(judged) if judged else None
        if matcher and _is_about(matcher, effective.setting or ""):
            # A file that is included may have any name.
            is_alike = type(format_of(source)) in (Format, type(format_of(matcher.path or "")))
            is_rival = source.startswith("/etc/") and is_alike
            return of_lines.setting(matcher, None, (source,) if is_rival else ())
    raise NeedsPerson(f"Find out why {effective.in_words}.")


def _after_crash(rule: RuleResult, error: Exception) -> Derivation:
    """Content can be odd without limit, and one rule of it must not end a run."""
    logger.warning("could not derive a fix for %s", rule.rule, exc_info=True)
    return _question(f"Fix this by hand. Its evidence could not be read ({type(error).__name__}: {error}).")


def _is_about(matcher: LineMatcher, setting: str) -> bool:
    example = matcher.example()
    return example is not None and _words(setting) in _words(example.text)


def _words(text: str) -> str:
    """A program spells a setting its own way: `usb_storage` for `usb-storage`."""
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
    """The content offers a socket in place of every service, whether there is one or not."""
    leading = (next(way.requirements_of(criterion)) for criterion in way.criteria)
    wanted = [each.resource.name or "" for each in leading if isinstance(each, UnitEnabled)]
    return any(map(is_socket, wanted)) or not missing_packages(way).isdisjoint(barred_packages)


def _awkwardness(way: Way) -> int:
    """A PAM module's file of settings is safer than its line, and an update undoes an edit outside /etc."""
    count = 0
    for criterion in way.criteria:
        match next(way.requirements_of(criterion)):
            case LinePresent(path=str(path)):
                count += isinstance(format_of(path), PamStack) or not path.startswith("/etc/")
            case LineValue(line=line):
                count += not line.path.startswith("/etc/")
    return count


def _of_way(way: Way) -> Derivation:
    by_test = [list(islice(way.requirements_of(criterion), _MOST_ITEMS)) for criterion in way.criteria]
    with_lines = [each[0].files for each in by_test if isinstance(each[0], LinePresent)]
    edits: list[Edit] = []
    questions = []
    for requirements in by_test:
        first = requirements[0]
        if isinstance(first, Present) and any(
            files.covers(first.resource.path or "/") for files in with_lines
        ):
            continue  # The file comes with its line.
        try:
            edits += _edits_of(requirements)
        except NeedsPerson as question:
            questions.append(str(question))
    if not questions:
        return Derivation(tuple(edits))
    # What is missing may well come with the package, and the next scan will tell.
    installs = [edit for edit in edits if edit.stage is Stage.INSTALL]
    if installs and all(isinstance(each[0], Present | LinePresent) for each in by_test):
        return Derivation(tuple(installs))
    return _question(" ".join(list(dict.fromkeys(questions))[:_MOST_QUESTIONS]))


def _edits_of(requirements: Sequence[Requirement]) -> list[Edit]:
    """The requirements are those of one test, and so all of one kind."""
    first = requirements[0]
    if isinstance(first, SystemFact):
        fact = first.definition.title or first.definition.id
        raise NeedsPerson(
            f"The rule needs `{fact}` to be {str(first.wanted).lower()}, which no fix can change."
        )
    if undecodable := undecodable_files(first.failing.object):
        raise NeedsPerson(
            f"Rewrite the bytes in {listed(undecodable)} that are not UTF-8, such as a Latin-1 comment. "
            "The scanner cannot search a file that has one."
        )
    if isinstance(first, NoRepeats):
        raise NeedsPerson(f"Decide which entry keeps {listed(list(first.shared))}, which several have.")
    if isinstance(first, ComputedValue):
        raise NeedsPerson(f"See to this by hand: {first.failing.test.comment.rstrip('.')}.")
    if isinstance(first, LineRequirement):
        lines = cast(Sequence[LineRequirement], requirements)
        return [edit for line in lines for edit in of_lines.edits_of_lines(line)]
    resources = cast(Sequence[ResourceRequirement], requirements)
    if first.resource.subject is Subject.FILE:
        return edits_of_files(resources)
    return [edit for resource in resources for edit in edits_of_resource(resource)]
