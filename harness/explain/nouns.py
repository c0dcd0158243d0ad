"""How to speak of each type of OVAL object."""

from msgspec import Struct

from harness.core.explanation import Subject
from harness.explain.words import files_in_words, series, visible
from harness.oval.paths import Files
from harness.oval.resources import names_of, type_of
from harness.scap.oval import Object

_MOST_NAMES = 10


class Noun(Struct, frozen=True):
    label: str
    """What stands before the name. A path needs nothing."""
    absent: str = "not found"
    present: str = "present"

    def called(self, name: str) -> str:
        if name == "*":
            return f"any {self.label}".strip()
        return f"{self.label} {name}".strip()


_PACKAGE = Noun("package", "not installed", "installed")
_UNIT = Noun("unit", "unknown to systemd")
_NOUNS = {
    "dpkginfo": _PACKAGE,
    "rpminfo": _PACKAGE,
    "password": Noun("account"),
    "shadow": Noun("account"),
    "systemdunitproperty": _UNIT,
    "systemdunitdependency": _UNIT,
    "file": Noun("", "absent"),
    "symlink": Noun("", "not a symbolic link", "a symbolic link"),
    "sysctl": Noun("the running kernel's"),
    "partition": Noun("", "not a mount of its own", "a mount of its own"),
    "selinuxboolean": Noun("SELinux boolean"),
    "environmentvariable58": Noun("environment variable"),
    "interface": Noun("network interface"),
    "process58": Noun("process", "not running", "running"),
}


def has_own_noun(object_: Object) -> bool:
    return object_.kind in _NOUNS


def noun_of(object_: Object) -> Noun:
    if has_own_noun(object_):
        return _NOUNS[object_.kind]
    if type_of(object_).subject is Subject.FILE:
        return Noun("", "missing, or lacks what the check looks for")
    return Noun(object_.kind)


def names_in_words(object_: Object) -> str:
    """What an object looks for, by name or by glob."""
    if type_of(object_).subject is Subject.FILE:
        return files_in_words(Files.of(object_))
    names = [visible(name) for name in names_of(object_)[:_MOST_NAMES]]
    return series(names, last="or")


def object_in_words(object_: Object) -> str:
    """`package aide`, `/etc/shadow`."""
    return noun_of(object_).called(names_in_words(object_))
