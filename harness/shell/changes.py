"""Predict what a script's steps change on the host, and summarize that in one line."""

import posixpath
import re
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.core.fix import CONTENT_ACTIONS, Action, Change
from harness.core.text import join_items
from harness.shell.programs import AWKS, COPIERS, PACKAGE_MANAGERS
from harness.shell.text_tools import sed_lines_written, sed_only_inserts
from harness.shell.values import OVERWRITE, SimpleCommand, Step, Stream, is_known

_ATTRIBUTE_ACTIONS = {"chmod": Action.MODE, "chown": Action.OWNER, "chgrp": Action.OWNER}
_PROC_SYS = "/proc/sys/"
# What `systemctl --now` does as well.
_VERB_FOR_NOW = {"enable": "start", "disable": "stop", "mask": "stop"}
# dpkg and rpm have options where the other package managers have verbs.
_PACKAGE_OPTIONS = {"i": "install", "U": "install", "r": "remove", "e": "remove", "P": "purge"}
_PACKAGE_SYNONYMS = {"in": "install", "add": "install", "rm": "remove", "erase": "remove", "del": "remove"}
_SUBCOMMAND = re.compile(r"-*[A-Za-z][\w-]*")

# The most changes, and lines, that are kept for one temporary file.
# `cat $t $t >> $t` in a loop would triple them with every turn.
_MAX_STAGED = 1000
# A write replaces the lines so far, and an edit may have altered any of them.
_SUPERSEDED_BY = {Action.WRITE: CONTENT_ACTIONS, Action.EDIT: (Action.WRITE, Action.APPEND)}

_MAX_SUMMARY_LENGTH = 160
_MAX_SUBJECTS = 3
_MAX_NAME_LENGTH = 70
_SEPARATOR = "; "
_ELLIPSIS = "..."

_SUMMARY_VERBS = {
    Action.APPEND: "appends to",
    Action.WRITE: "writes",
    Action.EDIT: "edits",
    Action.CREATE: "creates",
    Action.DELETE: "deletes",
    Action.SYSCTL: "sets",
    Action.OTHER: "runs",
}
_UNKNOWN_SUBJECTS = {Action.PACKAGE: "packages", Action.UNIT: "units", Action.SYSCTL: "kernel parameters"}
# The subcommands that are English verbs, and take an `s`.
_PACKAGE_VERBS = frozenset(["install", "reinstall", "remove", "purge", "update", "upgrade"])
_UNIT_VERBS = frozenset(["start", "stop", "restart", "reload", "enable", "disable", "mask", "unmask"])

_Staged = dict[str, list[Change]]
"""What has been done to each temporary file so far."""


class FileCopy(Struct, frozen=True):
    source: str
    destination: str


def predicted_changes(steps: list[Step], is_temporary: Callable[[str], bool]) -> list[Change]:
    """Return the changes that outlast the script, with every unknown value removed.

    A temporary file is left out: its lines, mode and owner go to the file that it becomes.
    """
    lasting: list[Change] = []
    staged: _Staged = {}
    for step in steps:
        for effect in effects_of(step):
            changes = [effect]
            if effect.action in CONTENT_ACTIONS:
                changes = _carry_over(_staged_in_sources(step, staged), effect)
            path = effect.subject or ""
            if is_temporary(path):
                superseded = _SUPERSEDED_BY.get(effect.action, ())
                kept = [change for change in staged.get(path, []) if change.action not in superseded]
                staged[path] = (kept + changes)[:_MAX_STAGED]
            else:
                lasting += changes
    return [_without_unknowns(change) for change in lasting]


def effects_of(step: Step) -> list[Change]:
    """Return what one step does. Subjects, lines and values may still hold unknown pieces.

    The list is never empty: a step that is not recognized is an `OTHER` change.
    """
    command = step.command
    if command.is_redirection:
        return [_redirection_change(command, step.stdin)]
    for recognize in (_file_changes, _attribute_changes, _unit_changes, _system_changes):
        if changes := recognize(command):
            return changes
    return [Change(Action.OTHER, command.name, value=_subcommand_of(command))]


def copy_or_link(command: SimpleCommand) -> FileCopy | None:
    """Return the source and destination of `cp`, `mv`, `ln` or the like."""
    if command.name not in COPIERS or len(command.operands) != 2:
        return None
    if command.has("d"):  # `install -d` makes directories.
        return None
    return FileCopy(source=command.operands[0], destination=command.operands[1])


def copy_of(command: SimpleCommand) -> FileCopy | None:
    """Return the source and destination, if the destination gets the contents that the source has now."""
    if command.name == "ln":
        return None
    return copy_or_link(command)


def summary_of(changes: list[Change]) -> str:
    """Describe changes in one line, such as `appends to /etc/f; restarts ssh`.

    There is one clause for each verb, in the order of first use.
    """
    written = {change.subject for change in changes if change.action in CONTENT_ACTIONS}
    subjects_by_verb: dict[str, list[str]] = {}
    for change in changes:
        if change.action is Action.CREATE and change.subject in written:
            continue  # That a file is created goes without saying once it is written.
        subjects_by_verb.setdefault(_summary_verb(change), []).append(_summary_subject(change))
    clauses = [_clause(verb, subjects) for verb, subjects in subjects_by_verb.items()]
    return _SEPARATOR.join(_clauses_that_fit(clauses))


def _staged_in_sources(step: Step, staged: _Staged) -> list[Change]:
    """Return what has been done to the temporary files that the step copies from."""
    sources = step.stdin.files
    if copy := copy_of(step.command):
        sources = (copy.source,)
    changes = []
    for source in sources:
        changes += staged.get(source, [])
    return changes[:_MAX_STAGED]


def _carry_over(staged: list[Change], write: Change) -> list[Change]:
    """Return the write together with the lines, mode and owner of the temporary files that it copies."""
    lines: list[str] = []
    attributes = []
    for change in staged:
        lines += change.lines[: _MAX_STAGED - len(lines)]
        # Only a file that is moved keeps its mode and owner.
        if write.command == "mv" and change.action in (Action.MODE, Action.OWNER):
            attributes.append(replace(change, subject=write.subject))
    return [replace(write, lines=(*lines, *write.lines)), *attributes]


def _without_unknowns(change: Change) -> Change:
    return Change(
        action=change.action,
        command=change.command if is_known(change.command) else "a computed command",
        subject=_known_or_none(change.subject),
        lines=tuple(line for line in change.lines if is_known(line)),
        value=_known_or_none(change.value),
    )


def _known_or_none(text: str | None) -> str | None:
    if text and is_known(text):
        return text
    return None


def _redirection_change(command: SimpleCommand, stream: Stream) -> Change:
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
    """Return the one program to which a write is attributed."""
    if "tee" in stream.programs:
        return "tee"
    if stream.programs:
        return min(stream.programs)
    if stream.text:  # `cat` passes text on without leaving its name.
        return "cat"
    return ":"


def _file_changes(command: SimpleCommand) -> list[Change]:
    name = command.name
    match name:
        case "rm" | "rmdir" | "unlink":
            return _change_each(Action.DELETE, name, command.operands)
        case "truncate" | "sponge":
            return _change_each(Action.WRITE, name, command.operands)
        case "touch" | "mkdir":
            return _creation_changes(command)
        case "install" if command.has("d"):
            return _creation_changes(command)
    if command.has("i") and (name in ("sed", "perl") or name in AWKS):
        return _edits_one_option(command)
    if path := _output_file(command):
        return [Change(Action.WRITE, name, path)]
    if copy := copy_or_link(command):
        return _copy_changes(command, copy)
    return []


def _change_each(
    action: Action, program: str, subjects: Sequence[str], value: str | None = None
) -> list[Change]:
    return [Change(action, program, subject, value=value) for subject in subjects]


def _edits_one_option(command: SimpleCommand) -> list[Change]:
    if command.name == "perl":
        return _change_each(Action.EDIT, command.name, command.operands)
    if command.name in AWKS:
        return _change_each(Action.EDIT, command.name, command.operands[1:])  # The first is its program.
    lines = sed_lines_written(command)
    verb = "insert" if sed_only_inserts(command) else None
    return [Change(Action.EDIT, command.name, path, lines, verb) for path in command.operands]


def _output_file(command: SimpleCommand) -> str | None:
    if command.name == "sort":
        return command.option("o")
    if command.name == "tar" and command.has("c"):
        return command.option("f")
    return None


def _creation_changes(command: SimpleCommand) -> list[Change]:
    changes = []
    for path in command.operands:
        changes.append(Change(Action.CREATE, command.name, path))
        changes += _initial_attributes(command, path)
    return changes


def _copy_changes(command: SimpleCommand, copy: FileCopy) -> list[Change]:
    writer = command.option("backup") or command.name  # The copy that `sed -i.bak` makes counts as sed's.
    changes = [Change(Action.WRITE, writer, copy.destination)]
    changes += _initial_attributes(command, copy.destination)
    if command.name == "mv":
        changes.append(Change(Action.DELETE, command.name, copy.source))
    return changes


def _initial_attributes(command: SimpleCommand, path: str) -> list[Change]:
    """Return the mode and owner that `install` or `mkdir` gives to what it makes."""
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


def _attribute_changes(command: SimpleCommand) -> list[Change]:
    action = _ATTRIBUTE_ACTIONS.get(command.name)
    if action is None or not command.operands:
        return []
    if command.has("reference"):
        return _change_each(action, command.name, command.operands)
    value, *paths = command.operands
    if command.name == "chgrp":
        value = ":" + value  # As chown would spell it.
    return _change_each(action, command.name, paths, value)


def _unit_changes(command: SimpleCommand) -> list[Change]:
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


def _system_changes(command: SimpleCommand) -> list[Change]:
    """Return the changes to packages, kernel parameters and mounts."""
    name = command.name
    changes = []
    match name, command.operands:
        case _, [verb, *packages] if name in PACKAGE_MANAGERS:
            changes += _change_each(Action.PACKAGE, name, packages, _PACKAGE_SYNONYMS.get(verb, verb))
        case "dpkg" | "rpm", _:
            for option, verb in _PACKAGE_OPTIONS.items():
                if command.has(option):
                    changes += _change_each(Action.PACKAGE, name, command.operands, verb)
        case "sysctl", settings if not command.has("p", "system"):
            for setting in settings:
                key, _, value = setting.partition("=")
                changes.append(Change(Action.SYSCTL, name, key.strip(), value=value.strip()))
        case "mount" | "umount", [*_, mount_point]:
            changes.append(Change(Action.MOUNT, name, mount_point, value=command.option("o")))
    return changes


def _subcommand_of(command: SimpleCommand) -> str | None:
    """Return the word that says most about an unrecognized command: its first operand, or first option."""
    if command.name == "find":  # Without it, it would be no step.
        return "-delete"
    if command.name in AWKS:
        return None
    for word in [command.first_operand, *command.dashed_options()]:
        if _SUBCOMMAND.fullmatch(word):
            return word
    return None


def _clause(verb: str, subjects: list[str]) -> str:
    distinct = list(dict.fromkeys(subjects))
    shown = _MAX_SUBJECTS
    if len(distinct) > _MAX_SUBJECTS:
        shown -= 1  # "and 2 more" takes the place of a name.
    return f"{verb} {join_items(distinct, shown)}"


def _clauses_that_fit(clauses: list[str]) -> list[str]:
    """Cut the clauses to the length of a summary. The first is kept however long it is."""
    length = 0
    for index, clause in enumerate(clauses):
        length += len(clause) + len(_SEPARATOR)
        if length > _MAX_SUMMARY_LENGTH and index > 0:
            return [*clauses[:index], "and more"]
    return clauses


def _summary_verb(change: Change) -> str:
    value = _for_display(change.value or "")
    match change.action:
        case Action.MODE | Action.OWNER:
            return _attribute_verb(change.action, value)
        case Action.PACKAGE | Action.UNIT if value in _PACKAGE_VERBS or value in _UNIT_VERBS:
            return value + "s"
        case Action.PACKAGE | Action.UNIT:
            return f"runs {change.command} {value}".strip() + " on"
        case Action.MOUNT if change.command == "umount":
            return "unmounts"
        case Action.MOUNT if "remount" in value:
            return "remounts"
        case Action.MOUNT:
            return "mounts"
        case Action.WRITE if change.command == "ln":
            return "links"
    return _SUMMARY_VERBS[change.action]


def _attribute_verb(action: Action, value: str) -> str:
    if not value:
        return f"sets the {action.value} of"
    if value.startswith(":"):
        return f"sets group {value.lstrip(':')} on"
    return f"sets {action.value} {value} on"


def _summary_subject(change: Change) -> str:
    if change.action is Action.OTHER:
        return _for_display(f"{change.command} {change.value or ''}")
    if change.subject is None:
        return _UNKNOWN_SUBJECTS.get(change.action, "paths") + " found at run time"
    if change.action is Action.SYSCTL and change.value:
        return _for_display(f"{change.subject}={change.value}")
    return _for_display(change.subject)


def _for_display(text: str) -> str:
    """Shorten text from the script, and blank out whatever could drive a terminal."""
    if len(text) > _MAX_NAME_LENGTH:
        # Not `clip`, whose ellipsis is another than that of the summaries in stored histories.
        text = text[: _MAX_NAME_LENGTH - len(_ELLIPSIS)] + _ELLIPSIS
    return "".join(character if character.isprintable() else " " for character in text).strip()
