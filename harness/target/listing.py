"""List the state of every file on a host's local disks, and tell a fix's changes from background noise.

A listing is made in full, or as an update of an earlier one. Any change to a file moves its ctime, and any
change to a folder's entries moves the folder's. So an update still looks at every file, but prints only those
with a newer ctime, and all that such a folder holds.

A function that takes a connection raises TargetFailed if the host cannot be asked.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from posixpath import dirname, join, normpath
from typing import NamedTuple

from msgspec import Struct

from harness.core.delta import FileRecord, FileType
from harness.core.paths import GUARD_HOME
from harness.programs import PACKAGE_MANAGERS
from harness.target.connections import Connection
from harness.target.token import TOKEN_PATH

# A folder's time changes with its entries, and a log grows by itself: for those, only mode and owner count.
PRINT_STATE = r"""\( -type d -o -path '/var/log/*' \) -printf '%y %m %U %G\0%p\0' \
    -o -type l -printf 'l 777 %U %G %l\0%p\0' -o -printf '%y %m %U %G %s %T@ %C@ %i\0%p\0'"""
_SKIP_GUARD = f"-path {GUARD_HOME} -prune -o"
_PRINT_ENTRY = rf"{_SKIP_GUARD} -path '/dev/*' -o -type d -printf '# %d %D %i\0%p\0' -false -o {PRINT_STATE}"
# find exits 1 when a file vanishes under it, which xargs makes 123.
_FIND_DISKS = """
set -f; IFS='
'
disks=$(df -l --output=target -x tmpfs -x devtmpfs -x squashfs -x overlay -x efivarfs | grep '^/.' || :)
"""
_LIST_ALL = f"""{_FIND_DISKS}
date +%s; find / $disks -xdev {_PRINT_ENTRY} || [ $? = 1 ]
"""
_LIST_NEWER = f"""
each=$1 since=$2; shift 2; date +%s
{{ find "$@" -xdev {_SKIP_GUARD} -newerct "@$since" -print0 || [ $? = 1 ] || kill $$; }} |
    xargs -0 -r sh -c "$each" sh || [ $? = 123 ]
"""
_LIST_RECENT = rf"""{_FIND_DISKS}
now=$(date +%s); echo $now
find / $disks -xdev {_SKIP_GUARD} -regex '/\(dev\|proc\|sys\|run\)' -prune \
    -o -newerct "@$((now - $1))" -printf '%y %T@ %C@\0%p\0' || [ $? = 1 ]
"""
_LIST_ALIASES = r"""
for path; do
    printf '%s\0' "$path" "$(readlink -f -- "$path")"
    find -L /etc -maxdepth 4 -samefile "$path" -print0 2>/dev/null
    printf '//\0'
done
"""
_LIST_LINKS = rf"find /etc -type l \( {PRINT_STATE} \) || [ $? = 1 ]"
_MOST_HOPS = 8
_LIST_WITH_ENTRIES = f'exec find "$@" -maxdepth 1 {_PRINT_ENTRY}'
_CAP = 256 << 20
_CLOCK_SLACK = 1
"""Seconds. The clock that stamps files lags a little behind the one that `date` reads."""
_TYPES = {"f": FileType.FILE, "d": FileType.FOLDER, "l": FileType.LINK}

# What changes on a running host by itself, or only as a package manager's bookkeeping.
_VOLATILE = re.compile(
    r"/(?:tmp|var/tmp|var/cache|var/backups|var/log/(?:journal|audit))/"
    r"|/var/lib/(?:systemd/(?:timers|random-seed|timesync|coredump|pstore|linger)|sudo/|logrotate|wtmpdb/"
    r"|lastlog/|chrony/|dhcp|NetworkManager/|rsyslog/|private/|docker/|containers/)"
    r"|/var/lib/dpkg/(?:lock|triggers/Lock)|/var/spool/(?!cron/)|/var/log/.*(?:\.\d+|\.gz|-\d{8})$"
    r"|/etc/(?:\.pwd\.lock|adjtime)$|/\.[a-z]+_history$|/\.sudo_as_admin_successful$"
)
_REBUILT_BY_PACKAGES = r"/var/(?:lib|cache|log)/(?:man|ldconfig|alternatives)\b|.*/__pycache__"
_PACKAGE_BOOKKEEPING = re.compile(
    "|".join([_REBUILT_BY_PACKAGES, *(each.state_pattern for each in PACKAGE_MANAGERS)])
)
_SERVICE_DATA = re.compile(r"/(?:var/lib|var/opt|srv|opt)/[^/]+")
# These start when something asks for them, our own logins among others, and stop when idle.
_ON_DEMAND = re.compile(
    r".*@|.*\.target$|dbus|packagekit|polkit|fwupd|systemd-(?:hostnamed|timedated|localed|fsckd|userdbd|tmpfiles)"
)


class _Inode(NamedTuple):
    device: int
    number: int


class Listing(Struct, frozen=True):
    """The state of every file at one time."""

    files: Mapping[bytes, bytes] = {}
    """For each path, its state as `parse_state` reads it."""
    folders: Mapping[bytes, _Inode] = {}
    starts: Sequence[bytes] = ()
    """The starting points that `find` was given."""
    time: int = 0
    """When the listing began, by the host's clock."""


class RecentChange(NamedTuple):
    path: str
    seconds_ago: float
    is_folder: bool
    lost_entry: bool
    """Whether it is a folder whose entries changed though none of them is new, so that one was removed."""


def list_all(connection: Connection) -> Listing:
    return _list(connection, _LIST_ALL)


def update(connection: Connection, earlier: Listing) -> Listing:
    """Bring a listing up to date. There must have been no restore since, and no change of mounts."""
    disks = [start.decode(errors="surrogateescape") for start in earlier.starts]
    newer = _list(connection, _LIST_NEWER, _LIST_WITH_ENTRIES, str(earlier.time - _CLOCK_SLACK), *disks)
    if newer.time < earlier.time:  # The clock was set back.
        return list_all(connection)

    devices = {earlier.folders[start].device for start in earlier.starts}
    changed = {start for start in newer.starts if newer.folders[start].device in devices}
    # Such as /run: the mount point is listed, and nothing in it.
    other_devices = set(newer.starts) - changed
    found = {}
    for path, state in newer.files.items():
        if path in changed or _parent(path) not in other_devices:
            found[path] = state
    folders = {path: inode for path, inode in newer.folders.items() if path in found}
    # What a moved folder holds keeps its old ctime.
    if any(earlier.folders.get(path) != inode for path, inode in folders.items() if path not in changed):
        return list_all(connection)

    # Carry over from the earlier listing whatever is neither gone nor listed again.
    gone = {path for path in earlier.files if _parent(path) in changed and path not in found}
    no_longer_folders = (gone | found.keys()).intersection(earlier.folders).difference(folders)
    emptied = tuple(path + b"/" for path in no_longer_folders)
    files = {}
    for path, state in earlier.files.items():
        if path not in gone and not path.startswith(emptied):
            files[path] = state
    for path, inode in earlier.folders.items():
        if path in files and path not in found:
            folders[path] = inode
    return Listing(files | found, folders, earlier.starts, newer.time)


def recent_changes(connection: Connection, seconds: float) -> list[RecentChange]:
    """Return the files whose contents, mode or owner changed in the last `seconds`, except volatile ones."""
    completed = connection.shell(_LIST_RECENT, str(math.ceil(seconds) + _CLOCK_SLACK), timeout=120, cap=_CAP)
    now, _, entries = connection.require(completed, "list the files").text.partition("\n")
    fields = entries.split("\0")
    states = dict(zip(fields[1::2], map(str.split, fields[::2]), strict=False))
    with_new_entry = set(map(dirname, states))
    changes = []
    for path, (kind, modified, changed) in states.items():
        # A write sets both times, and chmod or chown only the second.
        was_written, is_folder = modified == changed, kind == "d"
        is_noise = path.startswith("/var/log/") or is_volatile(f"{path}/" if is_folder else path, ())
        if was_written and (is_noise or (is_folder and path in with_new_entry)):
            continue
        seconds_ago = max(int(now) - float(changed), 0)
        changes.append(RecentChange(path, seconds_ago, is_folder, lost_entry=is_folder and was_written))
    return changes


def aliases(connection: Connection, paths: Sequence[str]) -> dict[str, set[str]]:
    """Return for each path where its links lead, and the links in /etc to it."""
    if not paths:
        return {}
    listed = connection.require(connection.shell(_LIST_ALIASES, *paths, timeout=120), "follow links").text
    groups = [group.split("\0") for group in listed.split("\0//\0") if group]
    return {path: set(names) - {path, ""} for path, *names in groups}


def names_through_links(connection: Connection, listed: Listing, paths: Sequence[str]) -> dict[str, str]:
    """Return the other names that links in /etc give these files, each with the file's own.

    The host is asked only if the listing is empty.
    """
    states = listed.files
    if paths and not states:
        completed = connection.require(connection.shell(_LIST_LINKS, cap=_CAP), "list the links")
        states = split_states(completed.stdout.split(b"\0"))
    links_to: dict[str, list[str]] = {}
    for raw, state in states.items():
        if state.startswith(b"l") and raw.startswith(b"/etc/"):
            link = raw.decode(errors="replace")
            links_to.setdefault(normpath(join(dirname(link), parse_state(state).link or "")), []).append(link)
    names: dict[str, str] = {}
    reached = {path: path for path in paths}
    for _ in range(_MOST_HOPS):
        reached = {
            link + name.removeprefix(target): own
            for name, own in reached.items()
            for target in _with_parents(name)
            for link in links_to.get(target, ())
            if not link.startswith(f"{target}/")  # One that leads upwards gives names without end.
        }
        names = reached | names
    return names


def _with_parents(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield path
        path = dirname(path)


def split_states(fields: list[bytes]) -> dict[bytes, bytes]:
    """Return each path's state, given the output of `PRINT_STATE` split at its NULs."""
    return dict(zip(fields[1::2], fields[::2], strict=False))


def parse_state(state: bytes, data: bytes | None = None, sha256: str | None = None) -> FileRecord:
    """Parse one file's state, as `PRINT_STATE` prints it."""
    kind, mode, uid, gid, rest = [*state.decode(errors="replace").split(" ", 4), ""][:5]
    type_ = _TYPES.get(kind, FileType.OTHER)
    if type_ is FileType.LINK:
        return FileRecord(type_, int(mode, 8), int(uid), int(gid), link=rest)
    size, modified, *_ = rest.split() or ("0", "")
    return FileRecord(type_, int(mode, 8), int(uid), int(gid), int(size), modified, None, data, sha256)


def is_volatile(path: str, in_use: Collection[str]) -> bool:
    """Return whether a file changes on a running host without any fix.

    `in_use` is from before the fix. All of a folder in which a service works is taken to be its data.
    """
    is_in_home = path.startswith(("/root/", "/home/"))
    if _VOLATILE.match(path) or (is_in_home and _VOLATILE.search(path)):
        return True
    if path.startswith("/etc/"):
        return False
    folder = _SERVICE_DATA.match(path)
    if folder and folder[0] != "/var/lib/systemd":
        return any(f"{used}/".startswith(f"{folder[0]}/") for used in in_use)
    return path in in_use


def is_package_bookkeeping(path: str) -> bool:
    return bool(_PACKAGE_BOOKKEEPING.match(path))


def is_on_demand(unit: str) -> bool:
    return bool(_ON_DEMAND.match(unit))


def _list(connection: Connection, script: str, *args: str) -> Listing:
    completed = connection.require(connection.shell(script, *args, timeout=120, cap=_CAP), "list the files")
    time, _, entries = completed.stdout.partition(b"\n")
    fields = entries.split(b"\0")
    files, folders, starts = {}, {}, []
    for state, path in zip(fields[::2], fields[1::2], strict=False):
        if not state.startswith(b"#"):
            files[path] = state
            continue
        depth, device, number = map(int, state.split()[1:])
        folders[path] = _Inode(device, number)
        if depth == 0:
            starts.append(path)
    files.pop(TOKEN_PATH.encode(), None)
    return Listing(files, folders, starts, int(time))


def _parent(path: bytes) -> bytes:
    return path.rpartition(b"/")[0] or b"/"
