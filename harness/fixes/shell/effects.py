"""What one step does to the host. Subjects, lines and values may still hold unknown pieces."""

import posixpath
import re

from harness.core.fix import Action, Change
from harness.fixes.shell import sed
from harness.fixes.shell.command import Command, Step
from harness.fixes.shell.programs import AWKS, COPIERS, PACKAGE_MANAGERS

_PACKAGE_OPTIONS = {"i": "install", "U": "install", "r": "remove", "e": "remove", "P": "purge"}
_PACKAGE_VERBS = {"in": "install", "add": "install", "rm": "remove", "erase": "remove", "del": "remove"}
_VERB = re.compile(r"-*[A-Za-z][\w-]*")


def effects_of(step: Step) -> list[Change]:
    command = step.command
    if command.name in (">", ">>"):
        return _written(step)
    found = _on_files(command) or _on_attributes(command) or _on_system(command)
    return found or [Change(Action.OTHER, command.name, value=_verb(command))]


def copy_of(command: Command) -> tuple[str, str] | None:
    """The source of `cp` or the like, and the path that it makes."""
    match command.operands:
        case [source, target] if command.name in COPIERS and not command.has("d"):
            return source, target
    return None


def _written(step: Step) -> list[Change]:
    stream, (path,) = step.stdin, step.command.operands
    tool = "tee" if "tee" in stream.tools else min(stream.tools, default="cat" if stream.text else ":")
    if path.startswith("/proc/sys/"):
        key = path.removeprefix("/proc/sys/").replace("/", ".")
        return [Change(Action.SYSCTL, tool, key, value=stream.text.strip())]
    lines = stream.text.removesuffix("\n").split("\n") if stream.text else []
    action = Action.WRITE if step.command.name == ">" else Action.APPEND
    return [Change(action, tool, path, (*lines, *stream.added))]


def _on_files(command: Command) -> list[Change]:
    name, paths = command.name, command.operands
    match name:
        case "sed" | "perl" if command.has("i"):
            program = (command.option("e") or "") if name == "sed" else ""
            verb = "insert" if sed.only_inserts(program) else None
            return [Change(Action.EDIT, name, path, sed.lines_written(program), verb) for path in paths]
        case _ if name in AWKS and command.has("i"):
            return [Change(Action.EDIT, name, path) for path in paths[1:]]
        case "rm" | "rmdir" | "unlink":
            return [Change(Action.DELETE, name, path) for path in paths]
        case "truncate" | "sponge":
            return [Change(Action.WRITE, name, path) for path in paths]
        case "tar" | "sort" if path := command.option("o" if name == "sort" else "f" * command.has("c")):
            return [Change(Action.WRITE, name, path)]
        case "touch" | "mkdir" | "install" if name != "install" or command.has("d"):
            return [c for p in paths for c in (Change(Action.CREATE, name, p), *_given(command, p))]
    if not (copy := copy_of(command)):
        return []
    moved = [Change(Action.DELETE, name, copy[0])] if name == "mv" else []
    return [
        Change(Action.WRITE, command.option("backup") or name, copy[1]),
        *_given(command, copy[1]),
        *moved,
    ]


def _given(command: Command, path: str) -> list[Change]:
    """The mode and owner that `install` or `mkdir` gives to what it makes."""
    if command.name not in ("install", "mkdir"):
        return []
    owner = f"{command.option('o') or ''}:{command.option('g') or ''}".removesuffix(":")
    given = [(Action.MODE, command.option("m")), (Action.OWNER, owner)]
    return [Change(action, command.name, path, value=value) for action, value in given if value]


def _on_attributes(command: Command) -> list[Change]:
    if command.name not in ("chmod", "chown", "chgrp") or not command.operands:
        return []
    action = Action.MODE if command.name == "chmod" else Action.OWNER
    if command.has("reference"):
        return [Change(action, command.name, path) for path in command.operands]
    value, *paths = command.operands
    value = ":" + value if command.name == "chgrp" else value
    return [Change(action, command.name, path, value=value) for path in paths]


def _on_system(command: Command) -> list[Change]:
    name = command.name
    match name, command.operands:
        case "systemctl", [verb, *units]:
            now = (
                {"enable": "start", "disable": "stop", "mask": "stop"}.get(verb)
                if command.has("now")
                else None
            )
            verbs = [verb, now] if now else [verb]
            return [Change(Action.UNIT, name, unit, value=each) for unit in units for each in verbs]
        case "service" | "invoke-rc.d", [unit, verb, *_]:
            return [Change(Action.UNIT, name, unit, value=verb)]
        case _, [verb] if name.startswith("/etc/init.d/"):
            return [Change(Action.UNIT, posixpath.basename(name), posixpath.basename(name), value=verb)]
        case _, [verb, *packages] if name in PACKAGE_MANAGERS:
            return [Change(Action.PACKAGE, name, p, value=_PACKAGE_VERBS.get(verb, verb)) for p in packages]
        case "dpkg" | "rpm", packages:
            verbs = [verb for key, verb in _PACKAGE_OPTIONS.items() if command.has(key)]
            return [Change(Action.PACKAGE, name, p, value=verb) for verb in verbs for p in packages]
        case "sysctl", settings if not command.has("p", "system"):
            pairs = [setting.partition("=") for setting in settings]
            return [Change(Action.SYSCTL, name, key.strip(), value=value.strip()) for key, _, value in pairs]
        case "mount" | "umount", [*_, folder]:
            return [Change(Action.MOUNT, name, folder, value=command.option("o"))]
    return []


def _verb(command: Command) -> str | None:
    """What says most about the run of some other program: its first operand, or else its first option."""
    if command.name == "find":
        return "-delete"
    if command.name in AWKS:
        return None
    options = [("-" if len(key) == 1 else "--") + key for key, _ in command.options]
    return next((word for word in (*command.operands[:1], *options) if _VERB.fullmatch(word)), None)
