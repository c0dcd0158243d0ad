"""The edits for requirements on files as a whole: modes, owners, and whether they exist."""

from collections.abc import Sequence

from harness.core.text import listed
from harness.fixes.edits import Edit, NeedsPerson, command
from harness.fixes.formats import format_of
from harness.fixes.formats.generated import Generated
from harness.oval.compare import is_true
from harness.oval.modes import ModeBits
from harness.oval.paths import Files
from harness.oval.requirements import (
    Absent,
    AttributeValue,
    FileGroup,
    FileMode,
    FileOwner,
    Present,
    ResourceRequirement,
)
from harness.oval.variables import values_of

_MOST_OWNERS = 4
"""Where the check takes more than these, any account would do, and so none is the right one."""
_SET_AT_BOOT = ("/var/log/", "/run/")
_CLASSES = (("u", 6, 0o4000, "s"), ("g", 3, 0o2000, "s"), ("o", 0, 0o1000, "t"))
_PATHS_PER_LINE = 4


def edits_of_files(requirements: Sequence[ResourceRequirement]) -> list[Edit]:
    """The requirements are those of one test."""
    if isinstance(first := requirements[0], FileOwner | FileGroup):
        _check_special_bit(first)
    edits = []
    paths_by_call: dict[tuple[str, str], list[str]] = {}
    for requirement in requirements:
        if call := _attribute_call(requirement):
            paths_by_call.setdefault(call, []).append(_path(requirement))
        else:
            edits.append(_of_existence(requirement))
    for (function, value), paths in paths_by_call.items():
        commands = [_on_all(command(function, value), paths)]
        if at_boot := [path for path in paths if path.startswith(_SET_AT_BOOT)]:
            commands.append(_on_all("keep_at_boot", at_boot))
        edits.append(Edit(f"Set the {function.removeprefix('set_')} {value}.", tuple(commands)))
    return edits


def _check_special_bit(requirement: FileOwner | FileGroup) -> None:
    """Under another owner, a setuid or setgid program would gain rights, or else lose those that it needs."""
    bit = "suid" if isinstance(requirement, FileOwner) else "sgid"
    files = [item for item in requirement.failing.items if item.get("type") == "regular"]
    special = [item for item in files if is_true(item.get(bit))]
    if special:
        programs = listed([each.get("filepath") for each in special], most=3)
        raise NeedsPerson(f"Decide who should own {programs}, since that gives the rights to run with.")


def _path(requirement: ResourceRequirement) -> str:
    path = requirement.resource.path
    if path is None or not path.startswith("/"):
        globs = Files.of(requirement.failing.object).globs()
        place = globs[0] if globs else "a place that it works out"
        if isinstance(requirement, Present) and requirement.may_exist:
            raise NeedsPerson(
                f"Decide whether to waive the rule. Its filters leave no file in {place}, and then it fails."
            )
        raise NeedsPerson(f"The rule wants a file in {place}.")
    return path


def _on_all(start: str, paths: Sequence[str]) -> str:
    rows = [command(*paths[at : at + _PATHS_PER_LINE]) for at in range(0, len(paths), _PATHS_PER_LINE)]
    return start + " " + " \\\n    ".join(rows)


def _attribute_call(requirement: ResourceRequirement) -> tuple[str, str] | None:
    match requirement:
        case FileMode(bits=bits):
            return "set_mode", _symbolic(bits)
        case FileOwner():
            return "set_owner", _owner(requirement)
        case FileGroup():
            return "set_owner", f":{_owner(requirement)}"
    return None


def _symbolic(bits: ModeBits) -> str:
    """Only the bits in question, so that it does the same on a host whose others differ."""
    forbidden = 0 if bits.either and bits.required else bits.forbidden
    clauses = []
    for sign, mask in (("-", forbidden), ("+", bits.required)):
        for who, shift, special, letter in _CLASSES:
            named = {"r": 4 << shift, "w": 2 << shift, "x": 1 << shift, letter: special}
            if letters := "".join(name for name, bit in named.items() if mask & bit):
                clauses.append(who + sign + letters)
    return ",".join(clauses)


def _owner(requirement: AttributeValue) -> str:
    expected = requirement.failing.expected
    path = _path(requirement)
    choices = {value for entity in requirement.entities for value in values_of(entity)}
    if len(choices) > _MOST_OWNERS or (path.startswith("/home/") and len(choices) != 1):
        raise NeedsPerson(f"Decide who should own {path}.")
    named = [expected.value_for(entity) for entity in requirement.entities if entity.operation == "equals"]
    if owner := next((value for value in named if value and value.isdecimal()), None):
        return owner
    if expected.only(requirement.entities).met_by({requirement.attribute or "": ("0",)}):
        return "0"
    raise NeedsPerson(f"Decide who should own {path}. The account or group that the rule names is absent.")


def _of_existence(requirement: ResourceRequirement) -> Edit:
    path = _path(requirement)
    object_ = requirement.failing.object
    if isinstance(requirement, Absent):
        if not (path.startswith("/etc/") and Files.of(object_).is_one_file):
            raise NeedsPerson(f"Decide whether {path} can be deleted.")
        return Edit(f"Delete {path}.", (command("rm", "-f", path),))
    if object_.kind == "symlink" and isinstance(requirement, Present | AttributeValue) and requirement.value:
        return _link(path, requirement.value)
    if isinstance(requirement, Present) and path.endswith(".allow"):  # Empty, such a list admits only root.
        return Edit(f"Make {path}.", (command("make_file", path, "600"),))
    raise NeedsPerson(f"See to {path} by hand, since the results do not say what it should hold.")


def _link(path: str, target: str) -> Edit:
    if path.startswith("/etc/systemd/system/"):
        return Edit(f"Link {path} to {target}.", (command("ln", "-sfn", target, path),))
    if isinstance(format_ := format_of(target), Generated):
        raise NeedsPerson(format_.remedy)
    raise NeedsPerson(f"Decide whether {path} can become a link to {target}.")
