"""A rule that passes because its program or file is gone is doubted by each command that reads the scan."""

from pathlib import Path

import pytest

from harness import evaluate
from tests.command import warnings_of

NO_SSHD = "dpkg --purge --force-depends openssh-server"


def results_of(system, rule):
    path = Path("results.xml")
    path.write_bytes(system.scanner.arf([system.rule_id(rule)]))
    return path


@pytest.mark.parametrize(("rule", "script"), [("ssh_root", NO_SSHD), ("crontab_private", "rm /etc/crontab")])
def test_evaluate_warns(after, rule, script):
    evaluation = evaluate(rule, results_of(after(script), rule), health="ok", approach="any")
    assert (evaluation.mode, warnings_of(evaluation)) == ("passed", ["hollow_pass"])


def test_the_gate_fails_on_request_from_a_file_and_from_the_history(after, cli):
    results = results_of(after(NO_SSHD), "ssh_root")
    assert cli("import", results).code == 0
    for source in ([], ["--results", results]):
        gate = ["gate", "--rule", "ssh_root", *source]
        assert (cli(*gate).code, cli(*gate, "--strict").code) == (0, 1)


def test_a_checklist_leaves_it_for_review(after, cli):
    checklist = cli("export", "checklist", results=results_of(after(NO_SSHD), "ssh_root")).out
    assert "Not_Reviewed" in checklist
    assert "openssh-server is not installed" in checklist
