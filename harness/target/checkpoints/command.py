"""Snapshots through the user's own commands: Proxmox, VMware, a cloud."""

from harness import process
from harness.config.target import Command, CommandSnapshotSettings, argv_of
from harness.errors import CheckpointFailed
from harness.target.checkpoints.base import checked


class CommandSnapshots:
    def __init__(self, settings: CommandSnapshotSettings) -> None:
        self._settings = settings
        self._saved: set[str] = set()

    def save(self, name: str) -> None:
        self.delete(name)
        self._run("save", self._settings.save, name)
        self._saved.add(name)

    def restore(self, name: str) -> None:
        self._run("restore", self._settings.restore, checked(name))

    def delete(self, name: str) -> None:
        checked(name)
        listed = self.names()
        if listed is not None and name not in listed:
            return
        try:
            self._run("delete", self._settings.delete, name)
        except CheckpointFailed:
            # Without a list, a failure may only mean that there was nothing to delete.
            if listed is not None or name in self._saved:
                raise
        self._saved.discard(name)

    def names(self) -> list[str] | None:
        if self._settings.list is None:
            return None
        lines = self._run("list", self._settings.list).splitlines()
        return [line.strip() for line in lines if line.strip()]

    def _run(self, action: str, command: Command, name: str = "") -> str:
        argv = [word.replace("{name}", name) for word in argv_of(command)]
        completed = process.run(argv, timeout=self._settings.timeout)
        if not completed.ok:
            raise CheckpointFailed(f"the snapshot command `{action}` {completed.complaint}")
        return completed.text
