"""Unpack a stream by what it holds. Its name proves nothing: oscap writes plain XML to `x.bz2`."""

import io
from collections.abc import Iterator
from typing import BinaryIO, cast

_CHUNK_SIZE = 1 << 16

_GZIP = b"\x1f\x8b"
_XZ = b"\xfd7zXZ\x00"
_ZIP = b"PK\x03\x04"
_ZSTD = b"\x28\xb5\x2f\xfd"
# A text may start with "BZh" too. In bzip2 one digit follows, and then the mark of a block or of the end.
_BZIP2 = b"BZh"
_BZIP2_MARKS = (b"1AY&SY", b"\x17rE8P\x90")


def unpack(stream: BinaryIO) -> Iterator[bytes]:
    """The content in chunks, so that the caller can stop before a small file unpacks into a huge one.

    Truncated data is an EOFError. Damaged data is an OSError, a ValueError or a zlib.error.
    """
    head = stream.read(_CHUNK_SIZE)
    whole = cast(BinaryIO, _Rewound(head, stream))
    # Most files are plain, so each decompressor is imported only when it is needed.
    if head.startswith(_GZIP):
        import gzip

        return _chunks(gzip.GzipFile(fileobj=whole))
    if head.startswith(_BZIP2) and head[4:].startswith(_BZIP2_MARKS):
        import bz2

        return _chunks(bz2.BZ2File(whole))
    if head.startswith(_XZ):
        return _xz_chunks(whole)
    if head.startswith((_ZIP, _ZSTD)):
        raise ValueError(
            "it is a zip or zstd archive; unpack it first (gzip, bzip2 and xz are read directly)"
        )
    return _chunks(whole)


def _chunks(stream: BinaryIO | io.BufferedIOBase) -> Iterator[bytes]:
    while chunk := stream.read(_CHUNK_SIZE):
        yield chunk


def _xz_chunks(stream: BinaryIO) -> Iterator[bytes]:
    import lzma

    try:
        with lzma.LZMAFile(stream) as unpacked:
            yield from _chunks(unpacked)
    except lzma.LZMAError as error:
        raise ValueError(f"the compressed data is damaged ({error})") from None


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def read(self, size: int = -1, /) -> bytes:
        return self._head.read(size) or self._rest.read(size)
