"""Hash the steps of a script that matter, leaving out its scratch files: temporary files, backups and logs.

Two scripts that differ only in their scratch files are one approach. But no single step shows what a file is
for: `/etc/f.new` is temporary if it is later moved over `/etc/f`, and the fix itself if it stays. So there
are two passes. The first goes forwards and classifies the paths, by their names and by what becomes of them.
The second goes backwards, as a compiler does to find dead stores: a write to a scratch file is kept only if a
step that is kept reads it.
"""

import json
import posixpath
import re
from collections.abc import Callable

from msgspec.structs import replace

from harness.core.fix import CONTENT_ACTIONS, Action
from harness.core.paths import is_backup
from harness.shell.changes import FileCopy, copy_of, copy_or_link, effects_of
from harness.shell.languages import family_of
from harness.shell.values import (
    APPEND,
    OVERWRITE,
    VOLATILE,
    SimpleCommand,
    Step,
    Stream,
    concatenate,
    digest,
    is_known,
    rewrite_words,
    words_in,
)

_IN_TEMPORARY_DIRECTORY = re.compile(r"(/tmp|/var/tmp|/dev/shm)/[^/]+")
_MKTEMP_PREFIX = f"/tmp/{VOLATILE}"
_TEMPORARY_NAME = re.compile(rf"{VOLATILE}|[._-](te?mp|new)\d*\Z")
# Beyond the usual suffixes, a script marks a backup with the date, or with the word anywhere in the path:
# `f.$(date +%s)`, `/root/backups/f`, `etc-backup.tgz`.
_SCRIPT_BACKUP_NAME = re.compile(rf"{VOLATILE}|[._/-](bak|bkp?|back-?ups?)(?![a-z])", re.IGNORECASE)
# With these a copy is a file in its own right: /etc/issue.net is no backup of /etc/issue.
_MEANINGFUL_SUFFIX = re.compile(
    r"[._-](net|local|conf|cfg|rules|d|sh|allow|deny)|[^/]*/.*|[a-z].*", re.DOTALL
)
_LOG_FILE = re.compile(r"/var/log/.*|.*\.log")
# These act on a path without reading what is in it.
_NON_READERS = ("rm", "rmdir", "chmod", "chown", "chgrp", "touch", "mkdir")
_MAX_PATH_DEPTH = 8

_DD_PREFIXES = ("if=", "of=")  # As dd names its input and its output.
_LANGUAGE_BY_SUFFIX = {".py": "python", ".pl": "perl", ".rb": "ruby", ".yml": "yaml", ".yaml": "yaml"}
_CODE_OPTION = {"python": "c", "perl": "e", "ruby": "e"}

_CodeNormalizer = Callable[[str, str], str]
"""Returns the normal form of code, given the code and its language."""


class ScratchFiles:
    """The scratch files of one script. `steps` are its steps, less those that only restore a backup."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps: list[Step] = []
        self._temporary: set[str] = set()  # Made in /tmp or the like.
        self._consumed: set[str] = set()  # Made anywhere, and gone again after use.
        self._backups: set[str] = set()
        self._originals: dict[str, str] = {}  # The source of each backup or temporary copy, until it changes.
        self._made: set[str] = set()
        self._read: set[str] = set()
        self._removed: set[str] = set()
        for step in steps:
            if not self._is_rollback(step):
                self.steps.append(step)
                self._observe(step)
        for directory in _prepared_directories(self.steps):
            if directory not in self._read and directory not in self._removed:
                self._temporary.discard(directory)

    def is_temporary(self, path: str) -> bool:
        if path in self._consumed:
            return True
        return any(part in self._temporary or part.startswith(_MKTEMP_PREFIX) for part in _prefixes(path))

    def arbitrary_prefix(self, path: str) -> str:
        """Return the part of a scratch path whose name makes no difference, or "" for a real file."""
        if not self.is_temporary(path) and path not in self._backups:
            return ""
        # In a directory that is used as a whole, the names of the files matter.
        for prefix in _prefixes(path):
            if prefix in self._read and self.is_temporary(prefix):
                return prefix
        return path

    def essential_steps(self) -> list[Step]:
        """Return the steps that change the host, and those that prepare something for them."""
        essential = []
        needed: set[str] = set()
        for step in reversed(self.steps):
            if not _is_log_message(step) and self._matters(step, needed):
                essential.append(step)
                needed |= _paths_read(step)
        if essential:
            return essential[::-1]
        # If a script does nothing else, the text that it leaves in /tmp is what it is for.
        return [step for step in self.steps if self._leaves_known_text(step)]

    def _is_rollback(self, step: Step) -> bool:
        """Return whether the step only restores a backup, as in `sshd -t || cp file.bak file`."""
        copy = _copy_made_by(step)
        if copy is None or not step.conditional:
            return False
        return self._originals.get(copy.source) == copy.destination

    def _observe(self, step: Step) -> None:
        self._read |= _paths_read(step)
        for change in effects_of(step):
            if change.action is Action.DELETE:
                self._observe_removal(step, change.subject or "")
            elif change.action is Action.CREATE or change.action in CONTENT_ACTIONS:
                self._observe_write(step, change.action, change.subject or "")

        copy = _copy_made_by(step)
        if copy is None:
            return
        makes_backup = step.command.has("backup") or _looks_like_backup(copy)
        if makes_backup:
            self._backups.add(copy.destination)
        if makes_backup or self.is_temporary(copy.destination):
            self._originals[copy.destination] = copy.source

    def _observe_write(self, step: Step, action: Action, path: str) -> None:
        self._originals.pop(path, None)
        self._consumed.discard(path)
        self._removed.discard(path)
        # A file that is only edited was there before, so it is not the script's own.
        if action is not Action.EDIT and _IN_TEMPORARY_DIRECTORY.fullmatch(path):
            self._temporary.add(path)
        elif step.command.name in ("mkdir", "install", "tar") and _has_backup_name(path):
            self._backups.add(path)
        if action is Action.WRITE or _TEMPORARY_NAME.search(path):
            self._made.add(path)

    def _observe_removal(self, step: Step, path: str) -> None:
        self._removed.add(path)
        was_used = path in self._made and path in self._read
        # In `sysctl -p file || rm file` the file is meant to stay.
        is_meant_to_go = step.command.name == "mv" or not step.conditional or _TEMPORARY_NAME.search(path)
        if path in self._backups or (was_used and is_meant_to_go):
            self._consumed.add(path)

    def _matters(self, step: Step, needed: set[str]) -> bool:
        """Return whether the step changes a real file, or a scratch file that a later step needs."""
        for change in effects_of(step):
            path = change.subject or ""
            if not self.arbitrary_prefix(path):
                return True
            # Making a scratch file and cleaning it up put nothing into it.
            if change.action not in (Action.CREATE, Action.DELETE) and needed.intersection(_prefixes(path)):
                return True
        return False

    def _leaves_known_text(self, step: Step) -> bool:
        command = step.command
        if not command.is_redirection and command.name != "touch":
            return False
        if _is_log_message(step) or command.first_operand in self._removed:
            return False
        return is_known(command.first_operand) and is_known(step.stdin.text)


def digest_steps(steps: list[Step], scratch: ScratchFiles, normalize_code: _CodeNormalizer) -> str:
    """Hash the steps, with scratch files renamed and embedded code normalized.

    Histories store this digest. Whatever goes into it is therefore fixed for a VERSION, down to the words in
    the expressions of unknown values, such as "either" and "file of".
    """
    numbering = _ScratchNumbering(scratch)
    described = []
    programs = {family_of(step.command.name) for step in steps}
    for step in _merge_appends(steps):
        step = _with_code_normalized(step, scratch, programs, normalize_code)
        words = [*step.command.words(), step.stdin.text]
        anonymous = [rewrite_words(word, numbering.anonymize) for word in words]
        described.append([anonymous, sorted(step.stdin.programs)])
    return digest(json.dumps(described))


class _ScratchNumbering:
    """Names each scratch file by the order of its first use, since its own name makes no difference."""

    def __init__(self, scratch: ScratchFiles) -> None:
        self._scratch = scratch
        self._numbers: dict[str, int] = {}

    def anonymize(self, word: str) -> str:
        path = word
        if word.startswith(_DD_PREFIXES):
            path = word.partition("=")[2]
        key = word.removesuffix(path)
        arbitrary = self._scratch.arbitrary_prefix(path)
        if not arbitrary:
            return word
        number = self._numbers.setdefault(arbitrary, len(self._numbers))
        return f"{key}\0{number}{path.removeprefix(arbitrary)}"  # No real path holds a NUL.


def _with_code_normalized(
    step: Step, scratch: ScratchFiles, programs: set[str], normalize_code: _CodeNormalizer
) -> Step:
    """Normalize code in another language that the step gives to an interpreter, or puts in a file for one."""
    command = step.command
    language = family_of(command.name)
    if command.is_redirection and scratch.arbitrary_prefix(command.first_operand):
        language = _LANGUAGE_BY_SUFFIX.get(posixpath.splitext(command.first_operand)[1], "")
    if language not in _LANGUAGE_BY_SUFFIX.values() or language not in programs:
        return step

    option = _CODE_OPTION.get(language, "")
    if command.has(option):
        normalized = command.map_option(option, lambda code: normalize_code(code, language))
        return Step(normalized, step.stdin)
    reads_code = command.is_redirection or command.first_operand in ("", "-", "/dev/stdin")
    if reads_code and step.stdin.text:
        return Step(command, replace(step.stdin, text=normalize_code(step.stdin.text, language)))
    return step


def _merge_appends(steps: list[Step]) -> list[Step]:
    """Make `echo a > f; echo b >> f` the one write that `{ echo a; echo b; } > f` is."""
    writes: list[tuple[SimpleCommand, list[Stream]]] = []
    for step in steps:
        if writes and _appends_to(writes[-1][0], step.command):
            writes[-1][1].append(step.stdin)
        else:
            writes.append((step.command, [step.stdin]))
    return [Step(command, concatenate(streams)) for command, streams in writes]


def _appends_to(first: SimpleCommand, later: SimpleCommand) -> bool:
    return first.is_redirection and later == SimpleCommand(APPEND, operands=first.operands)


def _prepared_directories(steps: list[Step]) -> set[str]:
    """Return the directories that are made, given a mode and left empty, for another program to use."""
    made = set()
    given_mode = set()
    filled: set[str] = set()
    for step in steps:
        for change in effects_of(step):
            path = change.subject or ""
            filled.update(_prefixes(path)[:-1])
            if change.action is Action.CREATE and change.command != "touch" and is_known(path):
                made.add(path)
            elif change.action is Action.MODE:
                given_mode.add(path)
    return (made & given_mode) - filled


def _is_log_message(step: Step) -> bool:
    command = step.command
    if not command.is_redirection or not _LOG_FILE.fullmatch(command.first_operand):
        return False
    return command.name == APPEND or bool(step.stdin.text)  # Emptying a log is no message.


def _paths_read(step: Step) -> set[str]:
    """Return every word by which the step may read a file. Most are not paths, which does no harm."""
    paths = set()
    for word in _input_words(step):
        for part in words_in(word):
            path = part.removeprefix("if=")  # As dd names its input.
            paths.add(path)
            if "*" in path:  # A glob reads its directory.
                paths.add(posixpath.dirname(path))
    return paths


def _input_words(step: Step) -> list[str]:
    command = step.command
    if command.is_redirection:
        return [step.stdin.text]
    if copy := copy_or_link(command):
        return [copy.source]
    words = [*command.words(), step.stdin.text]
    if command.name in _NON_READERS:
        # Their operands may still come out of a file, as in `rm $(cat /tmp/list)`.
        return [word for word in words if not is_known(word) and not word.startswith("/")]
    return words


def _copy_made_by(step: Step) -> FileCopy | None:
    """Return the copy that the step makes, with `cp` or the like, or with `cat source > destination`."""
    stdin = step.stdin
    # The contents of a file are one unknown line, so any further line is something else.
    is_one_file = len(stdin.files) == 1 and stdin.text.count("\n") == 1
    if step.command.name == OVERWRITE and is_one_file:
        return FileCopy(source=stdin.files[0], destination=step.command.first_operand)
    return copy_of(step.command)


def _looks_like_backup(copy: FileCopy) -> bool:
    if copy.destination.startswith(copy.source):
        suffix = copy.destination.removeprefix(copy.source)
        if suffix and not _MEANINGFUL_SUFFIX.fullmatch(suffix):
            return True
    # What is copied from /etc to root's home is put aside there, unless it is one of root's dot files.
    directory, name = posixpath.split(copy.destination)
    if copy.source.startswith("/etc/") and directory in ("/root", "~") and not name.startswith("."):
        return True
    # What comes out of /tmp is new text, whatever it is then called.
    if _IN_TEMPORARY_DIRECTORY.match(copy.source):
        return False
    return _has_backup_name(copy.destination)


def _has_backup_name(path: str) -> bool:
    if path == "-":  # Standard output, as in `tar cf -`.
        return False
    return is_backup(path) or bool(_SCRIPT_BACKUP_NAME.search(path))


def _prefixes(path: str) -> list[str]:
    """Return `/a`, `/a/b` and `/a/b/c` for `/a/b/c`."""
    names = path.split("/", _MAX_PATH_DEPTH)
    prefixes = []
    for count, name in enumerate(names, start=1):
        if name:
            prefixes.append("/".join(names[:count]))
    return prefixes
