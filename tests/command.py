"""Running `harness` as a user does."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HARNESS = (sys.executable, "-m", "harness")


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def flags(**options):
    """`fix_exit=1` becomes `--fix-exit 1`."""
    return [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", str(value))]


def spawn(*arguments, stdin=b"", timeout=120, **options):
    """In a process of its own."""
    done = subprocess.run(
        [*HARNESS, *map(str, arguments), *flags(**options)], input=stdin, capture_output=True, timeout=timeout
    )
    return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())


def configure(text):
    Path("harness.toml").write_text(text)


def program(name, source):
    """Write a Python program, and return its command as a TOML array."""
    Path(name).write_text(source)
    return json.dumps([sys.executable, str(Path(name).absolute())])


def warnings_of(evaluation):
    return [warning.code for warning in evaluation.warnings]
