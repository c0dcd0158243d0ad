"""The guard of a root folder: a change is made in the draft, and only one that is kept reaches the folder."""

from typing import Self

from harness.errors import TargetFailed
from harness.target.checkpoints.folder import FolderCheckpoints
from harness.target.guard.base import Ending, Needs, Ran
from harness.target.host import Host
from harness.target.rootfs.workspace import Workspace

_CHECKPOINT = "kept"


class DraftGuard:
    def __init__(self, host: Host, workspace: Workspace) -> None:
        self._host = host
        self._workspace = workspace
        self._checkpoints = FolderCheckpoints(workspace)

    def __enter__(self) -> Self:
        self._checkpoints.delete(_CHECKPOINT)
        return self

    def __exit__(self, *_: object) -> None:
        self.roll_back()

    def begin(self, needs: Needs, note: bytes) -> None:
        self.roll_back()

    def run(self, script: str, timeout: float) -> Ran:
        return Ran(self._host.apply(script, timeout))

    def seal(self) -> None:
        pass

    def keep(self, note: bytes | None = None) -> Ending:
        """Saving a checkpoint writes the draft into the folder, all or none."""
        self._checkpoints.save(_CHECKPOINT)
        self._checkpoints.delete(_CHECKPOINT)
        return Ending("", kept=True)

    def roll_back(self, note: bytes | None = None) -> Ending:
        try:
            if self._workspace.exists():
                self._workspace.drop_draft()
        except OSError as error:
            raise TargetFailed(f"cannot use the workspace of {self._workspace.folder}: {error}") from None
        return Ending("", kept=False)

    def unrecorded(self) -> list[tuple[Ending, bytes]]:
        return []

    def mark_recorded(self, ending: Ending) -> None:
        pass
