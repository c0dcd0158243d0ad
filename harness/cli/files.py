"""Writing a document where `--out` says."""

import os
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.config import Config, file_of
from harness.errors import HarnessError
from harness.readers.source import expand

STDOUT = "-"
_OWNER_ONLY = 0o600
_OWNER_ONLY_FOLDER = 0o700

Input = str | Path | None


def inputs_of(config: Config, config_file: str | None) -> list[Input]:
    """The config's file, which `--config` may have named, and the history and content that it leads to."""
    history = os.path.realpath(expand(config.db.removeprefix("sqlite:///")))
    # While a run has the history open, its latest attempts are only in the write-ahead log.
    inputs: list[Input] = [file_of(config_file), history, f"{history}-wal", f"{history}-shm"]
    inputs += [config.scan.content, config.scan.tailoring]
    for target in config.targets:
        if target.scan:
            inputs += [target.scan.content, target.scan.tailoring]
    return inputs


def write(out: str, document: bytes, *, inputs: Iterable[Input]) -> None:
    """Write all or nothing, for the owner's eyes alone as the history is, and never over `inputs`."""
    if out == STDOUT:
        sys.stdout.buffer.write(document)
        return
    file = expand(out)
    try:
        if file.exists() and not file.is_file():  # A pipe or a device must not be replaced.
            file.write_bytes(document)
        elif _is_among(file, inputs):
            raise HarnessError("out_unwritable", f"{out} is an input of this command; give another --out")
        else:  # A link stays a link, and the file behind it is replaced.
            _replace(_real(file), document)
    except OSError as error:
        raise HarnessError("out_unwritable", f"cannot write {out}: {error.strerror}") from None


def write_folder(out: str, documents: Iterable[tuple[str, bytes]]) -> list[str]:
    """As `write`, into a folder that is new or empty. Returns the names, which are paths within it."""
    folder = expand(out)
    try:
        is_new = not folder.exists()
        if is_new:
            folder.mkdir(mode=_OWNER_ONLY_FOLDER, parents=True)
        elif any(folder.iterdir()):
            raise HarnessError("out_unwritable", f"{out} is not empty; give a new folder")
        try:
            return _fill(folder, documents)
        except BaseException:
            if is_new:
                with suppress(OSError):
                    folder.rmdir()
            raise
    except OSError as error:
        raise HarnessError("out_unwritable", f"cannot write {out}: {error.strerror}") from None


def _fill(folder: Path, documents: Iterable[tuple[str, bytes]]) -> list[str]:
    names = []
    # The folder itself may be a mount point or the working directory, and so cannot be replaced.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".harness-") as drafts:
        for name, document in documents:
            draft = Path(drafts, name)
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(mode=_OWNER_ONLY, exist_ok=False)
            draft.write_bytes(document)
            names.append(name)
        for draft in list(Path(drafts).iterdir()):
            draft.rename(folder / draft.name)
    return names


def _is_among(file: Path, inputs: Iterable[Input]) -> bool:
    return any(_real(expand(path)) == _real(file) for path in inputs if path)


def _real(path: Path) -> Path:
    # Path.resolve would raise at a loop of links.
    return Path(os.path.realpath(path))


def _replace(file: Path, document: bytes) -> None:
    # A rename is atomic only within one file system, so the draft is made beside the file.
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".harness-") as folder:
        draft = Path(folder, "draft")
        draft.touch(mode=_OWNER_ONLY)
        draft.write_bytes(document)
        draft.replace(file)
