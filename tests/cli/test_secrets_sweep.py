"""Secrets are planted by every door, and then every command is run and its output searched."""

import json
from pathlib import Path

import click
import pytest

from harness.cli import main, output
from harness.core import events
from harness.core.attempt import Decision
from harness.core.delta import ChangeKind, HostChange
from harness.core.evidence import Notice, Scan
from harness.core.masking import masked_for_storage
from harness.errors import HarnessError
from harness.evaluator import evaluate
from tests.command import configure, spawn
from tests.export.fixes import accept
from tests.reports.nights import CRONTAB, TRIES, Night
from tests.reports.test_secrets import JOURNAL, SCRIPT
from tests.samples import FULL_RULE, REJECTED, RULE, fix, results

RESULTS = ("--results", results("quoted"))
NEEDS = {
    "evaluate": ("--rule", RULE, *RESULTS, "--fix", "fix.sh", "--journal", "journal.json", "--health", "ok"),
    "explain": ("--rule", RULE, *RESULTS, "--fix", "fix.sh"),
    "fix": RESULTS,
    "import": (results("before"), "--target", "other"),
    "payload": ("--rule", RULE),
    "advise": ("--rule", RULE),
    "schema": ("verdict",),
    "waive": ("--list",),
    "gate": ("--junit", "written/junit.xml"),
    "report html": ("--out", "written/page.html"),
    "export gap": ("--rule", RULE),
    "export evidence": ("--out", "written/evidence"),
}
"""The flags without which a command has little to say. One that is not here is run bare."""
MORE = [
    ("report", "gaps", "--format", "csv"),
    ("report", "gaps", "--format", "markdown"),
    ("report", "changes", "--format", "markdown"),
    ("export", "checklist", "--format", "cklb"),
    ("waive", "--rule", TRIES, "--reason", "API_TOKEN=Hidden-said-back"),
    ("withdraw", "--rule", TRIES, "--reason", "API_TOKEN=Hidden-withdrawn"),
]
WHOLE = ("export script", "export ansible")


def commands(group=main.cli, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), any("--json" in option.opts for option in command.params)


@pytest.fixture(params=[True, False], ids=["stored masked", "stored by an early release"])
def planted(request, cli, monkeypatch):
    configure("target.name = 'web'\narchitect.command = ['sh', '-c', 'cat >> written/sent']")
    Path("written").mkdir()
    Path("journal.json").write_text(json.dumps(JOURNAL))
    Path("fix.sh").write_text(fix("quoted").read_text() + SCRIPT)
    with monkeypatch.context() as patch:
        if not request.param:
            patch.setattr(evaluate, "masked_for_storage", lambda attempt: attempt)
        night = Night()
        warnings = [Notice("odd", "it said Hidden1variable")]
        for name in REJECTED:
            night.attempt(name, script=fix(name).read_text() + SCRIPT, warnings=warnings)
        night.attempt("max-tries", TRIES, script=fix("max-tries").read_text() + SCRIPT)
    night.add(
        events.Warned("odd", "cannot reach https://ops:Hidden-url@proxy/"),
        events.Declined(CRONTAB, "chat", "I would need DB_PASS=Hidden-declined", needs_person=True),
        events.Decided(FULL_RULE, Decision.ESCALATE, "try --password Hidden-plan", "architect", True, 3),
        events.RuleEnded(FULL_RULE, events.Outcome.ESCALATED, "it needs SECRET=Hidden-ended"),
    ).finish("max-tries")
    for rule in (RULE, CRONTAB):
        assert cli("waive", rule=rule, reason="the job has PGPASSWORD=Hidden-waiver in it").code == 0


def test_no_command_gives_a_secret_away(cli, planted):
    lines = []
    for name, has_json in commands():
        # `lab` builds a VM, and `init` asks questions. Neither reads a history or a host.
        if name in WHOLE or name.startswith(("lab ", "init")):
            continue
        line = (*name.split(), *NEEDS.get(name, ()))
        lines += [line, (*line, "--json")] if has_json and name != "export evidence" else [line]
    lines.sort(key=lambda line: line[0] in ("evaluate", "import"))  # They add to the history.

    leaking = []
    masking = set()
    for line in [*lines, *MORE]:
        ran = cli(*line)
        if "Hidden" in ran.out + ran.err:
            leaking.append(line)
        assert "Usage:" not in ran.err or line not in MORE, ran.err
        if "masked" in ran.out:
            masking.add(line[0])
    files = [file for file in Path("written").rglob("*") if file.is_file()]
    assert leaking + [file for file in files if "Hidden" in file.read_text()] == []
    assert masking >= {"evaluate", "history", "payload", "report", "export", "waive"}
    assert {file.name for file in files} >= {"sent", "junit.xml", "page.html", "checklist.ckl"}


@pytest.mark.parametrize("name", WHOLE)
def test_a_rollout_has_its_scripts_whole_and_no_other_secret(cli, planted, name):
    Night().attempt("crontab", CRONTAB)
    ran = cli(*name.split())
    assert "word='Hidden1variable'" in ran.out and "Left out: crontab_private" in ran.out
    assert "Hidden-" not in ran.out and "Hidden" not in ran.err
    document = cli(*name.split(), "--json").json
    assert document.pop("text") == ran.out and "Hidden" not in json.dumps(document)


@pytest.mark.parametrize("as_json", [True, False])
def test_an_error_is_masked(capsys, as_json):
    output.error(HarnessError("failed", "`mysql -pHidden1` exited 1"), as_json=as_json)
    assert "-p[masked]" in "".join(capsys.readouterr())


def test_a_profiles_value_is_known_for_a_secret_by_its_id(cli):
    accept("a", "true", scan=Scan(profile_values={"value_ldap_password": "Hidden 1", "value_minlen": "14"}))
    (attempt,) = cli("history", "--json").json["attempts"]
    assert attempt["scan"]["profile_values"] == {"value_ldap_password": "[masked]", "value_minlen": "14"}


def test_a_usage_error_is_masked(cli):
    assert "DB_PASS=[masked]" in cli("history", "DB_PASS=Hidden1").err


def test_the_log_is_masked():
    ran = spawn("evaluate", "-vv", rule=RULE, health_cmd="DB_PASS=Hidden1 false")
    assert ran.code == 1 and "DEBUG" in ran.err and "Hidden" not in ran.out + ran.err


def test_a_secret_with_no_end_does_not_swallow_a_report(capsys):
    output.show("found: chpasswd <<END\nnext rule")
    assert capsys.readouterr().out.endswith("next rule\n")


def test_an_id_is_not_taken_for_the_secret_that_it_spells(cli):
    Path("fix.sh").write_text("useradd -p org.example ann")
    document = cli("evaluate", "--json", "--rule", RULE, *RESULTS, fix="fix.sh", health="ok").json
    assert (document["rule"], document["fix"]["script"]) == (FULL_RULE, "useradd -p [masked] ann")
    assert "org.example" in document["scan"]["profile"]


def test_a_diff_keeps_the_pam_line_that_a_fix_removed(cli):
    diff = "@@ -1 +1 @@\n-password requisite pam_pwhistory.so\n+password required pam_pwhistory.so\n"
    change = HostChange(path="/etc/pam.d/common-password", kind=ChangeKind.MODIFIED, diff=diff)
    stored = accept("a", "true", changes=(change,))
    assert masked_for_storage(stored).changes == (change,)
    assert cli("history", "--json").json["attempts"][0]["changes"][0]["diff"] == diff
    assert "-password requisite pam_pwhistory.so" in cli("report", "changes").out
