"""Make results well-formed where oscap has copied a host's text into them as it was.

oscap escapes the markup in a script's output or a file's name, and nothing else. So one oddly named file
would cost the results of every rule. Only text changes here, and never to a valid result: markup that is
damaged or cut short is still the parser's to refuse.
"""

import codecs
import re
from collections.abc import Iterable, Iterator

from harness.readers.source import MIB

OUTPUT_LIMIT = 4 * MIB

# The controls, and how U+FFFE and U+FFFF begin.
_SUSPECT_BYTES = bytes({*range(0x20), 0xEF} - set(b"\t\n\r"))
# Not a run of NULs, which is a hole in a damaged file and may hide anything.
_FORBIDDEN = re.compile(r"[\x01-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|(?<!\0)\0(?!\0)")
_REFERENCE = re.compile(r"&#(?:x([0-9a-fA-F]{1,8})|([0-9]{1,8}));")
_LONGEST_REFERENCE = 12
_OUTPUT_TAG = re.compile(rb"<(?:[\w.-]+:)?(?:check-import|message|stdout|stderr)(?:\s[^<>]*)?>")
_LONGEST_TAG = 1024


def mended(document: Iterable[bytes]) -> Iterator[bytes]:
    """What XML forbids becomes visible, as `\\x1b`, and a script's output is cut off at the limit."""
    texts = codecs.iterdecode(document, "utf-8", errors="backslashreplace")
    return _with_output_clipped(map(_allowed, _with_whole_references(texts)))


def _with_whole_references(texts: Iterable[str]) -> Iterator[str]:
    held = ""
    for text in texts:
        text = held + text
        held = ""
        start = text.rfind("&", -_LONGEST_REFERENCE)
        if start >= 0:
            text, held = text[:start], text[start:]
        yield text
    yield held


def _allowed(text: str) -> bytes:
    text = _REFERENCE.sub(_allowed_reference, text)
    data = text.encode()
    # Nearly every chunk is clean, and this shows it ten times as fast as the pattern would.
    if not any(byte in data for byte in _SUSPECT_BYTES):
        return data
    return _FORBIDDEN.sub(lambda found: _escape(ord(found[0])), text).encode()


def _allowed_reference(reference: re.Match[str]) -> str:
    hexadecimal, decimal = reference.groups()
    code = int(hexadecimal, 16) if hexadecimal else int(decimal)
    is_character = code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF
    if is_character and not _FORBIDDEN.match(chr(code)):
        return reference[0]
    return _escape(code)


def _escape(code: int) -> str:
    return f"\\x{code:02x}"


def _with_output_clipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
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
