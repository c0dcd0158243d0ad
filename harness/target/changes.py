"""Which files a fix changed, from two listings of the target's disks."""

import logging
from collections.abc import Mapping

from harness.target.connections import Connection
from harness.target.token import TOKEN_PATH

logger = logging.getLogger(__name__)

Listing = Mapping[bytes, bytes]
"""For each path, something that changes when the file does."""

_LISTING_CAP = 256 << 20
# A folder's time changes with its entries, and a log grows by itself: for those, only mode and owner count.
_LIST = r"""
set -f; IFS='
'
mounts=$(df --local --output=target -x tmpfs -x devtmpfs -x squashfs -x overlay -x efivarfs | grep '^/.')
find / $mounts -xdev \( -type d -o -path '/var/log/*' \) -printf '%m:%U:%G %p\0' -o -printf '%C@:%i %p\0'
"""


def list_files(connection: Connection) -> Listing | None:
    """Every file on the local disks. None if they cannot be listed."""
    completed = connection.shell(_LIST, timeout=120, cap=_LISTING_CAP)
    # find exits 1 when a file vanishes under it.
    if completed.code not in (0, 1) or completed.truncated or not completed.stdout:
        logger.warning("the files of %s could not be listed: find %s", connection.name, completed.ending)
        return None
    listing = {}
    for record in completed.stdout.split(b"\0")[:-1]:
        state, _, path = record.partition(b" ")
        listing[path] = state
    listing.pop(TOKEN_PATH.encode(), None)
    return listing


def changed_paths(before: Listing, after: Listing) -> list[str]:
    """The paths that were created, changed or deleted."""
    differing = before.items() ^ after.items()
    return sorted({path.decode(errors="replace") for path, _ in differing})
