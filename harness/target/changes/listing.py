"""The state of every file on a host's local disks: in full, or brought up to date from an earlier listing.

Any change to a file moves its ctime, and any change to a folder's entries moves the folder's. So an update
still looks at every file, but prints only those with a newer ctime, and all that such a folder holds.
"""

import math
from collections.abc import Mapping, Sequence
from posixpath import dirname
from typing import NamedTuple

from msgspec import Struct

from harness.core.delta import FileRecord, FileType
from harness.target.changes import churn
from harness.target.connections import Connection
from harness.target.token import TOKEN_PATH

# A folder's time changes with its entries, and a log grows by itself: for those, only mode and owner count.
STATE_OF_EACH = r"""\( -type d -o -path '/var/log/*' \) -printf '%y %m %U %G\0%p\0' \
    -o -type l -printf 'l 777 %U %G %l\0%p\0' -o -printf '%y %m %U %G %s %T@ %C@ %i\0%p\0'"""
_EACH = rf"-path '/dev/*' -o -type d -printf '# %d %D %i\0%p\0' -false -o {STATE_OF_EACH}"
# find exits 1 when a file vanishes under it, which xargs makes 123.
_DISKS = """
set -f; IFS='
'
disks=$(df -l --output=target -x tmpfs -x devtmpfs -x squashfs -x overlay -x efivarfs | grep '^/.' || :)
"""
_ALL = f"""{_DISKS}
date +%s; find / $disks -xdev {_EACH} || [ $? = 1 ]
"""
_NEWER = """
each=$1 since=$2; shift 2; date +%s
{ find "$@" -xdev -newerct "@$since" -print0 || [ $? = 1 ] || kill $$; } |
    xargs -0 -r sh -c "$each" sh || [ $? = 123 ]
"""
_RECENT = rf"""{_DISKS}
now=$(date +%s); echo $now
find / $disks -xdev -regex '/\(dev\|proc\|sys\|run\)' -prune \
    -o -newerct "@$((now - $1))" -printf '%y %T@ %C@\0%p\0' || [ $? = 1 ]
"""
_OTHER_NAMES = r"""
for path; do
    printf '%s\0' "$path" "$(readlink -f -- "$path")"
    find -L /etc -maxdepth 4 -samefile "$path" -print0 2>/dev/null
    printf '//\0'
done
"""
_WITH_ENTRIES = f'exec find "$@" -maxdepth 1 {_EACH}'
_CAP = 256 << 20
_CLOCK_SLACK = 1
"""Seconds. The clock that stamps files lags a little behind the one that `date` reads."""
_TYPES = {"f": FileType.FILE, "d": FileType.FOLDER, "l": FileType.LINK}


class _Inode(NamedTuple):
    device: int
    number: int


class Listing(Struct, frozen=True):
    files: Mapping[bytes, bytes] = {}
    """For each path, its state as `record_of` reads it."""
    folders: Mapping[bytes, _Inode] = {}
    starts: Sequence[bytes] = ()
    """The folders that `find` was given."""
    time: int = 0
    """When it was begun, by the host's clock."""


def of_all(connection: Connection) -> Listing:
    """Raises TargetFailed."""
    return _list(connection, _ALL)


def updated(connection: Connection, earlier: Listing) -> Listing:
    """The disk must have gone on from `earlier`, with no restore and the same mounts. Raises TargetFailed."""
    disks = [start.decode(errors="surrogateescape") for start in earlier.starts]
    newer = _list(connection, _NEWER, _WITH_ENTRIES, str(earlier.time - _CLOCK_SLACK), *disks)
    if newer.time < earlier.time:
        return of_all(connection)

    devices = {earlier.folders[start].device for start in earlier.starts}
    changed = {start for start in newer.starts if newer.folders[start].device in devices}
    # Such as /run: the mount point is listed, and nothing in it.
    foreign = set(newer.starts) - changed
    found = {}
    for path, state in newer.files.items():
        if path in changed or _parent(path) not in foreign:
            found[path] = state
    folders = {path: inode for path, inode in newer.folders.items() if path in found}
    # What a moved folder holds keeps its old ctime.
    if any(earlier.folders.get(path) != inode for path, inode in folders.items() if path not in changed):
        return of_all(connection)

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


class RecentChange(NamedTuple):
    path: str
    seconds_ago: float
    is_folder: bool
    lost_entry: bool
    """It is a folder whose entries changed, and none that it still has is new."""


def recent_changes(connection: Connection, seconds: float) -> list[RecentChange]:
    """Return the files whose contents, mode or owner changed in that time, but not by themselves.

    Raises TargetFailed.
    """
    asked = connection.shell(_RECENT, str(math.ceil(seconds) + _CLOCK_SLACK), timeout=120, cap=_CAP)
    now, _, entries = connection.require(asked, "list the files").text.partition("\n")
    fields = entries.split("\0")
    states = dict(zip(fields[1::2], map(str.split, fields[::2]), strict=False))
    with_new_entry = set(map(dirname, states))
    changes = []
    for path, (kind, modified, changed) in states.items():
        # A write sets both times, and chmod or chown only the second.
        was_written, is_folder = modified == changed, kind == "d"
        is_churn = path.startswith("/var/log/") or churn.is_by_itself(f"{path}/" if is_folder else path, ())
        if was_written and (is_churn or (is_folder and path in with_new_entry)):
            continue
        seconds_ago = max(int(now) - float(changed), 0)
        changes.append(RecentChange(path, seconds_ago, is_folder, lost_entry=is_folder and was_written))
    return changes


def other_names(connection: Connection, paths: Sequence[str]) -> dict[str, set[str]]:
    """Return for each path where its links lead, and the links in /etc to it. Raises TargetFailed."""
    if not paths:
        return {}
    listed = connection.require(connection.shell(_OTHER_NAMES, *paths, timeout=120), "follow links").text
    groups = [group.split("\0") for group in listed.split("\0//\0") if group]
    return {path: set(names) - {path, ""} for path, *names in groups}


def states_in(fields: list[bytes]) -> dict[bytes, bytes]:
    """From the output of `STATE_OF_EACH`, split at its NULs."""
    return dict(zip(fields[1::2], fields[::2], strict=False))


def record_of(state: bytes, data: bytes | None = None, sha256: str | None = None) -> FileRecord:
    kind, mode, uid, gid, rest = [*state.decode(errors="replace").split(" ", 4), ""][:5]
    type_ = _TYPES.get(kind, FileType.OTHER)
    if type_ is FileType.LINK:
        return FileRecord(type_, int(mode, 8), int(uid), int(gid), link=rest)
    size, modified, *_ = rest.split() or ("0", "")
    return FileRecord(type_, int(mode, 8), int(uid), int(gid), int(size), modified, None, data, sha256)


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
