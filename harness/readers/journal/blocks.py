"""A journal in pieces of bounded size, and the lines of a piece."""

import re
from collections.abc import Iterable, Iterator
from typing import AnyStr

from msgspec import Struct

from harness.core.evidence import Entry
from harness.readers.source import MIB

ENTRY_LIMIT = 4 * MIB

_HEAD_SIZE = 1 << 17
# What journalctl prints between its entries, and an empty JSON array.
_MARKER = re.compile(
    r"-- (No entries|Boot [0-9a-f]{32}|Reboot|(Logs begin|Journal begins) at .*) --\s*$|-- cursor: |\[\s*\]$"
)
# The complaints of journalctl, and of ssh and sudo on the way to it, which `2>&1` mixes in.
_COMPLAINT = re.compile(
    r"Hint: You are currently not seeing|\s+Users in (the )?groups? '|\s+Pass -q to turn off"
    r"|No journal files were|Journal file \S+ (is truncated|uses an unsupported)"
    r"|Failed to (open journal|seek to cursor|parse timestamp|add match)"
    r"|ssh: (connect to host|Could not resolve)|sudo: a (password|terminal) is required"
    r"|\S+: Permission denied \(publickey"
)


class Parsed(Struct, frozen=True):
    """What a format makes of a block."""

    entries: list[Entry]
    unreadable_lines: int = 0


def peek(pieces: Iterator[AnyStr], head: AnyStr) -> AnyStr:
    """Add pieces to `head` until it is enough to tell a format by."""
    while len(head) < _HEAD_SIZE:
        piece = next(pieces, None)
        if piece is None:
            break
        head += piece
    return head


def in_blocks(pieces: Iterable[AnyStr], between_entries: re.Pattern[AnyStr]) -> Iterator[AnyStr]:
    """The same text, cut where one entry ends and the next begins. An entry past the limit is cut too."""
    block = None
    for piece in pieces:
        if block is None:
            block = piece
        elif boundary := between_entries.search(piece):
            yield block + piece[: boundary.end()]
            block = piece[boundary.end() :]
        elif len(block) > ENTRY_LIMIT:
            yield block
            block = piece
        else:
            block += piece
    if block:
        yield block


def lines_of(text: str, *, keep_complaints: bool = False) -> list[str]:
    """Those that are, or should be, part of an entry."""
    # Lines copied from a page or a mail have no-break spaces.
    text = text.replace("\xa0", " ")
    # Not splitlines(): journalctl leaves U+2028 and its kin raw inside messages.
    lines = [line for line in text.split("\n") if line.strip() and not _MARKER.match(line)]
    if keep_complaints:
        return lines
    return [line for line in lines if not _COMPLAINT.match(line)]
