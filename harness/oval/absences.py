"""Detect a rule that passes only because the package, file or mount that it checks is gone."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from harness.core.explanation import Subject
from harness.core.fix import Action, Change
from harness.oval import ssg_conventions
from harness.oval.assumptions import with_assumption
from harness.oval.blame import needs_every_child
from harness.oval.paths import Files
from harness.oval.resources import names_of, type_of
from harness.oval.tree import FIXED_FACTS, ResultTree, tests_of
from harness.oval.variables import referenced_objects
from harness.scap.oval import Node, Object, OvalResult, Test


def absent_objects(trees: Sequence[ResultTree], rule_name: str) -> list[Object]:
    """Return the packages, files and mounts whose absence alone makes the rule pass."""
    finder = _AbsenceFinder(rule_name)
    objects = []
    for tree in trees:
        objects += finder.absences(tree.root, tree.want, avoids_setting=False)
    return objects


def unqueried_packages(trees: Sequence[ResultTree]) -> list[Object]:
    """Return the packages that could not be queried, if the rule passes only because OVAL skips them."""
    objects = []
    for tree in trees:
        unqueried = _skipped_package_tests(tree.root)
        at_worst = with_assumption(dict.fromkeys(unqueried, False).get, tree.root, tree.want)
        if at_worst.result is not OvalResult.of(tree.want):
            objects += [test.object for test in unqueried]
    return objects


def has_empty_file_list(object_: Object) -> bool:
    """Return whether the object takes its paths from a program's settings, and got none.

    Paths that come from accounts do not count, since a host may well have no users.
    """
    if object_.kind != "file" or Files.of(object_).locations:
        return False
    return not any(
        each.kind == "password" or "/etc/passwd" in names_of(each) for each in referenced_objects(object_)
    )


def unverified_files(trees: Sequence[ResultTree], kinds: Sequence[str]) -> list[str]:
    """Return the files of a check that looks only for faults, with objects of these kinds, and found none.

    Its results are the same whether those files are right or missing.
    """
    objects = []
    for test in tests_of(trees):
        if test.items or ssg_conventions.asks_for_absence(test, want=True):
            return []
        if test.result is OvalResult.TRUE and test.object.kind in kinds:
            objects.append(test.object)
    return [location.globs()[0] for location in Files.of(*objects).locations if location.is_one_file]


def deleted_files(trees: Sequence[ResultTree], changes: Sequence[Change]) -> list[str]:
    """Return the unverified files that the fix deleted and did not write again."""
    deleted = []
    written = set()
    for change in changes:
        if change.action is Action.DELETE and change.subject:
            deleted.append(change.subject)
        elif change.action in (Action.WRITE, Action.APPEND):
            written.add(change.subject)
    unverified = unverified_files(trees, kinds=("file", "textfilecontent54"))
    return [path for path in unverified if path not in written and _is_deleted(path, deleted)]


def _skipped_package_tests(root: Node) -> list[Test]:
    """Return the package tests that were `not applicable`.

    Those of inventory definitions do not count: they query another system's package manager only to identify
    this system.
    """
    about_system = set()
    for node in root.nodes():
        if node.definition and node.definition.oval_class == "inventory":
            about_system.update(node.tests())
    tests = [test for test in root.tests() if type_of(test.object).subject is Subject.PACKAGE]
    return [test for test in tests if test.result is OvalResult.NOT_APPLICABLE and test not in about_system]


class _AbsenceFinder:
    """Walks down the branches that made the rule pass, looking for tests that found nothing."""

    def __init__(self, rule_name: str) -> None:
        self._rule_name = rule_name
        self._found: dict[tuple[Node, bool, bool], list[Object]] = {}

    def absences(self, node: Node, want: bool, *, avoids_setting: bool) -> list[Object]:
        """Return the absent objects that the node's result depends on.

        `avoids_setting` says that the node is one branch of a choice, of which another asks for a setting.
        """
        if node.result is not OvalResult.of(want):
            return []
        key = (node, want, avoids_setting)
        if key not in self._found:
            self._found[key] = self._find(node, want != node.negate, avoids_setting)
        return self._found[key]

    def _find(self, node: Node, want: bool, avoids_setting: bool) -> list[Object]:
        if node.test:
            if self._depends_on_absence(node.test, want, avoids_setting):
                return [node.test.object]
            return []
        matching = []
        others = []
        for child in node.children:
            if child.result is OvalResult.of(want):
                matching.append(child)
            else:
                others.append(child)
        if needs_every_child(node, want):
            return self._find_in_all(matching, want, avoids_setting)
        avoids_setting = avoids_setting or any(_asks_for_setting(child) for child in others)
        return self._find_in_choice(matching, want, avoids_setting)

    def _find_in_all(self, children: Sequence[Node], want: bool, avoids_setting: bool) -> list[Object]:
        objects = []
        for child in children:
            absent = self.absences(child, want, avoids_setting=avoids_setting)
            # If even one item was found and tested, the pass does not depend on an absence.
            if not absent and _tested_an_item(child):
                return []
            objects += absent
        return objects

    def _find_in_choice(self, branches: Sequence[Node], want: bool, avoids_setting: bool) -> list[Object]:
        """Return nothing if any branch passes without relying on an absence."""
        absent = [self.absences(branch, want, avoids_setting=avoids_setting) for branch in branches]
        if absent and all(absent):
            return absent[0]
        return []

    def _depends_on_absence(self, test: Test, want: bool, avoids_setting: bool) -> bool:
        if test.items or test.object.flag not in ("does not exist", None):
            return False
        if has_empty_file_list(test.object):
            return test.object.flag is not None
        names = names_of(test.object)
        if not any(names):
            return False
        # Where a test lets the file be absent, OVAL passes it without a look at its states.
        if want and _tests_one_named_file(test):
            return True
        if ssg_conventions.is_about_removing(self._rule_name, names):
            return False
        return avoids_setting and ssg_conventions.asks_for_absence(test, want)


def _asks_for_setting(node: Node) -> bool:
    return any(ssg_conventions.asks_for_setting(test) for test in node.tests())


def _tested_an_item(node: Node) -> bool:
    return any(test.items and test.object.kind not in FIXED_FACTS for test in node.tests())


def _tests_one_named_file(test: Test) -> bool:
    """Return whether the test has states for a single file, which the content names literally."""
    object_ = test.object
    if object_.kind != "file" or not test.states or object_.filters:
        return False
    if any(entity.variable for entity in object_.entities.values()):
        return False
    return Files.of(object_).is_one_file


def _is_deleted(path: str, deleted: Sequence[str]) -> bool:
    return any(fnmatchcase(path, glob) or path.startswith(f"{glob.rstrip('/')}/") for glob in deleted)
