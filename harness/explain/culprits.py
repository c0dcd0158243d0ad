"""Walk a result tree down to the tests that stand between it and a pass."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, product

from msgspec import Struct
from msgspec.structs import replace

from harness.explain.checks import FIXED_FACTS, Check
from harness.explain.goal import line_of
from harness.explain.places import path_of
from harness.explain.remark import MOST_ITEMS
from harness.explain.variables import behind
from harness.scap.oval import Definition, Node, Object, Outcome, Test

_MOST_WAYS = 4
_UNTESTED = (Outcome.UNKNOWN, Outcome.NOT_APPLICABLE)
_REMOVABLE = ("dpkginfo", "rpminfo", "partition", "file")


class Culprit(Struct, frozen=True):
    """A test that has to turn to `want`. With no test, the last definition of `trail` is a fixed fact."""

    test: Test | None
    want: bool
    trail: tuple[Definition, ...] = ()
    """The definitions that lead to it, outermost first."""


Way = tuple[Culprit, ...]
"""Culprits that, all mended, give a pass."""


class _Distance(Struct, frozen=True, order=True):
    """How poor a way is as advice. Earlier fields outweigh later ones."""

    impossible: bool
    evasive: bool
    borrowed: bool
    untestable: bool
    hides_error: bool
    untouched: bool
    culprits: int
    nothing_found: bool


def ways_to_pass(check: Check, touched: Callable[[Test], bool]) -> list[Way]:
    """The nearest way, then others that are as good. `touched` tells the tests that a fix aimed at."""
    walk = _Walk(check.tree, touched)
    return [way for way in walk.ways(check.tree, check.want) if way]


def asks_for_absence(test: Test, want: bool) -> bool:
    """Whether the test turns to `want` exactly when a package, mount or file is gone."""
    return test.object.kind in _REMOVABLE and _wants_none(test, want)


def _wants_none(test: Test, want: bool) -> bool:
    return not test.states and not test.object.filters and (test.existence == "none_exist") == want


def _lines(test: Test) -> list[str]:
    """The first lines that a test collected, each led by its file."""
    return [
        f"{path_of(item)}:{line_of(item).strip()}" for item in test.items[:MOST_ITEMS] if item.get("text")
    ]


class _Walk:
    def __init__(self, root: Node, touched: Callable[[Test], bool]) -> None:
        self._own_name = _name(root.definition) if root.definition else ""
        self._root = root
        self._touched = touched
        self._judged = [line for test in root.tests() if test.states for line in _lines(test)]
        self._ways: dict[tuple[Node, bool], list[Way]] = {}
        self._facts: dict[Node, bool] = {}

    def ways(self, node: Node, want: bool) -> list[Way]:
        if (node, want) not in self._ways:
            self._ways[node, want] = self._find(node, want)[:_MOST_WAYS]
        return self._ways[node, want]

    def _find(self, node: Node, want: bool) -> list[Way]:
        if node.outcome is Outcome.of(want):
            return [()]
        want ^= node.negate
        if node.test:
            return [(Culprit(node.test, want),)]
        if node.definition is None:
            return self._of_criteria(node, want)
        if self._is_fact(node):
            return [(Culprit(None, want, (node.definition,)),)]
        return [
            tuple(replace(culprit, trail=(node.definition, *culprit.trail)) for culprit in way)
            for way in self._of_criteria(node, want)
        ]

    def _of_criteria(self, node: Node, want: bool) -> list[Way]:
        # OVAL passes over children that do not apply, unless there are no others.
        children = [child for child in node.children if child.outcome is not Outcome.NOT_APPLICABLE]
        children = children or list(node.children)
        true = [child for child in children if child.outcome is Outcome.TRUE]
        if node.operator in ("ONE", "XOR") and true:
            return self._all_of(true[1:] if want else true, False)
        if (node.operator == "AND") == want:
            return self._all_of(children, want)
        return self._any_of(children, want)

    def _all_of(self, children: Sequence[Node], want: bool) -> list[Way]:
        """The best way for each child, then the same with one child's choice changed."""
        choices = [self.ways(child, want) for child in children]
        best = [ways[0] for ways in choices]
        swaps = [(index, way) for index, ways in enumerate(choices) for way in ways[1:]][:_MOST_WAYS]
        return [_joined(best), *(_joined([*best[:index], way, *best[index + 1 :]]) for index, way in swaps)]

    def _any_of(self, children: Sequence[Node], want: bool) -> list[Way]:
        ways = sorted(
            (way for child in children for way in self.ways(child, want) if way), key=self._distance
        )
        if not ways:
            return [()]
        best = self._distance(ways[0])
        return [ways[0], *(way for way in ways[1:] if _as_good(self._distance(way), best))]

    def _distance(self, way: Way) -> _Distance:
        tests = [culprit.test for culprit in way if culprit.test]
        return _Distance(
            impossible=len(tests) < len(way) or any(map(_is_fixed_fact, tests)),
            evasive=any(item.test and self._evades(item.test, item.want) for item in way),
            # Content names the helpers of a definition after it. Any other one is a guard, or another rule.
            borrowed=any(self._own_name not in _name(step) for item in way for step in item.trail),
            untestable=any(test.outcome in _UNTESTED or test.object.kind == "uname" for test in tests),
            hides_error=not any(test.outcome is Outcome.ERROR for test in tests),
            untouched=not any(map(self._touched, tests)),
            culprits=len(way),
            nothing_found=not any(test.items for test in tests),
        )

    def _evades(self, test: Test, want: bool) -> bool:
        """Whether it removes what the rule is about: a thing, or lines whose values another test judges."""
        doomed = _lines(test) if _wants_none(test, want) else []
        # Each pattern takes in as much of a line as it needs.
        judged = any(a.startswith(b) or b.startswith(a) for a, b in product(doomed, self._judged))
        return judged or asks_for_absence(test, want)

    def _is_fact(self, node: Node) -> bool:
        """Whether it only asks what the host is: its system, its architecture, or a choice of the profile."""
        if node not in self._facts:
            inventory = node.definition and node.definition.purpose == "inventory" and node is not self._root
            below = bool(node.children) and all(map(self._is_fact, node.children))
            self._facts[node] = _is_fixed_fact(node.test) if node.test else bool(inventory or below)
        return self._facts[node]


def _is_fixed_fact(test: Test) -> bool:
    parts = behind(test.object, *test.states)
    return all(part.kind in FIXED_FACTS for part in parts if isinstance(part, Object))


def _as_good(other: _Distance, best: _Distance) -> bool:
    """Whether another way is worth a mention next to the best."""
    same_kind = (other.evasive, other.borrowed) == (best.evasive, best.borrowed)
    open_ = not (other.impossible or other.untestable)
    return open_ and same_kind and other.culprits <= best.culprits


def _joined(ways: Iterable[Way]) -> Way:
    unique = {(item.test or item.trail, item.want): item for item in chain.from_iterable(ways)}
    return tuple(unique.values())


def _name(definition: Definition) -> str:
    """The middle of an id such as `oval:name:def:1`."""
    return definition.id.removeprefix("oval:").partition(":")[0]
