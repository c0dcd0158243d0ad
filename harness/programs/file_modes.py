"""Files as a whole: whether they exist, and their modes and owners.

The mode in force is that of what a link leads to, and as systemd-tmpfiles will set it at boot.
"""

import re
import stat
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.core.text import join_items
from harness.oval.compare import is_true
from harness.oval.paths import Files
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.requirements import (
    Absent,
    AttributeValue,
    FileGroup,
    FileMode,
    FileOwner,
    Present,
    ResourceRequirement,
)
from harness.oval.resources import ModeBits
from harness.oval.variables import values_of
from harness.programs.base import AFTER_BOOT, Program
from harness.programs.edits import (
    Edit,
    NeedsPerson,
    command,
)
from harness.programs.generated import GENERATED
from harness.programs.reader import HostReader
from harness.programs.systemd_config import parse_cat_config
from harness.scap.oval import Fields

_STAT = """stat --dereference --format '%f %u %g %s' -- "$1" 2>/dev/null && readlink -f -- "$1" || true"""
_TMPFILES = "! command -v systemd-tmpfiles >/dev/null || systemd-tmpfiles --cat-config"
_ID = 'getent "$1" "$2" | cut -d : -f 3'
_SETS_ATTRIBUTES = re.compile(r"[dDefFqQvzZ][!+=-]*")
_BITS = {
    **{"suid": stat.S_ISUID, "sgid": stat.S_ISGID, "sticky": stat.S_ISVTX},
    **{"uread": stat.S_IRUSR, "uwrite": stat.S_IWUSR, "uexec": stat.S_IXUSR},
    **{"gread": stat.S_IRGRP, "gwrite": stat.S_IWGRP, "gexec": stat.S_IXGRP},
    **{"oread": stat.S_IROTH, "owrite": stat.S_IWOTH, "oexec": stat.S_IXOTH},
}
_TYPES = {stat.S_IFREG: "regular", stat.S_IFDIR: "directory"}
_MOST_OWNERS = 4
"""Where the check takes more than these, any account would do, and so none is the right one."""
_SET_AT_BOOT = ("/var/log/", "/run/")
_CLASSES = (("u", 6, 0o4000, "s"), ("g", 3, 0o2000, "s"), ("o", 0, 0o1000, "t"))
_PATHS_PER_LINE = 4
SHELL_FUNCTIONS = (
    r"""# set_mode MODE FILE...: not through a link.
set_mode() {
    local mode="$1" file; shift
    for file; do [ -L "$file" ] || [ ! -e "$file" ] || chmod "$mode" "$file"; done
}""",
    r"""# set_owner USER|:GROUP FILE...: not through a link. Of setuid and setgid, the other one stays.
set_owner() {
    local owner="$1" file bit; shift
    for file; do
        [ -e "$file" ] || [ -L "$file" ] || continue
        bit=
        if [[ $owner == :* ]]; then [ ! -u "$file" ] || bit=u+s; else [ ! -g "$file" ] || bit=g+s; fi
        chown -h "$owner" "$file"
        [ -z "$bit" ] || set_mode "$bit" "$file"
    done
}""",
    r"""# keep_at_boot FILE...: systemd-tmpfiles would set the mode and owner of some again.
keep_at_boot() {
    local file own=/etc/tmpfiles.d/zz-hardening.conf
    for file; do
        systemd-tmpfiles --cat-config 2>/dev/null | awk '/^[^#]/ { print $2 }' |
            LC_ALL=C grep -qxF "$file" || continue
        replace_lines "^z $file " "$(stat -c 'z %n %#a %U %G -' "$file")" $own
        add_line $own "$(stat -c 'z %n %#a %U %G -' "$file")"
    done
}""",
)


class _Attributes(Struct, frozen=True):
    type: str
    mode: int
    uid: str
    gid: str
    size: str


class FileModes(Program):
    name = "the file system"
    kinds = ("file",)

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        if not query.files.is_one_file or _wants_a_link(query):
            return None
        path = query.path
        match host.lines(_STAT, path):
            case [said, real_path] if stat.S_IFMT(int(said.split()[0], 16)) in _TYPES:
                raw_mode, uid, gid, size = said.split()
            case _:
                return None
        mode = int(raw_mode, 16)
        now = _Attributes(_TYPES[stat.S_IFMT(mode)], stat.S_IMODE(mode), uid, gid, size)
        readings = [_reading(path, now, real_path if real_path != path else None, None)]
        lines = []
        for source, line in parse_cat_config(host.output(_TMPFILES)):
            words = [*line.split(), "-", "-", "-", "-"]
            if _SETS_ATTRIBUTES.fullmatch(words[0]) and words[1].rstrip("/") == path:
                lines.append((source, words))
        # Of the lines that make a file the first counts. All that only adjust it come after.
        makes = [line for line in lines if line[1][0][0] not in "zZ"][:1]
        adjusts = sorted((line for line in lines if line[1][0][0] in "zZ"), key=lambda line: line[1][0][0])
        if applied := makes + adjusts:
            at_boot = now
            for _, words in applied:
                at_boot = _after_tmpfiles(at_boot, words[2:5], host)
            readings.append(_reading(path, at_boot, applied[-1][0], AFTER_BOOT))
        return ProgramAnswer(self.name, path, None, readings, f"stat -L {path}", readings[0].value)


def _wants_a_link(query: SettingQuery) -> bool:
    """Return whether the test is about a link itself, and so not about what that leads to."""
    states = query.test.states if query.test else ()
    return any(entity.text == "symbolic link" for state in states for entity in state.entities)


def _after_tmpfiles(now: _Attributes, columns: list[str], host: HostReader) -> _Attributes:
    """Apply a tmpfiles line. A value with a prefix is skipped, since it depends on the file that is there."""
    mode, user, group = columns
    if re.fullmatch(r"[0-7]{3,5}", mode):
        now = replace(now, mode=int(mode, 8))
    if user[0].isalnum():
        now = replace(now, uid=host.output(_ID, "passwd", user).strip() or now.uid)
    if group[0].isalnum():
        now = replace(now, gid=host.output(_ID, "group", group).strip() or now.gid)
    return now


def _reading(path: str, attributes: _Attributes, source: str | None, when: str | None) -> Reading:
    folder, _, name = path.rpartition("/")
    item: Fields = {
        "filepath": (path,),
        "path": (path if attributes.type == "directory" else folder,),
        "filename": (name,),
        "type": (attributes.type,),
        "user_id": (attributes.uid,),
        "group_id": (attributes.gid,),
        "size": (attributes.size,),
        **{field: (str(bool(attributes.mode & bit)).lower(),) for field, bit in _BITS.items()},
    }
    value = f"mode {attributes.mode:04o}, owner {attributes.uid}:{attributes.gid}"
    return Reading(value, source, when, items=[item])


def file_edits(requirements: Sequence[ResourceRequirement]) -> list[Edit]:
    """Return the fix for the modes, owners or existence of files. The requirements are those of one test."""
    if isinstance(first := requirements[0], FileOwner | FileGroup):
        _check_special_bit(first)
    edits = []
    paths_by_call: dict[tuple[str, str], list[str]] = {}
    for requirement in requirements:
        if call := _attribute_call(requirement):
            paths_by_call.setdefault(call, []).append(_path(requirement))
        else:
            edits.append(_create_or_delete(requirement))
    for (function, value), paths in paths_by_call.items():
        commands = [_call_with_paths(command(function, value), paths)]
        if at_boot := [path for path in paths if path.startswith(_SET_AT_BOOT)]:
            commands.append(_call_with_paths("keep_at_boot", at_boot))
        edits.append(
            Edit(
                f"Set the {function.removeprefix('set_')} {value}.",
                tuple(commands),
                functions=SHELL_FUNCTIONS,
            )
        )
    return edits


def _check_special_bit(requirement: FileOwner | FileGroup) -> None:
    """Refuse to chown a setuid or setgid program, which would gain rights or lose those that it needs."""
    bit = "suid" if isinstance(requirement, FileOwner) else "sgid"
    files = [item for item in requirement.failing.items if item.get("type") == "regular"]
    special = [item for item in files if is_true(item.get(bit))]
    if special:
        programs = join_items([each.get("filepath") for each in special], most=3)
        raise NeedsPerson(
            f"Decide who should own {programs}, since setuid or setgid gives the owner's rights."
        )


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


def _call_with_paths(start: str, paths: Sequence[str]) -> str:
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
    """Return a symbolic mode with only the bits in question, so that a host's other bits stay."""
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
    if expected.restricted_to(requirement.entities).met_by({requirement.attribute or "": ("0",)}):
        return "0"
    raise NeedsPerson(f"Decide who should own {path}. The account or group that the rule names is absent.")


def _create_or_delete(requirement: ResourceRequirement) -> Edit:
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
    raise NeedsPerson(f"Write {path} by hand. The results do not say what it should hold.")


def _link(path: str, target: str) -> Edit:
    if path.startswith("/etc/systemd/system/"):
        return Edit(f"Link {path} to {target}.", (command("ln", "-sfn", target, path),))
    for generated in GENERATED:
        if generated.edits(target):
            raise NeedsPerson(generated.remedy)
    raise NeedsPerson(f"Decide whether {path} can become a link to {target}.")
