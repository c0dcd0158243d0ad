"""Files of `key = value` lines, with `[sections]` or without: what a test asks of one, and what is set."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs.base import Program
from harness.programs.formats import IniFormat, WantedLine
from harness.programs.reader import HostReader

_HEADING = re.compile(r"\s*\[(.*)\]\s*$")
_ASSIGNMENT = re.compile(r"\s*([^\s=#;][^=]*?)\s*=\s*(.*?)\s*$")
_SHELL_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?(\w+)=(.*)")
_BOOLEANS = (
    ("1", "true", "True", "TRUE", "yes", "Yes", "on"),
    ("0", "false", "False", "FALSE", "no", "No", "off"),
)


class Value(Struct, frozen=True):
    text: str
    path: str | None


Sections = dict[str, dict[str, Value]]
"""The keys before any heading are in the section with no name."""


class Asked(Struct, frozen=True):
    """The setting in a test's line."""

    query: SettingQuery
    section: str | None
    key: str
    value: str

    def line(self, value: str, section: str | None = None) -> str:
        """Return the test's line with another value, and perhaps in another section."""
        line = self.query.last_line.rstrip().removesuffix(self.value) + value
        return line if self.section is None else f"[{section or self.section}]\n{line}"

    def reading(self, found: Value | None, when: str | None = None, section: str | None = None) -> Reading:
        if found is None:
            return Reading(None, when=when)
        return Reading(found.text, found.path, when, [self.line(found.text, section)])

    def answer(self, program: str, *readings: Reading) -> ProgramAnswer:
        return ProgramAnswer(program, self.key, self.value, readings)


class KeyFiles(IniFormat, Program):
    """A program that merges its INI files, so that the last value of a key wins."""

    default_section: str | None = None
    """Where a key belongs if the check names no section."""

    def sections(self, host: HostReader) -> Sections:
        return parse(host.files(*self.files))

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = asked_in(query)
        section = (asked.section if asked else None) or self.default_section
        if asked is None or section is None:
            return None
        return asked.answer(self.name, asked.reading(self.sections(host).get(section, {}).get(asked.key)))

    def heading(self, wanted: WantedLine) -> str | None:
        return super().heading(wanted) or (self.default_section and f"[{self.default_section}]")


def asked_in(query: SettingQuery) -> Asked | None:
    found = _ASSIGNMENT.match(query.last_line)
    if found is None or not found[2]:
        return None
    return Asked(query, heading_in(query.line), found[1], found[2])


def heading_in(text: str) -> str | None:
    return next((found[1] for found in map(_HEADING.match, text.splitlines()) if found), None)


def parse(files: Mapping[str, str], *, first_wins: bool = False) -> Sections:
    sections: Sections = {}
    for path, text in files.items():
        section = ""
        for line in text.splitlines():
            if heading := _HEADING.match(line):
                section = heading[1]
                sections.setdefault(section, {})
            elif found := _ASSIGNMENT.match(line):
                keys = sections.setdefault(section, {})
                if not (first_wins and found[1] in keys):
                    keys[found[1]] = Value(found[2], path or None)
    return sections


def syntax_errors(path: str, text: str) -> Iterator[str]:
    """Yield the lines that are no heading, key or comment. None is quoted, since it may have a password."""
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if line and not (line.startswith(("#", ";")) or _HEADING.match(line) or _ASSIGNMENT.match(line)):
            yield f"{path}: line {number} is neither a [section] nor `key = value`"


def shell_variables(files: Mapping[str, str]) -> dict[str, Value]:
    """Return the plain assignments in files that a shell reads one after the other."""
    variables = {}
    for path, text in files.items():
        for found in filter(None, map(_SHELL_ASSIGNMENT.match, text.splitlines())):
            try:
                word = shlex.split(f"={found[2]}", comments=True)[0]
            except ValueError:  # The value goes on in the next line.
                continue
            variables[found[1]] = Value(word[1:].removesuffix(";"), path)
    return variables


def spellings(value: str) -> Sequence[str]:
    """Return the ways to write a value, if it is a boolean."""
    return next((words for words in _BOOLEANS if value.lower() in words), (value,))
