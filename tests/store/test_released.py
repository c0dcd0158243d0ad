"""A history that a release wrote opens, whole, in this one. Add a dump for each release; never edit one."""

import hashlib
import json
import lzma
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from harness import evaluate
from harness.store.database import Database
from tests.samples import tried

RELEASED = Path(__file__).with_name("released")
DUMPS = sorted(RELEASED.glob("*.sql"))
OF_AN_IMAGE = RELEASED / "0.1.0-revision-0005.sql"
"""On the root folder `image`: a waiver, a run, an undo and then an import.

The rules are `kept`, `undone`, `waived`, and `no_root_login`, which has two accepted fixes.
"""
FILLED_IN_ON_READING = ("withdrawn", "reply", "fingerprint")


def holds(new, old):
    """Whether every key and value of an old document is still there."""
    if isinstance(old, dict):
        return all(key in FILLED_IN_ON_READING or holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def load(dump, path="old.db"):
    Path(path).parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as old:
        old.executescript(dump.read_text())


def rows(query):
    with closing(sqlite3.connect("old.db")) as old:
        return old.execute(query).fetchall()


def documents(column, table):
    return [json.loads(text) for (text,) in rows(f"SELECT {column} FROM {table} ORDER BY rowid")]


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_a_released_history_keeps_every_row_and_shows_every_attempt(cli, dump):
    load(dump)
    tables = rows("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'alembic_version'")
    counts = {name: rows(f"SELECT count(*) FROM {name}") for (name,) in tables}
    written = documents("evaluation", "attempts")
    attempts = cli("history", "--json", db="old.db").json["attempts"]
    assert holds(attempts, written)
    assert sum(bool(attempt["withdrawn"]) for attempt in attempts) == 1
    for command in ("report run", "report changes", "report loop", "replay", "waive --list"):
        assert cli(*command.split(), db="old.db").code == 0
    assert {name: rows(f"SELECT count(*) FROM {name}") for name in counts} == counts


def test_a_history_from_before_changes_were_recorded_goes_on(cli):
    load(RELEASED / "0.1.0.sql")
    attempts = cli("history", "--json", db="old.db").json["attempts"]
    assert {attempt[key] for attempt in attempts for key in ("changes", "effective", "gap_kind")} == {None}
    gaps = cli("report", "gaps", "--json", db="old.db").json["gaps"]
    assert [gap["target"] for gap in gaps] == ["vm", "web01"]
    again = evaluate(**tried("quoted", target="web01", db="old.db"))
    assert (again.attempt.number, again.approach.repeat_of) == (5, 2)


def test_a_fix_that_was_killed_is_doubted_though_its_release_stored_no_warning():
    dump = OF_AN_IMAGE.read_text().replace('"exit_code": 0', '"exit_code": 124')
    Path("dump.sql").write_text(dump)
    load(Path("dump.sql"))
    with Database("old.db") as database, database.read() as history:
        accepts = history.accepts()
        assert accepts
        for accept in accepts:
            assert any("was killed" in doubt for doubt in accept.doubts)
            assert history.targets_fixed(history.rules.lookup(accept.rule)) == []


def test_every_event_delta_waiver_and_scan_of_an_image_is_read_as_it_was_written():
    load(OF_AN_IMAGE)

    def as_json(values):
        return json.loads(msgspec.json.encode(values))

    with Database("old.db") as database, database.read() as history:
        (run,) = history.runs.ids()
        events = [logged.event for logged in history.runs.events(run)]
        deltas = [history.delta_of(attempt) for attempt in history.attempts()]
        waivers = history.waivers.all()
        summaries = history.scans.summaries("image")
        assert len(summaries) == 3
        for summary in summaries:
            assert len(history.scans.load(summary).rules) == 4
            file = lzma.decompress(history.scans.packed_file(summary))
            assert hashlib.sha256(file).hexdigest() == summary.digest
    assert holds(as_json(events), documents("event", "events"))
    assert holds(as_json(deltas), documents("document", "deltas"))
    assert holds(as_json(waivers), documents("document", "waivers"))
    assert holds(as_json(summaries), documents("summary", "scans"))


def test_a_fix_that_a_release_undid_fails_the_gate_with_no_scan_since(cli):
    before_import = re.sub(r"(?m)^INSERT INTO scans VALUES\(3,.*", "", OF_AN_IMAGE.read_text())
    Path("dump.sql").write_text(before_import)
    load(Path("dump.sql"))
    ran = cli("gate", max_age="9999w", db="old.db")
    assert (ran.code, "FAILED undone" in ran.out, "taken back on" in ran.out) == (1, True, True)


def test_the_reports_the_gate_and_the_exports_of_an_image_tell_what_happened(cli):
    load(OF_AN_IMAGE, ".harness/history.db")
    assert "It was withdrawn: It broke the backup." in cli("report", "drift").out
    assert "no_root_login" in cli("report", "html", out="-").out
    (waiver,) = cli("waive", "--list", "--json").json["waivers"]
    assert (waiver["rule"], waiver["status"], waiver["approved_by"]) == ("waived", "in_force", "ISSM")

    gate = cli("gate", "--json", max_age="9999w")
    statuses = {rule["title"]: rule["status"] for rule in gate.json["targets"][0]["rules"]}
    assert (gate.code, statuses) == (
        1,
        {"no_root_login": "passed", "kept": "passed", "undone": "failed", "waived": "waived"},
    )

    for kind in ("script", "ansible"):
        exported = cli("export", kind, out="-").out
        assert [name in exported for name in ("no_root_login", "kept", "undone.conf")] == [True, True, False]
    assert cli("export", "checklist", out="-").out.count("<STATUS>") == 4
    assert cli("export", "evidence", out="evidence").code == 0
    assert list(Path("evidence/targets/image/scans").iterdir())
