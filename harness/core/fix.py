"""What a fix does, apart from how its script spells it."""

from enum import StrEnum

from msgspec import Struct


class Basis(StrEnum):
    """What an approach was read from."""

    SCRIPT = "script"
    TEXT = "text"
    SCAN = "scan"


class Approach(Struct, frozen=True):
    """What a fix does, in a form that can be compared.

    `fingerprint` starts with its version. `repeat_of` is the number of an earlier attempt that shared it.
    """

    fingerprint: str
    summary: str
    basis: Basis = Basis.SCRIPT
    repeat_of: int | None = None


class Action(StrEnum):
    APPEND = "append"
    WRITE = "write"
    EDIT = "edit"
    CREATE = "create"
    """`touch` or `mkdir`: what is already there stays as it is."""
    DELETE = "delete"
    MODE = "mode"
    OWNER = "owner"
    PACKAGE = "package"
    UNIT = "unit"
    SYSCTL = "sysctl"
    MOUNT = "mount"
    OTHER = "other"


CONTENT_ACTIONS = (Action.APPEND, Action.WRITE, Action.EDIT)
"""The actions that change what a file holds."""


class Change(Struct, frozen=True):
    """One thing that a script does to a host, as far as its text tells."""

    action: Action
    command: str
    """The program that does it, without its directory."""
    subject: str | None = None
    """The path (perhaps a glob), package, unit or sysctl key. None if only running the script would tell."""
    lines: tuple[str, ...] = ()
    """The lines that end up in the file, where the script spells them out."""
    value: str | None = None
    """The mode, owner, sysctl value, or the verb for a package or unit (`install`, `restart`).

    An edit that adds its line whatever the file holds has `insert`.
    """
