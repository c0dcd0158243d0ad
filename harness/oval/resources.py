"""The file, package, unit, mount or account that an OVAL object is about, and the modes of files."""

import stat
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from harness.core.explanation import Subject
from harness.oval import ssg_conventions
from harness.oval.compare import ExpectedStates, is_true
from harness.oval.paths import Files, globs_in, path_of
from harness.oval.variables import queries_of, values_of
from harness.scap.oval import Entity, Object, OvalItem, State

_MODE_BITS = {
    "suid": 0o4000,
    "sgid": 0o2000,
    "sticky": 0o1000,
    "uread": 0o400,
    "uwrite": 0o200,
    "uexec": 0o100,
    "gread": 0o040,
    "gwrite": 0o020,
    "gexec": 0o010,
    "oread": 0o004,
    "owrite": 0o002,
    "oexec": 0o001,
}
_SPECIAL = 0o7000
_PERMISSIONS = 0o777


class ObjectType(Struct, frozen=True):
    subject: Subject
    name_field: str
    """The field that tells one item from another."""


_FILE = ObjectType(Subject.FILE, "filepath")
_TYPES = {
    "dpkginfo": ObjectType(Subject.PACKAGE, "name"),
    "rpminfo": ObjectType(Subject.PACKAGE, "name"),
    "password": ObjectType(Subject.ACCOUNT, "username"),
    "shadow": ObjectType(Subject.ACCOUNT, "username"),
    "systemdunitproperty": ObjectType(Subject.UNIT, "unit"),
    "systemdunitdependency": ObjectType(Subject.UNIT, "unit"),
    "file": _FILE,
    "symlink": _FILE,
    "sysctl": ObjectType(Subject.SYSCTL, "name"),
    "partition": ObjectType(Subject.MOUNT, "mount_point"),
    "selinuxboolean": ObjectType(Subject.OTHER, "name"),
    "environmentvariable58": ObjectType(Subject.OTHER, "name"),
    "interface": ObjectType(Subject.OTHER, "name"),
    "process58": ObjectType(Subject.OTHER, "command_line"),
}


class Resource(Struct, frozen=True):
    """What a requirement is about. A file has a `path` and all else a `name`, if the results tell which."""

    subject: Subject
    name: str | None = None
    path: str | None = None
    item: OvalItem | None = None
    """What the scan found. None for what is missing, or was not recorded."""


class ModeBits(Struct, frozen=True):
    """The bits that must be set and those that must be clear. If `either`, one of them is enough."""

    required: int
    forbidden: int
    either: bool

    @classmethod
    def of(cls, expected: ExpectedStates) -> Self:
        must_be_set = {}
        for entity in expected.entities:
            if is_mode_bit(entity):
                stated = any(is_true(value) for value in values_of(entity))
                must_be_set[_MODE_BITS[entity.name]] = stated != expected.negated
        required = sum(bit for bit, is_set in must_be_set.items() if is_set)
        forbidden = sum(must_be_set) - required
        # A state on something else, such as one that exempts links, is no choice between bits.
        mode_states = tuple(state for state in expected.states if _has_mode_bit(state))
        either = len(must_be_set) > 1 and replace(expected, states=mode_states).offers_choice
        return cls(required, forbidden, either)

    @property
    def loosest(self) -> int:
        """The mode with every bit that is not forbidden. Special bits count only if the check names one."""
        if self.forbidden & _SPECIAL:
            return (_SPECIAL | _PERMISSIONS) & ~self.forbidden
        return _PERMISSIONS & ~self.forbidden

    def example(self, found: int, *, is_folder: bool) -> int:
        """Return an accepted mode that is close to the one found, and safe to recommend."""
        # Where one bit would do, /tmp gets the sticky bit and stays writable. A file has no use for that.
        if self.either and self.required and (is_folder or not self.forbidden):
            required, mode = self.required, found | self.required
        else:
            required = 0 if self.either else self.required
            mode = (found | required) & ~self.forbidden

        is_shared_folder = is_folder and mode & stat.S_ISVTX and mode & stat.S_IWOTH
        if found & stat.S_IWOTH and not is_shared_folder:
            mode &= ~(stat.S_IWGRP | stat.S_IWOTH)
        # The group gets nothing that the owner lacks, and others nothing that the group lacks.
        owner = mode >> 6 & 0o7
        group = _without_write_only(mode >> 3 & owner)
        others = _without_write_only(mode & group)
        return mode & _SPECIAL | owner << 6 | group << 3 | others | required


def type_of(object_: Object) -> ObjectType:
    if object_.kind in _TYPES:
        return _TYPES[object_.kind]
    # OVAL has dozens of other types. Most read some format of file, and the rest name their item first.
    fields = list(queries_of(object_)[0].entities)
    if "filepath" in fields or "path" in fields:
        return _FILE
    if fields:
        return ObjectType(Subject.OTHER, fields[0])
    return ObjectType(Subject.OTHER, "name")


def names_of(object_: Object) -> list[str]:
    """Return the paths or names that an object looks for, literally or as shell globs."""
    object_type = type_of(object_)
    if object_type.subject is Subject.FILE:
        return Files.of(object_).globs()
    names = []
    for query in queries_of(object_):
        names += globs_in(query.entities.get(object_type.name_field))
    return ssg_conventions.without_duplicate_sockets(names)


def property_of(object_: Object) -> str | None:
    """Return the systemd property that a unit's test is about. Its items call the field just `value`."""
    entity = queries_of(object_)[0].entities.get("property")
    if entity is None:
        return None
    return entity.text or None


def resource_of(object_: Object, item: OvalItem | None = None) -> Resource:
    """Return the resource that `item` describes, or else the one that the object looks for."""
    object_type = type_of(object_)
    if object_type.subject is Subject.FILE:
        return Resource(Subject.FILE, path=_path(object_, item), item=item)
    return Resource(object_type.subject, name=_name(object_, item), item=item)


def mode_of(item: OvalItem) -> int:
    return sum(bit for name, bit in _MODE_BITS.items() if is_true(item.get(name)))


def is_mode_bit(entity: Entity) -> bool:
    return entity.name in _MODE_BITS


def _path(object_: Object, item: OvalItem | None) -> str | None:
    if item and path_of(item):
        return path_of(item)
    files = Files.of(object_)
    globs = files.globs()
    if len(globs) == 1 and "*" not in globs[0]:  # Even if the content gives it as a pattern.
        return files.example()
    return None


def _name(object_: Object, item: OvalItem | None) -> str | None:
    field = type_of(object_).name_field
    if item and item.get(field):
        return item.get(field)
    for name in names_of(object_):
        if "*" not in name:
            return name
    return None


def _without_write_only(permissions: int) -> int:
    """Remove write permission from a class of users that may not read."""
    return permissions if permissions & 0o4 else permissions & ~0o2


def _has_mode_bit(state: State) -> bool:
    return any(is_mode_bit(entity) for entity in state.entities)
