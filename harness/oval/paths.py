"""The files that an OVAL object reads, and the lines that a scan found in them."""

import re
from functools import lru_cache
from itertools import islice, product
from posixpath import basename, dirname, join, normpath
from typing import Self

from msgspec import Struct

from harness.oval.patterns import matches, to_globs
from harness.oval.samples import samples
from harness.oval.variables import queries_of, values_of
from harness.scap.oval import Entity, Object, OvalItem

KERNEL_FOLDERS = ("/proc/", "/sys/")
_NEW_NAME = "99-hardening"  # For a file in a folder of drop-ins.
_MOST_SAMPLES = 4
_MOST_PAIRS = 5000  # An object reads the cross product of its folders and its filenames.


class Name(Struct, frozen=True):
    """A path or name as an object gives it: literally, or as a pattern."""

    text: str
    is_pattern: bool = False

    def covers(self, name: str) -> bool:
        """Return whether the name matches. A pattern that cannot be run matches everything."""
        if self.is_pattern:
            return matches(self.text, name) is not False
        return normpath(self.text) == normpath(name)

    def globs(self) -> list[str]:
        if self.is_pattern:
            return to_globs(self.text)
        return [self.text]

    def example(self) -> str | None:
        """Return one name that it covers."""
        if not self.is_pattern:
            return self.text
        return _example_of(self.text)


class Location(Struct, frozen=True):
    """A whole `path`, or the files of one `filename` in it."""

    path: Name
    filename: Name | None = None
    recursive: bool = False

    @property
    def is_one_file(self) -> bool:
        if self.filename and self.filename.is_pattern:
            return False
        return not self.path.is_pattern and not self.recursive

    def covers(self, path: str) -> bool:
        if self.filename:
            if not self.filename.covers(basename(path)):
                return False
            path = dirname(path)
        while not self.path.covers(path):
            if not self.recursive or path == dirname(path):
                return False
            path = dirname(path)
        return True

    def globs(self) -> list[str]:
        folders = self.path.globs()
        if self.recursive:
            folders = [join(folder, "**") for folder in folders]
        if self.filename is None:
            return folders
        pairs = product(folders, self.filename.globs())
        return [join(folder, name.lstrip("/")) for folder, name in pairs]

    def example(self) -> str | None:
        """Return one path that it covers, which need not exist."""
        path = self.path.example()
        if path is None:
            return None
        if self.filename:
            filename = self.filename.example()
            if filename is None:
                return None
            path = join(path, filename)
        path = path.rstrip("/")
        if path.startswith("/") and self.covers(path):
            return path
        return None


class Files(Struct, frozen=True):
    """All the files that some objects read, whether they exist or not."""

    locations: tuple[Location, ...] = ()

    @classmethod
    def of(cls, *objects: Object) -> Self:
        locations = []
        for object_ in objects:
            for query in queries_of(object_):
                locations += _locations(query)
        # What lies under /etc is an administrator's to change, so it comes first.
        return cls(tuple(sorted(dict.fromkeys(locations), key=_is_outside_etc)))

    @property
    def is_one_file(self) -> bool:
        return len(self.locations) == 1 and self.locations[0].is_one_file

    def covers(self, path: str) -> bool:
        return any(location.covers(path) for location in self.locations)

    def example(self) -> str | None:
        """Return the best path to write to, which need not exist."""
        for location in self.locations:
            if path := location.example():
                return path
        return None

    def globs(self) -> list[str]:
        """Return the locations as paths or shell globs."""
        found = []
        for location in self.locations:
            found += location.globs()
        return list(dict.fromkeys(found))


class FoundLine(Struct, frozen=True):
    """A line of a file that a text test matched."""

    path: str
    text: str
    """The part of the line that the pattern matched."""
    values: tuple[str, ...]
    """What the pattern's groups captured."""
    item: OvalItem

    @property
    def key(self) -> str:
        """What stands before the value, without regard to case and spacing. sysctl takes `/` for `.`."""
        value = _captured(self.item)
        if not value:
            return ""
        before, _, _ = self.text.rpartition(value)
        return "".join(before.lower().replace("/", ".").split())

    @property
    def value_is_on_next_line(self) -> bool:
        """Whether a pattern for a space matched the newline, so that the value comes from the next line."""
        return _value_is_on_next_line(self.item)


def globs_in(entity: Entity | None) -> list[str]:
    """Return the names in an object's entity, literally or as shell globs."""
    found = []
    for name in names_in(entity):
        found += name.globs()
    return found


def names_in(entity: Entity | None) -> list[Name]:
    if entity is None:
        return []
    if "not equal" in entity.operation:  # All but one is as good as all.
        return [Name(".*", is_pattern=True)]
    is_pattern = entity.operation == "pattern match"
    return [Name(value, is_pattern) for value in values_of(entity) if value]


def path_of(item: OvalItem) -> str:
    if filepath := item.get("filepath"):
        return filepath
    # A folder has no filename, and of the root folder nothing is left once the slash is stripped.
    return join(item.get("path"), item.get("filename")).rstrip("/") or item.get("path")


def line_of(item: OvalItem) -> FoundLine:
    return FoundLine(path_of(item), _line_with_value(item), item.fields.get("subexpression", ()), item)


@lru_cache(maxsize=1024)  # Hundreds of rules read the same few files.
def _example_of(pattern: str) -> str | None:
    # `/etc/opensc*.conf` is meant for opensc.conf, and no program reads a name that we make up there.
    guesses = [re.sub(r"(?<=[a-z])\*", "", glob).replace("*", _NEW_NAME) for glob in to_globs(pattern)]
    guesses += [sample.text for sample in islice(samples(pattern), _MOST_SAMPLES)]
    for guess in guesses:
        if guess and matches(pattern, guess):
            return guess
    return None


def _locations(query: Object) -> list[Location]:
    if "filepath" in query.entities:
        return [Location(name) for name in names_in(query.entities["filepath"])]
    goes_down = query.behaviors.get("recurse_direction") == "down"
    recursive = goes_down and query.behaviors.get("max_depth") != "0"
    folders = names_in(query.entities.get("path"))
    # With a nil filename the object is about the folders themselves.
    filenames: list[Name | None] = list(names_in(query.entities.get("filename"))) or [None]
    pairs = islice(product(folders, filenames), _MOST_PAIRS)
    return [Location(folder, filename, recursive) for folder, filename in pairs]


def _is_outside_etc(location: Location) -> bool:
    return not location.path.text.lstrip("^").startswith("/etc/")


def _line_with_value(item: OvalItem) -> str:
    """Return the line that holds the value. A match may include blank lines, or the whole file before it."""
    lines = _matched_lines(item)
    if not lines:
        return ""
    if _value_is_on_next_line(item):
        return lines[0]
    value = _captured(item)
    for line in reversed(lines):
        if value in line:
            return line
    return lines[-1]


def _value_is_on_next_line(item: OvalItem) -> bool:
    lines = _matched_lines(item)
    pattern = item.get("pattern")
    value = item.get("subexpression").strip()
    if len(lines) != 2 or not value:
        return False
    if "\\n" in pattern:  # It is meant to span lines.
        return False
    next_line = lines[1]
    return next_line.strip().startswith(value) and matches(pattern, next_line) is False


def _matched_lines(item: OvalItem) -> list[str]:
    return [line for line in item.get("text").split("\n") if line.strip()]


def _captured(item: OvalItem) -> str:
    return item.get("subexpression").strip("\n")
