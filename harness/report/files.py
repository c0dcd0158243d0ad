"""Writing a report where `--out` says."""

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from harness.config import Config, file_of
from harness.errors import HarnessError
from harness.readers.source import expand


def sources_of(config: Config, named: str | None) -> list[str | Path | None]:
    """The config's file, which `--config` may have `named`, and the history and content that it leads to."""
    history = os.path.realpath(expand(config.db.removeprefix("sqlite:///")))
    scans = [config.scan, *(target.scan for target in config.targets if target.scan)]
    return [
        file_of(named),
        # While a run has the history open, its latest attempts are only in the write-ahead log.
        *(history + ending for ending in ("", "-wal", "-shm")),
        *(file for scan in scans for file in (scan.content, scan.tailoring)),
    ]


def write(out: str, document: bytes, *, sources: Iterable[str | Path | None]) -> None:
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
        if str(file) in (os.path.realpath(expand(source)) for source in sources if source):
            raise HarnessError("out_unwritable", f"{out} is an input of this command; give another --out")
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".harness-") as folder:
            draft = Path(folder, "draft")
            draft.touch(mode=0o600)
            draft.write_bytes(document)
            draft.replace(file)
    except OSError as error:
        raise HarnessError("out_unwritable", f"cannot write {out}: {error.strerror}") from None
