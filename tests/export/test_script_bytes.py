"""A script is the same bytes wherever it goes: to the history, a host, another run and a rollout."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import evaluate
from harness.core.attempt import Authorship
from harness.core.events import AttemptBegun
from harness.core.text import as_bytes
from harness.rollout.plan import read_plan
from harness.store.database import Database
from harness.workers.replies import MalformedReply, parse_command_reply
from tests import nights, roots
from tests.command import program
from tests.reports.nights import Night
from tests.samples import FULL_RULE, tried

ODD = b"acc\xe8s r\xe9serv\xe9 \xc3\xa9 \\xe9 \xed\xb2\x80 \xff\r\n"


def writing(file):
    return b"cat >%s <<'E'\n%sE\n" % (str(file).encode(), ODD)


@settings(max_examples=25)
@given(st.binary().map(lambda data: b"#!/bin/true\n" + data.replace(b"\0", b"")))
def test_any_bytes_are_stored_and_planned(cli, tmp_path_factory, script):
    history = tmp_path_factory.mktemp("state") / "history.db"
    evaluate(**tried("plain", fix=script, db=history))
    assert cli("plan", out="plan.toml", db=history).code == 0
    assert [as_bytes(step.code) for step in read_plan(Path("plan.toml")).steps] == [script]


def test_the_exported_script_has_the_same_bytes(cli, root):
    evaluate(**tried("plain", fix=gzip.compress(writing("/etc/made"))))
    assert cli("export", "script", out=root / "rollout.sh").code == 0
    assert "A reboot is due" in roots.run_isolated(root, "bash /rollout.sh").stdout
    assert (root / "etc/made").read_bytes() == ODD


def test_json_stays_valid_and_spells_the_bytes(cli):
    Path("fix.sh").write_bytes(b"echo \xe9 >/etc/issue\n")
    printed = cli("evaluate", "--json", **tried("plain", fix="fix.sh")).json
    (stored,) = cli("history", "--json").json["attempts"]
    assert printed["fix"]["script"] == stored["fix"]["script"] == "echo \\xe9 >/etc/issue\n"
    json.dumps([printed, stored], ensure_ascii=False).encode()  # It raises at a lone surrogate.


def test_a_run_that_resumes_finds_the_script_that_it_began():
    begun = AttemptBegun("1", FULL_RULE, "scripts", "echo \udce9", Authorship(kind="scripts"))
    night = Night().add(begun)
    with Database(night.config.db) as database, database.read() as history:
        assert history.runs.events(night.id)[-1].event == begun


def test_a_json_reply_that_is_not_utf_8_is_refused():
    with pytest.raises(MalformedReply, match="not UTF-8"):
        parse_command_reply('{"script": "echo \udce9"}')


@pytest.mark.parametrize("worker", ["scripts", "command"])
def test_a_run_applies_the_bytes_and_so_does_the_next(root, worker):
    script = writing("/etc/banner") + nights.enable("banner").encode()
    nights.content(nights.switch("banner", fix=None))
    nights.configure(nights.folder_target(root), workers=["scripts"])
    Path("fixes/banner.sh").write_bytes(script)
    if worker == "command":
        command = program("worker.py", f"import sys; sys.stdout.buffer.write({script!r})")
        nights.configure(
            f"{nights.folder_target(root)}[[worker]]\nkind = 'command'\ncommand = {command}\n", workers=[]
        )
    nights.run()
    assert (root / "etc/banner").read_bytes() == ODD

    for name in ("banner", "banner.conf"):
        (root / "etc" / name).unlink()
    nights.configure(nights.folder_target(root), workers=["reuse"])
    nights.run()
    assert (root / "etc/banner").read_bytes() == ODD
