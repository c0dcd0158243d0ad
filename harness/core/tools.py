"""The read-only tools that a worker may use before it answers: what it asks, and what it gets."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

PAGE_SIZE = 10
PageNumber = Annotated[int, Meta(ge=1)]


# The structs here are published as JSON Schemas, with their names and docstrings. A request's tag is the name
# of its tool, and its `usage` is the line that describes the tool in a brief.


class _Request(Struct, frozen=True, kw_only=True, tag_field="name", forbid_unknown_fields=True):
    usage: ClassVar[str]
    page: PageNumber = 1

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)


class ReadFile(_Request, frozen=True, tag="read_file"):
    usage = "read_file(path, contains, page): a file's lines or a folder's names, secrets masked"
    path: str
    contains: str = ""


class ReadJournal(_Request, frozen=True, tag="read_journal"):
    usage = "read_journal(contains, priority, page): the journal, newest first; priority 4 is warning"
    contains: str = ""
    priority: Annotated[int, Meta(ge=0, le=7)] = 4  # As in syslog, the lower the more severe.


class CheckHealth(_Request, frozen=True, tag="check_health"):
    usage = "check_health(page): the health checks that a fix must not break"


class JudgeLine(_Request, frozen=True, tag="judge_line"):
    usage = "judge_line(line, path, page): whether this line, in this file, would satisfy the scanner"
    line: str
    path: str = ""


Request = ReadFile | ReadJournal | CheckHealth | JudgeLine
USAGE = tuple(tool.usage for tool in (ReadFile, ReadJournal, CheckHealth, JudgeLine))


class _PageItem(Struct, frozen=True, tag_field="kind"):
    pass


class FileLine(_PageItem, frozen=True, tag="line"):
    number: int
    text: str


class FileName(_PageItem, frozen=True, tag="name"):
    """An entry of a folder. A folder's own name ends in a slash."""

    name: str


class JournalEntry(_PageItem, frozen=True, tag="entry"):
    time: str | None
    source: str | None
    priority: int | None
    message: str


class HealthCheck(_PageItem, frozen=True, tag="check"):
    name: str
    ok: bool
    detail: str


class Ruling(_PageItem, frozen=True, tag="ruling"):
    """What one failing test of the rule would make of a line. `satisfied` is null if that cannot be told."""

    satisfied: bool | None
    why: str
    place: str
    pattern: str


Item = FileLine | FileName | JournalEntry | HealthCheck | Ruling


class Page(Struct, frozen=True):
    """At most ten of `total` items."""

    items: tuple[Item, ...]
    total: int
    page: int
    pages: int


def page_of(items: Sequence[Item], page: int) -> Page:
    """Pages count from 1, and one past the end is empty."""
    start = (page - 1) * PAGE_SIZE
    return Page(
        items=tuple(items[start : start + PAGE_SIZE]),
        total=len(items),
        page=page,
        pages=math.ceil(len(items) / PAGE_SIZE),
    )
