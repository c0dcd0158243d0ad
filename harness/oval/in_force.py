"""Judge a rule by what programs have in force, in place of what their files say.

Only the rule's own tests know what it wants. So each test is run on a line that spells out the value in
force, as if its files held nothing else, and the rule's tree is evaluated again. Where the line stands, how
it is spelt and what overrides it then no longer matter.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from harness.core.effective import Effective, InForce
from harness.oval import ssg_conventions
from harness.oval.assumptions import Assumption, assume_best_after_boot, with_assumption
from harness.oval.compare import ExpectedStates, passes_filters, with_items
from harness.oval.failing_tests import as_line_test
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import Files, globs_in, line_of
from harness.oval.readings import AskProgram, ProgramAnswer, Reading, SettingQuery
from harness.oval.resources import type_of
from harness.oval.samples import PLACEHOLDER, samples
from harness.oval.tree import ResultTree, tests_of
from harness.oval.variables import queries_of, values_of
from harness.scap.oval import Definition, Fields, Node, Object, OvalResult, Test

_MOST_SAMPLES = 40
_BOUNDS = {
    "greater than": "more than",
    "greater than or equal": "at least",
    "less than": "less than",
    "less than or equal": "at most",
}


class _RuleTest(Struct, frozen=True):
    test: Test
    want: bool
    is_own: bool
    """Whether it is the rule's own, and not that of another rule which this one includes."""


class _ProbedTest(Struct, frozen=True):
    rule_test: _RuleTest
    answer: ProgramAnswer
    forbids: bool
    """Whether the test is satisfied when the setting is absent."""
    failing_reading: Reading | None
    """The first reading that does not satisfy the test."""

    @property
    def setting(self) -> tuple[str, str]:
        return self.answer.program, self.answer.setting.lower()


def judge(trees: Sequence[ResultTree], ask: AskProgram, *, boots: bool) -> Effective:
    siblings = tests_of(trees)
    rule_tests: list[_RuleTest] = []
    for tree in trees:
        rule_tests += _tests_in(tree.root, tree.want, tree.root.definition, is_own=True)
    wants = {(rule_test.test, rule_test.want) for rule_test in rule_tests}
    probed = []
    for rule_test in rule_tests:
        is_condition = (rule_test.test, not rule_test.want) in wants  # It only picks which other tests count.
        if not is_condition and (found := _probe(rule_test, siblings, ask)):
            probed.append(found)
    probed = _without_placement(probed)

    def passes(satisfied: dict[Test, bool]) -> bool:
        others: Assumption = (lambda _: None) if boots else assume_best_after_boot()
        for tree in trees:
            root = with_assumption(lambda test: satisfied.get(test, others(test)), tree.root, tree.want)
            if root.result is not OvalResult.of(tree.want):
                return False
        return True

    tests = [each.rule_test.test for each in probed]
    bad = [each for each in probed if each.failing_reading]
    if not probed or passes(dict.fromkeys(tests, False)):  # As when the program's package is absent.
        return Effective(InForce.UNKNOWN)
    if passes({**dict.fromkeys(tests, True), **{each.rule_test.test: False for each in bad}}):
        settings = {each.setting for each in bad}
        good = [each for each in probed if each.setting not in settings]
        return _reported(InForce.MET, good or [each for each in probed if not each.failing_reading])
    # Otherwise tests that no program answered may be what fails.
    all_are_bad = {each.setting for each in bad} == {each.setting for each in probed}
    if bad and (all_are_bad or passes(dict.fromkeys(tests, True))):
        return _reported(InForce.UNMET, bad)
    return Effective(InForce.UNKNOWN)


def _tests_in(node: Node, want: bool, owner: Definition | None, *, is_own: bool) -> Iterator[_RuleTest]:
    want = want != node.negate
    if node.definition:
        is_own = is_own and ssg_conventions.is_helper_of(node.definition, owner)
    if node.test:
        yield _RuleTest(node.test, want, is_own)
    for child in node.children:
        yield from _tests_in(child, want, owner, is_own=is_own)


def _probe(rule_test: _RuleTest, siblings: Sequence[Test], ask: AskProgram) -> _ProbedTest | None:
    test = rule_test.test
    of_lines = as_line_test(test, siblings)
    matcher = LineMatcher(of_lines) if of_lines else None
    if matcher and not matcher.usable:
        return None
    if matcher:
        answer = ask(SettingQuery("text", matcher.files, _line_for(matcher), accepts=matcher.accepts))
    else:
        answer = ask(SettingQuery(test.object.kind, Files.of(test.object), names=_names(test), test=test))
    if answer is None:
        return None

    wanted = OvalResult.of(rule_test.want)
    forbids = with_items(test, []).result is wanted and not test.states
    for reading in answer.readings:
        results = _results_with(reading, test, matcher)
        if OvalResult.UNKNOWN in results:
            return None
        # One meaning has several spellings. Any will do for what is wanted, and none for what is forbidden.
        satisfied = results == {wanted} if forbids else wanted in results
        if not satisfied:
            return _ProbedTest(rule_test, answer, forbids, failing_reading=reading)
    return _ProbedTest(rule_test, answer, forbids, failing_reading=None)


def _names(test: Test) -> tuple[str, ...]:
    """Return the names of what a test is about. For a target's dependencies, those are the wanted units."""
    entities = [queries_of(test.object)[0].entities.get(type_of(test.object).name_field)]
    if ssg_conventions.asks_for_enabled_unit(test.object):
        entities = [*ExpectedStates.of(test).entities]
    return tuple(name for entity in entities for name in globs_in(entity))


def _line_for(matcher: LineMatcher) -> str:
    """Return a line that shows which setting the test reads, preferably an accepted one from the host."""
    for item in matcher.failing.items:
        if matcher.accepts(line_of(item).text):
            return line_of(item).text
    if example := matcher.example():
        return example.text
    for sample in islice(samples(matcher.pattern), _MOST_SAMPLES):
        if matcher.matches(sample.text):
            return sample.text
    return ""


def _results_with(reading: Reading, test: Test, matcher: LineMatcher | None) -> set[OvalResult]:
    if matcher is None:
        found = [fields for fields in reading.items or () if _is_collected(test.object, fields)]
        return {with_items(test, found).result}
    failing = matcher.failing
    results = set()
    for item in filter(None, map(matcher.read, reading.lines)):
        is_collected = _is_collected(failing.object, item.fields)
        results.add(with_items(test, [failing.fields_to_compare(item)] if is_collected else []).result)
    if results:
        return results
    if failing.variable:  # The scanner could not work it out, and that is never a pass.
        return {OvalResult.ERROR}
    return {with_items(test, []).result}


def _is_collected(object_: Object, fields: Fields) -> bool:
    return all(passes_filters(each, fields) for each in {object_, *queries_of(object_)})


def _without_placement(probed: Sequence[_ProbedTest]) -> list[_ProbedTest]:
    """Excuse a test that forbids a setting whose value another test accepts. It only dictates the file."""
    wanting = [each for each in probed if not each.forbids]
    by_value = {each.setting for each in wanting if each.rule_test.test.states}
    right = set()
    for each in wanting:
        if not each.failing_reading and (each.rule_test.test.states or each.setting not in by_value):
            right.add(each.setting)
    return [
        replace(each, failing_reading=None) if each.forbids and each.setting in right else each
        for each in probed
    ]


def _reported(status: InForce, candidates: Sequence[_ProbedTest]) -> Effective:
    def rank(each: _ProbedTest) -> tuple[bool, ...]:
        test = each.rule_test.test
        scanner_agrees = test.result is OvalResult.of(each.rule_test.want)
        return each.rule_test.is_own, not each.forbids, bool(test.states), scanner_agrees

    chosen = max(candidates, key=rank)
    answer = chosen.answer
    reading = chosen.failing_reading or answer.readings[0]
    return Effective(
        status,
        program=answer.program,
        setting=answer.setting,
        wanted=_wanted(chosen),
        value=reading.value,
        source=reading.source,
        when=reading.when if status is InForce.UNMET else None,
        is_exception=status is InForce.UNMET and reading.is_exception,
        command=answer.command,
        output=answer.output,
    )


def _wanted(probed: _ProbedTest) -> str | None:
    bounds = []
    for state in probed.rule_test.test.states:
        for entity in state.entities:
            if entity.operation in _BOUNDS and entity.name != "instance" and values_of(entity):
                bounds.append(f"{_BOUNDS[entity.operation]} {values_of(entity)[0]}")
    if probed.forbids and probed.answer.wanted:
        return f"anything but {probed.answer.wanted}"
    if PLACEHOLDER in (probed.answer.wanted or ""):
        return "it set"
    return " and ".join(bounds) or probed.answer.wanted
