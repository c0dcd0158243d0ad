"""The OVAL result trees behind a rule's result."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec import Struct

from harness.oval.assumptions import assuming, at_best_after_boot, with_tests
from harness.oval.units_at_boot import foreseen
from harness.oval.variables import objects_behind, variables_behind
from harness.scap.oval import Node, Object, State, Test
from harness.scap.oval_report import OvalReport
from harness.scap.results import Results
from harness.scap.rule_results import CheckRef, RuleResult

FIXED_FACTS = ("family", "uname", "variable")
"""The types of object that read nothing which a fix could change."""
# A definition of these classes is true when something is wrong, and XCCDF then fails the rule.
_TRUE_IS_BAD = ("vulnerability", "patch")


class ResultTree(Struct, frozen=True):
    """The results of one definition, and what its root must be for the rule to pass."""

    root: Node
    want: bool


def recorded_trees_of(results: Results, rule: RuleResult) -> list[ResultTree]:
    """Empty if the results hold no OVAL evidence for the rule."""
    trees = []
    for check in rule.checks:
        for definition in _definitions(results, check):
            if tree := _tree(results, check, definition):
                trees.append(tree)
    return trees


def trees_of(results: Results, rule: RuleResult) -> list[ResultTree]:
    """As recorded, but in a root folder with what the disk tells in place of running state."""
    trees = recorded_trees_of(results, rule)
    if results.units_on_disk is None:
        return trees
    as_at_boot = partial(foreseen, units=results.units_on_disk)
    trees = [ResultTree(with_tests(as_at_boot, tree.root), tree.want) for tree in trees]
    if rule.after_boot is None:
        return trees
    # Or the fix would be blamed for the running state of the machine that scans.
    return [ResultTree(assuming(at_best_after_boot(), tree.root, tree.want), tree.want) for tree in trees]


def tests_of(trees: Sequence[ResultTree]) -> list[Test]:
    tests = []
    for tree in trees:
        tests += tree.root.tests()
    return tests


def objects_of(tests: Sequence[Test]) -> list[Object]:
    """Every object that has a say in these tests, through sets, filters and variables too."""
    return objects_behind(*_objects_and_states(tests))


def _objects_and_states(tests: Sequence[Test]) -> list[Object | State]:
    parts: list[Object | State] = [test.object for test in tests]
    for test in tests:
        parts += test.states
    return parts


def _definitions(results: Results, check: CheckRef) -> list[str]:
    if check.name:
        return [check.name]
    # A reference that names no definition stands for all those of its file.
    if report := _named_report(results, check):
        return report.definitions()
    return []


def _tree(results: Results, check: CheckRef, definition: str) -> ResultTree | None:
    exported = {}
    for variable, value in check.exports.items():
        if value in results.set_values:
            exported[variable] = results.set_values[value]
    roots = []
    for report in _reports(results, check):
        roots += report.trees(definition, exported)
    if not roots:
        return None
    root = _evaluated_with(roots, exported)
    true_is_bad = root.definition is not None and root.definition.purpose in _TRUE_IS_BAD
    return ResultTree(root, want=true_is_bad == check.negate)


def _reports(results: Results, check: CheckRef) -> list[OvalReport]:
    if report := _named_report(results, check):
        return [report]
    # Scanners other than oscap point to the source file and not to a report, so then any will do.
    return list(results.oval.values())


def _named_report(results: Results, check: CheckRef) -> OvalReport | None:
    return results.oval.get(check.href.removeprefix("#"))


def _evaluated_with(roots: Sequence[Node], exported: Mapping[str, str]) -> Node:
    """The rule-result does not say which evaluation of a definition it took. The values give it away."""
    if len(roots) > 1:
        for root in roots:
            if _has_values(root, exported):
                return root
    return roots[0]


def _has_values(root: Node, exported: Mapping[str, str]) -> bool:
    for variable in variables_behind(*_objects_and_states(root.tests())):
        if variable.id in exported and exported[variable.id] not in variable.values:
            return False
    return True
