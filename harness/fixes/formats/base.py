"""A file of lines, each of which says one thing. The other formats tell how they differ from that."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from posixpath import dirname

from msgspec import Struct

from harness.core.secrets import mask
from harness.fixes.edits import Edit, Glob, NeedsPerson, command, literal, replacement
from harness.oval.compare import is_number
from harness.oval.items import FoundLine, line_of
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import Sample

OWN_NAME = "zz-hardening"
"""For a drop-in. It sorts after those of packages."""
_MOST_SPARED = 20
_ASSIGNMENT = re.compile(r"\s*([\w.$@-]+)\s*=")


class WantedLine(Struct, frozen=True):
    matcher: LineMatcher
    text: str
    path: str
    """The file that has the wrong line, or is to get the missing one."""
    found: FoundLine | None = None
    overriding: tuple[str, ...] = ()
    """Files that are known to win over it."""


class Format:
    """Its methods that give edits raise NeedsPerson."""

    files: Sequence[str] = ()
    """Globs, in which `*` also matches a slash."""
    rivals: Sequence[str] = ()
    """Shell globs for the files in which the same setting could win."""
    comment = "# "
    edits_part_of_line = False
    """It adds a word to the host's own line, so that the rest of an example may be left open."""

    def is_of(self, path: str) -> bool:
        return any(fnmatchcase(path, glob) for glob in self.files)

    # What a wanted line is like.

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """A line that the program takes, if there is one, from one that only the pattern is known to."""
        if sample.text.count('"') % 2:
            return Sample(sample.text, has_stand_in=True, form=f'{sample.shown} ..."')
        return sample

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        """For a reader who would otherwise just write the line into the file."""
        return None

    def key(self, line: str) -> str | None:
        """A pattern for the lines that set the same thing. None if they cannot be told, or may be many."""
        if assignment := _ASSIGNMENT.match(line):
            return rf"^\s*{literal(assignment[1])}\s*="
        return None

    def home(self, matcher: LineMatcher, line: str) -> str | None:
        """The file for a missing line."""
        return matcher.path

    # The edits.

    def check_editable(self, matcher: LineMatcher, path: str, line: str) -> None:
        pass

    def set(self, wanted: WantedLine) -> list[Edit]:
        commands = self.mend(wanted)
        if wanted.found is None:
            commands += self.add(wanted)
        purpose = f"Set `{wanted.text.strip()}` in {wanted.path}."
        return [Edit(purpose, tuple(commands)), *self.load(wanted.text)]

    def mend(self, wanted: WantedLine) -> list[str]:
        """Put the lines right that are there."""
        key = self.key(wanted.text)
        found = wanted.found
        if found and not (key and re.search(key, found.text, re.IGNORECASE)):
            return [_substitution(found, wanted.text)]
        if key is None:
            return []
        commands = [command("replace_lines", key, wanted.text, *self.files_with(wanted))]
        if wanted.matcher.failing.test.existence == "only_one_exists":
            commands.insert(0, command("keep_first", key, *self.files_with(wanted)))
        elif stricter := _stricter_lines(wanted):
            commands[0] = f"spared={command('|'.join(stricter))} {commands[0]}"
        return commands

    def add(self, wanted: WantedLine) -> list[str]:
        commands = [command("add_line", wanted.path, line) for line in wanted.text.split("\n")]
        if self.files or self.key(wanted.text):
            return commands
        return [existing(wanted.path), *commands]  # Of an unknown format, one line is no file.

    def remove(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        script = rf"/^\s*(#|\/\/|: #)/! {{ /{as_pattern(found)}/ s/^/{replacement(self.comment)}/ }}"
        purpose = f"Comment out `{found.text.strip()}` in {found.path}."
        return [Edit(purpose, (command("edit", script, found.path),)), *self.load("")]

    def keep_one(self, matcher: LineMatcher, lines: Sequence[FoundLine]) -> list[Edit]:
        key = self.key(lines[0].text) or rf"^\s*{as_pattern(lines[0])}"
        paths = dict.fromkeys(line.path for line in lines)
        purpose = f"Keep only one line like `{lines[0].text.strip()}`."
        return [Edit(purpose, (command("keep_first", key, *paths),)), *self.load("")]

    def load(self, line: str) -> list[Edit]:
        """Have the program take up a change to its files."""
        return []

    def files_with(self, wanted: WantedLine) -> list[str]:
        """Its own file, and then all that may have the same setting. Those of packages are left alone."""
        read = [glob for glob in wanted.matcher.files.globs() if "*" not in dirname(glob)]
        globs = [Glob(glob) for glob in self.rivals or read if glob.startswith("/etc/")]
        return list(dict.fromkeys([wanted.path, *wanted.overriding, *globs]))


def as_pattern(found: FoundLine) -> str:
    """The text is as much as the scanner's pattern took in, which may end in the middle of the line."""
    text = found.text.strip()
    if not text or mask(text) != text:
        raise NeedsPerson(f"Mend the line in {found.path} by hand, since no script may quote it.")
    return literal(text) + (r"\b" if text[-1].isascii() and text[-1].isalnum() else "")


def _stricter_lines(wanted: WantedLine) -> list[str]:
    """Patterns for the lines that pass with another number than the profile's."""
    matcher = wanted.matcher
    own = matcher.read(wanted.text)
    patterns = []
    for item in matcher.failing.test.items[:_MOST_SPARED]:
        value = item.get("subexpression")
        if own and is_number(value) and value != own.get("subexpression") and matcher.failing.accepts(item):
            patterns.append(rf"^\s*{as_pattern(line_of(item))}")
    return list(dict.fromkeys(patterns))


def existing(path: str) -> str:
    return f"{command('test', '-f', path)} || {command('stop', f'{path} is absent')}"


def first_word(line: str) -> str:
    """As a key, for formats that have no `=`."""
    return rf"^\s*{literal(line.split()[0])}(\s|=|$)"


def preferring(path: str, matcher: LineMatcher) -> str | None:
    return path if matcher.files.covers(path) else matcher.path


def fragment(sample: Sample) -> Sample:
    """For text that is only the end of a line."""
    return Sample(sample.text, has_stand_in=True, form=f"... {sample.shown}")


def first_accepted(matcher: LineMatcher, *lines: str) -> Sample | None:
    return next((Sample(line) for line in lines if matcher.accepts(line)), None)


def _substitution(found: FoundLine, text: str) -> str:
    new = text.strip()
    script = rf"/^\s*#|{literal(new)}(\s|$)/! s/{as_pattern(found)}/{replacement(new)}/"
    return command("edit", script, found.path)
