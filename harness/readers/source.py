"""Read files as people save them: compressed, on standard input, in UTF-16, with a BOM or CRLF."""

import io
import json
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO, cast

from harness.errors import HarnessError

Source = str | os.PathLike[str] | bytes
"""A path, `-` for standard input, or the file's content as bytes."""

MIB = 1 << 20

_SCRIPT_SIZE_LIMIT = MIB
_CHUNK_SIZE = 1 << 16

_GZIP = b"\x1f\x8b"
_XZ = b"\xfd7zXZ\x00"
_ZIP = b"PK\x03\x04"
_ZSTD = b"\x28\xb5\x2f\xfd"
# A text may start with "BZh" too. In bzip2 one digit follows, and then the mark of a block or of the end.
_BZIP2 = b"BZh"
_BZIP2_MARKS = (b"1AY&SY", b"\x17rE8P\x90")


def name_of(source: Source) -> str:
    """Return what to call a source in a message."""
    if isinstance(source, bytes):
        return "the data given"
    if source == "-":
        return "standard input"
    return os.fspath(source)


def read_error(source: Source, cause: object, *, code: str) -> HarnessError:
    return HarnessError(code, f"cannot read {name_of(source)}: {cause}")


def read_chunks(source: Source, *, limit: int, code: str) -> Iterator[bytes]:
    """Yield the unpacked content. Any fault, or more than `limit` bytes, is a HarnessError with `code`."""
    size = 0
    try:
        with _open(source) as stream:
            for chunk in _decompress(stream):
                size += len(chunk)
                if size > limit:
                    raise ValueError(f"it holds more than the limit of {limit // MIB:,} MiB, unpacked")
                yield chunk
    except EOFError:
        raise read_error(source, "the compressed data is truncated", code=code) from None
    except OSError as error:
        # `strerror` is the cause without the path. A decompressor's OSError has none.
        raise read_error(source, error.strerror or error, code=code) from None
    except (ValueError, zlib.error) as error:
        raise read_error(source, error, code=code) from None


def read_bytes(source: Source, *, limit: int, code: str) -> bytes:
    return b"".join(read_chunks(source, limit=limit, code=code))


def make_rereadable(source: Source, *, limit: int, code: str) -> Source:
    """Return a source that can be read again. A pipe's content is kept in memory for that."""
    if isinstance(source, bytes) or expand_user(source).is_file():
        return source
    return read_bytes(source, limit=limit, code=code)


def read_text(source: Source, *, limit: int, code: str) -> str:
    """Return text with LF line ends. Bytes that are not UTF-8 stay visible, as `\\xff`."""
    data = read_bytes(source, limit=limit, code=code)
    text = data.decode(encoding_of(data), errors="backslashreplace")
    # Not universal newlines: among LF lines a lone CR is content, as in a script that strips it with sed.
    if "\n" in text:
        return text.replace("\r\n", "\n")
    return text.replace("\r", "\n")


def encoding_of(head: bytes) -> str:
    """Detect UTF-8, UTF-16 or UTF-32 by the first four bytes."""
    # Nothing in this call is particular to JSON. Unlike the statistical detectors it never guesses at a
    # legacy code page, which would change what a script writes.
    return json.detect_encoding(head)


def starts_as_binary(data: bytes) -> bool:
    """Return whether the data starts with a NUL that is not part of a wide character.

    Decoding would hide it.
    """
    if b"\0" not in data[:2]:
        return False
    first_characters = data[:16].decode(encoding_of(data), errors="replace")[:2]
    # Scripts and logs start in Latin letters. Other data, read as UTF-16, gives characters from anywhere.
    return any(character > "\xff" for character in first_characters)


def expand_user(path: str | os.PathLike[str]) -> Path:
    """Expand `~`, which a shell leaves alone in quotes and after `=`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def read_script(source: Source) -> str:
    data = read_bytes(source, limit=_SCRIPT_SIZE_LIMIT, code="fix_unreadable")
    try:
        return decode_script(data)
    except ValueError as error:
        raise read_error(source, error, code="fix_unreadable") from None


def decode_script(data: bytes) -> str:
    """Return the script so that `as_bytes` gives it back, or raise ValueError.

    Only what an editor did in saving it is undone, since no shell could run that: a BOM, wide characters,
    and line ends other than LF.
    """
    encoding = encoding_of(data)
    is_wide = not encoding.startswith("utf-8")
    try:
        script = data.decode(encoding, errors="strict" if is_wide else "surrogateescape")
    except UnicodeDecodeError:
        raise ValueError(f"it is binary data, or {encoding} text that is damaged or cut short") from None
    if "\0" in script or starts_as_binary(data):
        raise ValueError("it is binary data, not a script")
    # The first line shows how the file was saved. A CR further down may be text that the script writes.
    first_line, newline, _ = script.partition("\n")
    if not first_line.endswith("\r"):
        return script
    return script.replace("\r" + newline, "\n")


def _decompress(stream: BinaryIO) -> Iterator[bytes]:
    """Return the content in chunks, so that the caller can stop before a small file unpacks into a huge one.

    The format is told by the first bytes. The name proves nothing: oscap writes plain XML to `x.bz2`.
    Truncated data raises EOFError, and damaged data OSError, ValueError or zlib.error.
    """
    head = stream.read(_CHUNK_SIZE)
    whole = cast(BinaryIO, _Rewound(head, stream))
    # Most files are plain, so each decompressor is imported only when it is needed.
    if head.startswith(_GZIP):
        import gzip

        return _in_chunks(gzip.GzipFile(fileobj=whole))
    if head.startswith(_BZIP2) and head[4:].startswith(_BZIP2_MARKS):
        import bz2

        return _in_chunks(bz2.BZ2File(whole))
    if head.startswith(_XZ):
        return _xz_chunks(whole)
    if head.startswith((_ZIP, _ZSTD)):
        raise ValueError(
            "it is a zip or zstd archive; unpack it first (gzip, bzip2 and xz are read directly)"
        )
    return _in_chunks(whole)


def _in_chunks(stream: BinaryIO | io.BufferedIOBase) -> Iterator[bytes]:
    while chunk := stream.read(_CHUNK_SIZE):
        yield chunk


def _xz_chunks(stream: BinaryIO) -> Iterator[bytes]:
    import lzma

    try:
        with lzma.LZMAFile(stream) as unpacked:
            yield from _in_chunks(unpacked)
    except lzma.LZMAError as error:
        raise ValueError(f"the compressed data is damaged ({error})") from None


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def read(self, size: int = -1, /) -> bytes:
        return self._head.read(size) or self._rest.read(size)


def _open(source: Source) -> AbstractContextManager[BinaryIO]:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if source != "-":
        return expand_user(source).open("rb")
    if sys.stdin is None:
        raise ValueError("it is closed")
    return nullcontext(sys.stdin.buffer)  # It is not ours to close.
