"""The results files among the paths that a user names."""

import os
from collections.abc import Sequence
from pathlib import Path

from harness.readers.source import expand

# An archive that cannot be read is among them, so that its error says what to do.
_SUFFIXES = (".xml", ".arf", ".xccdf", ".gz", ".bz2", ".xz", ".zip", ".zst")


def files_in(paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """The files to read, and those in folders that are not named as results are. Neither has hidden ones."""
    files: list[str] = []
    skipped: list[str] = []
    for path in paths:
        if path == "-" or not os.path.isdir(expand(path)):  # noqa: PTH112 (Path.is_dir can raise)
            files.append(path)
        else:
            _walk(expand(path), files, skipped)
    return list(dict.fromkeys(files)), skipped


def _walk(top: Path, files: list[str], skipped: list[str]) -> None:
    # A folder that cannot be listed is passed on as a file, and so is named with its cause.
    for folder, subfolders, names in os.walk(top, onerror=lambda error: files.append(error.filename)):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if name.startswith("."):
                continue
            path = Path(folder, name)
            # To open a named pipe would be to wait for ever.
            if name.casefold().endswith(_SUFFIXES) and not path.is_fifo():
                files.append(str(path))
            else:
                skipped.append(str(path))
