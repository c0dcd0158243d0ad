"""`-v`, the crash log and the groups of `--help`, in a process of their own as a user has them."""

import logging
import os
import stat
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from harness.cli.logs import logging_for
from tests.command import flags, spawn
from tests.samples import tried

SECRET = "password=hunter2222"
WITH_A_BUG = """
import {module}
from harness.cli.main import main

def bug(*_, **__):
    raise ZeroDivisionError("{secret}")

{module}.{name} = bug
main()
"""


def crash_log():
    return Path(os.environ["XDG_STATE_HOME"], "remediation-harness", "crash.log")


def with_a_bug_in(place, *arguments):
    module, _, name = place.partition(":")
    program = WITH_A_BUG.format(module=module, name=name, secret=SECRET)
    return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)


def test_nothing_is_logged_unasked():
    ran = spawn("evaluate", "--json", **tried("plain"))
    assert (ran.code, ran.err, crash_log().exists()) == (0, "", False)


@pytest.mark.parametrize("arguments", [("-v", "evaluate"), ("evaluate", "--verbose")])
def test_verbose_logs_the_steps_and_leaves_the_result_alone(arguments):
    ran = spawn(*arguments, "--json", health_cmd="true", **tried("plain"))
    assert ran.json["verdict"] == "ACCEPT"
    assert "recorded attempt 1" in ran.err
    assert "sh exited 0" not in ran.err


def test_twice_verbose_logs_each_process_without_its_arguments():
    ran = spawn("evaluate", "-vv", health_cmd="true s3cr3t", **tried("plain"))
    assert "sh exited 0" in ran.err
    assert "s3cr3t" not in ran.err


def test_a_crash_is_one_line_and_a_private_log():
    ran = with_a_bug_in(
        "harness.store.history:History.append", "evaluate", "--json", *flags(**tried("plain"))
    )
    assert (ran.returncode, ran.stdout, len(ran.stderr.splitlines())) == (1, "", 1)
    assert "ZeroDivisionError" in ran.stderr and str(crash_log()) in ran.stderr
    log = crash_log().read_text()
    for part in ("harness evaluate --json", "with health ok and result pass", "Traceback", "in record_in"):
        assert part in log
    assert "hunter2222" not in log + ran.stderr
    assert stat.S_IMODE(crash_log().stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "private",
    [
        ("--health-cmd", "true --header 'Authorization: Bearer s3cr3t'"),
        ("--health-cmd=true -ps3cr3t",),
        ("--db", "postgresql://me:a/s3cr3t@db.invalid/history"),
    ],
)
def test_the_crash_log_leaves_out_the_arguments_that_may_hold_a_secret(private):
    ran = with_a_bug_in("harness.core.judge:judge", "evaluate", *private, *flags(**tried("plain")))
    log = crash_log().read_text()
    assert "--rule" in log
    assert "s3cr3t" not in log + ran.stderr


def test_a_crash_log_that_cannot_name_the_version_raises_nothing(monkeypatch):
    def not_installed(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", not_installed)
    with logging_for([]) as log:
        logging.getLogger("harness.explain").warning("survived", exc_info=ZeroDivisionError())
    assert log.path is None


def test_a_crash_with_nowhere_to_log_shows_its_traceback():
    Path(os.environ["XDG_STATE_HOME"]).write_text("not a folder")
    ran = with_a_bug_in("harness.store.history:History.append", "evaluate", *flags(**tried("plain")))
    assert ran.returncode == 1
    assert "in record_in" in ran.stderr


def test_a_bug_that_is_survived_is_in_the_crash_log_too():
    ran = with_a_bug_in("harness.scap.oval_report:OvalReport.trees", "evaluate", *flags(**tried("drop-in")))
    assert (ran.returncode, ran.stdout.split()[0]) == (1, "REVERT")
    assert "ZeroDivisionError" in crash_log().read_text()


def test_help_starts_with_what_a_compliance_engineer_needs(cli):
    first_section = cli("--help").out.partition("Check and harden:\n")[2].partition("\n\n")[0]
    assert [line.split()[0] for line in first_section.splitlines() if line[2] != " "] == [
        "evaluate",
        "explain",
        "fix",
        "run",
        "questions",
        "report",
        "gate",
    ]
