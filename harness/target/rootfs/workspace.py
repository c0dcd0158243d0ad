"""Where a run keeps a root folder's draft and checkpoints. It is outside the folder, and only root's."""

import hashlib
import json
import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from harness import process
from harness.config.target import TargetSettings
from harness.errors import HarnessError
from harness.folders import state_folder
from harness.target.rootfs import entries
from harness.target.rootfs.entries import OWN_ATTRIBUTE

T = TypeVar("T")

_PLACE_ATTRIBUTE = f"{OWN_ATTRIBUTE}.workspace"
_SYNC_TIMEOUT = 600


class Workspace:
    """Its methods raise OSError."""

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
        self._bearer = self.folder / "etc"  # Not the top, which stays when the folder is filled anew.

    def exists(self) -> bool:
        """An attribute ties it to the folder, so that it is never laid over a new image at the same path."""
        return self._id.exists() and self._attribute(OWN_ATTRIBUTE) == self._id.read_bytes()

    def other_in_use(self) -> Path | None:
        """Return the workspace of an unfinished run or undo on this folder, if that is not this one."""
        place = self._attribute(_PLACE_ATTRIBUTE)
        if place is None or self.exists():
            return None
        other = Path(os.fsdecode(place))
        # A copy of the folder has the attribute too, but its workspace has another name.
        if other.name == self.path.name and other != self.path and (other / self.token.name).exists():
            return other
        return None

    def prepare(self) -> None:
        """Take up the workspace that a run left, or make one."""
        if not self.exists():
            self.discard(self.path)
            self.path.mkdir(mode=0o700, parents=True)
            self.overlay_work.mkdir()
            self.checkpoints.mkdir()
            id_ = secrets.token_hex(8).encode()
            write_whole(self._id, id_)
            os.setxattr(self._bearer, _PLACE_ATTRIBUTE, bytes(self.path))
            os.setxattr(self._bearer, OWN_ATTRIBUTE, id_)
            sync_folder(self._bearer)
        if not self.draft.exists():
            self._begin_draft()

    def checkpoint_names(self) -> list[str]:
        if not self.exists():
            return []
        return sorted(path.name for path in self.checkpoints.iterdir())

    def has_journal(self) -> bool:
        """Return whether a write into the folder has begun from here, and not ended."""
        return self.exists() and (self.journal.exists() or self.committed_journal.exists())

    def note_fix(self) -> None:
        """Call before a fix writes to the draft."""
        if not self._first_fix.exists():
            store(self._first_fix, time.time_ns())

    def first_fix_time(self) -> int | None:
        """Return when the draft's first fix began, in nanoseconds. None if it has had none."""
        return load(self._first_fix, int) if self._first_fix.exists() else None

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

    def full_error(self) -> HarnessError:
        return HarnessError(
            "workspace_full",
            f"the disk of the workspace {self.path.parent} is full, or nearly; make room, and run again",
        )

    def remove_if_unused(self) -> None:
        if self.exists() and not self.checkpoint_names() and not self.has_journal():
            for name in {OWN_ATTRIBUTE, _PLACE_ATTRIBUTE}.intersection(os.listxattr(self._bearer)):
                os.removexattr(self._bearer, name)
            self.discard(self.path)

    def discard(self, path: Path) -> None:
        """Renamed first, so that a kill leaves no half of it in use."""
        trash = self.path.with_suffix(".trash")
        with suppress(FileNotFoundError):
            shutil.rmtree(trash)
        with suppress(FileNotFoundError):
            path.rename(trash)
            shutil.rmtree(trash)

    def _attribute(self, name: str) -> bytes | None:
        return os.getxattr(self._bearer, name) if name in os.listxattr(self._bearer) else None

    def _begin_draft(self) -> None:
        # An overlay takes the mode and owner of its `/` from the upper layer.
        unfinished = self.draft.with_suffix(".new")
        unfinished.mkdir(exist_ok=True)
        top = entries.read(self.folder, ".")
        assert top
        entries.set_metadata(unfinished, top)
        unfinished.rename(self.draft)


def load(path: Path, type_: type[T]) -> T:
    # By the standard library, whose JSON can hold a name that is not UTF-8.
    return msgspec.convert(json.loads(path.read_text()), type_)


def store(path: Path, value: object) -> None:
    write_whole(path, json.dumps(msgspec.to_builtins(value)).encode())


def write_whole(path: Path, data: bytes) -> None:
    """Replace a file, so that a full disk, a kill or a power cut leaves the old one or the new."""
    unfinished = path.with_name(f"{path.name}.new")
    try:
        with unfinished.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    unfinished.replace(path)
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
        raise OSError(f"sync {synced.complaint}")
