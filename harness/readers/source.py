"""Files as people save them: compressed, on standard input, in UTF-16, with a BOM or CRLF."""

import codecs
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, cast

from harness.errors import HarnessError

Source = str | os.PathLike[str] | bytes
"""A path, `-` for standard input, or the file's content as bytes."""

MIB = 1 << 20
_CHUNK = 1 << 16
_BOMS = (  # UTF-32 first: its little-endian mark starts with that of UTF-16.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def name_of(source: Source) -> str:
    """What to call a source in a message."""
    if isinstance(source, bytes):
        return "the data given"
    return "standard input" if source == "-" else os.fspath(source)


def chunks(source: Source, *, limit: int, code: str) -> Iterator[bytes]:
    """Yield the unpacked content. Any fault, or more than `limit` bytes, is a HarnessError with `code`."""
    size = 0
    try:
        with ExitStack() as stack:
            stream = _open(source, stack)
            for chunk in _unpacked(stream):
                size += len(chunk)
                if size > limit:
                    raise ValueError(f"it holds more than the limit of {limit // MIB:,} MiB, unpacked")
                yield chunk
    except EOFError:
        raise HarnessError(code, f"cannot read {name_of(source)}: the compressed data is truncated") from None
    except (OSError, ValueError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise HarnessError(code, f"cannot read {name_of(source)}: {cause}") from None


def read_bytes(source: Source, *, limit: int, code: str) -> bytes:
    return b"".join(chunks(source, limit=limit, code=code))


def read_text(source: Source, *, limit: int, code: str) -> str:
    return decode(read_bytes(source, limit=limit, code=code))


def decode(data: bytes) -> str:
    """Text with LF line ends. Bytes that are not UTF-8 stay visible, as `\\xff`."""
    text = data.decode(marked_encoding(data) or "utf-8", errors="backslashreplace").replace("\r\n", "\n")
    return text if "\n" in text else text.replace("\r", "\n")


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte order mark, or the zeros of unmarked UTF-16, give away."""
    for mark, encoding in _BOMS:
        if head.startswith(mark):
            return encoding
    zeros = [byte == 0 for byte in head[:4]]
    if zeros == [False, True, False, True]:
        return "utf-16-le"
    return "utf-16-be" if zeros == [True, False, True, False] else None


def expand(path: str | os.PathLike[str]) -> Path:
    """Expand `~`, which a shell leaves alone in quotes and after `=`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def _open(source: Source, stack: ExitStack) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if source != "-":
        return stack.enter_context(expand(source).open("rb"))
    if sys.stdin is None:
        raise ValueError("it is closed")
    return sys.stdin.buffer


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def read(self, size: int = -1, /) -> bytes:
        return self._head.read(size) or self._rest.read(size)


def _unpacked(stream: BinaryIO) -> Iterator[bytes]:
    """Detect compression by content: oscap writes plain XML to a file named `.bz2`."""
    head = stream.read(_CHUNK)
    whole = cast(BinaryIO, _Rewound(head, stream))
    reader: BinaryIO | io.BufferedIOBase = whole
    corrupt: tuple[type[Exception], ...] = ()
    if head.startswith(b"\x1f\x8b"):
        import gzip

        reader = gzip.GzipFile(fileobj=whole)
    elif head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        import bz2

        reader = bz2.BZ2File(whole)
    elif head.startswith(b"\xfd7zXZ\x00"):
        import lzma

        reader, corrupt = lzma.LZMAFile(whole), (lzma.LZMAError,)  # noqa: SIM115 (the caller owns the file)
    elif head.startswith((b"PK\x03\x04", b"\x28\xb5\x2f\xfd")):
        raise ValueError(
            "it is a zip or zstd archive; unpack it first (gzip, bzip2 and xz are read directly)"
        )
    try:
        while chunk := reader.read(_CHUNK):
            yield chunk
    except corrupt as error:
        raise ValueError(f"the compressed data is damaged ({error})") from None
