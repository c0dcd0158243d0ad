"""Writing a report where `--out` says."""

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from harness.errors import HarnessError
from harness.readers.source import expand


def write(out: str, document: bytes, *, sources: Iterable[str | None]) -> None:
    """Write all or nothing, for the owner's eyes alone as the history is, and never over `sources`."""
    if out == "-":
        sys.stdout.buffer.write(document)
        return
    file = expand(out)
    try:
        if file.exists() and not file.is_file():  # A pipe or a device must not be replaced.
            file.write_bytes(document)
            return
        file = Path(os.path.realpath(file))
        read = [expand(source.removeprefix("sqlite:///")) for source in sources if source]
        if str(file) in map(os.path.realpath, read):
            raise HarnessError("out_unwritable", f"{out} is an input of this command; give another --out")
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".harness-") as folder:
            draft = Path(folder, "draft")
            draft.touch(mode=0o600)
            draft.write_bytes(document)
            draft.replace(file)
    except OSError as error:
        raise HarnessError("out_unwritable", f"cannot write {out}: {error.strerror}") from None
