"""Checkpoints of a VM: snapshots that its hypervisor takes, through QMP, libvirt or the user's commands."""

import json
import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedRWPair
from pathlib import Path
from typing import Any

from harness import process
from harness.config.target import Command, CommandSnapshotSettings, LibvirtSettings, QmpSettings, to_argv
from harness.errors import CheckpointFailed

# Safe in a shell, a monitor command and an argument list. QEMU would read a number as a snapshot's id.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,127}")
# A row of `info snapshots`: id, tag, size of the VM's state, date. QEMU spells 999.7 MiB as `1e+03 MiB`.
_SNAPSHOT_ROW = re.compile(r"^(?:--|\d+)\s+(.+?)\s+\d[\d.e+-]* ?[A-Za-z]*\s+\d{4}-\d\d-\d\d ", re.MULTILINE)
_MAX_SOCKET_PATH = 100


def valid_name(name: str) -> str:
    """Return `name` if every back end can use it, and raise CheckpointFailed if not."""
    if not _NAME.fullmatch(name):
        raise CheckpointFailed(
            f"{name!r} cannot name a snapshot: start with a letter, then use letters, digits and _.-"
        )
    return name


class CommandSnapshots:
    """Snapshots through the user's own commands: for Proxmox, VMware or a cloud."""

    def __init__(self, settings: CommandSnapshotSettings) -> None:
        self._settings = settings
        self._saved: set[str] = set()

    def save(self, name: str) -> None:
        self.delete(name)
        self._run("save", self._settings.save, name)
        self._saved.add(name)

    def restore(self, name: str) -> None:
        self._run("restore", self._settings.restore, valid_name(name))

    def delete(self, name: str) -> None:
        valid_name(name)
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
        argv = [word.replace("{name}", name) for word in to_argv(command)]
        completed = process.run(argv, timeout=self._settings.timeout)
        if not completed.ok:
            raise CheckpointFailed(f"the snapshot command `{action}` {completed.error_summary}")
        return completed.text


class LibvirtSnapshots:
    """Snapshots of a libvirt domain, with its memory, through `virsh`."""

    def __init__(self, settings: LibvirtSettings) -> None:
        self._settings = settings

    def save(self, name: str) -> None:
        self.delete(name)
        self._virsh("snapshot-create-as", "--name", name, "--atomic")
        self._resume()

    def restore(self, name: str) -> None:
        self._virsh("snapshot-revert", "--snapshotname", valid_name(name), "--running")
        self._resume()

    def delete(self, name: str) -> None:
        if valid_name(name) in self.names():
            self._virsh("snapshot-delete", "--snapshotname", name)

    def names(self) -> list[str]:
        return [line for line in self._virsh("snapshot-list", "--name").splitlines() if line]

    def _resume(self) -> None:
        """Make sure that the domain runs. Some versions of libvirt ignore `--running`."""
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
            raise CheckpointFailed(f"virsh {command} of {settings.domain} {completed.error_summary}")
        return completed.text.strip()


class QmpSnapshots:
    """Snapshots inside a qcow2 disk, through the QEMU Machine Protocol.

    `savevm` and `loadvm` serve better than the `snapshot-*` jobs: they refuse a disk that they cannot cover,
    and QEMU completes them by itself, so a killed harness leaves no job to dismiss.
    """

    def __init__(self, settings: QmpSettings) -> None:
        self._settings = settings

    def save(self, name: str) -> None:
        with self._monitor() as monitor:
            monitor.run(f"savevm {valid_name(name)}")
            monitor.resume()

    def restore(self, name: str) -> None:
        with self._monitor() as monitor:
            # A failed load leaves the VM stopped, so do not try one that must fail.
            if valid_name(name) not in monitor.snapshots():
                raise CheckpointFailed(f"the VM at {self._settings.socket} has no snapshot {name}")
            monitor.run(f"loadvm {name}")
            monitor.resume()

    def delete(self, name: str) -> None:
        with self._monitor() as monitor:
            if valid_name(name) in monitor.snapshots():
                monitor.run(f"delvm {name}")

    def names(self) -> list[str]:
        with self._monitor() as monitor:
            return monitor.snapshots()

    @contextmanager
    def _monitor(self) -> Iterator["_QmpClient"]:
        """Connect for one operation only, since QEMU serves one client at a time."""
        path = self._settings.socket
        timeout = self._settings.timeout
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(timeout)
                _connect(connection, path)
                with connection.makefile("rwb") as stream:
                    yield _QmpClient(stream)
        except TimeoutError:
            raise CheckpointFailed(
                f"QEMU at {path} gave no answer in {timeout:g} s; is another client connected to it?"
            ) from None
        except OSError as error:
            raise CheckpointFailed(f"cannot talk to QEMU at {path}: {error.strerror or error}") from None
        except ValueError:
            raise CheckpointFailed(
                f"{path} does not speak QMP; give the socket of QEMU's -qmp option"
            ) from None


class _QmpClient:
    def __init__(self, stream: BufferedRWPair) -> None:
        self._stream = stream
        while "QMP" not in self._receive():  # What was meant for a killed client may come first.
            pass
        self._execute("qmp_capabilities")

    def snapshots(self) -> list[str]:
        return list(dict.fromkeys(_SNAPSHOT_ROW.findall(self._human_command("info snapshots"))))

    def run(self, line: str) -> None:
        """Run a command of the human monitor, whose only sign of failure is that it prints something."""
        errors = [
            text
            for text in self._human_command(line).splitlines()
            if text and not text.startswith("warning:")
        ]
        if errors:
            raise CheckpointFailed(f"QEMU refused {line}: {' '.join(errors)}")

    def resume(self) -> None:
        if not self._execute("query-status")["running"]:
            self._execute("cont")

    def _human_command(self, line: str) -> str:
        return str(self._execute("human-monitor-command", {"command-line": line}))

    def _execute(self, command: str, arguments: dict[str, str] | None = None) -> Any:
        id_ = secrets.token_hex(4)
        request = {"execute": command, "arguments": arguments or {}, "id": id_}
        self._stream.write(json.dumps(request).encode() + b"\n")
        self._stream.flush()
        reply = self._receive()
        while reply.get("id") != id_:  # Events come in between.
            reply = self._receive()
        if "error" in reply:
            raise CheckpointFailed(f"QEMU refused {command}: {reply['error'].get('desc')}")
        return reply["return"]

    def _receive(self) -> dict[str, Any]:
        line = self._stream.readline()
        if not line:
            raise ConnectionError("it closed the connection")
        message = json.loads(line)
        if not isinstance(message, dict):
            raise ValueError(line)
        return message


def _connect(connection: socket.socket, path: Path) -> None:
    if len(bytes(path)) <= _MAX_SOCKET_PATH:
        connection.connect(str(path))
        return
    # Linux offers a short name for any folder that is open.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        connection.connect(f"/proc/self/fd/{folder}/{path.name}")
    finally:
        os.close(folder)
