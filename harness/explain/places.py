"""The files that an OVAL object reads."""

from collections.abc import Iterable
from itertools import islice, product
from posixpath import dirname, join, normpath
from typing import Self

from msgspec import Struct

from harness.explain.patterns import matches
from harness.explain.samples import samples
from harness.explain.syntax import globs
from harness.explain.variables import queries_of, values_of
from harness.explain.wording import listed, visible
from harness.scap.oval import Entity, Item, Object

KERNEL_FOLDERS = ("/proc/", "/sys/")
_NEW_NAME = "99-hardening"
_MOST_PLACES = 5000


class Name(Struct, frozen=True):
    """A path or name as an object gives it: literally, or as a pattern."""

    text: str
    is_pattern: bool = False

    def covers(self, name: str) -> bool:
        """A pattern that cannot be run covers everything."""
        if self.is_pattern:
            return matches(self.text, name) is not False
        return normpath(self.text) == normpath(name)

    def spellings(self) -> list[str]:
        return globs(self.text) if self.is_pattern else [self.text]

    def instance(self) -> str | None:
        """One name that it covers."""
        if not self.is_pattern:
            return self.text
        guesses = [glob.replace("*", _NEW_NAME) for glob in self.spellings()]
        guesses += [sample.text for sample in islice(samples(self.text), 4)]
        return next((guess for guess in guesses if guess and matches(self.text, guess)), None)


class Place(Struct, frozen=True):
    """A whole `path`, or the files of one `filename` in it."""

    path: Name
    filename: Name | None = None
    recursive: bool = False

    @property
    def is_one_file(self) -> bool:
        return not (self.path.is_pattern or self.recursive or (self.filename and self.filename.is_pattern))

    def covers(self, path: str) -> bool:
        folder = path
        if self.filename:
            folder, name = dirname(path), path.rpartition("/")[2]
            if not self.filename.covers(name):
                return False
        while not self.path.covers(folder):
            if not self.recursive or folder == dirname(folder):
                return False
            folder = dirname(folder)
        return True

    def spellings(self) -> list[str]:
        """As paths or shell globs."""
        folders = [join(path, "**") if self.recursive else path for path in self.path.spellings()]
        if self.filename is None:
            return folders
        return [join(folder, name.lstrip("/")) for folder in folders for name in self.filename.spellings()]

    def instance(self) -> str | None:
        names = [name.instance() for name in (self.path, self.filename) if name]
        path = None if None in names else join(*filter(None, names), "").rstrip("/")
        return path if path and path.startswith("/") and self.covers(path) else None


class Places(Struct, frozen=True):
    all: tuple[Place, ...]

    @classmethod
    def of(cls, *objects: Object) -> Self:
        found = (place for object_ in objects for query in queries_of(object_) for place in _places(query))
        # What lies under /etc is an administrator's to change, so it is named first.
        return cls(
            tuple(
                sorted(
                    dict.fromkeys(found),
                    key=lambda place: not place.path.text.lstrip("^").startswith("/etc/"),
                )
            )
        )

    def covers(self, path: str) -> bool:
        return any(place.covers(path) for place in self.all)

    def instance(self) -> str | None:
        return next(filter(None, map(Place.instance, self.all)), None)

    def spellings(self) -> list[str]:
        return list(dict.fromkeys(spelling for place in self.all for spelling in place.spellings()))

    def __str__(self) -> str:
        spellings = self.spellings()
        return listed((visible(path, 120) for path in spellings[:6]), 6, total=len(spellings))


def names_in(entity: Entity | None) -> list[Name]:
    if entity is None:
        return []
    if "not equal" in entity.operation:
        return [Name(".*", is_pattern=True)]
    return [Name(value, entity.operation == "pattern match") for value in values_of(entity) if value]


def spellings_in(entity: Entity | None) -> list[str]:
    return [spelling for name in names_in(entity) for spelling in name.spellings()]


def path_of(item: Item) -> str:
    return (
        item.get("filepath") or join(item.get("path"), item.get("filename")).rstrip("/") or item.get("path")
    )


def _places(query: Object) -> Iterable[Place]:
    if "filepath" in query.entities:
        return map(Place, names_in(query.entities["filepath"]))
    recursive = query.behaviors.get("recurse_direction") == "down" and query.behaviors.get("max_depth") != "0"
    filenames: list[Name | None] = [*names_in(query.entities.get("filename"))]
    pairs = product(names_in(query.entities.get("path")), filenames or [None])
    return (Place(path, filename, recursive) for path, filename in islice(pairs, _MOST_PLACES))
