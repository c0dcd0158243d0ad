"""A root folder that stands in for a running host: what a command writes stays, and it may mount."""

import time

from harness import process
from harness.target.connections.base import Connection

_ENTER = """
cd "$1"; shift
mount -n -t proc proc proc; mount -n -t tmpfs tmpfs dev
mknod -m 666 dev/null c 1 3; mknod -m 666 dev/zero c 1 5; mknod -m 666 dev/urandom c 1 9
for name in stat cmdline; do mount -n --bind ../$name proc/$name; done
exec chroot . env -i PATH=/usr/local/sbin:/usr/sbin:/usr/bin "$@"
"""


class RunningFolder(Connection):
    name = "running"

    def __init__(self, root):
        self.root = root
        (root / "run/systemd/system").mkdir(parents=True)
        self.boot(at=0)

    def boot(self, cmdline="", at=None):
        """By default, after all that was written so far."""
        (self.root.parent / "stat").write_text(f"btime {int(time.time()) + 60 if at is None else at}\n")
        (self.root.parent / "cmdline").write_text(f"{cmdline}\n")

    def program(self, name, script):
        """Stand in for one that would ask the kernel or systemd."""
        path = self.root / "usr/local/sbin" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def run(self, argv, *, timeout, stdin=b"", cap=process.OUTPUT_CAP, **_):
        private = ["unshare", "--mount", "--net", "--ipc", "--uts", "--pid", "--fork", "--kill-child"]
        command = [*private, "sh", "-ec", _ENTER, "-", str(self.root), *argv]
        return process.run(command, timeout=timeout, stdin=stdin, cap=cap)
