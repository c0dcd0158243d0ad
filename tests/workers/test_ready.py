"""Which files the scripts worker offers, and what the derive worker asks of a person."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from harness import evaluate
from harness.core.attempt import Fix
from harness.core.verdict import Mode
from harness.workers.ready import DeriveWorker, ScriptsWorker
from tests.samples import RULE, tried
from tests.workers.doubles import situation

APT = "apt cannot find the package ufw. Run `apt-get update`, or add a repository."


def is_offered(name):
    file = Path("fixes", name)
    file.parent.mkdir(parents=True)
    file.write_text("true\n")
    return ScriptsWorker(Path("fixes")).propose(situation()) is not None


@pytest.mark.parametrize("name", ["/fix.sh", "/10-old.sh", "/backup.sh", "/fix", ".sh", ".old.sh"])
def test_a_script_is_offered_whatever_words_its_name_has(name):
    assert is_offered(RULE + name)


@pytest.mark.parametrize(
    "name",
    [
        "fix.sh~",
        "fix.sh.bak",
        "fix.sh.orig",
        "fix.sh.old",
        "fix.sh.disabled",
        "#fix.sh#",
        ".fix",
        "README.md",
    ],
)
def test_backups_and_notes_in_a_rules_folder_are_not_run(name):
    assert not is_offered(f"{RULE}/{name}")


@pytest.mark.parametrize(
    ("output", "question"),
    [
        ("Reading package lists...\nE: Unable to locate package ufw\n", APT),
        ("is only available from another source\n\nE: Package 'ufw' has no installation candidate\n", APT),
        (
            "No match for argument: aide\nError: Unable to find a match: aide\n",
            "dnf cannot find the package aide. Enable a repository that has it.",
        ),
        ("sed: Disk full\n", "The fix failed (sed: Disk full). Remove the cause on the host, and run again."),
        ("", "The fix failed (it exited with 100). Remove the cause on the host, and run again."),
    ],
)
def test_after_a_failed_fix_it_says_what_to_do(output, question):
    fix = Fix(script="true", exit_code=100, output=output)
    failed = replace(evaluate(**tried("drop-in")), run="tonight", mode=Mode.FIX_FAILED, fix=fix)
    decline = DeriveWorker().propose(situation(earlier=(failed,)))
    assert (decline.reason, decline.needs_person) == (question, True)
