"""What each type of OVAL object is about: a file, package, unit, mount, account or something else."""

from msgspec import Struct

from harness.core.explanation import Subject
from harness.oval import ssg_conventions
from harness.oval.items import path_of
from harness.oval.paths import Files, globs_in
from harness.oval.variables import queries_of
from harness.scap.oval import Object, OvalItem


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
    """All that an object looks for: paths or names, literal or as shell globs."""
    object_type = type_of(object_)
    if object_type.subject is Subject.FILE:
        return Files.of(object_).globs()
    names = []
    for query in queries_of(object_):
        names += globs_in(query.entities.get(object_type.name_field))
    return ssg_conventions.without_twin_sockets(names)


def property_of(object_: Object) -> str | None:
    """A unit's test calls its field `value`, and names the property in its object."""
    entity = queries_of(object_)[0].entities.get("property")
    if entity is None:
        return None
    return entity.text or None


def resource_of(object_: Object, item: OvalItem | None = None) -> Resource:
    """The one that `item` is, or else the one that the object looks for."""
    object_type = type_of(object_)
    if object_type.subject is Subject.FILE:
        return Resource(Subject.FILE, path=_path(object_, item), item=item)
    return Resource(object_type.subject, name=_name(object_, item), item=item)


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
