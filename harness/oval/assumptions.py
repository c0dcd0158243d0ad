"""Recompute a result tree as if some of its tests had other results.

A scan of a root folder sees the kernel of the machine that scans, and no systemd at all. Its tests of running
state mean nothing. So those of units are predicted from the unit files, and the rest are assumed to pass or
to fail.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from harness.core.delta import UnitFile
from harness.oval import ssg_conventions
from harness.oval.compare import passes_filters, with_items
from harness.oval.paths import KERNEL_FOLDERS, Files, names_in
from harness.oval.resources import property_of
from harness.oval.variables import queries_of, referenced_objects
from harness.scap.oval import Fields, Node, Object, OvalItem, OvalResult, Test

_DEPENDENCY_KIND = "systemdunitdependency"
_PREDICTABLE_PROPERTIES = ("ActiveState", "LoadState", "UnitFileState")

Assumption = Callable[[Test], bool | None]
"""Whether to assume that a test has the result that the check wants. None keeps the scanner's result."""

_RUNNING_STATE_KINDS = {
    *("dnscache", "iflisteners", "inetlisteningservers", "interface", "routingtable"),
    *("environmentvariable", "environmentvariable58", "process", "process58"),
    *("fwupdsecattr", "partition", "selinuxboolean", "selinuxsecuritycontext", "sysctl"),
    *("runlevel", "systemdunitdependency", "systemdunitproperty"),
}
# OVAL's tables, after the value that decides at once. `not applicable` counts only if all are.
_UNDECIDED = (OvalResult.ERROR, OvalResult.UNKNOWN, OvalResult.UNRECORDED, OvalResult.NOT_EVALUATED)
_STRONGEST_FIRST = {
    "AND": (OvalResult.FALSE, *_UNDECIDED, OvalResult.TRUE, OvalResult.NOT_APPLICABLE),
    "OR": (OvalResult.TRUE, *_UNDECIDED, OvalResult.FALSE, OvalResult.NOT_APPLICABLE),
}


def is_decided_by_unit_files(test: Test) -> bool:
    """Return whether the unit files are enough to predict the test's result after boot."""
    if test.object.members:
        return False
    if test.object.kind == _DEPENDENCY_KIND:
        return True
    return test.object.kind == "systemdunitproperty" and property_of(test.object) in _PREDICTABLE_PROPERTIES


def items_at_boot(test: Test, units: Mapping[str, UnitFile]) -> list[Fields] | None:
    """Return the items that the test would collect after boot, or None if the unit files do not tell."""
    if not is_decided_by_unit_files(test):
        return None
    return [fields for fields in _unit_items(test.object, units) if passes_filters(test.object, fields)]


def predict_at_boot(test: Test, units: Mapping[str, UnitFile]) -> Test:
    """Return the test with the items and the result that it would have after boot."""
    found = items_at_boot(test, units)
    if found is None:
        return test
    test = with_items(test, found)
    items = tuple(OvalItem(fields) for fields in found)
    flag = "complete" if items else "does not exist"
    return replace(test, object=replace(test.object, items=items, flag=flag, messages=()))


def reads_running_state(test: Test) -> bool:
    objects = referenced_objects(test.object, *test.states)
    if any(object_.kind == "file" for object_ in objects):
        # A walk of the disk lists the mounts only to know where to start.
        own = queries_of(test.object)
        objects = [object_ for object_ in objects if object_.kind != "partition" or object_ in own]
    return any(_is_running_state(object_) for object_ in objects)


def assume_best_after_boot(*, disk: bool | None = None) -> Assumption:
    """Assume that tests of running state pass, except those of units, which the unit files decide."""
    return lambda test: True if reads_running_state(test) and not is_decided_by_unit_files(test) else disk


def assume_running_state(passes: bool, *, disk: bool | None = None) -> Assumption:
    """Assume that all tests of running state pass, or all fail.

    `disk` is the assumption for the other tests.
    """
    return lambda test: passes if reads_running_state(test) else disk


def with_assumption(assumption: Assumption, root: Node, want: bool) -> Node:
    """Return the tree as it would be under the assumption. `want` is the result that the root needs."""

    @cache  # Definitions are shared.
    def rebuild(node: Node, wanted: bool) -> Node:
        # In ONE and XOR no test has a way of its own to go, so they go well or badly as a whole.
        if node.test or node.operator not in _STRONGEST_FIRST:
            assumed = {assumption(test) for test in node.tests()} - {None}
            if not assumed:
                return node
            return replace(node, result=OvalResult.of(wanted == all(assumed)))
        children = tuple(rebuild(child, wanted != node.negate) for child in node.children)
        if children == node.children:
            return node
        return replace(node, children=children, result=_combined(node, children))

    return rebuild(root, want)


def with_tests(substitute: Callable[[Test], Test], root: Node) -> Node:
    """Return the tree with each test replaced by its substitute, and the results recomputed."""
    substitute = cache(substitute)

    @cache  # Definitions are shared.
    def rebuild(node: Node) -> Node:
        if node.test:
            test = substitute(node.test)
            if test is node.test:
                return node
            return replace(node, test=test, result=test.result.negated() if node.negate else test.result)
        children = tuple(map(rebuild, node.children))
        if children == node.children:
            return node
        return replace(node, children=children, result=_combined(node, children))

    return rebuild(root)


def _unit_items(object_: Object, units: Mapping[str, UnitFile]) -> Iterator[Fields]:
    names = names_in(object_.entities.get("unit"))
    if object_.kind == _DEPENDENCY_KIND:
        # Checks ask this of the target that boots, and so all that starts is taken to hang from it.
        starting = tuple(unit for unit, state in units.items() if state.starts)
        for name in names:
            yield {"unit": (name.text,), "dependency": starting or (name.text,)}
        return
    property_ = property_of(object_) or ""
    for unit, state in units.items():
        if any(name.covers(unit) for name in names):
            yield {"unit": (unit,), "property": (property_,), "value": (_property_value(property_, state),)}


def _property_value(property_: str, state: UnitFile) -> str:
    if property_ == "ActiveState":
        return "active" if state.starts else "inactive"
    if property_ == "LoadState" and state is not UnitFile.MASKED:
        return "loaded"
    return state.value


def _combined(node: Node, children: Sequence[Node]) -> OvalResult:
    results = [child.result for child in children]
    if node.operator in _STRONGEST_FIRST:
        result = min(results, key=_STRONGEST_FIRST[node.operator].index)
    elif set(results).intersection(_UNDECIDED):
        result = OvalResult.UNKNOWN
    else:
        true = results.count(OvalResult.TRUE)
        result = OvalResult.of(true == 1 if node.operator == "ONE" else true % 2 == 1)
    return result.negated() if node.negate else result


def _is_running_state(object_: Object) -> bool:
    if object_.kind in _RUNNING_STATE_KINDS:
        return True
    # A list of mounts or of home folders may have such a path among others, and is still about the disk.
    paths = Files.of(object_).globs()
    return bool(paths) and all(map(_is_kernel_path, paths))


def _is_kernel_path(path: str) -> bool:
    return f"{path}/".startswith((*KERNEL_FOLDERS, "/dev/")) and not ssg_conventions.is_architecture_file(
        path
    )
