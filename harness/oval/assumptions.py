"""What a check would say if some of its tests came out otherwise.

A scan of a root folder finds the kernel of the machine that scans, and no systemd at all. What it says of
running state is noise, so those tests are assumed to go one way or the other.
"""

from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from harness.oval import ssg_conventions
from harness.oval.paths import KERNEL_FOLDERS, Files
from harness.oval.units_at_boot import is_foreseeable
from harness.oval.variables import objects_behind, queries_of
from harness.scap.oval import Node, Object, OvalResult, Test

Assumption = Callable[[Test], bool | None]
"""Whether a test goes as the check wants. None leaves it as the scanner found it."""

_RUNNING = {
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


def reads_running_state(test: Test) -> bool:
    objects = objects_behind(test.object, *test.states)
    if any(object_.kind == "file" for object_ in objects):
        # A walk of the disk lists the mounts only to know where to start.
        own = queries_of(test.object)
        objects = [object_ for object_ in objects if object_.kind != "partition" or object_ in own]
    return any(_is_running_state(object_) for object_ in objects)


def at_best_after_boot(*, disk: bool | None = None) -> Assumption:
    """Running state goes well, but for units, of which the disk tells."""
    return lambda test: True if reads_running_state(test) and not is_foreseeable(test) else disk


def running_state_goes(well: bool, *, disk: bool | None = None) -> Assumption:
    return lambda test: well if reads_running_state(test) else disk


def assuming(assumption: Assumption, root: Node, want: bool) -> Node:
    """The tree with new results, where `want` is the one that the root should have."""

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


def with_tests(other: Callable[[Test], Test], root: Node) -> Node:
    """The tree with another test in the place of each, and with the results that follow."""
    other = cache(other)

    @cache  # Definitions are shared.
    def rebuild(node: Node) -> Node:
        if node.test:
            test = other(node.test)
            if test is node.test:
                return node
            return replace(node, test=test, result=test.result.negated() if node.negate else test.result)
        children = tuple(map(rebuild, node.children))
        if children == node.children:
            return node
        return replace(node, children=children, result=_combined(node, children))

    return rebuild(root)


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
    if object_.kind in _RUNNING:
        return True
    # A list of mounts or of home folders may have such a path among others, and is still about the disk.
    paths = Files.of(object_).globs()
    return bool(paths) and all(map(_is_the_kernels, paths))


def _is_the_kernels(path: str) -> bool:
    return f"{path}/".startswith((*KERNEL_FOLDERS, "/dev/")) and not ssg_conventions.tells_architecture(path)
