"""Split a command that does several things into commands that do one each."""

import posixpath
import re

from msgspec import structs

from harness.fixes.shell.command import Command
from harness.fixes.shell.programs import COPIERS, PACKAGE_MANAGERS

_FOLDER = re.compile(r".*\.d|/(tmp|root|etc|var/tmp|etc/(ssh|security|default))|.*/backups?|~|\.")
_LEADING_OPERANDS = {
    **dict.fromkeys(["rm", "rmdir", "touch", "mkdir", "sed", "sysctl"], 0),
    **dict.fromkeys(["chmod", "chown", "chgrp", "systemctl", *PACKAGE_MANAGERS], 1),
}


def single_commands(command: Command) -> list[Command]:
    """So `chmod 600 a b` is the loop over `a` and `b`, and `sed -i.bak` is a copy and then `sed -i`."""
    if command.name in ("sed", "perl") and (suffix := command.option("i")):
        backups = [Command("cp", (("backup", command.name),), (p, p + suffix)) for p in command.operands]
        options = tuple((key, "" if key == "i" else value) for key, value in command.options)
        return [*backups, *single_commands(structs.replace(command, options=options))]
    if command.name in COPIERS and command.operands and not command.has("d"):
        return _copies(command)
    size = 0 if command.has("reference") else _LEADING_OPERANDS.get(command.name, len(command.operands))
    leading, subjects = command.operands[:size], command.operands[size:]
    return [structs.replace(command, operands=(*leading, subject)) for subject in subjects] or [command]


def _copies(command: Command) -> list[Command]:
    """Each names the path that it makes, and not just the folder."""
    *sources, target = command.operands
    if folder := command.option("t"):
        sources, target = list(command.operands), folder
    elif not sources or (len(sources) == 1 and (command.has("r", "a", "T") or not _FOLDER.fullmatch(target))):
        return [command]
    options = tuple(option for option in command.options if option[0] != "t")
    return [
        Command(command.name, options, (s, posixpath.join(target, posixpath.basename(s)))) for s in sources
    ]
