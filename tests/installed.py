"""Programs that a test needs and that this machine may lack."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def installed(name, how, folders=()):
    """The program's path. Without it the test skips and says `how`, or fails where CI forbids skipping."""
    path = os.pathsep.join(map(str, [*folders, Path(sys.executable).parent, os.environ["PATH"]]))
    if found := shutil.which(name, path=path):
        return found
    return unavailable(f"{name} is missing: {how}")


def unavailable(reason):
    """Skip the test. CI sets HARNESS_REQUIRE_VM=1, which makes it fail instead."""
    (pytest.fail if os.environ.get("HARNESS_REQUIRE_VM") == "1" else pytest.skip)(reason)
