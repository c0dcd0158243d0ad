"""The OVAL result trees behind a rule's result, and a digest of what the scanner saw in them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec import Struct

from harness.oval.assumptions import assume_best_after_boot, predict_at_boot, with_assumption, with_tests
from harness.oval.variables import referenced_objects, referenced_variables
from harness.scap.oval import Node, Object, OvalItem, State, Test
from harness.scap.oval_report import OvalReport
from harness.scap.results import Results
from harness.scap.rule_results import CheckRef, RuleResult

FIXED_FACTS = ("family", "uname", "variable")
"""The types of object that read nothing which a fix could change."""
# A definition of these classes is true when something is wrong, and XCCDF then fails the rule.
_TRUE_IS_BAD = ("vulnerability", "patch")

_DIGEST_VERSION = "scan1"
_DIGEST_LENGTH = 16
# These differ from scan to scan on a host that nobody changed.
_TIMES = {"a_time", "c_time", "m_time", "chg_lst", "last_login", "start_time", "exec_time"}
_PROCESS_IDS = {"pid", "ppid", "session_id"}
_SIZES = {"size", "space_used", "space_left", "space_left_for_unprivileged_users"}
_VOLATILE = _TIMES | _PROCESS_IDS | _SIZES
_UNORDERED = ("dependency", "mount_options")


class ResultTree(Struct, frozen=True):
    """The results of one definition, and what its root must be for the rule to pass."""

    root: Node
    want: bool


def trees_of(results: Results, rule: RuleResult) -> list[ResultTree]:
    """Return the rule's trees. For a root folder, what the disk predicts replaces running state."""
    trees = recorded_trees_of(results, rule)
    if results.units_on_disk is None:
        return trees
    at_boot = partial(predict_at_boot, units=results.units_on_disk)
    trees = [ResultTree(with_tests(at_boot, tree.root), tree.want) for tree in trees]
    if rule.after_boot is None:
        return trees
    # Or the fix would be blamed for the running state of the machine that scans.
    return [
        ResultTree(with_assumption(assume_best_after_boot(), tree.root, tree.want), tree.want)
        for tree in trees
    ]


def recorded_trees_of(results: Results, rule: RuleResult) -> list[ResultTree]:
    """Return the rule's trees as the scanner recorded them, or none if the results have no OVAL evidence."""
    trees = []
    for check in rule.checks:
        for definition in _definitions(results, check):
            if tree := _tree(results, check, definition):
                trees.append(tree)
    return trees


def tests_of(trees: Sequence[ResultTree]) -> list[Test]:
    tests = []
    for tree in trees:
        tests += tree.root.tests()
    return tests


def objects_of(tests: Sequence[Test]) -> list[Object]:
    """Return every object that these tests depend on, also through sets, filters and variables."""
    return referenced_objects(*_objects_and_states(tests))


def digest_of(tests: Sequence[Test]) -> str | None:
    """Return a digest of the tests' items that is the same for two scans of an unchanged host.

    It is stored, so it starts with a version. There is none if the tests have no recorded items.
    """
    items = set()
    for test in tests:
        for item in test.items:
            if item.fields:
                items.add(_canonical(item))
    if not items:
        return None
    digest = hashlib.sha256("\n".join(sorted(items)).encode()).hexdigest()
    return f"{_DIGEST_VERSION}:{digest[:_DIGEST_LENGTH]}"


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
    root = _pick_evaluation(roots, exported)
    true_is_bad = root.definition is not None and root.definition.oval_class in _TRUE_IS_BAD
    return ResultTree(root, want=true_is_bad == check.negate)


def _reports(results: Results, check: CheckRef) -> list[OvalReport]:
    if report := _named_report(results, check):
        return [report]
    # Scanners other than oscap point to the source file and not to a report, so then any will do.
    return list(results.oval.values())


def _named_report(results: Results, check: CheckRef) -> OvalReport | None:
    return results.oval.get(check.href.removeprefix("#"))


def _pick_evaluation(roots: Sequence[Node], exported: Mapping[str, str]) -> Node:
    """Return the evaluation of a definition that used these values. The rule-result does not name it."""
    if len(roots) > 1:
        for root in roots:
            if _has_values(root, exported):
                return root
    return roots[0]


def _has_values(root: Node, exported: Mapping[str, str]) -> bool:
    for variable in referenced_variables(*_objects_and_states(root.tests())):
        if variable.id in exported and exported[variable.id] not in variable.values:
            return False
    return True


def _canonical(item: OvalItem) -> str:
    fields: dict[str, Sequence[str]] = {}
    for name, values in item.fields.items():
        if name in _UNORDERED:
            fields[name] = sorted(values)
        elif name not in _VOLATILE:
            fields[name] = values
    return json.dumps(fields, sort_keys=True)
