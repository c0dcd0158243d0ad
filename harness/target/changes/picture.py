"""A picture of a host: every file's state, copies of its configuration, and what is installed and running."""

import re
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from harness.core import private_files
from harness.core.delta import UNLISTED_SYSCTLS
from harness.target import packages, units
from harness.target.changes import copies, listing
from harness.target.changes.listing import Listing, record_of
from harness.target.connections import Connection

# Only those that can be set.
_LIST_SYSCTLS = f"""
cd /proc/sys; left_out='.*({UNLISTED_SYSCTLS}).*'
find * -regextype posix-extended -type f -perm -600 ! -regex "$left_out" -exec grep -s '' {{}} + || :
"""
_LIST_MOUNTS = "findmnt --raw --noheadings --output TARGET,OPTIONS || :"
_LIST_IN_USE = r"""
find /proc/[0-9]*/fd /proc/[0-9]*/cwd -maxdepth 1 -lname '/*' -perm -u+w -printf '%l\n' 2>/dev/null || :
"""
_NEXT_PART = r"printf '\0'"
_FLEETING_MOUNT = re.compile(r"/(?:run|sys|proc|snap|var/lib/(?:docker|containers|kubelet))/")


class Picture(Struct, frozen=True):
    packages: Mapping[str, str]
    units: Mapping[str, str]
    sysctls: Mapping[str, str]
    mounts: Mapping[str, str]
    in_use: frozenset[str]
    """The files that processes have open for writing, and the folders that they work in."""
    listing: Listing = Listing()
    copies: Mapping[bytes, bytes] = {}

    @property
    def files(self) -> Mapping[bytes, bytes]:
        return self.listing.files


def take(connection: Connection, earlier: Picture | None, *, goes_on_from_it: bool = False) -> Picture:
    """Only what differs from `earlier` is copied again. Raises TargetFailed.

    `goes_on_from_it` is the caller's word that the disk has not been restored since.
    """
    now = without_files(connection)
    if earlier and goes_on_from_it and now.mounts.keys() == earlier.mounts.keys():
        listed = listing.updated(connection, earlier.listing)
    else:
        listed = listing.of_all(connection)
    return replace(now, listing=listed, copies=_copies(connection, listed.files, earlier))


def without_files(connection: Connection) -> Picture:
    """Raises TargetFailed."""
    running = [units.LIST_RUNNING, _LIST_SYSCTLS, _LIST_MOUNTS, _LIST_IN_USE]
    parts = [packages.LIST, *(running if connection.boots else [":"] * len(running))]
    script = "set -e\n" + "".join(f"({part}\n); {_NEXT_PART}\n" for part in parts)
    completed = connection.require(connection.shell(script, timeout=120, cap=64 << 20), "list what runs")
    of_packages, of_units, sysctls, mounts, in_use, _ = completed.text.split("\0")
    return Picture(
        packages.versions(of_packages),
        units.states(of_units),
        _sysctls(sysctls),
        _mounts(mounts),
        frozenset(in_use.splitlines()),
    )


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
