"""The OVAL result trees behind a rule's result."""

from collections.abc import Mapping

from msgspec import Struct

from harness.explain.variables import Part, behind
from harness.scap.oval import Node, Object, Test, Variable
from harness.scap.oval_report import OvalReport
from harness.scap.results import Results
from harness.scap.rule_results import CheckRef, RuleResult

FIXED_FACTS = ("family", "uname", "variable")
"""The types of object that read nothing which a fix could change."""


class Check(Struct, frozen=True):
    """A result tree, and the outcome that it needs for the rule to pass."""

    tree: Node
    want: bool


def checks_of(results: Results, rule: RuleResult) -> list[Check]:
    """Empty if the results hold no OVAL evidence for the rule."""
    found = (_check(results, ref, name) for ref in rule.checks for name in _definitions(results, ref))
    return [check for check in found if check]


def tests_of(checks: list[Check]) -> list[Test]:
    return [test for check in checks for test in check.tree.tests()]


def objects_of(tests: list[Test]) -> list[Object]:
    """Every object that has a say in these tests, through sets, filters and variables too."""
    return [part for part in _parts(tests) if isinstance(part, Object)]


def _parts(tests: list[Test]) -> list[Part]:
    return behind(*(test.object for test in tests), *(state for test in tests for state in test.states))


def _definitions(results: Results, ref: CheckRef) -> list[str]:
    """A reference that names no definition stands for all those of its file."""
    report = results.oval.get(ref.href.removeprefix("#"))
    return [ref.name] if ref.name else report.definitions() if report else []


def _check(results: Results, ref: CheckRef, definition: str) -> Check | None:
    exported = {
        variable: results.set_values[value]
        for variable, value in ref.exports.items()
        if value in results.set_values
    }
    trees = [tree for report in _reports(results, ref) for tree in report.trees(definition, exported)]
    if not trees:
        return None
    # The rule-result does not say which evaluation of a definition it took. The values give it away.
    tree = trees[0] if len(trees) == 1 else max(trees, key=lambda tree: _ran_with(tree, exported))
    finds_faults = tree.definition is not None and tree.definition.purpose in ("vulnerability", "patch")
    return Check(tree, want=finds_faults == ref.negate)


def _reports(results: Results, ref: CheckRef) -> list[OvalReport]:
    """The report that the check points to. Other scanners point to the source file, so then any will do."""
    named = results.oval.get(ref.href.removeprefix("#"))
    return [named] if named else list(results.oval.values())


def _ran_with(tree: Node, exported: Mapping[str, str]) -> bool:
    parts = _parts(tree.tests())
    return all(
        exported[part.id] in part.values
        for part in parts
        if isinstance(part, Variable) and part.id in exported
    )
