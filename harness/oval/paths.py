"""The files that an OVAL object reads."""

import re
from functools import lru_cache
from itertools import islice, product
from posixpath import basename, dirname, join, normpath
from typing import Self

from msgspec import Struct

from harness.oval.patterns.globs import globs
from harness.oval.patterns.matching import matches
from harness.oval.patterns.samples import samples
from harness.oval.variables import queries_of, values_of
from harness.scap.oval import Entity, Object

KERNEL_FOLDERS = ("/proc/", "/sys/")
_NEW_NAME = "99-hardening"  # For a file in a folder of drop-ins.
_MOST_SAMPLES = 4
_MOST_PAIRS = 5000  # An object reads the cross product of its folders and its filenames.


class Name(Struct, frozen=True):
    """A path or name as an object gives it: literally, or as a pattern."""

    text: str
    is_pattern: bool = False

    def covers(self, name: str) -> bool:
        """A pattern that cannot be run covers everything."""
        if self.is_pattern:
            return matches(self.text, name) is not False
        return normpath(self.text) == normpath(name)

    def globs(self) -> list[str]:
        if self.is_pattern:
            return globs(self.text)
        return [self.text]

    def example(self) -> str | None:
        """One name that it covers."""
        if not self.is_pattern:
            return self.text
        return _example_of(self.text)


@lru_cache(maxsize=1024)  # Hundreds of rules read the same few files.
def _example_of(pattern: str) -> str | None:
    # `/etc/opensc*.conf` is meant for opensc.conf, and no program reads a name that we make up there.
    guesses = [re.sub(r"(?<=[a-z])\*", "", glob).replace("*", _NEW_NAME) for glob in globs(pattern)]
    guesses += [sample.text for sample in islice(samples(pattern), _MOST_SAMPLES)]
    for guess in guesses:
        if guess and matches(pattern, guess):
            return guess
    return None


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
        """One path that it covers, which need not exist."""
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
        """The best path to write to, which need not exist."""
        for location in self.locations:
            if path := location.example():
                return path
        return None

    def globs(self) -> list[str]:
        """As paths or shell globs."""
        found = []
        for location in self.locations:
            found += location.globs()
        return list(dict.fromkeys(found))


def globs_in(entity: Entity | None) -> list[str]:
    """What an entity of an object names, literally or as shell globs."""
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
