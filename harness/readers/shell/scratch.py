"""Tell the files that a script makes for its own use (temporary files, backups, logs) from its work."""

import posixpath
import re

from harness.core.fix import Action
from harness.readers.shell.command import Step
from harness.readers.shell.effects import copies_of, effects_of
from harness.readers.shell.values import VOLATILE, ingredients, is_known

_TEMPORARY = re.compile(r"(/tmp|/var/tmp|/dev/shm)/[^/]+")
_BACKUP = re.compile(
    rf"~\Z|{VOLATILE}|[._/-](bak|bkp?|back-?ups?|orig|original|old|saved?|prev|dist)\d*(?![a-z])"
    r"|[._-](pre|before|copy)[^/]*\Z|[._-]\d{4}-?\d\d-?\d\d[^/]*\Z",
    re.IGNORECASE,
)
_LOG = re.compile(r"/var/log/.*|.*\.log")
_MAKES = (Action.WRITE, Action.CREATE)
_DEEPEST_FOLDER = 8


class Scratch:
    """The scratch files of one script."""

    def __init__(self, steps: list[Step]) -> None:
        self._steps = [(step, effects_of(step)) for step in steps]
        self._temporary: set[str] = set()
        self._backups: dict[str, str] = {}
        self._made: set[str] = set()
        self._read: set[str] = set()
        self._removed: set[str] = set()
        for step, changes in self._steps:
            self._read |= _inputs(step) & self._made
            for source, copy in _copies(step):
                if _is_backup(source, copy, step):
                    self._backups.setdefault(copy, source)
            for change in changes:
                self._classify(step, change.action, change.subject or "")

    def is_temporary(self, path: str) -> bool:
        return any(p in self._temporary or p.startswith(f"/tmp/{VOLATILE}") for p in _lineage(path))

    def is_scratch(self, path: str) -> bool:
        return self.is_temporary(path) or path in self._backups

    def work(self) -> list[Step]:
        """The steps that change the host, and those that prepare something for them."""
        kept = []
        needed: set[str] = set()
        for step, changes in reversed(self._steps):
            if self._is_message(step) or self._is_rollback(step):
                continue
            if all(self._is_idle(change.action, change.subject or "", needed) for change in changes):
                continue
            kept.append(step)
            needed |= _inputs(step)
        return kept[::-1] or [step for step, _ in self._steps if self._leaves_text(step)]

    def _classify(self, step: Step, action: Action, path: str) -> None:
        if action in _MAKES or (action is Action.APPEND and _TEMPORARY.fullmatch(path)):
            self._made.add(path)
            if _TEMPORARY.fullmatch(path) and path not in self._backups:
                self._temporary.add(path)
            elif _BACKUP.search(path) and step.command.name in ("mkdir", "install", "tar"):
                self._backups.setdefault(path, "")
        elif action is Action.DELETE:
            self._removed.add(path)
            if path in self._read or path in self._backups:
                self._temporary.add(path)

    def _is_idle(self, action: Action, path: str, needed: set[str]) -> bool:
        return self.is_scratch(path) and (path not in needed or action in (Action.DELETE, Action.CREATE))

    def _is_message(self, step: Step) -> bool:
        """Output that goes to a log. Emptying one is no message."""
        command = step.command
        return command.name in (">", ">>") and bool(step.stdin.text and _LOG.fullmatch(command.operands[0]))

    def _is_rollback(self, step: Step) -> bool:
        """`sshd -t || cp file.bak file`."""
        copies = _copies(step)
        return step.conditional and bool(copies) and all(self._backups.get(a) == b for a, b in copies)

    def _leaves_text(self, step: Step) -> bool:
        """If a script does nothing else, the text that it leaves in /tmp is what it is for."""
        path = "".join(step.command.operands[:1])
        literal = step.command.name in (">", ">>", "touch") and is_known(path + step.stdin.text)
        return literal and not self._is_message(step) and path not in self._removed


def _inputs(step: Step) -> set[str]:
    """Every word that a step may read a file by."""
    command = step.command
    words = [*command.words, step.stdin.text]
    if command.name in (">", ">>"):
        words = [step.stdin.text]
    elif command.name in ("rm", "chmod", "chown", "chgrp", "touch", "mkdir"):
        words = [word for word in words if not is_known(word)]
    elif copies := copies_of(command):
        words = [source for source, _ in copies]
    return {part.removeprefix("if=") for word in words for part in ingredients(word)}


def _copies(step: Step) -> list[tuple[str, str]]:
    if step.command.name == ">" and len(step.stdin.files) == 1 and step.stdin.text.count("\n") == 1:
        return [(step.stdin.files[0], step.command.operands[0])]
    return [] if step.command.name == "ln" else copies_of(step.command)


def _is_backup(source: str, copy: str, step: Step) -> bool:
    if step.command.has("backup"):
        return True
    put_aside = posixpath.dirname(copy) in ("/root", "~") and source.startswith("/etc/")
    named_alike = posixpath.basename(copy).startswith(posixpath.basename(source))
    if put_aside and named_alike and not source.startswith("/etc/skel/"):
        return True
    return bool(_BACKUP.search(copy.removeprefix(source) if copy.startswith(source) else copy)) and (
        not copy.startswith(f"/tmp/{VOLATILE}")
    )


def _lineage(path: str) -> list[str]:
    parts = path.split("/", _DEEPEST_FOLDER)
    return ["/".join(parts[:size]) for size in range(1, len(parts) + 1)]
