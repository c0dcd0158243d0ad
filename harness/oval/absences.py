"""Spot a rule that passes only because the thing that it is about is gone."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from harness.core.explanation import Subject
from harness.core.fix import Action, Change
from harness.oval import ssg_conventions
from harness.oval.assumptions import assuming
from harness.oval.blame import needs_every_child
from harness.oval.paths import Files
from harness.oval.resources import names_of, type_of
from harness.oval.tree import FIXED_FACTS, ResultTree, tests_of
from harness.oval.variables import objects_behind
from harness.scap.oval import Node, Object, OvalResult, Test


def absent_objects(trees: Sequence[ResultTree], rule_name: str) -> list[Object]:
    """The packages, files and mounts on whose absence a pass rests. Empty for an honest pass."""
    finder = _AbsenceFinder(rule_name)
    objects = []
    for tree in trees:
        objects += finder.absences(tree.root, tree.want, avoids_setting=False)
    return objects


def dead_probes(trees: Sequence[ResultTree]) -> list[Object]:
    """The packages that the scanner could not ask about, if the rule passes only because OVAL skips those."""
    objects = []
    for tree in trees:
        dead = _unanswered_packages(tree.root)
        at_worst = assuming(dict.fromkeys(dead, False).get, tree.root, tree.want)
        if at_worst.result is not OvalResult.of(tree.want):
            objects += [test.object for test in dead]
    return objects


def lists_no_file(object_: Object) -> bool:
    """Whether it takes its paths from a program's settings, and got none. A host may well have no users."""
    if object_.kind != "file" or Files.of(object_).locations:
        return False
    return not any(
        each.kind == "password" or "/etc/passwd" in names_of(each) for each in objects_behind(object_)
    )


def _unanswered_packages(root: Node) -> list[Test]:
    """Content asks for another system's package manager only to tell which system this is."""
    about_system = set()
    for node in root.nodes():
        if node.definition and node.definition.purpose == "inventory":
            about_system.update(node.tests())
    tests = [test for test in root.tests() if type_of(test.object).subject is Subject.PACKAGE]
    return [test for test in tests if test.result is OvalResult.NOT_APPLICABLE and test not in about_system]


def unseen_files(trees: Sequence[ResultTree], kinds: Sequence[str]) -> list[str]:
    """The files of a check that looks only for faults, with objects of these kinds, and found nothing.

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
    """The unseen files that the fix deleted and did not write anew."""
    deleted = []
    written = set()
    for change in changes:
        if change.action is Action.DELETE and change.subject:
            deleted.append(change.subject)
        elif change.action in (Action.WRITE, Action.APPEND):
            written.add(change.subject)
    unseen = unseen_files(trees, kinds=("file", "textfilecontent54"))
    return [path for path in unseen if path not in written and _is_among(path, deleted)]


class _AbsenceFinder:
    """Walks down the branches that made the rule pass."""

    def __init__(self, rule_name: str) -> None:
        self._rule_name = rule_name
        self._found: dict[tuple[Node, bool, bool], list[Object]] = {}

    def absences(self, node: Node, want: bool, *, avoids_setting: bool) -> list[Object]:
        """`avoids_setting`: the node is in one branch of a choice, of which another asks for a setting."""
        if node.result is not OvalResult.of(want):
            return []
        key = (node, want, avoids_setting)
        if key not in self._found:
            self._found[key] = self._find(node, want != node.negate, avoids_setting)
        return self._found[key]

    def _find(self, node: Node, want: bool, avoids_setting: bool) -> list[Object]:
        if node.test:
            if self._rests_on_absence(node.test, want, avoids_setting):
                return [node.test.object]
            return []
        met = []
        unmet = []
        for child in node.children:
            if child.result is OvalResult.of(want):
                met.append(child)
            else:
                unmet.append(child)
        if needs_every_child(node, want):
            return self._of_all(met, want, avoids_setting)
        avoids_setting = avoids_setting or any(_asks_for_setting(child) for child in unmet)
        return self._of_choice(met, want, avoids_setting)

    def _of_all(self, children: Sequence[Node], want: bool, avoids_setting: bool) -> list[Object]:
        objects = []
        for child in children:
            absent = self.absences(child, want, avoids_setting=avoids_setting)
            # One thing that was really found and judged makes the pass an honest one.
            if not absent and _judged_something(child):
                return []
            objects += absent
        return objects

    def _of_choice(self, branches: Sequence[Node], want: bool, avoids_setting: bool) -> list[Object]:
        """One honest branch is enough."""
        absent = [self.absences(branch, want, avoids_setting=avoids_setting) for branch in branches]
        if absent and all(absent):
            return absent[0]
        return []

    def _rests_on_absence(self, test: Test, want: bool, avoids_setting: bool) -> bool:
        if test.items or test.object.flag not in ("does not exist", None):
            return False
        if lists_no_file(test.object):
            return test.object.flag is not None
        names = names_of(test.object)
        if not any(names):
            return False
        # Where a test lets the file be absent, OVAL passes it without a look at its states.
        if want and _judges_one_file(test):
            return True
        if ssg_conventions.is_about_switching_off(self._rule_name, names):
            return False
        return avoids_setting and ssg_conventions.asks_for_absence(test, want)


def _asks_for_setting(node: Node) -> bool:
    return any(ssg_conventions.asks_for_setting(test) for test in node.tests())


def _judged_something(node: Node) -> bool:
    return any(test.items and test.object.kind not in FIXED_FACTS for test in node.tests())


def _judges_one_file(test: Test) -> bool:
    """Whether it has states for a single file, which the content names outright."""
    object_ = test.object
    if object_.kind != "file" or not test.states or object_.filters:
        return False
    if any(entity.variable for entity in object_.entities.values()):
        return False
    return Files.of(object_).is_one_file


def _is_among(path: str, deleted: Sequence[str]) -> bool:
    return any(fnmatchcase(path, glob) or path.startswith(f"{glob.rstrip('/')}/") for glob in deleted)
