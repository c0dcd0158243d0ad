"""Parse XML that came from a host: streamed, bounded, and with errors that name the cause."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from lxml import etree

from harness.errors import HarnessError
from harness.readers.source import MIB, Source, chunks, marked_encoding, name_of

Element: TypeAlias = etree._Element

SIZE_LIMIT = 1024 * MIB
_DECLARATION = re.compile(rb"<\?xml\s[^>]*\?>")
_DECLARED_ENCODING = re.compile(rb"""encoding\s*=\s*["']([\w.:-]+)["']""")
_PROLOG_ITEM = re.compile(rb"\s+|<!--.*?-->|<\?.*?\?>", re.DOTALL)
_HTML = re.compile(rb"<(!doctype\s+html|html)\b", re.IGNORECASE)
_START_TAG = re.compile(rb"<[A-Za-z_\x80-\xff]")


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def namespace(element: Element) -> str:
    return str(element.tag).rpartition("}")[0][1:]


def child_attribute(parent: Element, tag: str, attribute: str) -> str | None:
    child = parent.find(tag)
    return None if child is None else child.get(attribute)


def text_of(element: Element | None) -> str:
    """All the text under an element, on one line."""
    return "" if element is None else " ".join("".join(element.itertext()).split())


def parse(
    source: Source,
    *,
    code: str,
    tags: Sequence[str] = (),
    on_end: Callable[[Element], None] | None = None,
    on_bytes: Callable[[bytes], None] | None = None,
) -> Element:
    """Parse a whole document and return its root. Every fault is a HarnessError with `code`.

    `on_end` gets each element named in `tags` once it is complete, and may clear it to save memory.
    `on_bytes` gets the document, in pieces, as UTF-8.
    """
    # The default limits stay: 256 levels of nesting, and 10 MB for one text node.
    parser = etree.XMLPullParser(
        events=("end",) if tags else (),
        tag=tags or None,
        encoding="utf-8",
        resolve_entities=False,
        no_network=True,
        load_dtd=False,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )
    complete = False
    try:
        for chunk in _after_prolog(_as_utf8(chunks(source, limit=SIZE_LIMIT, code=code))):
            parser.feed(chunk)
            if on_bytes:
                on_bytes(chunk)
            for _, element in parser.read_events():
                if on_end:
                    on_end(element)
        complete = True
        return parser.close()
    except etree.XMLSyntaxError as error:
        cause = _syntax_cause(error, at_end=complete)
    except _Refused as error:
        cause = str(error)
    raise HarnessError(code, f"cannot read {name_of(source)}: {cause}")


class _Refused(Exception):
    """The document is not one to hand to the parser."""


def _as_utf8(raw: Iterator[bytes]) -> Iterator[bytes]:
    """Recode, trusting the bytes over the declaration: editors change the one and leave the other."""
    head = next(raw, b"")
    encoding = marked_encoding(head) or _declared_encoding(head)
    if encoding is None:
        yield from chain([head], raw)
        return
    try:
        for text in codecs.iterdecode(chain([head], raw), encoding):
            yield text.encode()
    except UnicodeError:
        raise _Refused(f"it is truncated, or not valid {encoding}") from None


def _declared_encoding(head: bytes) -> str | None:
    declaration = _DECLARATION.match(head.lstrip())
    declared = declaration and _DECLARED_ENCODING.search(declaration[0])
    if not declared:
        return None
    name = declared[1].decode()
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise _Refused(f"it declares the unknown encoding {name}") from None
    # A declaration that reads as ASCII is not in UTF-16, whatever it says.
    return None if codecs.lookup(name).name.startswith("utf") else name


def _after_prolog(document: Iterator[bytes]) -> Iterator[bytes]:
    """Pass the document on once its start is known to be harmless, so that no DOCTYPE is ever parsed."""
    head = b""
    for chunk in document:
        head += chunk
        if len(head) >= MIB // 16:
            break
    position = 0
    while item := _PROLOG_ITEM.match(head, position):
        position = item.end()
    _refuse_unless_element(head[position:])
    # The declaration has served, and libxml2 rejects one that follows a blank line. Line numbers hold.
    yield b"\n" * head.count(b"\n", 0, position) + head[position:]
    yield from document


def _refuse_unless_element(start: bytes) -> None:
    if not start:
        raise _Refused("it is empty")
    if _HTML.match(start):
        raise _Refused("it is an HTML page; give the XML that oscap writes with --results-arf, not --report")
    if start.startswith(b"<!DOCTYPE"):
        raise _Refused("it has a DOCTYPE, which no scanner writes and which is refused for safety")
    if _START_TAG.match(start):
        return
    if start.startswith(b"<"):
        raise _Refused("it is truncated or damaged: no element starts within its first 64 KiB")
    first_line = start.split(b"\n", 1)[0][:60].decode(errors="replace").strip()
    if re.search(rb"<\?xml\s|<[\w:.-]+\s[^<>]*xmlns", start):
        raise _Refused(
            f"text comes before the XML, perhaps a login banner ({first_line!r}); "
            "remove it, or copy the file with scp"
        )
    raise _Refused(f"it is not XML (it starts with {first_line!r})")


def _syntax_cause(error: etree.XMLSyntaxError, *, at_end: bool) -> str:
    message = " ".join(str(error.msg).split())
    if "depth" in message:
        return "it is nested deeper than the limit of 256 levels"
    if "XML_PARSE_HUGE" in message or "huge" in message:
        return f"one of its values is longer than the limit of 10 MB (line {error.lineno})"
    if error.code == etree.ErrorTypes.ERR_DOCUMENT_END and "Extra content" in message:
        return f"text follows the end of the XML, at line {error.lineno}; remove it"
    if at_end:
        return f"the XML is truncated at line {error.lineno}; copy the file again, or scan again"
    return f"it is not well-formed XML: {message}"
