"""Snapshots inside a qcow2 disk, through QEMU's machine protocol.

`savevm` and `loadvm` serve better than the `snapshot-*` jobs: they refuse a disk that they cannot cover,
and QEMU sees them through by itself, so a killed harness leaves no job to dismiss.
"""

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

from harness.config.target import QmpSettings
from harness.errors import CheckpointFailed
from harness.target.checkpoints.base import checked

# A row of `info snapshots`: id, tag, size of the VM's state, date. QEMU spells 999.7 MiB as `1e+03 MiB`.
_LISTED = re.compile(r"^(?:--|\d+)\s+(.+?)\s+\d[\d.e+-]* ?[A-Za-z]*\s+\d{4}-\d\d-\d\d ", re.MULTILINE)
_LONGEST_SOCKET_PATH = 100


class QmpSnapshots:
    def __init__(self, settings: QmpSettings) -> None:
        self._settings = settings

    def save(self, name: str) -> None:
        with self._monitor() as monitor:
            monitor.order(f"savevm {checked(name)}")
            monitor.resume()

    def restore(self, name: str) -> None:
        with self._monitor() as monitor:
            # A failed load leaves the VM stopped, so do not try one that must fail.
            if checked(name) not in monitor.snapshots():
                raise CheckpointFailed(f"the VM at {self._settings.socket} has no snapshot {name}")
            monitor.order(f"loadvm {name}")
            monitor.resume()

    def delete(self, name: str) -> None:
        with self._monitor() as monitor:
            if checked(name) in monitor.snapshots():
                monitor.order(f"delvm {name}")

    def names(self) -> list[str]:
        with self._monitor() as monitor:
            return monitor.snapshots()

    @contextmanager
    def _monitor(self) -> Iterator["_Monitor"]:
        """A connection for one operation, since QEMU serves one client at a time."""
        path = self._settings.socket
        timeout = self._settings.timeout
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(timeout)
                _connect(connection, path)
                with connection.makefile("rwb") as stream:
                    yield _Monitor(stream)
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


class _Monitor:
    def __init__(self, stream: BufferedRWPair) -> None:
        self._stream = stream
        while "QMP" not in self._receive():  # What was meant for a killed client may come first.
            pass
        self._execute("qmp_capabilities")

    def snapshots(self) -> list[str]:
        return list(dict.fromkeys(_LISTED.findall(self._ask("info snapshots"))))

    def order(self, line: str) -> None:
        """Run a command of the human monitor, whose only sign of failure is that it prints something."""
        said = [text for text in self._ask(line).splitlines() if text and not text.startswith("warning:")]
        if said:
            raise CheckpointFailed(f"QEMU refused {line}: {' '.join(said)}")

    def resume(self) -> None:
        if not self._execute("query-status")["running"]:
            self._execute("cont")

    def _ask(self, line: str) -> str:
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
    if len(bytes(path)) <= _LONGEST_SOCKET_PATH:
        connection.connect(str(path))
        return
    # Linux offers a short name for any folder that is open.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        connection.connect(f"/proc/self/fd/{folder}/{path.name}")
    finally:
        os.close(folder)
