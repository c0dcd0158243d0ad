"""What is wrong with one test, traced through sets, filters and variables to the items on the host."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from harness.oval import ssg_conventions
from harness.oval.compare import ExpectedStates
from harness.oval.variables import (
    computed_from,
    functions_of,
    queries_of,
    share_a_query,
    sources_of,
    values_of,
)
from harness.scap.oval import Entity, Fields, Object, OvalItem, OvalResult, Test, Variable

# Recomputing a variable for each of its lines is slow, so further lines are checked only on demand.
_CHECKED_AT_ONCE = 200


class Problem(Enum):
    NO_ITEM = auto()
    FORBIDDEN_ITEM = auto()
    WRONG_ITEM = auto()
    TOO_MANY_ITEMS = auto()
    UNTESTED = auto()
    """The scanner gave neither true nor false."""
    UNRECORDED = auto()
    """The results leave out how the test went."""


class FailingTest(Struct, frozen=True, eq=False):
    """A test that has the wrong result, with the items that cause it and what they should be like."""

    problem: Problem
    test: Test
    object: Object
    """Where to look: the test's own object, or the one that feeds it."""
    items: Sequence[OvalItem] = ()
    """The items known to be at fault. `offenders` yields all that are."""
    expected: ExpectedStates = ExpectedStates()
    """What an item must be like, whether the test says so in its states, in filters or through a sibling."""
    variable: Variable | None = None
    """The variable computed from an item, if `expected` applies to that and not to the item itself."""
    lacks_input: bool = False
    """The test is about something else, and needs `object` only to learn where to look or what to expect."""
    unchecked_items: Sequence[OvalItem] = ()
    """Further lines that feed `variable`, which may be at fault too."""
    siblings: Sequence[Test] = ()
    """All the tests of the rule."""
    definition_id: str | None = None
    other_rule: str | None = None
    """The id of the rule whose check this test is part of, if the failing rule only includes that."""
    profile_value: str | None = None
    """The id of the XCCDF Value that decides what is expected."""
    is_tailored: bool = False
    """Whether the site set that Value to none of the content's choices."""
    suggested_values: Sequence[str] = ()
    """The profile's values for the rule, to use in an example where the test accepts any."""

    def offenders(self) -> Iterator[OvalItem]:
        yield from self.items
        for item in self.unchecked_items:
            if not self.accepts(item):
                yield item

    def fields_to_compare(self, item: OvalItem) -> Fields:
        """Return the fields that `expected` applies to."""
        if self.variable:
            return {"value": computed_from(self.variable, item)}
        return item.fields

    def accepts(self, item: OvalItem) -> bool:
        """Return whether the item is certain to pass."""
        fields = self.fields_to_compare(item)
        return all(fields.values()) and self.expected.met_by(fields) is True

    def other_bounds(self) -> ExpectedStates | None:
        """Return the other end of a range, which a sibling tests and which a fix for this end could break."""
        if not self.items:
            return None
        fields = {entity.name for entity in self.expected.unmet_by(self.items[0].fields)}
        for sibling in ssg_conventions.passing_tests_of_same_setting(self.test, self.siblings):
            expected = ExpectedStates.of(sibling)
            bounds = [entity for entity in expected.entities if entity.name in fields and _is_bound(entity)]
            if bounds:
                return expected.restricted_to(bounds)
        return None


def trace(test: Test, want: bool, siblings: Sequence[Test]) -> FailingTest:
    """Return why a test's result is not `want`. `siblings` are all the tests of the rule."""
    failing = _trace_own_object(test, want, siblings)
    # An item that gives an error has also failed each choice that could be compared, and would pass with one.
    has_other_choice = failing.problem is Problem.WRONG_ITEM and failing.expected.offers_choice
    if test.result is OvalResult.ERROR and not has_other_choice:
        failing = _trace_empty_variable(failing)
        if failing.lacks_input:
            return failing
    if test.object.kind == "variable":
        return _trace_variable(failing)
    if failing.problem is Problem.NO_ITEM:
        return _trace_empty_variable(_with_computed_bounds(failing))
    return failing


def skipped_matches(object_: Object) -> int:
    """Return how many of a file's first matches a text object skips."""
    instance = queries_of(object_)[0].entities.get("instance")
    if instance is None or not instance.text.isdecimal():
        return 0
    return max(int(instance.text[:9]) - (instance.operation != "greater than"), 0)


def as_line_test(test: Test, siblings: Sequence[Test]) -> FailingTest | None:
    """Wrap any test so that lines can be tried against it. Return None unless it reads one kind of line."""
    object_, variable = test.object, None
    if object_.kind == "variable" and "var_ref" in object_.entities:
        variable = object_.entities["var_ref"].variable
        sources = sources_of(variable)
        if not sources or "count" in functions_of(variable):
            return None
        object_ = Object(sources[0].id, sources[0].kind, members=tuple(sources))
    if any(query.kind != "textfilecontent54" for query in queries_of(object_)):
        return None
    expected = ExpectedStates.of(test) if test.states else _expected_of_new_item(test, siblings)
    items = [item for member in object_.members for item in member.items] if variable else test.items
    return FailingTest(
        Problem.NO_ITEM, test, object_, items[:_CHECKED_AT_ONCE], expected, variable, siblings=siblings
    )


def _is_bound(entity: Entity) -> bool:
    return entity.operation.startswith(("less than", "greater than"))


def _trace_own_object(test: Test, want: bool, siblings: Sequence[Test]) -> FailingTest:
    """Return the problem in terms of the test's own object."""

    def failing(problem: Problem, items: Sequence[OvalItem], expected: ExpectedStates) -> FailingTest:
        return FailingTest(problem, test, test.object, items, expected, siblings=siblings)

    # A test that must turn false asks for the opposite of all that it says.
    none_may_match = test.check in ("none satisfy", "none exist")
    expected = ExpectedStates.of(test, negated=none_may_match == want)
    none_may_exist = test.existence == "none_exist" or (none_may_match and not test.states)
    forbids_items = none_may_exist == want

    if test.result is OvalResult.UNRECORDED:
        return failing(Problem.UNRECORDED, (), replace(expected, negated=forbids_items or none_may_match))
    if test.result not in (OvalResult.TRUE, OvalResult.FALSE):
        # An item gives an error if, say, a number is expected and it has none. That is the host's fault.
        broken = [item for item in test.items if item.result is OvalResult.ERROR and item.fields]
        if broken:
            return failing(Problem.WRONG_ITEM, broken, expected)
        return failing(Problem.UNTESTED, (), expected)
    if not test.items:
        if not test.states:
            expected = _expected_of_new_item(test, siblings)
        return failing(Problem.NO_ITEM, (), expected)
    # A test that must turn false and has states can do so through them, so its items need not go.
    if forbids_items and (want or not test.states):
        expected = _expected_by_filters(test.object)
        if expected.states:
            return failing(Problem.WRONG_ITEM, test.items, expected)
        if skipped_matches(test.object) == 1:
            return failing(Problem.TOO_MANY_ITEMS, test.items, expected)
        return failing(Problem.FORBIDDEN_ITEM, test.items, expected)
    wrong = [item for item in test.items if item.result is OvalResult.of(expected.negated)]
    if wrong:
        return failing(Problem.WRONG_ITEM, wrong, expected)
    # There are items, and each is right.
    return failing(Problem.TOO_MANY_ITEMS, test.items, expected)


def _expected_of_new_item(test: Test, siblings: Sequence[Test]) -> ExpectedStates:
    """Return what the filters or a sibling ask of an item, for a test that has no states itself."""
    filters = ssg_conventions.value_filters(test.object)
    included = tuple(filter_.state for filter_ in filters if filter_.include)
    if included:
        return ExpectedStates(included)
    if value_test := ssg_conventions.value_test_of(test, siblings):
        return ExpectedStates.of(value_test)
    return ExpectedStates()


def _expected_by_filters(object_: Object) -> ExpectedStates:
    """Return what an item must be like for the filters to drop it."""
    filters = ssg_conventions.value_filters(object_)
    included = tuple(filter_.state for filter_ in filters if filter_.include)
    if included:
        return ExpectedStates(included, negated=True)
    excluded = tuple(filter_.state for filter_ in filters)
    return ExpectedStates(excluded, any_one=True)


def _trace_variable(failing: FailingTest) -> FailingTest:
    """Restate a test of a computed value as a test of the lines that it was computed from.

    A `variable_test` collects nothing from the host. Its items are values that the content computes, such as
    the last digit of a umask, so the results point to no line. To find one, the variable is computed again
    from each source line alone, and compared with the states.
    """
    reference = failing.object.entities.get("var_ref")
    if reference is None:
        return failing
    sources = sources_of(reference.variable)
    if not sources:
        return failing
    first = sources[0]
    members = tuple(source for source in sources if source.kind == first.kind)
    union = Object(first.id, first.kind, members=members)
    if "count" in functions_of(reference.variable):
        return _trace_count(failing, union)
    traced = replace(failing, object=union, variable=reference.variable, items=())

    # An object has no flag where the results leave out what was collected.
    if failing.problem is Problem.UNRECORDED or all(member.flag is None for member in members):
        return replace(traced, problem=Problem.UNRECORDED)
    items: list[OvalItem] = []
    for member in members:
        items += member.items
    if not items:
        return _trace_empty_variable(replace(traced, problem=Problem.NO_ITEM))
    if not first.kind.startswith("textfilecontent") or failing.problem is Problem.TOO_MANY_ITEMS:
        return failing

    rejected = [item for item in items[:_CHECKED_AT_ONCE] if not traced.accepts(item)]
    blamed = replace(traced, items=rejected, unchecked_items=items[_CHECKED_AT_ONCE:])
    if failing.problem in (Problem.WRONG_ITEM, Problem.FORBIDDEN_ITEM):
        if rejected:
            return blamed
        return replace(traced, items=items)  # Each would do alone, so it is down to all of them.
    if rejected:  # The lines are there, but the scanner could not work out the variable from them.
        return replace(blamed, problem=Problem.WRONG_ITEM)
    return failing


def _trace_count(failing: FailingTest, counted: Object) -> FailingTest:
    """Restate a count that must be one as a test for a line.

    In any other count, no single item is at fault.
    """
    is_recorded = all(member.flag in ("complete", "does not exist") for member in counted.members)
    is_constant = not any(sources_of(entity.variable) for entity in failing.expected.entities)
    expected = ExpectedStates.of(failing.test)
    wants_one = expected.met_by({"value": ("1",)}) and not expected.met_by({"value": ("0",)})
    if not (counted.kind == "textfilecontent54" and is_recorded and is_constant and wants_one):
        return failing
    items = [item for member in counted.members for item in member.items]
    expected_line = _expected_of_new_item(replace(failing.test, object=counted), failing.siblings)
    problem = Problem.TOO_MANY_ITEMS if items else Problem.NO_ITEM
    return replace(failing, problem=problem, object=counted, items=items, expected=expected_line)


def _with_computed_bounds(failing: FailingTest) -> FailingTest:
    """Take the expected states from a sibling that splits the missing line and checks its parts."""
    if failing.expected.states:
        return failing
    for sibling in failing.siblings:
        line_test = as_line_test(sibling, ())
        if (
            line_test
            and line_test.variable
            and sibling.states
            and share_a_query(line_test.object, failing.object)
        ):
            return replace(failing, expected=line_test.expected, variable=line_test.variable)
    return failing


def _trace_empty_variable(failing: FailingTest) -> FailingTest:
    """Blame the items that should have filled a variable, if the test found nothing for want of them."""
    for entity in _entities_needing_input(failing):
        if values_of(entity):
            continue
        for source in sources_of(entity.variable):
            # A source that gave an error may well have items, so nothing can be said to be missing.
            if not source.items and source.flag != "error":
                missing = FailingTest(
                    Problem.NO_ITEM, failing.test, source, lacks_input=True, siblings=failing.siblings
                )
                return _trace_empty_variable(missing)  # The source may in turn have lacked a variable.
    return failing


def _entities_needing_input(failing: FailingTest) -> list[Entity]:
    entities: list[Entity] = []
    queries = queries_of(failing.object)
    # If any query of a set had all that it needs, it did look, and the set is not empty for want of values.
    if all(_lacks_a_value(query) for query in queries):
        for query in queries:
            entities += query.entities.values()
    if failing.problem is not Problem.NO_ITEM:  # With no item, the states were never looked at.
        entities += ExpectedStates.of(failing.test).entities
    return entities


def _lacks_a_value(query: Object) -> bool:
    return not all(values_of(entity) for entity in query.entities.values())
