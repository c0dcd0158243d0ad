"""A run on a root folder is killed while it writes an ACCEPT, and is taken up a week later."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests import nights
from tests.nights import enable, switch

# The harness, but that it dies in the save after an ACCEPT: before any of it is written, or after all.
DIES = """
import os, sys
from harness.cli.main import main
from harness.target.checkpoints.folder import FolderCheckpoints

save, is_written = FolderCheckpoints.save, sys.argv.pop(1) == "True"

def save_or_die(self, name):
    is_due = (self._workspace.draft / "etc/first.conf").exists()
    if is_written or not is_due:
        save(self, name)
    if is_due:
        os.kill(os.getpid(), 9)

FolderCheckpoints.save = save_or_die
main()
"""


def killed_a_week_ago(root, *, is_written):
    nights.content(switch("first", fix=enable("first") + "echo ours >>/etc/issue"))
    nights.configure(nights.folder_target(root))
    (root / "etc/issue").write_text("old\n")
    killed = subprocess.run([sys.executable, "-c", DIES, str(is_written), "run"])
    assert killed.returncode == -signal.SIGKILL
    nights.let_pass("7 days")


@pytest.mark.parametrize("is_written", [False, True])
def test_the_accept_is_finished_unattended(root, is_written):
    killed_a_week_ago(root, is_written=is_written)
    (root / "etc/new").touch()
    assert nights.outcomes(nights.run()) == {"first": "fixed"}
    assert ((root / "etc/issue").read_text(), (root / "etc/new").exists()) == ("old\nours\n", True)


def test_an_old_draft_is_not_written_over_a_later_edit(root):
    killed_a_week_ago(root, is_written=False)
    (root / "etc/issue").write_text("edited\n")
    assert nights.outcomes(nights.run()) == {"first": "fixed"}
    assert (root / "etc/issue").read_text() == "edited\nours\n"


def test_abandon_leaves_no_half_of_it(root):
    killed_a_week_ago(root, is_written=True)
    assert "fixes_missing" in [event.get("code") for event in nights.run("--abandon")]
    assert ((root / "etc/issue").read_text(), (root / "etc/first.conf").exists()) == ("old\n", False)
    assert list(Path(".state").glob("*/workspaces/*")) == []
