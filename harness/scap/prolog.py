"""Check and drop what precedes a document's first element, so that the parser never meets a DOCTYPE."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from harness.readers.source import encoding_of

_HEAD_SIZE = 64 * 1024
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]*encoding\s*=\s*["']([\w.:-]+)["'][^>]*\?>""")
# Blanks, comments and processing instructions, of which the XML declaration is one.
_PROLOG = re.compile(rb"(?:\s+|<!--.*?-->|<\?.*?\?>)*", re.DOTALL)
_HTML = re.compile(rb"<(!doctype\s+html|html)\b", re.IGNORECASE)
_START_TAG = re.compile(rb"<[A-Za-z_\x80-\xff]")
_SIGN_OF_XML = re.compile(rb"<\?xml\s|<[\w:.-]+\s[^<>]*xmlns")


class DocumentRefused(Exception):
    """The document is not one to hand to the parser."""


def without_prolog(raw: Iterator[bytes]) -> Iterator[bytes]:
    """The document as UTF-8, from its first element on. Line numbers hold.

    A scan's digest is taken of these bytes and is stored, so they must never change for a given file.
    That is why the text is recoded here and not by libxml2, which does not hand out what it decoded.
    """
    document = _as_utf8(raw)
    head = b""
    for chunk in document:
        head += chunk
        if len(head) >= _HEAD_SIZE:
            break
    prolog = _PROLOG.match(head)
    assert prolog  # It may be empty.
    start = head[prolog.end() :]
    _refuse_unless_element(start)
    # The declaration has to go too: libxml2 rejects one that follows a blank line.
    yield b"\n" * prolog[0].count(b"\n") + start
    yield from document


def _as_utf8(raw: Iterator[bytes]) -> Iterator[bytes]:
    head = next(raw, b"")
    whole = chain([head], raw)
    encoding = _declared_code_page(head) or encoding_of(head)
    if encoding == "utf-8":
        yield from whole  # A bad byte is mended later, or libxml2 names its line.
        return
    try:
        for text in codecs.iterdecode(whole, encoding):
            yield text.encode()
    except UnicodeError:
        raise DocumentRefused(f"it is truncated, or not valid {encoding}") from None


def _declared_code_page(head: bytes) -> str | None:
    """The declaration's encoding, unless it is a UTF: editors change those and leave the declaration."""
    declared = _DECLARED_ENCODING.match(head)
    if declared is None:
        return None
    name = declared[1].decode()
    try:
        "".encode(name)  # Unlike a lookup, this refuses the codecs that are not for text, such as zlib.
    except (LookupError, UnicodeError):
        raise DocumentRefused(f"it declares the unknown encoding {name}") from None
    if codecs.lookup(name).name.startswith("utf"):
        return None
    return name


def _refuse_unless_element(start: bytes) -> None:
    if not start:
        raise DocumentRefused("it is empty")
    if _HTML.match(start):
        raise DocumentRefused(
            "it is an HTML page; give the XML that oscap writes with --results-arf, not --report"
        )
    if start.startswith(b"<!DOCTYPE"):
        raise DocumentRefused("it has a DOCTYPE, which no scanner writes and which is refused for safety")
    if _START_TAG.match(start):
        return
    if start.startswith(b"<"):
        raise DocumentRefused("it is truncated or damaged: no element starts within its first 64 KiB")

    first_line, _, _ = start.partition(b"\n")
    shown = first_line[:60].decode(errors="replace").strip()
    if _SIGN_OF_XML.search(start):
        raise DocumentRefused(
            f"text comes before the XML, perhaps a login banner ({shown!r}); "
            "remove it, or copy the file with scp"
        )
    raise DocumentRefused(f"it is not XML (it starts with {shown!r})")
