"""What goes wrong around a back end. test_every_backend.py has them at work."""

import json
import socket
import threading
from pathlib import Path

import pytest

from harness.config.target import CommandSnapshotSettings, QmpSettings, TargetSettings
from harness.errors import HarnessError
from harness.target.checkpoints import open_checkpoints

ON_FILES = {"save": "mkdir s-{name}", "restore": ("test", "-d", "s-{name}"), "delete": "rmdir s-{name}"}


def backend(settings):
    return open_checkpoints(TargetSettings(snapshots=settings))


@pytest.fixture
def listener():
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("qmp.sock")
        server.listen()
        yield server


def qmp(timeout=30):
    return backend(QmpSettings(socket=Path("qmp.sock"), timeout=timeout))


def test_a_missing_socket_is_named():
    with pytest.raises(HarnessError, match=r"qmp\.sock: No such file"):
        qmp().names()


def test_a_monitor_that_is_taken_times_out(listener):
    with pytest.raises(HarnessError, match="another client"):
        qmp(timeout=0.1).names()


@pytest.mark.parametrize(
    ("greeting", "complaint"),
    [(b"QEMU monitor - type 'help'\r\n", "does not speak QMP"), (b"", "closed the connection")],
)
def test_a_peer_that_is_no_qmp_monitor_is_an_error(listener, greeting, complaint):
    def greet():
        with listener.accept()[0] as client:
            client.sendall(greeting)

    threading.Thread(target=greet, daemon=True).start()
    with pytest.raises(HarnessError, match=complaint):
        qmp().names()


def test_commands_without_a_list_still_replace_and_forgive_a_missing_snapshot():
    snapshots = backend(CommandSnapshotSettings(**ON_FILES))
    assert snapshots.names() is None
    snapshots.save("good")
    snapshots.save("good")
    snapshots.restore("good")
    snapshots.delete("good")
    snapshots.delete("good")
    with pytest.raises(HarnessError, match="`restore` exited 1"):
        snapshots.restore("good")


def test_a_failure_to_delete_what_was_saved_is_an_error():
    snapshots = backend(CommandSnapshotSettings(**ON_FILES | {"delete": "echo locked; false"}))
    snapshots.save("good")
    with pytest.raises(HarnessError, match="`delete` exited 1: locked"):
        snapshots.delete("good")


def test_a_command_that_hangs_is_an_error():
    snapshots = backend(CommandSnapshotSettings(**ON_FILES | {"restore": "sleep 600"}, timeout=0.1))
    with pytest.raises(HarnessError, match="timed out"):
        snapshots.restore("good")


def test_a_snapshot_is_listed_however_qemu_spells_its_size(listener):
    sizes = ["0 B", "512 MiB", "1e+03 MiB", "1.02e+03 KiB", "0.977 GiB", "1.0G"]
    rows = [f"--  s{number}  {size} 2030-01-31 06:30:00 00:01:02.345" for number, size in enumerate(sizes)]

    def serve():
        with listener.accept()[0] as client, client.makefile("rw") as stream:
            print('{"QMP": {}}', file=stream, flush=True)
            for line in stream:
                reply = {"id": json.loads(line)["id"], "return": "\r\n".join(["ID TAG VM SIZE DATE", *rows])}
                print(json.dumps(reply), file=stream, flush=True)

    threading.Thread(target=serve, daemon=True).start()
    assert qmp().names() == [f"s{number}" for number in range(len(sizes))]
