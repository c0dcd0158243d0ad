"""Parse XML that came from a host: streamed, bounded, and with errors that name the cause."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from lxml import etree

from harness.core.text import inert
from harness.readers.source import MIB, Source, chunks, unreadable
from harness.scap.mending import mended
from harness.scap.prolog import DocumentRefused, without_prolog

Element: TypeAlias = etree._Element

SIZE_LIMIT = 1024 * MIB
# In memory an element takes 120 bytes and more, however short it is in the file. The largest profiles of
# today's content give about a tenth of this.
ELEMENT_LIMIT = 3_000_000
ATTRIBUTE_LIMIT = 3_000_000
_NOT_MARKS = bytes(set(range(256)) - set(b"<>/=\"'"))
_NO_MEMORY = "there is not enough memory for it"


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def namespace(element: Element) -> str:
    return str(element.tag).rpartition("}")[0][1:]


def tag_prefix(element: Element) -> str:
    """`{namespace}`, to find children in the same version of the schema as their parent."""
    return f"{{{namespace(element)}}}"


def ancestor(element: Element, tag: str) -> Element | None:
    """The nearest one."""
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
    """XML Schema's boolean has two spellings."""
    return element.get(attribute) in ("true", "1")


def text_of(element: Element | None) -> str:
    """All the text under an element, on one line."""
    if element is None:
        return ""
    return " ".join("".join(element.itertext()).split())


def block_text_of(element: Element | None) -> str:
    """All the text under an element, with its lines kept."""
    if element is None:
        return ""
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False).strip()


def writable(text: str) -> str:
    """Any text, as XML can hold it. Beyond the control characters, it has no way to hold these two."""
    return re.sub("[\ufffe\uffff]", "\N{REPLACEMENT CHARACTER}", inert(text))


def serialise(root: Element) -> bytes:
    return etree.tostring(root, encoding="utf-8", xml_declaration=True)


def parse(
    source: Source,
    *,
    code: str,
    tags: Sequence[str] = (),
    on_end: Callable[[Element], None] | None = None,
    on_bytes: Callable[[bytes], None] | None = None,
    mend: bool = False,
) -> Element:
    """Parse a whole document and return its root. Every fault is a HarnessError with `code`.

    `on_end` gets each element named in `tags` once it is complete, and may clear it to save memory.
    `on_bytes` gets the document, in pieces, as UTF-8. `mend` is for one that holds a host's text.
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
    document = _within_limits(without_prolog(chunks(source, limit=SIZE_LIMIT, code=code)), on_bytes)
    if mend:
        document = mended(document)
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
        raise unreadable(source, _syntax_cause(error, at_end=all_fed), code=code) from None
    except DocumentRefused as error:
        raise unreadable(source, error, code=code) from None
    except MemoryError:
        raise unreadable(source, _NO_MEMORY, code=code) from None


def _within_limits(document: Iterator[bytes], on_bytes: Callable[[bytes], None] | None) -> Iterator[bytes]:
    """Counts by the bytes, since a callback for each element would double the time."""
    elements = 0
    attributes = 0
    for chunk in document:
        # Counting in these few bytes is three times as fast. Among them both `</a>` and `<a/>` end in `/>`.
        marks = chunk.translate(None, _NOT_MARKS)
        if b"<" in marks:  # A script's output is no markup.
            elements += marks.count(b"/>")
            attributes += marks.count(b"=")
        if elements > ELEMENT_LIMIT:
            raise DocumentRefused(f"it has more than the limit of {ELEMENT_LIMIT:,} elements")
        if attributes > ATTRIBUTE_LIMIT:
            raise DocumentRefused(f"it has more than the limit of {ATTRIBUTE_LIMIT:,} attributes")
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
