"""A root folder that keeps running, in namespaces of its own: a host with processes, and with no systemd."""

import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests import roots


class Container:
    def __init__(self, root, pid):
        self.root = root
        self.enter = ["nsenter", f"--target={pid}", "--mount", "--net", "--pid", "--uts", "--ipc", "--root"]
        self.enter += ["--wd", "env", "-i", "PATH=/usr/sbin:/usr/bin", "HOME=/root", "bash", "-c"]

    def run(self, script, stdin=""):
        return subprocess.run(
            [*self.enter, script], input=stdin, capture_output=True, text=True, errors="replace", timeout=200
        )

    def sh(self, script, stdin=""):
        done = self.run(f"set -e\n{script}", stdin)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def fake_ssh(self, file):
        """Write a stand-in for ssh. A new login is denied while the host has an /etc/locked."""
        Path(file).write_text(
            f"""#!/bin/sh
case " $* " in
    *" -O "*) exit 0 ;;
    *" -S none "*) [ ! -e {self.root}/etc/locked ] || {{ echo Permission denied >&2; exit 255; }} ;;
esac
for command; do :; done
exec {shlex.join(self.enter)} "$command"
"""
        )
        Path(file).chmod(0o755)
        return str(Path(file).absolute())


@contextmanager
def running(root):
    command = roots.isolated(root, "echo; while :; do sleep 600; done")
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield Container(
                root, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
            )
        finally:
            process.kill()
