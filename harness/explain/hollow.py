"""Spot a rule that passes only because the thing that it is about is gone."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from harness.core.explanation import Subject
from harness.core.fix import Action, Change
from harness.explain.checks import FIXED_FACTS, Check, tests_of
from harness.explain.culprits import asks_for_absence
from harness.explain.places import Places
from harness.explain.things import name_of, thing_of
from harness.explain.wording import listed, visible, words_in
from harness.scap.oval import Node, Outcome, Test

_SWITCHING_OFF = {"disable", "disabled", "remove", "removed", "uninstall", "no", "not", "service", "package"}


def absences(checks: list[Check], rule_name: str, changes: Sequence[Change]) -> list[str]:
    """The absences that a pass rests on, in words. Empty for an honest pass."""
    walk = _Walk(rule_name)
    found = [absence for check in checks for absence in walk.absences(check.tree, check.want)]
    deleted = [change.subject for change in changes if change.action is Action.DELETE and change.subject]
    remade = {change.subject for change in changes if change.action in (Action.WRITE, Action.APPEND)}
    gone = [path for path in unseen_files(checks) if path not in remade and _is_among(path, deleted)]
    return list(dict.fromkeys([*found, *(f"the fix deleted {visible(path)}" for path in gone)]))


def unseen_files(checks: list[Check], kinds: Sequence[str] = ("file", "textfilecontent54")) -> list[str]:
    """The files of a check that looks only for faults and found nothing at all.

    Its results are the same whether those files are right or missing.
    """
    tests = tests_of(checks)
    if any(test.items or asks_for_absence(test, True) for test in tests):
        return []
    objects = [test.object for test in tests if test.outcome is Outcome.TRUE and test.object.kind in kinds]
    return [place.spellings()[0] for place in Places.of(*objects).all if place.is_one_file]


class _Walk:
    def __init__(self, rule_name: str) -> None:
        self._topic = words_in(rule_name) - _SWITCHING_OFF
        self._found: dict[tuple[Node, bool, bool], list[str]] = {}

    def absences(self, node: Node, want: bool, *, excused: bool = False) -> list[str]:
        """`excused` says that the node is one branch of a choice, of which another asks for a setting."""
        key = (node, want, excused)
        if key not in self._found:
            is_met = node.outcome is Outcome.of(want)
            self._found[key] = self._find(node, want != node.negate, excused) if is_met else []
        return self._found[key]

    def _find(self, node: Node, want: bool, excused: bool) -> list[str]:
        if node.test:
            return self._of_test(node.test, want, excused)
        met = [child for child in node.children if child.outcome is Outcome.of(want)]
        is_choice = (node.operator == "AND") != want
        unmet = [child for child in node.children if child not in met]
        excused = excused or (is_choice and any(map(_asks_for_setting, unmet)))
        each = [self.absences(child, want, excused=excused) for child in met]
        if is_choice:
            return each[0] if each and all(each) else []
        # One thing that was really found and judged makes the pass an honest one.
        judged = any(_judged_something(child) for child, found in zip(met, each, strict=True) if not found)
        return [] if judged else [absence for found in each for absence in found]

    def _of_test(self, test: Test, want: bool, excused: bool) -> list[str]:
        if test.items or test.object.flag not in ("does not exist", None):
            return []
        thing, name = thing_of(test.object), name_of(test.object)
        is_topic = bool(self._topic) and self._topic <= words_in(name)
        dodged = excused and asks_for_absence(test, want) and not is_topic
        vacuous = want and test.object.kind == "file" and bool(test.states) and _is_one_plain_file(test)
        return [f"{thing.called(name)} is {thing.absent}"] if name and (dodged or vacuous) else []


def _asks_for_setting(node: Node) -> bool:
    """A unit that must be off is no setting: removing its package is the surest way to that."""
    return any(
        thing_of(test.object).subject is not Subject.UNIT for test in node.tests() if not _is_bare(test)
    )


def _is_bare(test: Test) -> bool:
    return asks_for_absence(test, True) or asks_for_absence(test, False)


def _judged_something(node: Node) -> bool:
    return any(test.items and test.object.kind not in FIXED_FACTS for test in node.tests())


def _is_one_plain_file(test: Test) -> bool:
    places = Places.of(test.object).all
    literal = not any(entity.variable for entity in test.object.entities.values())
    return literal and len(places) == 1 and places[0].is_one_file and not test.object.filters


def _is_among(path: str, deleted: Sequence[str]) -> bool:
    return any(fnmatchcase(path, glob) or path.startswith(f"{glob.rstrip('/')}/") for glob in deleted)


def warning(absent: Sequence[str]) -> str | None:
    if not absent:
        return None
    return f"the rule passes only because {listed(absent)}; the setting that it is about was never tested"
