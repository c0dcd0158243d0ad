"""A picture of a host: every file's state, copies of its configuration, and what is installed and running."""

import re
from collections.abc import Mapping

from msgspec import Struct

from harness.core import private_files
from harness.core.delta import FileRecord, FileType
from harness.target import packages, units
from harness.target.changes import copies
from harness.target.connections import Connection
from harness.target.token import TOKEN_PATH

_LISTING_CAP = 256 << 20
# A folder's time changes with its entries, and a log grows by itself: for those, only mode and owner count.
STATE_OF_EACH = r"""\( -type d -o -path '/var/log/*' \) -printf '%y %m %U %G\0%p\0' \
    -o -type l -printf 'l 777 %U %G %l\0%p\0' -o -printf '%y %m %U %G %s %T@ %C@ %i\0%p\0'"""
# find exits 1 when a file vanishes under it.
_LIST_FILES = rf"""
set -f; IFS='
'
mounts=$(df -l --output=target -x tmpfs -x devtmpfs -x squashfs -x overlay -x efivarfs | grep '^/.' || :)
find / $mounts -xdev -path '/dev/*' -o {STATE_OF_EACH} || [ $? = 1 ]
"""
# Only those that can be set, and not the few of these that move by themselves or are secret.
_LIST_SYSCTLS = """
cd /proc/sys; find * -type f -perm -600 |
    grep -vE 'ns_last_pid|stat_refresh|sample_rate|tainted|secret|_key|/random/' |
    xargs -d '\\n' grep -s '' || :
"""
_LIST_MOUNTS = "findmnt --raw --noheadings --output TARGET,OPTIONS || :"
_LIST_IN_USE = r"""
find /proc/[0-9]*/fd /proc/[0-9]*/cwd -maxdepth 1 -lname '/*' -perm -u+w -printf '%l\n' 2>/dev/null || :
"""
_NEXT_PART = r"printf '\0'"
_FLEETING_MOUNT = re.compile(r"/(?:run|sys|proc|snap|var/lib/(?:docker|containers|kubelet))/")
_TYPES = {"f": FileType.FILE, "d": FileType.FOLDER, "l": FileType.LINK}


class Picture(Struct, frozen=True):
    packages: Mapping[str, str]
    units: Mapping[str, str]
    sysctls: Mapping[str, str]
    mounts: Mapping[str, str]
    in_use: frozenset[str]
    """The files that processes have open for writing, and the folders that they work in."""
    files: Mapping[bytes, bytes]
    """For each path, its state as `record_of` reads it."""
    copies: Mapping[bytes, bytes]


def take(connection: Connection, earlier: Picture | None, *, with_files: bool = True) -> Picture:
    """Only what differs from `earlier` is copied again. Raises TargetFailed."""
    running = [units.LIST_RUNNING, _LIST_SYSCTLS, _LIST_MOUNTS, _LIST_IN_USE]
    parts = [packages.LIST, *(running if connection.boots else [":"] * len(running))]
    script = "set -e\n" + "".join(f"({part}\n); {_NEXT_PART}\n" for part in parts)
    if with_files:
        script += _LIST_FILES
    completed = connection.require(connection.shell(script, timeout=120, cap=_LISTING_CAP), "list the files")
    fields = completed.stdout.split(b"\0")
    of_packages, of_units, sysctls, mounts, in_use = (field.decode(errors="replace") for field in fields[:5])
    files = states_in(fields[5:])
    files.pop(TOKEN_PATH.encode(), None)
    return Picture(
        packages.versions(of_packages),
        units.states(of_units),
        _sysctls(sysctls),
        _mounts(mounts),
        frozenset(in_use.splitlines()),
        files,
        _copies(connection, files, earlier),
    )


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


def _copies(
    connection: Connection, files: Mapping[bytes, bytes], earlier: Picture | None
) -> dict[bytes, bytes]:
    kept, missing = {}, []
    for path in filter(copies.is_configuration, files):
        if earlier and earlier.files.get(path) == files[path]:
            if path in earlier.copies:
                kept[path] = earlier.copies[path]
        elif copies.can_be_copied(path, record_of(files[path])):
            missing.append(path)
    for path, data in copies.fetch(connection, missing).items():
        fit = private_files.fit_to_keep(path.decode(errors="replace"), data)
        if fit is not None:
            kept[path] = fit
    return kept


def _sysctls(listing: str) -> dict[str, str]:
    """By the names that sysctl(8) uses, in which the dot of an interface's name is a slash."""
    found = {}
    for line in listing.splitlines():
        path, _, value = line.partition(":")
        found[path.translate(str.maketrans("./", "/."))] = " ".join(value.split())
    return found


def _mounts(listing: str) -> dict[str, str]:
    mounts = dict(line.partition(" ")[::2] for line in listing.splitlines())
    return {point: options for point, options in mounts.items() if not _FLEETING_MOUNT.match(point)}
