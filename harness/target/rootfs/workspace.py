"""Where a run keeps a root folder's draft and checkpoints. It is outside the folder, and only root's."""

import hashlib
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from harness.config.target import TargetSettings
from harness.folders import state_folder
from harness.target.rootfs import entries
from harness.target.rootfs.entries import OWN_ATTRIBUTE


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
        self._id = self.path / "id"
        self._bearer = self.folder / "etc"  # Not the top, which stays when the folder is filled anew.

    def exists(self) -> bool:
        """An attribute ties it to the folder, so that it is never laid over a new image at the same path."""
        if not self._id.exists() or OWN_ATTRIBUTE not in os.listxattr(self._bearer):
            return False
        return os.getxattr(self._bearer, OWN_ATTRIBUTE) == self._id.read_bytes()

    def prepare(self) -> None:
        """Take up the workspace that a run left, or make one."""
        if not self.exists():
            self.discard(self.path)
            self.path.mkdir(mode=0o700, parents=True)
            self.overlay_work.mkdir()
            self.checkpoints.mkdir()
            id_ = secrets.token_hex(8).encode()
            self._id.write_bytes(id_)
            os.setxattr(self._bearer, OWN_ATTRIBUTE, id_)
        if not self.draft.exists():
            self._begin_draft()

    def checkpoint_names(self) -> list[str]:
        if not self.exists():
            return []
        return sorted(path.name for path in self.checkpoints.iterdir())

    def drop_draft(self) -> None:
        self.discard(self.draft)

    def remove_if_unused(self) -> None:
        if self.exists() and not self.checkpoint_names():
            os.removexattr(self._bearer, OWN_ATTRIBUTE)
            self.discard(self.path)

    def discard(self, path: Path) -> None:
        """Renamed first, so that a kill leaves no half of it in use."""
        trash = self.path.with_suffix(".trash")
        with suppress(FileNotFoundError):
            shutil.rmtree(trash)
        with suppress(FileNotFoundError):
            path.rename(trash)
            shutil.rmtree(trash)

    def _begin_draft(self) -> None:
        # An overlay takes the mode and owner of its `/` from the upper layer.
        unfinished = self.draft.with_suffix(".new")
        unfinished.mkdir(exist_ok=True)
        top = entries.read(self.folder, ".")
        assert top
        entries.set_metadata(unfinished, top)
        unfinished.rename(self.draft)
