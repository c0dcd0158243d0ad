"""The guard as one POSIX script, and what it can be asked without being installed."""

import shlex
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from harness.core.delta import UNLISTED_SYSCTLS
from harness.core.paths import GUARD_HOME
from harness.core.text import as_bytes
from harness.errors import HarnessError
from harness.process import Completed
from harness.programs import PROGRAMS
from harness.target.connections import Connection
from harness.target.guard.base import Needs
from harness.target.scripts import KEEP_LABELS

PATH = f"{GUARD_HOME}/guard.sh"
INSTALL = f"""
umask 077; mkdir -p {GUARD_HOME} && cat >{PATH}.new && [ "$(wc -c <{PATH}.new)" -eq "$1" ] &&
    sync {PATH}.new && mv -T {PATH}.new {PATH} || {{ rm -f {PATH}.new; rmdir {GUARD_HOME}; exit 1; }}
"""
"""Takes the script on standard input, and its size as an argument."""

_PARTS = ("files", "accounts", "packages", "running", "service", "change", "verbs")
_NEWLINE_IN_A_PATH = "\x03"


@cache
def text() -> str:
    common, *parts = (Path(__file__).with_name(f"{name}.sh").read_text() for name in ("common", *_PARTS))
    constants = f"unlisted_sysctls={shlex.quote(UNLISTED_SYSCTLS)}\nkeep_labels={shlex.quote(KEEP_LABELS)}\n"
    return "\n".join([common, constants, *parts])


def reloads_of_programs() -> str:
    """Return the lines for `begin` that say which unit reads which files."""
    return "".join(
        f"reloads {unit} {glob}\n"
        for program in PROGRAMS
        for glob in program.files
        for unit in program.services_for(glob)
    )


def lines_for(needs: Needs) -> str:
    """Return the lines for `begin` that are particular to a change."""
    lines = [f"paths {path}" for path in needs.paths]
    lines += [f"removals {name}" for name in needs.removals]
    lines += [f"reloads {unit} *" for unit in needs.reloads]
    lines += [flag for flag in ("firewall", "spare") if getattr(needs, flag)]
    return "".join(line.replace("\n", _NEWLINE_IN_A_PATH) + "\n" for line in lines)


def names_in(report: str) -> tuple[str, ...]:
    return tuple(line.replace(_NEWLINE_IN_A_PATH, "\n") for line in report.split("\n") if line)


def ask(connection: Connection, verb: str, *args: str) -> Completed:
    """Run a verb that needs no installed guard."""
    return connection.shell('eval "$(cat)"', verb, *args, stdin=as_bytes(text()), timeout=300)


def require_room(connection: Connection) -> None:
    answer = ask(connection, "room")
    if answer.code == 1:
        raise HarnessError("disk_full", f"nothing was changed on {connection.name}: {answer.output}")
    connection.require(answer, "look for room")


def package_objections(connection: Connection, installs: Sequence[str], removals: Sequence[str]) -> list[str]:
    """Return why these packages cannot come and go safely, by the package manager's simulation."""
    answer = ask(connection, "check-packages", " ".join(installs), " ".join(removals))
    return connection.require(answer, "simulate a change of packages").text.splitlines()
