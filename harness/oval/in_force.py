"""Judge a rule by what programs have in force, in place of what their files say.

Only the rule's own tests know what it wants. So each is put a line that spells out the value in force, as if
that were all that its files held, and the rule's tree is worked out anew. Where the line stands, how it is
spelt and what overrides it then no longer matter.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from harness.core.effective import Effective, InForce
from harness.oval import ssg_conventions
from harness.oval.assumptions import Assumption, assuming, at_best_after_boot
from harness.oval.compare import ExpectedStates, passes_filters, result_with
from harness.oval.failing_tests import as_test_of_lines
from harness.oval.items import line_of
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import Files, globs_in
from harness.oval.patterns.samples import STAND_IN, samples
from harness.oval.readings import AskProgram, ProgramAnswer, Reading, SettingQuery
from harness.oval.resources import type_of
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


class _Placed(Struct, frozen=True):
    test: Test
    want: bool
    is_own: bool
    """It is the rule's, and not that of another rule which this one includes."""


class _Probed(Struct, frozen=True):
    placed: _Placed
    answer: ProgramAnswer
    forbids: bool
    """The test goes well if there is no such setting."""
    against: Reading | None
    """The first reading with which it goes badly."""

    @property
    def setting(self) -> tuple[str, str]:
        return self.answer.program, self.answer.setting.lower()


def judge(trees: Sequence[ResultTree], ask: AskProgram, *, boots: bool) -> Effective:
    siblings = tests_of(trees)
    all_placed: list[_Placed] = []
    for tree in trees:
        all_placed += _placed(tree.root, tree.want, tree.root.definition, is_own=True)
    wants = {(placed.test, placed.want) for placed in all_placed}
    probed = []
    for placed in all_placed:
        is_a_fork = (placed.test, not placed.want) in wants  # It only picks which other tests count.
        if not is_a_fork and (found := _probe(placed, siblings, ask)):
            probed.append(found)
    probed = _without_placement(probed)

    def passes(goes_well: dict[Test, bool]) -> bool:
        others: Assumption = (lambda _: None) if boots else at_best_after_boot()
        for tree in trees:
            root = assuming(lambda test: goes_well.get(test, others(test)), tree.root, tree.want)
            if root.result is not OvalResult.of(tree.want):
                return False
        return True

    tests = [each.placed.test for each in probed]
    bad = [each for each in probed if each.against]
    if not probed or passes(dict.fromkeys(tests, False)):  # As when the program's package is absent.
        return Effective(InForce.UNKNOWN)
    if passes({**dict.fromkeys(tests, True), **{each.placed.test: False for each in bad}}):
        settings = {each.setting for each in bad}
        good = [each for each in probed if each.setting not in settings]
        return _reported(InForce.MET, good or [each for each in probed if not each.against])
    # Otherwise tests that no program answered may be what fails.
    all_are_bad = {each.setting for each in bad} == {each.setting for each in probed}
    if bad and (all_are_bad or passes(dict.fromkeys(tests, True))):
        return _reported(InForce.UNMET, bad)
    return Effective(InForce.UNKNOWN)


def _placed(node: Node, want: bool, owner: Definition | None, *, is_own: bool) -> Iterator[_Placed]:
    want = want != node.negate
    if node.definition:
        is_own = is_own and ssg_conventions.is_helper_of(node.definition, owner)
    if node.test:
        yield _Placed(node.test, want, is_own)
    for child in node.children:
        yield from _placed(child, want, owner, is_own=is_own)


def _probe(placed: _Placed, siblings: Sequence[Test], ask: AskProgram) -> _Probed | None:
    test = placed.test
    of_lines = as_test_of_lines(test, siblings)
    matcher = LineMatcher(of_lines) if of_lines else None
    if matcher and not matcher.usable:
        return None
    if matcher:
        answer = ask(SettingQuery("text", matcher.files, _line_for(matcher), accepts=matcher.accepts))
    else:
        answer = ask(SettingQuery(test.object.kind, Files.of(test.object), names=_names(test), test=test))
    if answer is None:
        return None

    wanted = OvalResult.of(placed.want)
    forbids = result_with(test, []).result is wanted and not test.states
    for reading in answer.readings:
        results = _results_with(reading, test, matcher)
        if OvalResult.UNKNOWN in results:
            return None
        # One meaning has several spellings. Any will do for what is wanted, and none for what is forbidden.
        goes_well = results == {wanted} if forbids else wanted in results
        if not goes_well:
            return _Probed(placed, answer, forbids, against=reading)
    return _Probed(placed, answer, forbids, against=None)


def _names(test: Test) -> tuple[str, ...]:
    """A test of a target's dependencies is about the units that it looks for there."""
    entities = [queries_of(test.object)[0].entities.get(type_of(test.object).name_field)]
    if ssg_conventions.asks_for_enabled_unit(test.object):
        entities = [*ExpectedStates.of(test).entities]
    return tuple(name for entity in entities for name in globs_in(entity))


def _line_for(matcher: LineMatcher) -> str:
    """One that the test accepts, at best of those on the host. Else any that tells which setting it reads."""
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
        return {result_with(test, found).result}
    failing = matcher.failing
    results = set()
    for item in filter(None, map(matcher.read, reading.lines)):
        is_collected = _is_collected(failing.object, item.fields)
        results.add(result_with(test, [failing.compared(item)] if is_collected else []).result)
    if results:
        return results
    if failing.variable:  # The scanner could not work it out, and that is never a pass.
        return {OvalResult.ERROR}
    return {result_with(test, []).result}


def _is_collected(object_: Object, fields: Fields) -> bool:
    return all(passes_filters(each, fields) for each in {object_, *queries_of(object_)})


def _without_placement(probed: Sequence[_Probed]) -> list[_Probed]:
    """To forbid a setting that has the value which another test wants only says where it is to stand."""
    wanting = [each for each in probed if not each.forbids]
    by_value = {each.setting for each in wanting if each.placed.test.states}
    right = set()
    for each in wanting:
        if not each.against and (each.placed.test.states or each.setting not in by_value):
            right.add(each.setting)
    return [
        replace(each, against=None) if each.forbids and each.setting in right else each for each in probed
    ]


def _reported(status: InForce, candidates: Sequence[_Probed]) -> Effective:
    def rank(each: _Probed) -> tuple[bool, ...]:
        test = each.placed.test
        scanner_agrees = test.result is OvalResult.of(each.placed.want)
        return each.placed.is_own, not each.forbids, bool(test.states), scanner_agrees

    chosen = max(candidates, key=rank)
    answer = chosen.answer
    reading = chosen.against or answer.readings[0]
    return Effective(
        status,
        program=answer.program,
        setting=answer.setting,
        wanted=_wanted(chosen),
        value=reading.value,
        source=reading.source,
        when=reading.when if status is InForce.UNMET else None,
        command=answer.command,
        output=answer.output,
    )


def _wanted(probed: _Probed) -> str | None:
    bounds = []
    for state in probed.placed.test.states:
        for entity in state.entities:
            if entity.operation in _BOUNDS and entity.name != "instance" and values_of(entity):
                bounds.append(f"{_BOUNDS[entity.operation]} {values_of(entity)[0]}")
    if probed.forbids and probed.answer.wanted:
        return f"anything but {probed.answer.wanted}"
    if STAND_IN in (probed.answer.wanted or ""):
        return "it set"
    return " and ".join(bounds) or probed.answer.wanted
