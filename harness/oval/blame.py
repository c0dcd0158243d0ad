"""Walk a result tree down to the tests that keep a rule from passing.

A false test is not always to blame: it is harmless under an OR that holds, and needed under a negation.
So the walk carries down the result that each node needs, and stops at any node that has it already. Where all
children must change, their ways are joined. Where one is enough, their ways are ranked by `_Cost`.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from itertools import chain, product

from msgspec import Struct
from msgspec.structs import replace

from harness.oval import ssg_conventions
from harness.oval.failing_tests import skipped_matches
from harness.oval.paths import line_of
from harness.oval.tree import FIXED_FACTS, ResultTree, objects_of
from harness.scap.oval import Definition, Node, OvalResult, Test

_MAX_WAYS = 4
"""How many ways are kept at each node. Their number would otherwise double with each choice."""
_MOST_LINES_COMPARED = 25
_UNTESTED = (OvalResult.UNKNOWN, OvalResult.NOT_APPLICABLE)


class Criterion(Struct, frozen=True):
    """A test whose result must change to `want`. With no test, the last of `definitions` is a fixed fact."""

    test: Test | None
    want: bool
    definitions: tuple[Definition, ...] = ()
    """The definitions that lead to it, outermost first."""


Criteria = tuple[Criterion, ...]
"""One way to pass: all of these results must change."""


class _Evasion(IntEnum):
    """What a way does to the rule's subject instead of fixing it."""

    NOTHING = 0
    SWITCHES_OFF = 1
    REMOVES = 2


class _Cost(Struct, frozen=True, order=True):
    """How poor a way is as advice. Earlier fields outweigh later ones."""

    impossible: bool
    """It needs the host to be another system."""
    evasion: _Evasion
    indirect: bool
    """It goes through a guard, or through another rule's check."""
    untestable: bool
    hides_error: bool
    """It has no test that gave an error. Where there is one, that is what to look at."""
    untouched: bool
    """The fix did not aim at it."""
    size: int
    nothing_found: bool
    """It has no existing item to correct, so everything must be created."""

    def is_comparable_to(self, best: "_Cost") -> bool:
        if self.impossible or self.untestable:
            return False
        return (self.evasion, self.indirect) == (best.evasion, best.indirect)


def blame(
    tree: ResultTree, is_touched: Callable[[Test], bool] = lambda _: False, *, include_longer: bool = False
) -> list[Criteria]:
    """Return the best way to make the tree pass, and then others that are as good.

    `is_touched` tells which tests a fix aimed at.
    """
    ways = _WayFinder(tree.root, is_touched, include_longer).ways(tree.root, tree.want)
    return [way for way in ways if way]


def tests_in(criteria: Sequence[Criterion]) -> list[Test]:
    return [criterion.test for criterion in criteria if criterion.test]


def needs_every_child(node: Node, want: bool) -> bool:
    """Return whether every child must be `want`, as for an AND to be true or an OR to be false."""
    return (node.operator == "AND") == want


class _WayFinder:
    def __init__(self, root: Node, is_touched: Callable[[Test], bool], include_longer: bool) -> None:
        self._root = root
        self._is_touched = is_touched
        self._include_longer = include_longer
        self._compared_lines: list[str] = []
        for test in root.tests():
            if test.states:
                self._compared_lines += _first_lines(test)
        # Definitions extend each other freely, so without these a node could be walked countless times.
        self._ways: dict[tuple[Node, bool], list[Criteria]] = {}
        self._facts: dict[Node, bool] = {}

    def ways(self, node: Node, want: bool) -> list[Criteria]:
        """Return at least one way. A node that already has the wanted result gets an empty one."""
        if (node, want) not in self._ways:
            self._ways[node, want] = self._find(node, want)[:_MAX_WAYS]
        return self._ways[node, want]

    def _find(self, node: Node, want: bool) -> list[Criteria]:
        if node.result is OvalResult.of(want):
            return [()]
        if node.negate:
            want = not want
        if node.test:
            return [(Criterion(node.test, want),)]
        if node.definition is None:
            return self._ways_of_children(node, want)
        if self._is_fact(node):
            return [(Criterion(None, want, (node.definition,)),)]
        return [_with_definition(node.definition, way) for way in self._ways_of_children(node, want)]

    def _ways_of_children(self, node: Node, want: bool) -> list[Criteria]:
        # OVAL passes over children that do not apply, unless there are no others.
        children = [child for child in node.children if child.result is not OvalResult.NOT_APPLICABLE]
        if not children:
            children = list(node.children)
        true = [child for child in children if child.result is OvalResult.TRUE]
        if node.operator in ("ONE", "XOR") and true:
            if want:  # One of them may stay.
                return self._all_of(true[1:], want=False)
            return self._all_of(true, want=False)
        if needs_every_child(node, want):
            return self._all_of(children, want)
        return self._any_of(children, want)

    def _all_of(self, children: Sequence[Node], want: bool) -> list[Criteria]:
        """Return the best way for each child joined, and then variants with one child's choice changed."""
        choices = [self.ways(child, want) for child in children]
        best = [ways[0] for ways in choices]
        joined = [_join(best)]
        for index, ways in enumerate(choices):
            for other in ways[1:]:
                if len(joined) == _MAX_WAYS:
                    return joined
                changed = list(best)
                changed[index] = other
                joined.append(_join(changed))
        return joined

    def _any_of(self, children: Sequence[Node], want: bool) -> list[Criteria]:
        ways = []
        for child in children:
            ways += [way for way in self.ways(child, want) if way]
        if not ways:
            return [()]
        costs = {way: self._cost(way) for way in ways}
        best, *others = sorted(ways, key=lambda way: costs[way])
        comparable = [way for way in others if costs[way].is_comparable_to(costs[best])]
        return [best, *(way for way in comparable if self._include_longer or len(way) <= len(best))]

    def _cost(self, way: Criteria) -> _Cost:
        tests = tests_in(way)
        results = {test.result for test in tests}
        return _Cost(
            impossible=any(_is_impossible(criterion) for criterion in way),
            evasion=max(self._evasion(criterion) for criterion in way),
            indirect=any(self._is_indirect(criterion) for criterion in way),
            untestable=any(_is_untestable(test) for test in tests),
            hides_error=OvalResult.ERROR not in results,
            untouched=not any(self._is_touched(test) for test in tests),
            size=len(way),
            nothing_found=not any(test.items for test in tests),
        )

    def _evasion(self, criterion: Criterion) -> _Evasion:
        if self._removes(criterion):
            return _Evasion.REMOVES
        if criterion.test and ssg_conventions.asks_for_disabled_unit(criterion.test, criterion.want):
            return _Evasion.SWITCHES_OFF
        return _Evasion.NOTHING

    def _removes(self, criterion: Criterion) -> bool:
        """Return whether it removes a package, unit, mount or file, or lines that another test checks."""
        test = criterion.test
        if test and ssg_conventions.asks_for_unknown_unit(test, criterion.want):
            return True
        if (
            test is None
            or skipped_matches(test.object)
            or not ssg_conventions.asks_for_no_items(test, criterion.want)
        ):
            return False
        if ssg_conventions.asks_for_absence(test, criterion.want):
            return True
        for removed, compared in product(_first_lines(test), self._compared_lines):
            # Each pattern takes in only as much of a line as it needs.
            if removed.startswith(compared) or compared.startswith(removed):
                return True
        return False

    def _is_indirect(self, criterion: Criterion) -> bool:
        for definition in criterion.definitions:
            if not ssg_conventions.is_helper_of(definition, self._root.definition):
                return True
        return False

    def _is_fact(self, node: Node) -> bool:
        """Return whether the node only asks for the system, the architecture, or a choice of the profile."""
        if node not in self._facts:
            self._facts[node] = self._asks_only_facts(node)
        return self._facts[node]

    def _asks_only_facts(self, node: Node) -> bool:
        if node.test:
            return _is_fixed_fact(node.test)
        if node.definition and node.definition.oval_class == "inventory" and node is not self._root:
            return True
        return bool(node.children) and all(self._is_fact(child) for child in node.children)


def _is_impossible(criterion: Criterion) -> bool:
    return criterion.test is None or _is_fixed_fact(criterion.test)


def _is_fixed_fact(test: Test) -> bool:
    return all(object_.kind in FIXED_FACTS for object_ in objects_of([test]))


def _is_untestable(test: Test) -> bool:
    return test.result in _UNTESTED or test.object.kind == "uname"


def _first_lines(test: Test) -> list[str]:
    """Return the first lines that a test collected, as `path:text`."""
    lines = []
    for item in test.items[:_MOST_LINES_COMPARED]:
        if item.get("text"):
            line = line_of(item)
            lines.append(f"{line.path}:{line.text.strip()}")
    return lines


def _with_definition(definition: Definition, way: Criteria) -> Criteria:
    return tuple(replace(criterion, definitions=(definition, *criterion.definitions)) for criterion in way)


def _join(ways: Sequence[Criteria]) -> Criteria:
    """Concatenate ways, keeping a test that several of them share only once."""
    unique = {}
    for criterion in chain.from_iterable(ways):
        unique[criterion.test or criterion.definitions, criterion.want] = criterion
    return tuple(unique.values())
