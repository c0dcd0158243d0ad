"""A script is the same bytes wherever it goes: to the history, a host, another run and a rollout."""

import gzip
import json
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import evaluate
from harness.core.attempt import Authorship
from harness.core.events import AttemptBegun
from harness.store.database import Database
from harness.workers.replies import MalformedReply, parse_command_reply
from tests import nights
from tests.command import program
from tests.export.fixes import play
from tests.export.test_script import REBOOT_DUE, roll
from tests.reports.nights import Night
from tests.samples import FULL_RULE, tried

ODD = b"acc\xe8s r\xe9serv\xe9 \xc3\xa9 \\xe9 \xed\xb2\x80 \xff\r\n"


def writing(file):
    return b"cat >%s <<'E'\n%sE\n" % (str(file).encode(), ODD)


@settings(max_examples=25)
@given(st.binary().map(lambda data: b"#!/bin/true\n" + data.replace(b"\0", b"")))
def test_any_bytes_are_stored_and_exported(cli, tmp_path_factory, script):
    state = tmp_path_factory.mktemp("state")
    evaluate(**tried("plain", fix=script, db=state / "history.db"))
    assert cli("export", "script", out="rollout.sh", db=state / "history.db").code == 0
    assert roll(state).returncode == REBOOT_DUE
    assert [path.read_bytes() for path in state.glob("*.fix")] == [script]


def test_the_playbook_has_the_same_bytes(cli, tmp_path):
    evaluate(**tried("plain", fix=gzip.compress(writing(tmp_path / "made"))))
    Path("harness.toml").write_text("[target]\nname = 'default'\nsudo = false")
    assert cli("export", "ansible", out="rollout.yml").code == 0
    host = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    done = play({"here": host}, harness_state=str(tmp_path / "state"), harness_reboot=False)
    assert done.returncode == 0, done.stdout
    assert Path("made").read_bytes() == ODD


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
