"""Parse XML that came from a host: streamed, within limits, and with errors that name the cause."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from lxml import etree

from harness.core.text import escape_controls
from harness.readers.source import MIB, Source, encoding_of, read_chunks, read_error

Element: TypeAlias = etree._Element

XCCDF = ("http://checklists.nist.gov/xccdf/1.1", "http://checklists.nist.gov/xccdf/1.2")
OVAL = "http://oval.mitre.org/XMLSchema/oval-definitions-5"
OCIL = "http://scap.nist.gov/schema/ocil/2.0"

OVAL_SECTIONS = [f"{{{OVAL}}}{name}" for name in ("definitions", "tests", "objects", "states", "variables")]
"""The lists that an OVAL file consists of."""

SIZE_LIMIT = 1024 * MIB
# In memory an element takes 120 bytes and more, however short it is in the file. The largest profiles of
# today's content give about a tenth of this.
ELEMENT_LIMIT = 3_000_000
ATTRIBUTE_LIMIT = 3_000_000
OUTPUT_LIMIT = 4 * MIB
"""For what one script printed."""

_HEAD_SIZE = 64 * 1024
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]*encoding\s*=\s*["']([\w.:-]+)["'][^>]*\?>""")
# Blanks, comments and processing instructions, of which the XML declaration is one.
_PROLOG = re.compile(rb"(?:\s+|<!--.*?-->|<\?.*?\?>)*", re.DOTALL)
_HTML = re.compile(rb"<(!doctype\s+html|html)\b", re.IGNORECASE)
_START_TAG = re.compile(rb"<[A-Za-z_\x80-\xff]")
_SIGN_OF_XML = re.compile(rb"<\?xml\s|<[\w:.-]+\s[^<>]*xmlns")


# The controls, and how U+FFFE and U+FFFF begin.
_SUSPECT_BYTES = bytes({*range(0x20), 0xEF} - set(b"\t\n\r"))
# Not a run of NULs, which is a hole in a damaged file and may hide anything.
_FORBIDDEN = re.compile(r"[\x01-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|(?<!\0)\0(?!\0)")
_REFERENCE = re.compile(r"&#(?:x([0-9a-fA-F]{1,8})|([0-9]{1,8}));")
_LONGEST_REFERENCE = 12
_OUTPUT_TAG = re.compile(rb"<(?:[\w.-]+:)?(?:check-import|message|stdout|stderr)(?:\s[^<>]*)?>")
_LONGEST_TAG = 1024


_NOT_MARKS = bytes(set(range(256)) - set(b"<>/=\"'"))
_NO_MEMORY = "there is not enough memory for it"


class _DocumentRefused(Exception):
    """The document is not one to hand to the parser."""


def parse(
    source: Source,
    *,
    code: str,
    tags: Sequence[str] = (),
    on_end: Callable[[Element], None] | None = None,
    on_bytes: Callable[[bytes], None] | None = None,
    repair: bool = False,
) -> Element:
    """Parse a whole document and return its root. Every fault is a HarnessError with `code`.

    `on_end` gets each element named in `tags` once it is complete, and may clear it to save memory.
    `on_bytes` gets the document, in pieces, as UTF-8. `repair` escapes what XML forbids, for a
    document that holds text from a host.
    """
    # The default limits stay: 256 levels of nesting, and 10 MB for one text node.
    parser = etree.XMLPullParser(
        events=("end",) if tags else (),  # With no tags lxml would report every element.
        tag=tags or None,
        encoding="utf-8",
        resolve_entities=False,
        no_network=True,
        load_dtd=False,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )
    document = _enforce_limits(_without_prolog(read_chunks(source, limit=SIZE_LIMIT, code=code)), on_bytes)
    if repair:
        document = _repair_text(document)
    all_fed = False
    try:
        for chunk in document:
            parser.feed(chunk)
            for _, element in parser.read_events():
                if on_end:
                    on_end(element)
        all_fed = True
        return parser.close()
    except etree.XMLSyntaxError as error:
        raise read_error(source, _syntax_cause(error, at_end=all_fed), code=code) from None
    except _DocumentRefused as error:
        raise read_error(source, error, code=code) from None
    except MemoryError:
        raise read_error(source, _NO_MEMORY, code=code) from None


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def namespace(element: Element) -> str:
    return str(element.tag).rpartition("}")[0][1:]


def tag_prefix(element: Element) -> str:
    """Return `{namespace}`, to find children in the same version of the schema as their parent."""
    return f"{{{namespace(element)}}}"


def ancestor(element: Element, tag: str) -> Element | None:
    """Return the nearest ancestor with this tag."""
    return next(element.iterancestors(tag), None)


def first_child(parent: Element, tag: str) -> Element | None:
    # `find` does the same through its path language, which is slow over thousands of rules.
    return next(parent.iterchildren(tag), None)


def child_attribute(parent: Element, tag: str, attribute: str) -> str | None:
    child = parent.find(tag)
    if child is None:
        return None
    return child.get(attribute)


def is_true(element: Element, attribute: str) -> bool:
    """Return the value of a boolean attribute. XML Schema has two spellings of true."""
    return element.get(attribute) in ("true", "1")


def text_of(element: Element | None) -> str:
    """Return all the text under an element, on one line."""
    if element is None:
        return ""
    return " ".join("".join(element.itertext()).split())


def block_text_of(element: Element | None) -> str:
    """Return all the text under an element, with its lines kept."""
    if element is None:
        return ""
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False).strip()


def xml_safe(text: str) -> str:
    """Replace what XML cannot hold: control characters, U+FFFE and U+FFFF."""
    return re.sub("[\ufffe\uffff]", "\N{REPLACEMENT CHARACTER}", escape_controls(text))


def serialise(root: Element) -> bytes:
    return etree.tostring(root, encoding="utf-8", xml_declaration=True)


def xccdf_tags(*names: str) -> list[str]:
    """Return the tag for each name in each version of XCCDF."""
    tags = []
    for version in XCCDF:
        tags += [f"{{{version}}}{name}" for name in names]
    return tags


def _without_prolog(raw: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the document as UTF-8, from its first element on, so that the parser never meets a DOCTYPE.

    Line numbers stay the same.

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
        yield from whole  # A bad byte is escaped later, or libxml2 names its line.
        return
    try:
        for text in codecs.iterdecode(whole, encoding):
            yield text.encode()
    except UnicodeError:
        raise _DocumentRefused(f"it is truncated, or not valid {encoding}") from None


def _declared_code_page(head: bytes) -> str | None:
    """Return the declared encoding, unless it is a UTF: editors change those and leave the declaration."""
    declared = _DECLARED_ENCODING.match(head)
    if declared is None:
        return None
    name = declared[1].decode()
    try:
        "".encode(name)  # Unlike a lookup, this refuses the codecs that are not for text, such as zlib.
    except (LookupError, UnicodeError):
        raise _DocumentRefused(f"it declares the unknown encoding {name}") from None
    if codecs.lookup(name).name.startswith("utf"):
        return None
    return name


def _refuse_unless_element(start: bytes) -> None:
    if not start:
        raise _DocumentRefused("it is empty")
    if _HTML.match(start):
        raise _DocumentRefused(
            "it is an HTML page; give the XML that oscap writes with --results-arf, not --report"
        )
    if start.startswith(b"<!DOCTYPE"):
        raise _DocumentRefused("it has a DOCTYPE, which no scanner writes and which is refused for safety")
    if _START_TAG.match(start):
        return
    if start.startswith(b"<"):
        raise _DocumentRefused("it is truncated or damaged: no element starts within its first 64 KiB")

    first_line, _, _ = start.partition(b"\n")
    shown = first_line[:60].decode(errors="replace").strip()
    if _SIGN_OF_XML.search(start):
        raise _DocumentRefused(
            f"text comes before the XML, perhaps a login banner ({shown!r}); "
            "remove it, or copy the file with scp"
        )
    raise _DocumentRefused(f"it is not XML (it starts with {shown!r})")


def _repair_text(document: Iterable[bytes]) -> Iterator[bytes]:
    """Escape what XML forbids, as in `\\x1b`, and cut a script's output off at the limit.

    oscap escapes the markup in a script's output or a file's name, and nothing else. So one oddly named file
    would cost the results of every rule. Only text changes here, and never to a valid result: the parser
    still refuses markup that is damaged or cut short.
    """
    texts = codecs.iterdecode(document, "utf-8", errors="backslashreplace")
    return _clip_output(map(_escape_forbidden, _keep_references_whole(texts)))


def _keep_references_whole(texts: Iterable[str]) -> Iterator[str]:
    """Move the chunk boundaries so that none falls inside a character reference."""
    held = ""
    for text in texts:
        text = held + text
        held = ""
        start = text.rfind("&", -_LONGEST_REFERENCE)
        if start >= 0:
            text, held = text[:start], text[start:]
        yield text
    yield held


def _escape_forbidden(text: str) -> bytes:
    text = _REFERENCE.sub(_escape_forbidden_reference, text)
    data = text.encode()
    # Nearly every chunk is clean, and this shows it ten times as fast as the pattern would.
    if not any(byte in data for byte in _SUSPECT_BYTES):
        return data
    return _FORBIDDEN.sub(lambda found: _escape(ord(found[0])), text).encode()


def _escape_forbidden_reference(reference: re.Match[str]) -> str:
    hexadecimal, decimal = reference.groups()
    code = int(hexadecimal, 16) if hexadecimal else int(decimal)
    is_character = code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF
    if is_character and not _FORBIDDEN.match(chr(code)):
        return reference[0]
    return _escape(code)


def _escape(code: int) -> str:
    return f"\\x{code:02x}"


def _clip_output(chunks: Iterable[bytes]) -> Iterator[bytes]:
    last_tag = b""
    size = 0
    for chunk in chunks:
        is_over = size > OUTPUT_LIMIT and _OUTPUT_TAG.match(last_tag) is not None
        start = chunk.rfind(b"<")
        if start < 0:
            last_tag += chunk[: _LONGEST_TAG - len(last_tag)]
            size += len(chunk)
            if not is_over:
                yield chunk
            continue
        last_tag = chunk[start : start + _LONGEST_TAG]
        size = len(chunk) - start
        if is_over:
            chunk = b"\n(the rest of the output is left out)" + chunk[chunk.index(b"<") :]
        yield chunk


def _enforce_limits(document: Iterator[bytes], on_bytes: Callable[[bytes], None] | None) -> Iterator[bytes]:
    """Limit elements and attributes by counting bytes, since a callback for each would double the time."""
    elements = 0
    attributes = 0
    for chunk in document:
        # Counting in these few bytes is three times as fast. Among them both `</a>` and `<a/>` end in `/>`.
        marks = chunk.translate(None, _NOT_MARKS)
        if b"<" in marks:  # A script's output is no markup.
            elements += marks.count(b"/>")
            attributes += marks.count(b"=")
        if elements > ELEMENT_LIMIT:
            raise _DocumentRefused(f"it has more than the limit of {ELEMENT_LIMIT:,} elements")
        if attributes > ATTRIBUTE_LIMIT:
            raise _DocumentRefused(f"it has more than the limit of {ATTRIBUTE_LIMIT:,} attributes")
        if on_bytes:
            on_bytes(chunk)
        yield chunk


def _syntax_cause(error: etree.XMLSyntaxError, *, at_end: bool) -> str:
    message = " ".join(str(error.msg).split())
    if error.code == etree.ErrorTypes.ERR_NO_MEMORY and "huge" not in message:
        return _NO_MEMORY
    # The codes for libxml2's limits differ between its versions, and these words do not.
    if "depth" in message:
        return "it is nested deeper than the limit of 256 levels"
    if "XML_PARSE_HUGE" in message or "huge" in message:
        return f"one of its values is longer than the limit of 10 MB (line {error.lineno})"
    if error.code == etree.ErrorTypes.ERR_DOCUMENT_END and "Extra content" in message:
        return f"text follows the end of the XML, at line {error.lineno}; remove it"
    if at_end:
        return f"the XML is truncated at line {error.lineno}; copy the file again, or scan again"
    return f"it is not well-formed XML: {message}"
