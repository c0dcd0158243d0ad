"""How to complete and edit the lines of a configuration file.

`Format` handles a file with one setting on each line. A program overrides the ways in which its files differ.
"""

import re
from collections.abc import Sequence
from posixpath import dirname

from msgspec import Struct

from harness.core.secrets import mask
from harness.oval.compare import is_number
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import FoundLine, line_of
from harness.oval.samples import Sample, last_line
from harness.programs.edits import (
    Edit,
    Glob,
    NeedsPerson,
    command,
    literal,
    reload_edit,
    replacement,
    require_file,
)

DROP_IN_NAME = "zz-hardening"
"""The name of our drop-in files. It sorts after those of packages."""
_MOST_STRICTER_LINES = 20
_ASSIGNMENT = re.compile(r"\s*([\w.$@-]+)\s*=")
_SHELL_VARIABLE = re.compile(r"\s*([A-Z_][A-Z0-9_]*)=")
_WITH_COMMENT = re.compile(r"""(\s*(?:[^#"'\s]|"[^"]*"|'[^']*')(?:[^#"']|"[^"]*"|'[^']*')*)\s(#\D.*)""")
_HEADING = re.compile(r"^\s*(\[[^\]\n]+\])\s*$", re.MULTILINE)


class WantedLine(Struct, frozen=True):
    matcher: LineMatcher
    text: str
    path: str
    """The file that has the wrong line, or is to get the missing one."""
    found: FoundLine | None = None
    overriding: tuple[str, ...] = ()
    """Files that are known to override `path`."""


class Format:
    """The methods that return edits or commands raise NeedsPerson."""

    override_globs: Sequence[str] = ()
    """Shell globs for the files in which the same setting could win."""
    comment = "# "
    services: Sequence[str] = ()
    """The unit to reload after an edit, by each name that it may have."""

    # What the wanted line looks like.

    def guess_line(self, matcher: LineMatcher, found: FoundLine) -> Sample | None:
        """Return a line that passes in place of the one found, for a check whose pattern gives no example."""
        return None

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Turn text that matches the check's pattern into a line that the program accepts, if any."""
        if sample.text.count('"') % 2:
            return Sample(sample.text, has_placeholder=True, template=f'{sample.display_text} ..."')
        return sample

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        """Return a caution for a reader who would otherwise just paste the line into the file."""
        return None

    def setting_pattern(self, line: str) -> str | None:
        """Return a pattern for the lines that set the same thing, or None if such lines may repeat."""
        if assignment := _ASSIGNMENT.match(line):
            return rf"^\s*{literal(assignment[1])}\s*="
        return None

    def file_for(self, matcher: LineMatcher, line: str) -> str | None:
        """Return the file to which a missing line is added."""
        return matcher.path

    # The edits.

    def edits_one_option(self, line: str) -> bool:
        """Return whether `set_line` changes only one option, so that the example may have placeholders."""
        return False

    def check_editable(self, matcher: LineMatcher, path: str, line: str) -> None:
        """Raise NeedsPerson if no script may edit this line."""

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        commands = self.replace_existing(wanted)
        if wanted.found is None:
            commands += self.add_missing(wanted)
        purpose = f"Set `{wanted.text.strip()}` in {wanted.path}."
        return [Edit(purpose, tuple(commands)), *self.reload(wanted.text)]

    def replace_existing(self, wanted: WantedLine) -> list[str]:
        pattern = self.setting_pattern(wanted.text)
        found = wanted.found
        if found and not (pattern and re.search(pattern, found.text, re.IGNORECASE)):
            return [_substitution(found, wanted.text)]
        if pattern is None:
            return []
        commands = [command("replace_lines", pattern, wanted.text, *self.files_with_setting(wanted))]
        if wanted.matcher.failing.test.existence == "only_one_exists":
            commands.insert(0, command("keep_first", pattern, *self.files_with_setting(wanted)))
        elif stricter := _stricter_lines(wanted):
            commands[0] = f"spared={command('|'.join(stricter))} {commands[0]}"
        return commands

    def add_missing(self, wanted: WantedLine) -> list[str]:
        return [command("add_line", wanted.path, line) for line in wanted.text.split("\n")]

    def remove_line(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        pattern = _forbidden_pattern(matcher, found)
        script = rf"/^\s*(#|\/\/|: #)/! {{ /{pattern}/M s/^/{replacement(self.comment)}/Mg }}"
        purpose = f"Comment out `{found.text.strip()}` in {found.path}."
        return [Edit(purpose, (command("edit_statements", script, found.path),)), *self.reload("")]

    def move_comment(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        """Return the fix for a line in which the check minds only the comment, and nothing for any other."""
        parts = _WITH_COMMENT.fullmatch(found.text)
        if parts is None or not matcher.matches(found.text) or any(map(matcher.matches, parts.groups())):
            return []
        script = rf"/^\s*#/! {{ /{pattern_for(found)}/ s/\s+({literal(parts[2].rstrip())})/\n\1/ }}"
        purpose = f"Give the comment in `{found.text.strip()}` a line of its own."
        return [Edit(purpose, (command("edit", script, found.path),))]

    def remove_repeats(self, matcher: LineMatcher, lines: Sequence[FoundLine]) -> list[Edit]:
        pattern = self.setting_pattern(lines[0].text) or rf"^\s*{pattern_for(lines[0])}"
        paths = dict.fromkeys(line.path for line in lines)
        purpose = f"Keep only one line like `{lines[0].text.strip()}`."
        return [Edit(purpose, (command("keep_first", pattern, *paths),)), *self.reload("")]

    def reload(self, line: str) -> list[Edit]:
        """Return the steps that make the program take up a changed line. It is empty for a removed one."""
        return [reload_edit(self.services)] if self.services else []

    def services_for(self, path: str) -> Sequence[str]:
        """Return the unit to reload after a change to this file, by each name that it may have."""
        return self.services

    def files_with_setting(self, wanted: WantedLine) -> list[str]:
        """Return the wanted line's file, and then all others in /etc that may have the same setting."""
        read = [glob for glob in wanted.matcher.files.globs() if "*" not in dirname(glob)]
        globs = [Glob(glob) for glob in self.override_globs or read if glob.startswith("/etc/")]
        return list(dict.fromkeys([wanted.path, *wanted.overriding, *globs]))


class UnknownFormat(Format):
    """The format of a file that no known program reads."""

    def replace_existing(self, wanted: WantedLine) -> list[str]:
        """Give a shell's variable a line of its own first, since more may follow it there."""
        commands = super().replace_existing(wanted)
        if variable := _SHELL_VARIABLE.match(wanted.text):
            value = r"""("([^"\\]|\\.)*"|'[^']*'|\\.|[^"'\\;()`[:space:]])*"""
            mark = rf"s/^\s*{variable[1]}={value}/&\x01/"
            split = r"s/\x01(\s*;\s*([^#;[:space:]])|\s+([A-Z_][A-Z0-9_]*=))/\n\2\3/; s/\x01//"
            commands.insert(
                0, command("edit_statements", f"{mark}; {split}", *self.files_with_setting(wanted))
            )
        return commands

    def add_missing(self, wanted: WantedLine) -> list[str]:
        """Create the file only for an assignment, since any other line may not be a valid file by itself."""
        commands = super().add_missing(wanted)
        if self.setting_pattern(wanted.text):
            return commands
        return [require_file(wanted.path), *commands]


class NameValueFormat(Format):
    """Lines of `NAME value`, in which each name stands once."""

    def setting_pattern(self, line: str) -> str | None:
        return super().setting_pattern(line) or first_word_pattern(line)


class IniFormat(Format):
    """Files with `[sections]`, in which a key counts only under its own."""

    def heading(self, wanted: WantedLine) -> str | None:
        found = _HEADING.search(wanted.text)
        if found is None and wanted.found:
            found = _HEADING.search(wanted.found.item.get("text"))
        return found[1] if found else None

    def replace_existing(self, wanted: WantedLine) -> list[str]:
        heading, line = self.heading(wanted), last_line(wanted.text)
        pattern = self.setting_pattern(line)
        if heading is None or pattern is None:
            return super().replace_existing(wanted)
        script = rf"/^\s*{literal(heading)}/,/^\s*\[/ s/{pattern}.*/{replacement(line)}/"
        return [command("edit", script, *self.files_with_setting(wanted))]

    def add_missing(self, wanted: WantedLine) -> list[str]:
        heading = self.heading(wanted)
        if heading is None:
            raise NeedsPerson(f"Decide under which section of {wanted.path} `{wanted.text}` belongs.")
        return [command("add_to_section", wanted.path, heading, last_line(wanted.text))]


def pattern_for(found: FoundLine) -> str:
    """Return a sed pattern for text that the scanner matched, which may end in the middle of its line."""
    text = found.text.strip()
    if not text or mask(text) != text:
        raise NeedsPerson(f"Edit the line in {found.path} by hand. It is blank or has a secret in it.")
    return literal(text) + (r"\b" if text[-1].isascii() and text[-1].isalnum() else "")


def first_word_pattern(line: str) -> str:
    """Return a `setting_pattern` for a format that needs no `=`."""
    return rf"^\s*{literal(line.split()[0])}(\s|=|$)"


def if_scanned(path: str, matcher: LineMatcher) -> str | None:
    """Return the path if the check reads it, and otherwise a file that the check does read."""
    return path if matcher.files.covers(path) else matcher.path


def as_fragment(sample: Sample) -> Sample:
    """Mark text as only the end of a line."""
    return Sample(sample.text, has_placeholder=True, template=f"... {sample.display_text}")


def first_accepted(matcher: LineMatcher, *lines: str) -> Sample | None:
    return next((Sample(line) for line in lines if matcher.accepts(line)), None)


def _forbidden_pattern(matcher: LineMatcher, found: FoundLine) -> str:
    """Return a sed pattern that leaves out the longer lines which the check does not mind."""
    text, pattern = found.text.strip(), pattern_for(found)
    if matcher.matches(text) and not matcher.matches(f"x {text}"):
        pattern = rf"^\s*{pattern}"
    if matcher.matches(text) and not matcher.matches(f"{text} x"):
        pattern += r"\s*(#.*)?$"
    return pattern


def _stricter_lines(wanted: WantedLine) -> list[str]:
    """Return patterns for the host's lines that pass with another number than the profile's."""
    matcher = wanted.matcher
    own = matcher.read(wanted.text)
    patterns = []
    for item in matcher.failing.test.items[:_MOST_STRICTER_LINES]:
        value = item.get("subexpression")
        if own and is_number(value) and value != own.get("subexpression") and matcher.failing.accepts(item):
            patterns.append(rf"^\s*{pattern_for(line_of(item))}")
    return list(dict.fromkeys(patterns))


def _substitution(found: FoundLine, text: str) -> str:
    new = text.strip()
    script = rf"/^\s*#|{literal(new)}(\s|$)/! s/{pattern_for(found)}/{replacement(new)}/"
    return command("edit", script, found.path)
