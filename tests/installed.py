"""What a test needs and this machine may lack. In CI these skips are failures; see `tests/skips.py`."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def installed(name, how, folders=()):
    """Return the program's path, or skip the test and say `how` to get the program."""
    path = os.pathsep.join(map(str, [*folders, Path(sys.executable).parent, os.environ["PATH"]]))
    if found := shutil.which(name, path=path):
        return found
    return unavailable(f"{name} is missing: {how}")


def installed_file(path, how):
    """Return the path of a file that a package brings, or skip the test."""
    if not path.exists():
        unavailable(f"{path} is missing: {how}")
    return path


def unavailable(reason):
    pytest.skip(reason)
