"""Tell the files that a script makes for its own use (temporary files, backups, logs) from its work."""

import posixpath
import re

from harness.core.fix import Action
from harness.fixes.shell.command import Step
from harness.fixes.shell.effects import copy_of, effects_of
from harness.fixes.shell.values import VOLATILE, ingredients, is_known

_TEMPORARY = re.compile(r"(/tmp|/var/tmp|/dev/shm)/[^/]+")
_TEMPORARY_NAME = re.compile(rf"{VOLATILE}|[._-](te?mp|new)\d*\Z")
_BACKUP_NAME = re.compile(
    rf"~\Z|{VOLATILE}|[._/-](bak|bkp?|back-?ups?)(?![a-z])|[._-](orig|original|old|saved?)[\d._-]*+\Z",
    re.IGNORECASE,
)
# With these a copy is a file in its own right: /etc/issue.net is no backup of /etc/issue.
_MEANINGFUL_SUFFIX = re.compile(
    r"[._-](net|local|conf|cfg|rules|d|sh|allow|deny)|[^/]*/.*|[a-z].*", re.DOTALL
)
_LOG = re.compile(r"/var/log/.*|.*\.log")
_WRITES = (">", ">>")
_DEEPEST_FOLDER = 8


class Scratch:
    """The scratch files of one script. `steps` are its steps, less those that only restore a backup."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps: list[Step] = []
        self._temporary: set[str] = set()
        self._used_up: set[str] = set()
        self._backups: set[str] = set()
        self._originals: dict[str, str] = {}
        self._made: set[str] = set()
        self._read: set[str] = set()
        self._removed: set[str] = set()
        for step in steps:
            if not self._is_rollback(step):
                self.steps.append(step)
                self._observe(step)
        self._temporary -= _lasting_folders(self.steps) - self._read - self._removed

    def is_temporary(self, path: str) -> bool:
        if path in self._used_up:
            return True
        return any(p in self._temporary or p.startswith(f"/tmp/{VOLATILE}") for p in _lineage(path))

    def arbitrary_part(self, path: str) -> str:
        """The start of the path that could be named otherwise to the same effect. Empty for a real file."""
        if not (self.is_temporary(path) or path in self._backups):
            return ""
        # In a folder that is used as a whole, the names of the files matter.
        return next((p for p in _lineage(path) if p in self._read and self.is_temporary(p)), path)

    def work(self) -> list[Step]:
        """The steps that change the host, and those that prepare something for them."""
        kept = []
        needed: set[str] = set()
        for step in reversed(self.steps):
            idle = (self._is_idle(change.action, change.subject or "", needed) for change in effects_of(step))
            if not _is_message(step) and not all(idle):
                kept.append(step)
                needed |= _inputs(step)
        return kept[::-1] or [step for step in self.steps if self._leaves_text(step)]

    def _observe(self, step: Step) -> None:
        self._read |= _inputs(step)
        for change in effects_of(step):
            if change.action is Action.DELETE:
                self._deleted(step, change.subject or "")
            elif change.action in (Action.WRITE, Action.APPEND, Action.EDIT, Action.CREATE):
                self._written(step, change.action, change.subject or "")
        if (copy := _copy(step)) and (step.command.has("backup") or _is_backup(*copy)):
            self._backups.add(copy[1])
            self._originals[copy[1]] = copy[0]
        elif copy and self.is_temporary(copy[1]):
            self._originals[copy[1]] = copy[0]

    def _written(self, step: Step, action: Action, path: str) -> None:
        self._originals.pop(path, None)
        self._used_up.discard(path)
        self._removed.discard(path)
        if action is not Action.EDIT and _TEMPORARY.fullmatch(path):
            self._temporary.add(path)
        elif step.command.name in ("mkdir", "install", "tar") and _BACKUP_NAME.search(path):
            self._backups.add(path)
        if action is Action.WRITE or _TEMPORARY_NAME.search(path):
            self._made.add(path)

    def _deleted(self, step: Step, path: str) -> None:
        self._removed.add(path)
        # In `sysctl -p file || rm file` the file is meant to stay.
        on_purpose = step.command.name == "mv" or not step.conditional or _TEMPORARY_NAME.search(path)
        if path in self._backups or (path in self._made and path in self._read and on_purpose):
            self._used_up.add(path)

    def _is_idle(self, action: Action, path: str, needed: set[str]) -> bool:
        unused = action in (Action.DELETE, Action.CREATE) or needed.isdisjoint(_lineage(path))
        return unused and bool(self.arbitrary_part(path))

    def _is_rollback(self, step: Step) -> bool:
        """`sshd -t || cp file.bak file`."""
        copy = _copy(step)
        return step.conditional and copy is not None and self._originals.get(copy[0]) == copy[1]

    def _leaves_text(self, step: Step) -> bool:
        """If a script does nothing else, the text that it leaves in /tmp is what it is for."""
        path = "".join(step.command.operands[:1])
        literal = step.command.name in (*_WRITES, "touch") and is_known(path + step.stdin.text)
        return literal and not _is_message(step) and path not in self._removed


def _lasting_folders(steps: list[Step]) -> set[str]:
    """A folder that is made, given a mode and left empty is there for another program's use."""
    changes = [change for step in steps for change in effects_of(step)]
    made = {c.subject or "" for c in changes if c.action is Action.CREATE and c.command != "touch"}
    with_mode = {c.subject for c in changes if c.action is Action.MODE}
    filled = {folder for c in changes for folder in _lineage(c.subject or "")[:-1]}
    return set(filter(is_known, (made & with_mode) - filled))


def _is_message(step: Step) -> bool:
    """Output that goes to a log. Emptying one is no message."""
    command = step.command
    adds = command.name == ">>" or (command.name == ">" and step.stdin.text)
    return bool(adds and _LOG.fullmatch(command.operands[0]))


def _inputs(step: Step) -> set[str]:
    """Every word that a step may read a file by. A glob reads its folder."""
    command = step.command
    words = [*command.words, step.stdin.text]
    if command.name in _WRITES:
        words = [step.stdin.text]
    elif command.name in ("rm", "rmdir", "chmod", "chown", "chgrp", "touch", "mkdir"):
        words = [word for word in words if not is_known(word) and not word.startswith("/")]
    elif copy := copy_of(command):
        words = [copy[0]]
    paths = {part.removeprefix("if=") for word in words for part in ingredients(word)}
    return paths | {posixpath.dirname(path) for path in paths if "*" in path}


def _copy(step: Step) -> tuple[str, str] | None:
    if step.command.name == ">" and len(step.stdin.files) == 1 and step.stdin.text.count("\n") == 1:
        return step.stdin.files[0], step.command.operands[0]
    return None if step.command.name == "ln" else copy_of(step.command)


def _is_backup(source: str, copy: str) -> bool:
    if copy.startswith(source) and not _MEANINGFUL_SUFFIX.fullmatch(copy.removeprefix(source) or "a"):
        return True
    at_home = posixpath.dirname(copy) in ("/root", "~") and not posixpath.basename(copy).startswith(".")
    if at_home and source.startswith("/etc/"):
        return True
    return bool(_BACKUP_NAME.search(copy)) and not _TEMPORARY.match(source)


def _lineage(path: str) -> list[str]:
    """The path's folders from the outermost, and then the path."""
    parts = path.split("/", _DEEPEST_FOLDER)
    return ["/".join(parts[:size]) for size in range(1, len(parts) + 1) if parts[size - 1]]
