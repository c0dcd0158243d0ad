"""Files as people save them: compressed, on standard input, in UTF-16, with a BOM or CRLF."""

import io
import json
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

from harness.errors import HarnessError
from harness.readers.compression import unpack

Source = str | os.PathLike[str] | bytes
"""A path, `-` for standard input, or the file's content as bytes."""

MIB = 1 << 20


def name_of(source: Source) -> str:
    """What to call a source in a message."""
    if isinstance(source, bytes):
        return "the data given"
    if source == "-":
        return "standard input"
    return os.fspath(source)


def unreadable(source: Source, cause: object, *, code: str) -> HarnessError:
    return HarnessError(code, f"cannot read {name_of(source)}: {cause}")


def chunks(source: Source, *, limit: int, code: str) -> Iterator[bytes]:
    """Yield the unpacked content. Any fault, or more than `limit` bytes, is a HarnessError with `code`."""
    size = 0
    try:
        with _open(source) as stream:
            for chunk in unpack(stream):
                size += len(chunk)
                if size > limit:
                    raise ValueError(f"it holds more than the limit of {limit // MIB:,} MiB, unpacked")
                yield chunk
    except EOFError:
        raise unreadable(source, "the compressed data is truncated", code=code) from None
    except OSError as error:
        # `strerror` is the cause without the path. A decompressor's OSError has none.
        raise unreadable(source, error.strerror or error, code=code) from None
    except (ValueError, zlib.error) as error:
        raise unreadable(source, error, code=code) from None


def read_bytes(source: Source, *, limit: int, code: str) -> bytes:
    return b"".join(chunks(source, limit=limit, code=code))


def readable_twice(source: Source, *, limit: int, code: str) -> Source:
    """A pipe allows only one pass, so what it holds is kept in memory."""
    if isinstance(source, bytes) or expand(source).is_file():
        return source
    return read_bytes(source, limit=limit, code=code)


def read_text(source: Source, *, limit: int, code: str) -> str:
    return decode(read_bytes(source, limit=limit, code=code))


def decode(data: bytes) -> str:
    """Text with LF line ends. Bytes that are not UTF-8 stay visible, as `\\xff`."""
    text = data.decode(encoding_of(data), errors="backslashreplace")
    # Not universal newlines: among LF lines a lone CR is content, as in a script that strips it with sed.
    if "\n" in text:
        return text.replace("\r\n", "\n")
    return text.replace("\r", "\n")


def encoding_of(head: bytes) -> str:
    """UTF-8, -16 or -32, by the first four bytes."""
    # Nothing in this call is particular to JSON. Unlike the statistical detectors it never guesses at a
    # legacy code page, which would change what a script writes.
    return json.detect_encoding(head)


def starts_as_binary(data: bytes) -> bool:
    """Whether a file starts with a NUL that is no part of a wide character, and that `decode` would hide."""
    if b"\0" not in data[:2]:
        return False
    first_characters = data[:16].decode(encoding_of(data), errors="replace")[:2]
    # Scripts and logs start in Latin letters. Other data, read as UTF-16, gives characters from anywhere.
    return any(character > "\xff" for character in first_characters)


def expand(path: str | os.PathLike[str]) -> Path:
    """Expand `~`, which a shell leaves alone in quotes and after `=`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def _open(source: Source) -> AbstractContextManager[BinaryIO]:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if source != "-":
        return expand(source).open("rb")
    if sys.stdin is None:
        raise ValueError("it is closed")
    return nullcontext(sys.stdin.buffer)  # It is not ours to close.
