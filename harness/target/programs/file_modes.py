"""The mode and owner of a file: of what a link leads to, and as systemd-tmpfiles will set them at boot."""

import re
import stat

from msgspec import Struct
from msgspec.structs import replace

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.scap.oval import Fields
from harness.target.programs.base import AFTER_BOOT, Asker, Program
from harness.target.programs.systemd_config import catted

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


class _Attributes(Struct, frozen=True):
    type: str
    mode: int
    uid: str
    gid: str
    size: str


class FileModes(Program):
    name = "the file system"
    kinds = ("file",)

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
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
        for source, line in catted(host.output(_TMPFILES)):
            words = [*line.split(), "-", "-", "-", "-"]
            if _SETS_ATTRIBUTES.fullmatch(words[0]) and words[1].rstrip("/") == path:
                lines.append((source, words))
        # Of the lines that make a file the first counts. All that only adjust it come after.
        makes = [line for line in lines if line[1][0][0] not in "zZ"][:1]
        adjusts = sorted((line for line in lines if line[1][0][0] in "zZ"), key=lambda line: line[1][0][0])
        if applied := makes + adjusts:
            at_boot = now
            for _, words in applied:
                at_boot = _as_set(at_boot, words[2:5], host)
            readings.append(_reading(path, at_boot, applied[-1][0], AFTER_BOOT))
        return ProgramAnswer(self.name, path, None, readings, f"stat -L {path}", readings[0].value)


def _wants_a_link(query: SettingQuery) -> bool:
    """Return whether the test is about a link itself, and so not about what that leads to."""
    states = query.test.states if query.test else ()
    return any(entity.text == "symbolic link" for state in states for entity in state.entities)


def _as_set(now: _Attributes, columns: list[str], host: Asker) -> _Attributes:
    """A value with a prefix holds only for a new file, or is masked by what is there."""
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
