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

# Behind a variable each line is judged anew, which is slow. Those after these wait until they are needed.
_JUDGED_AT_ONCE = 200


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
    problem: Problem
    test: Test
    object: Object
    """Where to look: the test's own object, or the one that feeds it."""
    items: Sequence[OvalItem] = ()
    """Those known to be to blame. `offenders` gives all that are."""
    expected: ExpectedStates = ExpectedStates()
    """What an item must be like, whether the test says so in its states, in filters or through a sibling."""
    variable: Variable | None = None
    """What is worked out from an item, if `expected` is about that and not about the item itself."""
    starved: bool = False
    """The test is about something else, and needs `object` only to learn where to look or what to expect."""
    unjudged: Sequence[OvalItem] = ()
    """Further lines behind `variable`, which may be to blame too."""
    siblings: Sequence[Test] = ()
    """All the tests of the rule."""
    definition_id: str | None = None
    other_rule: str | None = None
    """The id of the rule whose check this test is part of, if the failing rule only includes that."""
    profile_value: str | None = None
    """The id of the XCCDF Value that decides what is expected."""
    is_tailored: bool = False
    """That Value is the site's own, and none of the content's choices."""
    hints: Sequence[str] = ()
    """The profile's values for the rule, for where the test would take any."""

    def offenders(self) -> Iterator[OvalItem]:
        yield from self.items
        for item in self.unjudged:
            if not self.accepts(item):
                yield item

    def compared(self, item: OvalItem) -> Fields:
        """What `expected` is held against."""
        if self.variable:
            return {"value": computed_from(self.variable, item)}
        return item.fields

    def accepts(self, item: OvalItem) -> bool:
        """Whether the item is sure to pass."""
        fields = self.compared(item)
        return all(fields.values()) and self.expected.met_by(fields) is True

    def other_bounds(self) -> ExpectedStates | None:
        """The other end of a range, which a sibling tests. Mending this end alone could break that one."""
        if not self.items:
            return None
        fields = {entity.name for entity in self.expected.unmet_by(self.items[0].fields)}
        for sibling in ssg_conventions.passing_tests_of_same_setting(self.test, self.siblings):
            expected = ExpectedStates.of(sibling)
            bounds = [entity for entity in expected.entities if entity.name in fields and _is_bound(entity)]
            if bounds:
                return expected.only(bounds)
        return None


def _is_bound(entity: Entity) -> bool:
    return entity.operation.startswith(("less than", "greater than"))


def trace(test: Test, want: bool, siblings: Sequence[Test]) -> FailingTest:
    """Why a test is not `want`. `siblings` are all the tests of the rule."""
    failing = _as_recorded(test, want, siblings)
    # An item that gives an error has also failed each choice that could be compared, and would pass with one.
    has_other_choice = failing.problem is Problem.WRONG_ITEM and failing.expected.offers_choice
    if test.result is OvalResult.ERROR and not has_other_choice:
        failing = _through_empty_variable(failing)
        if failing.starved:
            return failing
    if test.object.kind == "variable":
        return _through_variable(failing)
    if failing.problem is Problem.NO_ITEM:
        return _through_empty_variable(_with_computed_bounds(failing))
    return failing


def skipped_matches(object_: Object) -> int:
    """How many of a file's first matches a text object passes over."""
    instance = queries_of(object_)[0].entities.get("instance")
    if instance is None or not instance.text.isdecimal():
        return 0
    return max(int(instance.text[:9]) - (instance.operation != "greater than"), 0)


def as_test_of_lines(test: Test, siblings: Sequence[Test]) -> FailingTest | None:
    """To try lines against any test, whatever its result. None unless it reads one kind of line."""
    object_, variable = test.object, None
    if object_.kind == "variable" and "var_ref" in object_.entities:
        variable = object_.entities["var_ref"].variable
        sources = sources_of(variable)
        if not sources or "count" in functions_of(variable):
            return None
        object_ = Object(sources[0].id, sources[0].kind, members=tuple(sources))
    if any(query.kind != "textfilecontent54" for query in queries_of(object_)):
        return None
    expected = ExpectedStates.of(test) if test.states else _expected_of_missing_item(test, siblings)
    items = [item for member in object_.members for item in member.items] if variable else test.items
    return FailingTest(
        Problem.NO_ITEM, test, object_, items[:_JUDGED_AT_ONCE], expected, variable, siblings=siblings
    )


def _as_recorded(test: Test, want: bool, siblings: Sequence[Test]) -> FailingTest:
    """The problem in terms of the test's own object."""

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
            expected = _expected_of_missing_item(test, siblings)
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


def _expected_of_missing_item(test: Test, siblings: Sequence[Test]) -> ExpectedStates:
    """A test with no states may still need more than any item: one that its filters or a sibling accept."""
    filters = ssg_conventions.judging_filters(test.object)
    included = tuple(filter_.state for filter_ in filters if filter_.include)
    if included:
        return ExpectedStates(included)
    if value_test := ssg_conventions.value_test_of(test, siblings):
        return ExpectedStates.of(value_test)
    return ExpectedStates()


def _expected_by_filters(object_: Object) -> ExpectedStates:
    """What an item must be like so as not to be collected."""
    filters = ssg_conventions.judging_filters(object_)
    included = tuple(filter_.state for filter_ in filters if filter_.include)
    if included:
        return ExpectedStates(included, negated=True)
    excluded = tuple(filter_.state for filter_ in filters)
    return ExpectedStates(excluded, any_one=True)


# A `variable_test` collects nothing from the host. It judges a value that the content works out, such as
# the last digit of a umask, and its items are those values. So the results blame no line. To find one,
# the variable is computed again from each of its source lines alone, and that is held against the states.


def _through_variable(failing: FailingTest) -> FailingTest:
    """Restate a test of a computed value as one of the lines that it was computed from."""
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
        return _through_count(failing, union)
    traced = replace(failing, object=union, variable=reference.variable, items=())

    # An object has no flag where the results leave out what was collected.
    if failing.problem is Problem.UNRECORDED or all(member.flag is None for member in members):
        return replace(traced, problem=Problem.UNRECORDED)
    items: list[OvalItem] = []
    for member in members:
        items += member.items
    if not items:
        return _through_empty_variable(replace(traced, problem=Problem.NO_ITEM))
    if not first.kind.startswith("textfilecontent") or failing.problem is Problem.TOO_MANY_ITEMS:
        return failing

    rejected = [item for item in items[:_JUDGED_AT_ONCE] if not traced.accepts(item)]
    blamed = replace(traced, items=rejected, unjudged=items[_JUDGED_AT_ONCE:])
    if failing.problem in (Problem.WRONG_ITEM, Problem.FORBIDDEN_ITEM):
        if rejected:
            return blamed
        return replace(traced, items=items)  # Each would do alone, so it is down to all of them.
    if rejected:  # The lines are there, but the scanner could not work out the variable from them.
        return replace(blamed, problem=Problem.WRONG_ITEM)
    return failing


def _through_count(failing: FailingTest, counted: Object) -> FailingTest:
    """To count to one is to ask for a line. Of any other count, no one item is to blame."""
    is_recorded = all(member.flag in ("complete", "does not exist") for member in counted.members)
    is_constant = not any(sources_of(entity.variable) for entity in failing.expected.entities)
    expected = ExpectedStates.of(failing.test)
    wants_one = expected.met_by({"value": ("1",)}) and not expected.met_by({"value": ("0",)})
    if not (counted.kind == "textfilecontent54" and is_recorded and is_constant and wants_one):
        return failing
    items = [item for member in counted.members for item in member.items]
    of_line = _expected_of_missing_item(replace(failing.test, object=counted), failing.siblings)
    problem = Problem.TOO_MANY_ITEMS if items else Problem.NO_ITEM
    return replace(failing, problem=problem, object=counted, items=items, expected=of_line)


def _with_computed_bounds(failing: FailingTest) -> FailingTest:
    """A sibling may take the missing line apart, and judge the pieces."""
    if failing.expected.states:
        return failing
    for sibling in failing.siblings:
        judging = as_test_of_lines(sibling, ())
        if judging and judging.variable and sibling.states and share_a_query(judging.object, failing.object):
            return replace(failing, expected=judging.expected, variable=judging.variable)
    return failing


def _through_empty_variable(failing: FailingTest) -> FailingTest:
    """Blame the items that should have filled a variable, if the test found nothing for want of them."""
    for entity in _entities_that_may_starve(failing):
        if values_of(entity):
            continue
        for source in sources_of(entity.variable):
            # A source that gave an error may well have items, so nothing can be said to be missing.
            if not source.items and source.flag != "error":
                starved = FailingTest(
                    Problem.NO_ITEM, failing.test, source, starved=True, siblings=failing.siblings
                )
                return _through_empty_variable(starved)  # The source may in turn have lacked a variable.
    return failing


def _entities_that_may_starve(failing: FailingTest) -> list[Entity]:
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
