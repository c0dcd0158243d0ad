"""The upper layer of an overlay: what it changes in the folder beneath it, and whether it had room to."""

import errno
import os
import stat
import threading
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from harness.process import Completed
from harness.target.rootfs import entries
from harness.target.rootfs.entries import OVERLAY_ATTRIBUTES, Entries, TreeEntry

MOUNT = "mount -n -t overlay -o userxattr,index=off,xino=on"
"""The options for its layers follow, after a comma."""
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_OPAQUE = f"{OVERLAY_ATTRIBUTES}opaque"
_SPARE_BYTES = 64 << 20
_SPARE_INODES = 1000
_SPARE_SHARE = 0.1
_WATCH_SECONDS = 0.001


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


def has_room(place: Path) -> bool:
    """Return whether its file system is well short of full, in both bytes and inodes."""
    disk = os.statvfs(place)
    spare_blocks = min(_SPARE_BYTES / disk.f_frsize, disk.f_blocks * _SPARE_SHARE)
    return disk.f_bavail >= spare_blocks and disk.f_favail >= min(_SPARE_INODES, disk.f_files * _SPARE_SHARE)


def run_with_room(place: Path, fix: Callable[[], Completed]) -> Completed | None:
    """Run a fix, and return None if one of its writes may have failed for lack of room.

    The kernel tells only the writer, and a script may ignore that, free the room again and exit 0. So the
    disk is watched all the while, with a margin that takes longer to fill than the watch takes to look.
    """
    ended, was_full = threading.Event(), threading.Event()

    def watch() -> None:
        try:
            while has_room(place):
                if ended.wait(_WATCH_SECONDS) and has_room(place):
                    return
        except OSError:
            pass  # A disk that cannot be asked vouches for nothing.
        was_full.set()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        completed = fix()
    finally:
        ended.set()
        watcher.join()
    # A quota, or one large request, is refused while the disk shows room.
    was_refused = any(os.strerror(code) in completed.error_text for code in NO_ROOM)
    return None if was_full.is_set() or was_refused else completed


def _hides_contents(path: Path, entry: TreeEntry) -> bool:
    """A folder that was deleted and made again is marked as opaque."""
    if not entry.is_folder:
        return True
    return _OPAQUE in os.listxattr(path) and os.getxattr(path, _OPAQUE) == b"y"


def _is_whiteout(entry: TreeEntry) -> bool:
    return stat.S_ISCHR(entry.mode) and entry.device == 0
