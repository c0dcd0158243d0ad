"""What a check would say if some of its tests came out otherwise.

A scan of a root folder finds the kernel of the machine that scans, and no systemd at all. What it says of
running state is noise, so those tests are assumed to go one way or the other.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from harness.oval import ssg_conventions
from harness.oval.paths import KERNEL_FOLDERS, Files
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


def running_state_goes(well: bool, *, disk: bool | None = None) -> Assumption:
    return lambda test: well if reads_running_state(test) else disk


def assuming(assumption: Assumption, root: Node, want: bool) -> Node:
    """The tree with new results, where `want` is the one that the root should have."""
    rebuilt: dict[tuple[Node, bool], Node] = {}

    def rebuild(node: Node, wanted: bool) -> Node:
        if (node, wanted) not in rebuilt:  # Definitions are shared.
            rebuilt[node, wanted] = build(node, wanted)
        return rebuilt[node, wanted]

    def build(node: Node, wanted: bool) -> Node:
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


def _combined(node: Node, children: Sequence[Node]) -> OvalResult:
    result = min((child.result for child in children), key=_STRONGEST_FIRST[node.operator].index)
    return result.negated() if node.negate else result


def _is_running_state(object_: Object) -> bool:
    if object_.kind in _RUNNING:
        return True
    for path in Files.of(object_).globs():
        is_the_kernels = f"{path}/".startswith((*KERNEL_FOLDERS, "/dev/"))
        if is_the_kernels and not ssg_conventions.tells_architecture(path):
            return True
    return False
