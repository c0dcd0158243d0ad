"""Secrets come in by every door, and leave by none."""

import json
from pathlib import Path

import pytest

from harness.evaluator import evaluate
from harness.store.database import Database
from tests.command import configure
from tests.corpus import CORPUS, needs_corpus
from tests.samples import REJECTED, RULE, fix, results

SCRIPT = """
word='Hidden1variable'; echo "ann:$word" | chpasswd
curl -H 'Authorization: Bearer Hidden2header' --user ann:Hidden3option http://127.0.0.1/
echo '{"api_key": "Hidden4json"}' >> /etc/ssh/sshd_config
echo 'PermitRootLogin no --password Hidden5line' >> /etc/ssh/sshd_config
"""
JOURNAL = [
    {"PRIORITY": "3", "MESSAGE": "COMMAND=/usr/bin/env DB_PASS=Hidden6journal app"},
    {"PRIORITY": "3", "MESSAGE": "app refused Hidden1variable"},
]
OUTPUTS = [
    ("history",),
    ("history", "--json"),
    ("payload", "--rule", RULE),
    ("export", "gap", "--rule", RULE),
    ("report", "html", "--out", "-"),
    ("report", "run"),
    ("report", "run", "--json"),
    ("report", "gaps", "--json"),
]


def make_gap(cli, script, journal):
    configure("architect.command = ['sh', '-c', 'cat >> sent']")
    for name in REJECTED:
        Path("fix.sh").write_text(fix(name).read_text() + script)
        ran = cli(
            "evaluate",
            rule=RULE,
            results=results(name),
            fix="fix.sh",
            journal=journal,
            health_cmd="true --token Hidden7check",
        )
    assert ran.code == 3
    return ran


def all_that_leaves(cli):
    texts = [Path("sent").read_text()]
    for command in OUTPUTS:
        ran = cli(*command)
        assert ran.code == 0, ran.err
        texts.append(ran.out)
    return "\n".join(texts)


@pytest.mark.parametrize("stored_masked", [True, False], ids=["this release", "an earlier release"])
def test_no_secret_leaves_the_history(cli, monkeypatch, stored_masked):
    Path("journal.json").write_text(json.dumps(JOURNAL))
    if not stored_masked:
        monkeypatch.setattr(evaluate, "masked_for_storage", lambda attempt: attempt)
    make_gap(cli, SCRIPT, "journal.json")
    assert "Hidden" not in all_that_leaves(cli)
    with Database(".harness/history.db") as database, database.read() as history:
        assert history.attempts()[0].fix.script.endswith(SCRIPT)


@needs_corpus
def test_nor_does_one_of_the_corpus(cli):
    faults = CORPUS / "faults"
    last = make_gap(cli, (faults / "secrets.sh").read_text(), faults / "secrets-journal.json")
    assert "Leak" not in last.out + last.err + all_that_leaves(cli)
