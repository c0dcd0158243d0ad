"""The systemd units of a host: how they run, and how their files stand."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from harness.core.units import UnitFile
from harness.target.connections import Connection

# A unit has the state of the one that it is a link to. What is in /run, no listing of the disk sees.
LIST_RUNNING = r"""
[ ! -d /run/systemd/system ] || {
    systemctl list-units --all --plain --no-legend --full --type=service,socket,timer,path,target
    find /etc/systemd/system /lib/systemd/system/ -maxdepth 1 -type l -printf '%f -> %l\n'
    find /run/systemd/system -mindepth 1 ! -type d -printf '%p\n'
}
"""
_LIST_FILES = r"""
find /lib/systemd/system/ /etc/systemd/system -maxdepth 2 ! -type d -printf '%p\0%l\0' 2>/dev/null || true
"""
_IN_UNIT_FOLDER = re.compile(r"/systemd/system/(?:[^/]+\.(?:wants|requires)/)?([^/]+?)(?:\.d/.*)?$")
_INIT_SCRIPT = re.compile(r"^/etc/(?:init\.d/|rc.\.d/[SK]\d\d)([^/]+)$")


def states(listing: str) -> Mapping[str, str]:
    """From the output of `LIST_RUNNING`. One that is merely known is left out, as systemd forgets those."""
    found: dict[str, str] = {}
    for line in listing.splitlines():
        match line.lstrip("●* ").split():
            case [alias, "->", target] if PurePosixPath(target).name in found:
                found[alias] = found[PurePosixPath(target).name]
            case [name, _load, active, _sub, *_] if active != "inactive":
                found[name] = active
            case [path]:
                for name in named_by([path]):
                    found[name] = f"{found.get(name, '')} {path}"
    return found


def activity(state: str | None) -> str:
    """Of a value of `states`, only how the unit runs."""
    return (state or "").partition(" ")[0] or "inactive"


def named_by(paths: Iterable[str]) -> set[str]:
    """The units whose files, links or drop-ins these are."""
    names = set()
    for path in paths:
        if unit := _IN_UNIT_FOLDER.search(path):
            names.add(unit[1])
        elif script := _INIT_SCRIPT.search(path):
            names.add(f"{script[1]}.service")
    return names


def on_disk(connection: Connection) -> Mapping[str, UnitFile]:
    """Read from the files, since a root folder may have units and no systemctl."""
    listed = connection.require(connection.shell(_LIST_FILES), "list the units").text.split("\0")
    found: dict[str, UnitFile] = {}
    aliases: dict[str, str] = {}
    wanted: dict[str, UnitFile] = {}
    for text, target in zip(listed[::2], listed[1::2], strict=False):  # Those in /etc come last, and win.
        path = PurePosixPath(text)
        if path.parent.suffix in (".wants", ".requires"):
            wanted[path.name] = UnitFile.ENABLED if path.is_relative_to("/etc") else UnitFile.STATIC
        elif target == "/dev/null":
            found[path.name] = UnitFile.MASKED
            aliases.pop(path.name, None)
        elif target and PurePosixPath(target).name != path.name:
            aliases[path.name] = PurePosixPath(target).name
        elif path.parent.name == "system":
            found[path.name] = UnitFile.DISABLED
    for name, state in wanted.items():
        if found.get(name) is UnitFile.DISABLED:
            found[name] = state
    return found | {alias: found[unit] for alias, unit in aliases.items() if unit in found}
