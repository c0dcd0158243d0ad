"""What one step does to the host. Subjects, lines and values may still hold unknown pieces."""

import posixpath
import re
from collections.abc import Sequence

from msgspec import Struct

from harness.core.fix import Action, Change
from harness.fixes.shell.commands import sed
from harness.fixes.shell.commands.command import OVERWRITE, ScriptStep, SimpleCommand
from harness.fixes.shell.commands.programs import AWKS, COPIERS, PACKAGE_MANAGERS
from harness.fixes.shell.values import Stream

_ATTRIBUTE_ACTIONS = {"chmod": Action.MODE, "chown": Action.OWNER, "chgrp": Action.OWNER}
_PROC_SYS = "/proc/sys/"
# What `systemctl --now` does as well.
_VERB_FOR_NOW = {"enable": "start", "disable": "stop", "mask": "stop"}
# Of dpkg and rpm, which have options where the other package managers have verbs.
_PACKAGE_OPTIONS = {"i": "install", "U": "install", "r": "remove", "e": "remove", "P": "purge"}
_PACKAGE_SYNONYMS = {"in": "install", "add": "install", "rm": "remove", "erase": "remove", "del": "remove"}
_VERB = re.compile(r"-*[A-Za-z][\w-]*")


class FileCopy(Struct, frozen=True):
    source: str
    destination: str


def effects_of(step: ScriptStep) -> list[Change]:
    """Never empty: a step that we cannot put a name to is an `OTHER` change."""
    command = step.command
    if command.is_redirection:
        return [_redirection(command, step.stdin)]
    changes = _on_files(command) or _on_attributes(command) or _on_units(command) or _on_system(command)
    if changes:
        return changes
    return [Change(Action.OTHER, command.name, value=_verb_of(command))]


def copy_or_link(command: SimpleCommand) -> FileCopy | None:
    """The operands of `cp`, `mv`, `ln` or the like."""
    if command.name not in COPIERS or len(command.operands) != 2:
        return None
    if command.has("d"):  # `install -d` makes directories.
        return None
    return FileCopy(source=command.operands[0], destination=command.operands[1])


def copy_of(command: SimpleCommand) -> FileCopy | None:
    """The same, but only if the destination gets the contents that the source has now."""
    if command.name == "ln":
        return None
    return copy_or_link(command)


def _redirection(command: SimpleCommand, stream: Stream) -> Change:
    path = command.first_operand
    writer = _writer_of(stream)
    if path.startswith(_PROC_SYS):
        key = path.removeprefix(_PROC_SYS).replace("/", ".")
        return Change(Action.SYSCTL, writer, key, value=stream.text.strip())

    lines = stream.added_lines
    if stream.text:
        lines = (*stream.text.removesuffix("\n").split("\n"), *lines)
    if command.name == OVERWRITE:
        return Change(Action.WRITE, writer, path, lines)
    return Change(Action.APPEND, writer, path, lines)


def _writer_of(stream: Stream) -> str:
    """The one program that a write is put down to."""
    if "tee" in stream.programs:
        return "tee"
    if stream.programs:
        return min(stream.programs)
    if stream.text:  # `cat` passes text on without leaving its name.
        return "cat"
    return ":"


def _on_files(command: SimpleCommand) -> list[Change]:
    name = command.name
    match name:
        case "rm" | "rmdir" | "unlink":
            return _on_each(Action.DELETE, name, command.operands)
        case "truncate" | "sponge":
            return _on_each(Action.WRITE, name, command.operands)
        case "touch" | "mkdir":
            return _creations(command)
        case "install" if command.has("d"):
            return _creations(command)
    if command.has("i") and (name in ("sed", "perl") or name in AWKS):
        return _edits_in_place(command)
    if path := _output_file(command):
        return [Change(Action.WRITE, name, path)]
    if copy := copy_or_link(command):
        return _copying(command, copy)
    return []


def _on_each(action: Action, program: str, subjects: Sequence[str], value: str | None = None) -> list[Change]:
    return [Change(action, program, subject, value=value) for subject in subjects]


def _edits_in_place(command: SimpleCommand) -> list[Change]:
    if command.name == "perl":
        return _on_each(Action.EDIT, command.name, command.operands)
    if command.name in AWKS:
        return _on_each(Action.EDIT, command.name, command.operands[1:])  # The first is its program.
    script = sed.script_of(command)
    lines = sed.lines_written(script)
    verb = "insert" if sed.only_inserts(script) else None
    return [Change(Action.EDIT, command.name, path, lines, verb) for path in command.operands]


def _output_file(command: SimpleCommand) -> str | None:
    if command.name == "sort":
        return command.option("o")
    if command.name == "tar" and command.has("c"):
        return command.option("f")
    return None


def _creations(command: SimpleCommand) -> list[Change]:
    changes = []
    for path in command.operands:
        changes.append(Change(Action.CREATE, command.name, path))
        changes += _initial_attributes(command, path)
    return changes


def _copying(command: SimpleCommand, copy: FileCopy) -> list[Change]:
    writer = command.option("backup") or command.name  # The copy that `sed -i.bak` makes is put down to sed.
    changes = [Change(Action.WRITE, writer, copy.destination)]
    changes += _initial_attributes(command, copy.destination)
    if command.name == "mv":
        changes.append(Change(Action.DELETE, command.name, copy.source))
    return changes


def _initial_attributes(command: SimpleCommand, path: str) -> list[Change]:
    """The mode and owner that `install` or `mkdir` gives to what it makes."""
    if command.name not in ("install", "mkdir"):
        return []
    changes = []
    if mode := command.option("m"):
        changes.append(Change(Action.MODE, command.name, path, value=mode))
    user = command.option("o") or ""
    group = command.option("g") or ""
    if owner := f"{user}:{group}".removesuffix(":"):
        changes.append(Change(Action.OWNER, command.name, path, value=owner))
    return changes


def _on_attributes(command: SimpleCommand) -> list[Change]:
    action = _ATTRIBUTE_ACTIONS.get(command.name)
    if action is None or not command.operands:
        return []
    if command.has("reference"):
        return _on_each(action, command.name, command.operands)
    value, *paths = command.operands
    if command.name == "chgrp":
        value = ":" + value  # As chown would spell it.
    return _on_each(action, command.name, paths, value)


def _on_units(command: SimpleCommand) -> list[Change]:
    match command.name, command.operands:
        case "systemctl", [verb, *units]:
            changes = []
            for unit in units:
                changes.append(Change(Action.UNIT, command.name, unit, value=verb))
                if command.has("now") and verb in _VERB_FOR_NOW:
                    changes.append(Change(Action.UNIT, command.name, unit, value=_VERB_FOR_NOW[verb]))
            return changes
        case "service" | "invoke-rc.d", [unit, verb, *_]:
            return [Change(Action.UNIT, command.name, unit, value=verb)]
        case path, [verb] if path.startswith("/etc/init.d/"):
            unit = posixpath.basename(path)
            return [Change(Action.UNIT, command=unit, subject=unit, value=verb)]
    return []


def _on_system(command: SimpleCommand) -> list[Change]:
    """Packages, kernel parameters and mounts."""
    name = command.name
    changes = []
    match name, command.operands:
        case _, [verb, *packages] if name in PACKAGE_MANAGERS:
            changes += _on_each(Action.PACKAGE, name, packages, _PACKAGE_SYNONYMS.get(verb, verb))
        case "dpkg" | "rpm", _:
            for option, verb in _PACKAGE_OPTIONS.items():
                if command.has(option):
                    changes += _on_each(Action.PACKAGE, name, command.operands, verb)
        case "sysctl", settings if not command.has("p", "system"):
            for setting in settings:
                key, _, value = setting.partition("=")
                changes.append(Change(Action.SYSCTL, name, key.strip(), value=value.strip()))
        case "mount" | "umount", [*_, mount_point]:
            changes.append(Change(Action.MOUNT, name, mount_point, value=command.option("o")))
    return changes


def _verb_of(command: SimpleCommand) -> str | None:
    """What says most about the run of some other program: its first operand, or else its first option."""
    if command.name == "find":  # Without it, it would be no step.
        return "-delete"
    if command.name in AWKS:
        return None
    for word in [command.first_operand, *command.dashed_options()]:
        if _VERB.fullmatch(word):
            return word
    return None
