"""Snapshots of a libvirt domain, with its memory, through `virsh`."""

from harness import process
from harness.config.target import LibvirtSettings
from harness.errors import CheckpointFailed
from harness.target.checkpoints.base import checked


class LibvirtSnapshots:
    def __init__(self, settings: LibvirtSettings) -> None:
        self._settings = settings

    def save(self, name: str) -> None:
        self.delete(name)
        self._virsh("snapshot-create-as", "--name", name, "--atomic")
        self._resume()

    def restore(self, name: str) -> None:
        self._virsh("snapshot-revert", "--snapshotname", checked(name), "--running")
        self._resume()

    def delete(self, name: str) -> None:
        if checked(name) in self.names():
            self._virsh("snapshot-delete", "--snapshotname", name)

    def names(self) -> list[str]:
        return [line for line in self._virsh("snapshot-list", "--name").splitlines() if line]

    def _resume(self) -> None:
        """Some versions of libvirt ignore `--running`."""
        state = self._virsh("domstate")
        if state == "paused":
            self._virsh("resume")
        elif state == "shut off":
            self._virsh("start")
        elif state != "running":
            raise CheckpointFailed(f"the domain {self._settings.domain} is {state}, and not running")

    def _virsh(self, command: str, *args: str) -> str:
        settings = self._settings
        argv = ["virsh", "--quiet"]
        if settings.uri:
            argv += ["--connect", settings.uri]
        argv += [command, f"--domain={settings.domain}", *args]
        # virsh translates the states that `_resume` reads.
        completed = process.run(argv, timeout=settings.timeout, env={"LC_ALL": "C"})
        if not completed.ok:
            raise CheckpointFailed(f"virsh {command} of {settings.domain} {completed.complaint}")
        return completed.text.strip()
