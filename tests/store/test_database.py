import json
import os
import random
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine

from harness import evaluate
from harness.readers import shell
from harness.store import migrate, schema
from tests.command import HARNESS, configure, flags, program, warnings_of
from tests.samples import RULE, results, tried

DB = Path(".harness/history.db")


def sql(script, path=DB):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_the_migrations_build_the_schema_that_the_code_expects():
    evaluate(**tried("quoted"))
    with create_engine(f"sqlite:///{DB}").connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
    scripts = ScriptDirectory(str(migrate.scripts_folder()))
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == migrate.REVISIONS


def test_only_its_owner_can_read_the_history():
    umask = os.umask(0)
    try:
        evaluate(**tried("quoted"))
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (DB.parent, DB)] == [0o700, 0o600]


@pytest.mark.parametrize("statement", ["DELETE FROM attempts", "UPDATE attempts SET verdict = 'ACCEPT'"])
def test_the_history_only_grows(statement):
    evaluate(**tried("quoted"))
    with pytest.raises(sqlite3.IntegrityError, match="only grows"):
        sql(statement)


def test_evidence_outlives_its_files(cli):
    Path("fix.sh").write_text("touch /etc/x")
    Path("log").write_text("Nov  4 22:13:29 h app: oops")
    more = {"fix": "fix.sh", "journal": "log", "health_cmd": "echo all well", "duration": 2.5, "worker": "w"}
    printed = cli("evaluate", "--json", **tried("quoted", **more)).json
    Path("fix.sh").unlink()
    Path("log").unlink()
    assert cli("history", "--json").json["attempts"] == [printed]
    assert (printed["fix"]["script"], printed["journal"]["noise"][0]["message"]) == ("touch /etc/x", "oops")
    assert (printed["health"]["checks"][1]["output"], printed["duration"]) == ("all well", 2.5)


@pytest.mark.parametrize("location", ["odd name?#%.db", "sqlite:///url.db", "~/home.db"])
def test_a_history_is_a_path_or_a_url(location, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert [evaluate(**tried("quoted", db=location)).attempt.number for _ in range(2)] == [1, 2]
    assert [path.name for path in tmp_path.iterdir()] == [location.rpartition("/")[2]]


def newer():
    evaluate(**tried("quoted"))
    sql("UPDATE alembic_version SET version_num = '9999'")


def foreign():
    DB.parent.mkdir()
    sql("CREATE TABLE invoices (id)")


def corrupt():
    DB.parent.mkdir()
    DB.write_bytes(b"not a database" * 100)


@pytest.mark.parametrize(
    ("make", "said"), [(newer, "newer"), (foreign, "not a history"), (corrupt, "not a database")]
)
def test_a_history_that_cannot_be_used_is_left_untouched_and_changes_no_verdict(cli, make, said):
    make()
    content = DB.read_bytes()
    evaluation = evaluate(**tried("plain"))
    assert (evaluation.exit_code, evaluation.recorded, evaluation.attempt, evaluation.streak) == (
        0,
        False,
        None,
        None,
    )
    assert warnings_of(evaluation) == ["not_recorded"]
    listing = cli("history")
    assert (listing.code, said in listing.err) == (2, True)
    assert DB.read_bytes() == content


@pytest.mark.parametrize("location", ["/dev/full", "/dev/null/x.db", "nonsense://", "sqlite://", "://"])
def test_a_history_that_cannot_be_made_changes_no_verdict(location):
    evaluation = evaluate(**tried("quoted", db=location))
    assert (evaluation.exit_code, warnings_of(evaluation)) == (1, ["not_recorded"])


def test_a_locked_history_changes_no_verdict_and_can_still_be_read(cli):
    configure("history.timeout = 0.1")
    evaluate(**tried("quoted"))
    with closing(sqlite3.connect(DB)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "locked" in evaluate(**tried("plain")).warnings[0].message
        assert len(cli("history", "--json").json["attempts"]) == 1


def test_old_fingerprints_are_recomputed_from_the_stored_scripts():
    first = evaluate(**tried("quoted"))
    sql(
        "DROP TRIGGER attempts_no_update;"
        f"UPDATE attempts SET evaluation = replace(evaluation, '{first.approach.fingerprint}', '0:abc')"
    )
    second = evaluate(**tried("quoted"))
    assert second.approach.fingerprint.startswith(f"{shell.VERSION}:")
    assert (second.approach.repeat_of, second.streak.distinct_approaches) == (1, 1)


def test_sixteen_processes_into_a_new_history_lose_and_double_nothing(cli):
    architect = program("architect.py", "import sys; open('received', 'a').write(sys.stdin.read())")
    configure(f"[architect]\ncommand = {architect}")
    command = [*HARNESS, "evaluate", "--json", *flags(rule=RULE, results=results("quoted"), health="ok")]
    calls = [
        subprocess.Popen(
            [*command, "--approach", f"way {index % 3}"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        for index in range(16)
    ]
    outputs = [call.communicate() for call in calls]
    assert {stderr for _, stderr in outputs} == {b""}
    printed = sorted((json.loads(stdout) for stdout, _ in outputs), key=lambda one: one["attempt"]["number"])
    assert [(one["attempt"]["number"], one["streak"]["attempts"]) for one in printed] == [
        (n, n) for n in range(1, 17)
    ]
    assert [one["attempt"] for one in cli("history", "--json").json["attempts"]] == [
        one["attempt"] for one in printed
    ]
    sent = [json.loads(line) for line in Path("received").read_text().splitlines()]
    assert sorted(one["id"] for one in sent) == sorted(
        one["reengagement"]["id"] for one in printed if one["reengagement"]
    )
    assert [one["trigger"] for one in sent].count("scanner_gap") == 1


WRITER = """
import sys
from harness import evaluate
import alembic.command
print("ready", flush=True)
while True:
    evaluation = evaluate("rule", health="failed", db=sys.argv[1])
    print(evaluation.attempt.id if evaluation.recorded else "unrecorded", flush=True)
"""


def test_kill_9_at_random_moments_loses_no_verdict_that_was_printed(cli):
    moments, printed = random.Random(9), {}
    for round_ in range(12):
        db = f"{round_ // 2}.db"  # Every other kill meets a history that is still being created.
        with subprocess.Popen(
            [sys.executable, "-c", WRITER, db], stdout=subprocess.PIPE, text=True
        ) as writer:
            for _ in range(1 + 2 * (round_ % 2)):
                printed.setdefault(db, set()).add(writer.stdout.readline().strip())
            time.sleep(moments.uniform(0, 0.08))
            writer.kill()
            printed[db] |= {line.strip() for line in writer.stdout if line.endswith("\n")}
        stored = [attempt["attempt"] for attempt in cli("history", "--json", db=db).json["attempts"]]
        assert printed[db] - {"ready"} <= {attempt["id"] for attempt in stored}
        assert [attempt["number"] for attempt in stored] == list(range(1, len(stored) + 1))
    assert all(len(ids) > 2 for ids in printed.values())
