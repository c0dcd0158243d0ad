"""What the upper layer of an overlay changes in the folder beneath it."""

import os
import stat
from pathlib import Path

from msgspec.structs import replace

from harness.target.rootfs import entries
from harness.target.rootfs.entries import OVERLAY_ATTRIBUTES, Entries, TreeEntry

MOUNT = "mount -n -t overlay -o userxattr,index=off,xino=on"
"""The options for its layers follow, after a comma."""
_OPAQUE = f"{OVERLAY_ATTRIBUTES}opaque"


def changes(layer: Path, folder: Path) -> Entries:
    """The entries to write, so that the folder alone is what the overlay shows."""
    changed: Entries = {}
    data_by_inode: dict[int, str] = {}
    for name in [".", *entries.below(layer)]:
        entry = entries.read(layer, name)
        assert entry
        if _hides_contents(layer / name, entry):
            # What the layer has there comes later in the walk, and takes its place again.
            changed |= dict.fromkeys(entries.below(folder, name))
        if entry.is_file:
            inode = (layer / name).stat().st_ino
            entry = replace(entry, data=data_by_inode.setdefault(inode, entry.data))
        changed[name] = None if _is_whiteout(entry) else entry
    return changed


def sides(layer: Path, folder: Path) -> dict[str, tuple[TreeEntry | None, TreeEntry | None]]:
    """The old entry and the new, by its path in the sandbox. A folder's time is no change."""
    found = {}
    for name, entry in changes(layer, folder).items():
        old = entries.read(folder, name)
        is_same_folder = entry and old and entry.is_folder and replace(entry, times=old.times) == old
        if (old or entry) and not is_same_folder:
            found[os.fsencode(Path("/", name)).decode(errors="replace")] = (old, entry)
    return found


def _hides_contents(path: Path, entry: TreeEntry) -> bool:
    """A folder that was deleted and made again is marked as opaque."""
    if not entry.is_folder:
        return True
    return _OPAQUE in os.listxattr(path) and os.getxattr(path, _OPAQUE) == b"y"


def _is_whiteout(entry: TreeEntry) -> bool:
    return stat.S_ISCHR(entry.mode) and entry.device == 0
