"""A results file as the history keeps it: byte for byte, and packed with xz whatever it came in."""

import hashlib
import lzma
from collections.abc import Iterator

from harness.core.scans import PackedFile
from harness.readers.source import Source, chunks
from harness.scap.xml import SIZE_LIMIT

# An ARF shrinks to about a 25th. The higher presets take far longer than reading it does.
_PRESET = 1


def digest_of(source: Source) -> str:
    digest = hashlib.sha256()
    for chunk in unpacked(source):
        digest.update(chunk)
    return digest.hexdigest()


def pack(source: Source) -> PackedFile:
    digest = hashlib.sha256()
    compressor = lzma.LZMACompressor(preset=_PRESET)
    pieces = []
    for chunk in unpacked(source):
        digest.update(chunk)
        pieces.append(compressor.compress(chunk))
    pieces.append(compressor.flush())
    return PackedFile(digest.hexdigest(), b"".join(pieces))


def unpacked(source: Source) -> Iterator[bytes]:
    return chunks(source, limit=SIZE_LIMIT, code="results_unreadable")
