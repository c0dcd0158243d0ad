"""Split a command that does several things into commands that do one each."""

import posixpath
import re

from harness.fixes.shell.commands.command import SimpleCommand
from harness.fixes.shell.commands.programs import COPIERS, PACKAGE_MANAGERS

# Only the host knows whether `cp a b` makes `b` or `b/a`. These names are taken for directories.
_LIKELY_DIRECTORY = re.compile(r".*\.d|/(tmp|root|etc|var/tmp|etc/(ssh|security|default))|.*/backups?|~|\.")
# How many operands (a mode, an owner, a verb) come before those that the program acts on one by one.
_LEADING_OPERANDS = {
    **dict.fromkeys(["rm", "rmdir", "touch", "mkdir", "sed", "sysctl"], 0),
    **dict.fromkeys(["chmod", "chown", "chgrp", "systemctl", *PACKAGE_MANAGERS], 1),
}


def single_commands(command: SimpleCommand) -> list[SimpleCommand]:
    """So `chmod 600 a b` is the loop over `a` and `b`, and `sed -i.bak` is a copy and then `sed -i`."""
    backup_suffix = command.option("i")
    if command.name in ("sed", "perl") and backup_suffix:
        in_place = command.with_converted_option("i", lambda _: "")
        return _backups(command, backup_suffix) + single_commands(in_place)
    if command.name in COPIERS and command.operands and not command.has("d"):
        return _one_for_each_source(command)
    if command.has("reference"):
        return _one_for_each_operand(command, leading=0)
    if command.name in _LEADING_OPERANDS:
        return _one_for_each_operand(command, _LEADING_OPERANDS[command.name])
    return [command]


def _backups(editor: SimpleCommand, suffix: str) -> list[SimpleCommand]:
    # A `--backup` that a script gives to `cp` is dropped as idle, so the name is free to mark these copies.
    copy = SimpleCommand("cp").with_options(("backup", editor.name))
    return [copy.with_operands(path, path + suffix) for path in editor.operands]


def _one_for_each_operand(command: SimpleCommand, leading: int) -> list[SimpleCommand]:
    shared = command.operands[:leading]
    subjects = command.operands[leading:]
    if not subjects:
        return [command]
    return [command.with_operands(*shared, subject) for subject in subjects]


def _one_for_each_source(command: SimpleCommand) -> list[SimpleCommand]:
    """Each copy names the path that it makes, and not just the directory."""
    if directory := command.option("t"):
        sources = command.operands
    elif _ends_in_directory(command):
        directory = command.operands[-1]
        sources = command.operands[:-1]
    else:
        return [command]

    command = command.without_options({"t"})
    copies = []
    for source in sources:
        destination = posixpath.join(directory, posixpath.basename(source))
        copies.append(command.with_operands(source, destination))
    return copies


def _ends_in_directory(command: SimpleCommand) -> bool:
    *sources, target = command.operands
    if len(sources) != 1:
        return len(sources) > 1
    if command.has("r", "a", "T"):  # The target may be the copy of a directory.
        return False
    return bool(_LIKELY_DIRECTORY.fullmatch(target))
