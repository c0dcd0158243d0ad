"""Write a file or a folder for `--out`: atomically, for the owner only, and never over an input."""

import os
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.config import Config, find_file
from harness.config.site import DEFAULT_FILE
from harness.errors import HarnessError
from harness.readers.source import expand_user

STDOUT = "-"
_OWNER_ONLY = 0o600
_OWNER_ONLY_FOLDER = 0o700

Input = str | Path | None


def input_files(config: Config, config_file: str | None) -> list[Input]:
    """Return the files that `--out` must not replace: the config, its history, content and site file."""
    history = os.path.realpath(expand_user(config.db.removeprefix("sqlite:///")))
    # While a run has the history open, its latest attempts are only in the write-ahead log.
    inputs: list[Input] = [find_file(config_file), history, f"{history}-wal", f"{history}-shm"]
    inputs += [config.scan.content, config.scan.tailoring, config.scan.site]
    inputs.append(config.file and config.file.with_name(DEFAULT_FILE))
    for target in config.targets:
        if target.scan:
            inputs += [target.scan.content, target.scan.tailoring, target.scan.site]
    return inputs


def write(out: str, document: bytes, *, inputs: Iterable[Input]) -> None:
    """Write to stdout, or replace the file atomically. Like the history, only its owner may read it."""
    if out == STDOUT:
        sys.stdout.buffer.write(document)
        return
    file = expand_user(out)
    try:
        if file.exists() and not file.is_file():  # A pipe or a device must not be replaced.
            file.write_bytes(document)
        elif _is_input(file, inputs):
            raise HarnessError("out_unwritable", f"{out} is an input of this command; give another --out")
        else:  # A link stays a link, and the file behind it is replaced.
            _replace_atomically(_real_path(file), document)
    except OSError as error:
        raise HarnessError("out_unwritable", f"cannot write {out}: {error.strerror}") from None


def write_folder(out: str, documents: Iterable[tuple[str, bytes]]) -> list[str]:
    """Write files into a new or empty folder, all or none. Return their paths within it."""
    folder = expand_user(out)
    try:
        is_new = not folder.exists()
        if is_new:
            folder.mkdir(mode=_OWNER_ONLY_FOLDER, parents=True)
        elif any(folder.iterdir()):
            raise HarnessError("out_unwritable", f"{out} is not empty; give a new folder")
        try:
            return _write_all(folder, documents)
        except BaseException:
            if is_new:
                with suppress(OSError):
                    folder.rmdir()
            raise
    except OSError as error:
        raise HarnessError("out_unwritable", f"cannot write {out}: {error.strerror}") from None


def _write_all(folder: Path, documents: Iterable[tuple[str, bytes]]) -> list[str]:
    names = []
    # The folder itself may be a mount point or the working directory, and so cannot be replaced.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".harness-") as staging:
        for name, document in documents:
            temporary = Path(staging, name)
            temporary.parent.mkdir(parents=True, exist_ok=True)
            temporary.touch(mode=_OWNER_ONLY, exist_ok=False)
            temporary.write_bytes(document)
            names.append(name)
        for temporary in list(Path(staging).iterdir()):
            temporary.rename(folder / temporary.name)
    return names


def _is_input(file: Path, inputs: Iterable[Input]) -> bool:
    return any(_real_path(expand_user(path)) == _real_path(file) for path in inputs if path)


def _real_path(path: Path) -> Path:
    # Path.resolve would raise at a loop of links.
    return Path(os.path.realpath(path))


def _replace_atomically(file: Path, document: bytes) -> None:
    # A rename is atomic only within one file system, so the temporary file is made beside it.
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".harness-") as folder:
        temporary = Path(folder, "document")
        temporary.touch(mode=_OWNER_ONLY)
        temporary.write_bytes(document)
        temporary.replace(file)
