"""CI cannot go green by skipping a test."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

IMPORTS = """
import pytest
from tests.corpus import needs_corpus
from tests.installed import installed
"""


def exit_code(source, forbid):
    Path("test_sample.py").write_text(f"{IMPORTS}{source}\n")
    Path("test_other.py").write_text("def test(): pass\n")
    environment = {
        **os.environ,
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "HARNESS_CORPUS": str(Path("absent/corpus").absolute()),
        "HARNESS_FORBID_SKIPS": forbid,
    }
    command = [sys.executable, "-m", "pytest", "-p", "tests.skips", "--continue-on-collection-errors"]
    return subprocess.run(command, env=environment, timeout=60).returncode


@pytest.mark.parametrize(
    "source",
    [
        "def test(): installed('no-such-program', 'install it')",
        "@pytest.mark.skipif(True, reason='no program')\ndef test(): pass",
        "pytest.importorskip('no_such_module')",
    ],
)
def test_a_skip_fails_only_where_that_is_asked_for(source):
    assert (exit_code(source, forbid=""), exit_code(source, forbid="1")) == (0, 1)


def test_the_corpus_may_be_missing():
    assert exit_code("@needs_corpus\ndef test(): assert False", forbid="1") == 0
