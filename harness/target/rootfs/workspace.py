"""The workspace of a root folder: where a run keeps its draft and checkpoints.

It lies outside the folder, and only root can read it. The draft is the upper layer of an overlay, so the
difference between it and the folder is what the fixes have changed.
"""

import errno
import hashlib
import json
import os
import secrets
import shutil
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from harness import process
from harness.config.target import TargetSettings
from harness.errors import HarnessError, TargetFailed
from harness.folders import state_folder
from harness.process import Completed
from harness.target.rootfs import entries
from harness.target.rootfs.entries import HARNESS_XATTR, OVERLAY_XATTRS, Entries, TreeEntry

T = TypeVar("T")

MOUNT_OVERLAY = "mount -n -t overlay -o userxattr,index=off,xino=on"
"""The options for its layers follow, after a comma."""
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)

# Extended attributes of the image's `etc`, which tie it to its workspace.
_ID_XATTR = HARNESS_XATTR
_PATH_XATTR = f"{HARNESS_XATTR}.workspace"
_OPAQUE_XATTR = f"{OVERLAY_XATTRS}opaque"

_RESERVE_BYTES = 64 << 20
_RESERVE_INODES = 1000
_RESERVE_SHARE = 0.1
"""The reserve of a small disk, where it is less than the two above."""
_DISK_POLL_SECONDS = 0.001
_SYNC_TIMEOUT = 600


class Workspace:
    """The workspace for `[target]`. Any method may raise OSError."""

    def __init__(self, settings: TargetSettings) -> None:
        assert settings.root
        self.folder = settings.root.resolve()
        parent = settings.workspace or state_folder() / "workspaces"
        self.path = parent.resolve() / f"root-{hashlib.sha256(bytes(self.folder)).hexdigest()[:16]}"
        self.draft = self.path / "draft"
        self.overlay_work = self.path / "work"
        self.checkpoints = self.path / "checkpoints"
        self.token = self.path / "token"
        self.journal = self.path / "journal"
        self.committed_journal = self.path / "journal.committed"
        self._first_fix = self.path / "draft.first-fix"
        self._lost_draft = self.path / "draft.lost"
        self._id = self.path / "id"
        # The attributes are not on the top folder, which stays when it is filled with another image.
        self._etc = self.folder / "etc"

    def exists(self) -> bool:
        """Return whether the workspace exists and is this image's, not an earlier one's at the same path."""
        return self._id.exists() and self._xattr(_ID_XATTR) == self._id.read_bytes()

    def other_in_use(self) -> Path | None:
        """Return the workspace of an unfinished run or undo on this folder, if that is not this one."""
        recorded = self._xattr(_PATH_XATTR)
        if recorded is None or self.exists():
            return None
        other = Path(os.fsdecode(recorded))
        # A copy of the folder has the attribute too, but its workspace has another name.
        if other.name == self.path.name and other != self.path and (other / self.token.name).exists():
            return other
        return None

    def prepare(self) -> None:
        """Create the workspace and an empty draft, unless they exist."""
        if not self.exists():
            self.discard(self.path)
            self.path.mkdir(mode=0o700, parents=True)
            self.overlay_work.mkdir()
            self.checkpoints.mkdir()
            id_ = secrets.token_hex(8).encode()
            write_atomically(self._id, id_)
            os.setxattr(self._etc, _PATH_XATTR, bytes(self.path))
            os.setxattr(self._etc, _ID_XATTR, id_)
            sync_folder(self._etc)
        if not self.draft.exists():
            self._create_draft()

    def checkpoint_names(self) -> list[str]:
        if not self.exists():
            return []
        return sorted(path.name for path in self.checkpoints.iterdir())

    def has_journal(self) -> bool:
        """Return whether a write into the folder has begun from here, and not ended."""
        return self.exists() and (self.journal.exists() or self.committed_journal.exists())

    def disk_full_error(self) -> HarnessError:
        return HarnessError(
            "workspace_full",
            f"the disk of the workspace {self.path.parent} is full, or nearly; make room, and run again",
        )

    def remove_if_unused(self) -> None:
        if self.exists() and not self.checkpoint_names() and not self.has_journal():
            for name in {_ID_XATTR, _PATH_XATTR}.intersection(os.listxattr(self._etc)):
                os.removexattr(self._etc, name)
            self.discard(self.path)

    def discard(self, path: Path) -> None:
        """Delete a folder. It is renamed first, so that a kill leaves no half of it in use."""
        trash = self.path.with_suffix(".trash")
        with suppress(FileNotFoundError):
            shutil.rmtree(trash)
        with suppress(FileNotFoundError):
            path.rename(trash)
            shutil.rmtree(trash)

    def _xattr(self, name: str) -> bytes | None:
        if name not in os.listxattr(self._etc):
            return None
        return os.getxattr(self._etc, name)

    # The draft

    def run_fix(self, fix: Callable[[], Completed]) -> Completed:
        """Call a function that writes to the draft. If a write may have lacked room, drop it and raise."""
        self.prepare()
        if not _has_room(self.path):
            raise self.disk_full_error()
        if not self._first_fix.exists():
            write_json(self._first_fix, time.time_ns())
        with _watching_disk(self.path) as was_full:
            completed = fix()
        # A quota, or one large request, is refused while the disk shows room.
        was_refused = any(os.strerror(code) in completed.error_text for code in DISK_FULL_ERRNOS)
        if was_full.is_set() or was_refused:
            self.drop_untrusted_draft()
            raise TargetFailed(
                f"the disk of the workspace {self.path.parent} ran out of room during the fix, so all "
                "that the fix wrote was dropped"
            )
        return completed

    def first_fix_time(self) -> int | None:
        """Return when the draft's first fix began, in nanoseconds, or None if it has had none."""
        if not self._first_fix.exists():
            return None
        return read_json(self._first_fix, int)

    def draft_entries(self) -> Entries:
        """Return the entries to write, so that the folder alone is what the overlay shows."""
        changed: Entries = {}
        data_by_inode: dict[int, str] = {}
        for name in [".", *entries.walk(self.draft)]:
            entry = entries.read(self.draft, name)
            assert entry
            if _hides_lower_contents(self.draft / name, entry):
                # What the draft has there comes later in the walk, and takes its place again.
                changed |= dict.fromkeys(entries.walk(self.folder, name))
            if entry.is_file:
                inode = (self.draft / name).stat().st_ino
                entry = replace(entry, data=data_by_inode.setdefault(inode, entry.data))
            changed[name] = None if _is_whiteout(entry) else entry
        return changed

    def draft_diff(self) -> dict[str, tuple[TreeEntry | None, TreeEntry | None]]:
        """Return the old and new entry of each absolute path that changes. A folder's time is no change."""
        diff = {}
        for name, new in self.draft_entries().items():
            old = entries.read(self.folder, name)
            is_same_folder = new and old and new.is_folder and replace(new, times=old.times) == old
            if (old or new) and not is_same_folder:
                diff[os.fsencode(Path("/", name)).decode(errors="replace")] = (old, new)
        return diff

    def drop_draft(self) -> None:
        self.discard(self.draft)
        self._first_fix.unlink(missing_ok=True)
        self._lost_draft.unlink(missing_ok=True)

    def drop_untrusted_draft(self) -> None:
        """Drop a draft that may be incomplete, and remember until the next restore if it had a fix."""
        with suppress(FileNotFoundError):
            self._first_fix.replace(self._lost_draft)
        self.discard(self.draft)

    def has_lost_draft(self) -> bool:
        return self._lost_draft.exists()

    def _create_draft(self) -> None:
        # An overlay takes the mode and owner of its `/` from the upper layer.
        temporary = self.draft.with_suffix(".new")
        temporary.mkdir(exist_ok=True)
        top = entries.read(self.folder, ".")
        assert top
        entries.set_metadata(temporary, top)
        temporary.rename(self.draft)


def read_json(path: Path, type_: type[T]) -> T:
    # By the standard library, whose JSON can hold a name that is not UTF-8.
    return msgspec.convert(json.loads(path.read_text()), type_)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json.dumps(msgspec.to_builtins(value)).encode())


def write_atomically(path: Path, data: bytes) -> None:
    """Replace a file atomically: a full disk, a kill or a power cut leaves the old one or the new."""
    temporary = path.with_name(f"{path.name}.new")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    temporary.replace(path)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_file_system(path: Path) -> None:
    synced = process.run(["sync", "--file-system", str(path)], timeout=_SYNC_TIMEOUT)
    if not synced.ok:
        raise OSError(f"sync {synced.error_summary}")


def _has_room(path: Path) -> bool:
    """Return whether the path's file system is well short of full, in both bytes and inodes."""
    disk = os.statvfs(path)
    reserve_blocks = min(_RESERVE_BYTES / disk.f_frsize, disk.f_blocks * _RESERVE_SHARE)
    reserve_inodes = min(_RESERVE_INODES, disk.f_files * _RESERVE_SHARE)
    return disk.f_bavail >= reserve_blocks and disk.f_favail >= reserve_inodes


@contextmanager
def _watching_disk(path: Path) -> Iterator[threading.Event]:
    """Yield an event that is set if the disk comes close to full at any time during the block.

    The kernel tells only the writer, and a script may ignore that, free the room again and exit 0. So a
    thread polls the disk, with a reserve that takes longer to fill than the thread takes to look.
    """
    ended, was_full = threading.Event(), threading.Event()

    def watch() -> None:
        with suppress(OSError):  # A disk that cannot be asked counts as full.
            while _has_room(path):
                if ended.wait(_DISK_POLL_SECONDS) and _has_room(path):
                    return
        was_full.set()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield was_full
    finally:
        ended.set()
        watcher.join()


def _hides_lower_contents(path: Path, entry: TreeEntry) -> bool:
    """Return whether an entry of the draft hides all that the image has below its name."""
    if not entry.is_folder:
        return True
    # A folder that was deleted and made again is marked as opaque.
    return _OPAQUE_XATTR in os.listxattr(path) and os.getxattr(path, _OPAQUE_XATTR) == b"y"


def _is_whiteout(entry: TreeEntry) -> bool:
    return stat.S_ISCHR(entry.mode) and entry.device == 0
