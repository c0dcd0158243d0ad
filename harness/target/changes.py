"""What a fix changed, from a listing of the target before it and one after."""

import logging
from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec import Struct

from harness.core.changed import Changed
from harness.target import packages, units
from harness.target.connections import Connection
from harness.target.token import TOKEN_PATH

logger = logging.getLogger(__name__)

_Key = TypeVar("_Key")
_LISTING_CAP = 256 << 20
# A folder's time changes with its entries, and a log grows by itself: for those, only mode and owner count.
# find exits 1 when a file vanishes under it.
_LIST_FILES = r"""
set -f; IFS='
'
mounts=$(df -l --output=target -x tmpfs -x devtmpfs -x squashfs -x overlay -x efivarfs | grep '^/.' || :)
find / $mounts -xdev \( -type d -o -path '/var/log/*' \) -printf '%m:%U:%G %p\0' -o -printf '%C@:%i %p\0' ||
    [ $? = 1 ]
"""
_NEXT_PART = r"printf '\0'"


class Listing(Struct, frozen=True):
    """For each name, something that changes when the thing does."""

    packages: Mapping[str, str]
    units: Mapping[str, str]
    files: Mapping[bytes, bytes]


def list_host(connection: Connection) -> Listing | None:
    """None if it cannot be listed. A root folder's files are left out, since its draft tells those."""
    parts = ["set -e", packages.LIST, _NEXT_PART, units.LIST_RUNNING, _NEXT_PART]
    if connection.boots:
        parts.append(_LIST_FILES)
    completed = connection.shell("\n".join(parts), timeout=120, cap=_LISTING_CAP)
    if not completed.ok or completed.truncated:
        logger.warning("%s could not be listed: the command %s", connection.name, completed.complaint)
        return None
    of_packages, of_units, *records, _ = completed.stdout.split(b"\0")
    files = {}
    for record in records:
        state, _, path = record.partition(b" ")
        files[path] = state
    files.pop(TOKEN_PATH.encode(), None)
    return Listing(
        packages.versions(of_packages.decode(errors="replace")),
        units.states(of_units.decode(errors="replace")),
        files,
    )


def changed_paths(before: Listing, after: Listing) -> list[str]:
    return sorted(path.decode(errors="replace") for path in _differing(before.files, after.files))


def between(before: Listing, after: Listing, paths: Sequence[str]) -> Changed:
    changed_units = _differing(before.units, after.units) | units.named_by(paths)
    return Changed(paths, _differing(before.packages, after.packages), changed_units)


def _differing(before: Mapping[_Key, object], after: Mapping[_Key, object]) -> frozenset[_Key]:
    return frozenset(key for key, _ in before.items() ^ after.items())
