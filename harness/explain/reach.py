"""What a rule's check reads, so that only the rules that a fix can have changed are scanned again."""

import re
from fnmatch import fnmatchcase
from posixpath import normpath

from msgspec import Struct

from harness.core.explanation import Subject
from harness.explain.checks import FIXED_FACTS
from harness.explain.places import KERNEL_FOLDERS, Name, Place, Places, spellings_in
from harness.explain.things import thing_of
from harness.scap.oval import Object

_PACKAGE_DATABASES = ("/var/lib/dpkg", "/var/lib/rpm", "/usr/lib/sysimage/rpm")
_UNIT_FOLDERS = ("/etc/systemd", "/run/systemd", "/lib/systemd", "/usr/lib/systemd", "/etc/init.d")
_SYSCTL_FOLDERS = ("/etc/sysctl.d", "/run/sysctl.d", "/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d")
_IMPLIED = {  # The files and folders behind the probes that name none.
    Subject.PACKAGE: _PACKAGE_DATABASES,
    Subject.UNIT: _UNIT_FOLDERS,
    Subject.SYSCTL: ("/proc/sys", "/etc/sysctl.conf", *_SYSCTL_FOLDERS),
    Subject.MOUNT: ("/etc/fstab", *_UNIT_FOLDERS),
    Subject.ACCOUNT: ("/etc/passwd", "/etc/shadow", "/etc/nsswitch.conf"),
}
_RUNNING = (Subject.UNIT, Subject.SYSCTL, Subject.MOUNT, Subject.OTHER)
_GLOB_SIGN = re.compile(r"[*?\[{]")


class Footprint(Struct, frozen=True):
    """Names are literal, or shell globs where the check has a pattern."""

    places: Places = Places(())
    packages: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    sysctls: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    running: bool = False
    """It reads running state, which a fix can change without touching any of these files."""
    unknown: bool = False
    """The results do not tell what it reads, so it may be anything."""

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(self.places.spellings())

    @property
    def sweeps(self) -> bool:
        """Whether it walks the whole file system."""
        return any(place.recursive and place.path.text == "/" for place in self.places.all)

    def reads(self, path: str) -> bool:
        """Whether a change to this file, folder or glob may change the result. In doubt, yes."""
        if self.unknown or not path.startswith("/"):
            return True
        return any(_touches(spelling, place) for spelling in _spellings(path) for place in self.places.all)


def footprint_of(objects: list[Object]) -> Footprint:
    queries = [item for item in objects if not item.members and item.kind not in FIXED_FACTS]
    subjects = {thing_of(query).subject for query in queries}
    implied = [path for subject, paths in _IMPLIED.items() if subject in subjects for path in paths]
    places = (*Places.of(*queries).all, *(Place(Name(path), recursive=True) for path in implied))
    depends = [query for query in queries if query.kind == "systemdunitdependency"]
    return Footprint(
        places=Places(places),
        packages=_names(queries, Subject.PACKAGE),
        units=(*_names(queries, Subject.UNIT), *(("*",) if depends else ())),
        sysctls=_names(queries, Subject.SYSCTL),
        mounts=_names(queries, Subject.MOUNT),
        running=bool(subjects.intersection(_RUNNING))
        or any(_fixed_start(place).startswith(KERNEL_FOLDERS) for place in places),
        unknown=not objects or any(not query.kind for query in queries),
    )


def _names(queries: list[Object], subject: Subject) -> tuple[str, ...]:
    entities = (
        query.entities.get(thing_of(query).key) for query in queries if thing_of(query).subject is subject
    )
    return tuple(dict.fromkeys(name for entity in entities for name in spellings_in(entity)))


def _spellings(path: str) -> list[str]:
    """Most systems link /lib, /bin and /sbin into /usr."""
    path = normpath(re.sub("^/+", "/", path))
    merged = re.match(r"(/usr)?(/(?:s?bin|lib(?:64)?)(?:/.*)?)$", path)
    return [merged[2], f"/usr{merged[2]}"] if merged else [path]


def _touches(path: str, place: Place) -> bool:
    if place.covers(path):
        return True
    start = _fixed_start(place)
    if sign := _GLOB_SIGN.search(path):
        prefix = path[: sign.start()]
        is_open = not place.is_one_file and prefix.startswith(start)
        return is_open or fnmatchcase(start, path) or start.startswith(prefix)
    # The path may be a folder above the files, which was removed, moved or changed as a whole.
    is_folder_above = f"{start}/".startswith(f"{path.rstrip('/')}/")
    return is_folder_above or (
        place.recursive and path.startswith(start) and "." not in path.rpartition("/")[2]
    )


def _fixed_start(place: Place) -> str:
    """The part of a place's paths that never varies."""
    if place.is_one_file:
        return normpath(place.spellings()[0])
    if not place.path.is_pattern:
        return normpath(place.path.text)
    if "|" in re.sub(r"\(.*\)", "", place.path.text):
        return ""
    literal = re.match(r"(?:[\w/.-]|\\\W)*", place.path.text.removeprefix("^"))
    return (literal[0] if literal else "").replace("\\", "").rpartition("/")[0]
