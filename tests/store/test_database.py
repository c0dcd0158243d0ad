"""What holds on every back end."""

import json
import lzma
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from msgspec.structs import replace
from sqlalchemy import inspect
from sqlalchemy.exc import IntegrityError

from harness import evaluate, shell
from harness.core.annotations import Waiver
from harness.core.attempt import AttemptId, Withdrawal
from harness.core.events import Logged, Warned
from harness.errors import HarnessError
from harness.store import migrate, schema
from harness.store.database import Database
from tests.command import HARNESS, configure, flags, program, warnings_of
from tests.samples import FULL_RULE, REJECTED, RULE, rescanned, results, tried


def test_the_migrations_build_the_schema_that_the_code_expects(place):
    with place.connect() as connection:
        migrate.upgrade(connection)
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
    scripts = ScriptDirectory(str(migrate.scripts_folder()))
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == migrate.REVISIONS


def schema_of(place):
    """In the database's own words."""
    queries = ["SELECT type, name, sql FROM sqlite_master"]
    if place.url.startswith("postgresql"):
        queries = [
            "SELECT table_name, column_name, ordinal_position, data_type, character_maximum_length, "
            "is_nullable, column_default FROM information_schema.columns WHERE table_schema = 'public'",
            "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
            "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid > 0",
            "SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal",
        ]
    return [set(place.sql(query)) for query in (*queries, "SELECT * FROM alembic_version")]


def test_a_new_history_is_just_what_the_migrations_build(new_place):
    created, migrated = new_place(), new_place()
    with Database(created.url) as database, database.write():
        pass
    with migrated.connect() as connection:
        migrate.upgrade(connection)
    assert schema_of(created) == schema_of(migrated)


@pytest.mark.parametrize("statement", ["DELETE FROM attempts", "UPDATE attempts SET verdict = 'ACCEPT'"])
def test_the_history_only_grows(place, statement):
    evaluate(**tried("quoted"))
    with pytest.raises(IntegrityError, match="only grows"):
        place.sql(statement)


def test_evidence_outlives_its_files(cli, place):
    Path("fix.sh").write_text("touch /etc/x")
    Path("log").write_text("Nov  4 22:13:29 h app: oops")
    more = {"fix": "fix.sh", "journal": "log", "health_cmd": "echo all well", "duration": 2.5, "worker": "w"}
    printed = cli("evaluate", "--json", **tried("quoted", **more)).json
    Path("fix.sh").unlink()
    Path("log").unlink()
    assert cli("history", "--json").json["attempts"] == [printed]
    assert (printed["fix"]["script"], printed["journal"]["noise"][0]["message"]) == ("touch /etc/x", "oops")
    assert (printed["health"]["checks"][1]["output"], printed["duration"]) == ("all well", 2.5)


def everything_in(place):
    with place.connect() as connection:
        tables = inspect(connection).get_table_names()
    return {table: place.sql(f"SELECT * FROM {table}") for table in tables}


def newer(place):
    evaluate(**tried("quoted"))
    place.sql("UPDATE alembic_version SET version_num = '9999'")


def foreign(place):
    place.sql("CREATE TABLE invoices (id integer)")


@pytest.mark.parametrize(("make", "said"), [(newer, "newer"), (foreign, "not a history")])
def test_a_history_that_cannot_be_used_is_left_untouched_and_changes_no_verdict(cli, place, make, said):
    make(place)
    content = everything_in(place)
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
    assert everything_in(place) == content


def test_a_writer_stops_once_a_newer_release_has_upgraded_the_history(place):
    with Database(place.url) as database:
        with database.write():
            pass
        newer(place)
        with pytest.raises(HarnessError, match="newer"), database.write():
            pass


def test_an_older_schema_is_upgraded_and_keeps_its_rows(place):
    with place.connect() as connection:
        migrate.upgrade(connection, migrate.REVISIONS[0])
    place.sql("INSERT INTO rule_names VALUES ('a', 'a', 'A')")
    with Database(place.url) as database, database.read() as history:
        assert (history.rules.ids(), history.runs.ids()) == (["A"], [])
    assert place.sql("SELECT * FROM alembic_version") == [(migrate.HEAD,)]


def test_reading_creates_nothing(cli, place):
    assert cli("history", "--json").json["attempts"] == []
    with Database(place.url) as database:
        assert database.is_writable()
    assert (list(Path().iterdir()), everything_in(place)) == ([], {})


def test_a_read_is_one_view_whatever_is_written_meanwhile(place):
    evaluate(**tried("quoted"))
    with Database(place.url) as database, database.read() as history:
        before = history.attempts()
        assert evaluate(**tried("plain")).recorded
        assert history.attempts() == before


def test_a_write_that_fails_leaves_nothing(place):
    with Database(place.url) as database:
        with pytest.raises(ZeroDivisionError), database.write() as history:
            history.rules.learn("rule", ["alias"])
            raise ZeroDivisionError
        with database.read() as history:
            assert history.rules.ids() == []


def test_a_gap_is_found_resolved_and_reopened(cli, place):
    def statuses():
        return [gap["status"] for gap in cli("report", "gaps", "--all", "--json").json["gaps"]]

    assert [evaluate(**tried(name)).exit_code for name in REJECTED] == [1, 1, 3]
    assert statuses() == ["open"]
    evaluate(**tried("plain", attempt_id="last"))
    assert statuses() == ["resolved"]
    evaluate(**tried("plain", attempt_id="last", health="failed"))
    assert statuses() == ["open"]


def test_each_rule_of_each_target_is_read_once_with_all_its_names(place):
    for target in ("web2", "web1"):
        evaluate(RULE, target=target, health="failed")  # Stored under the name as it was typed.
    for name in REJECTED:
        for target in ("web3", "web1"):
            evaluate(**tried(name, target=target))
    with Database(place.url) as database, database.read() as history:
        read = list(history.attempts_by_rule(unread=["explanation"]))
        assert len(list(history.attempts_by_rule("web1"))) == 1
    assert [(attempts[0].target, len(attempts)) for attempts in read] == [
        ("web1", 4),
        ("web2", 1),
        ("web3", 3),
    ]
    assert [attempt.number for attempt in read[0]] == [1, 2, 3, 4]
    last = read[2][-1]
    assert (last.rule, last.reengagement.trigger) == (FULL_RULE, "scanner_gap")
    with pytest.raises(AssertionError, match="not read"):
        bool(last.explanation)


def test_any_text_is_stored_and_found_again(place):
    odd = "a\0b %s :name ' \\ \N{SNOWMAN}"
    accept = replace(evaluate(**tried("plain", dry_run=True)), target=odd, attempt=AttemptId(odd, 1))
    logged = Logged(odd, odd, accept.time, Warned("code", odd))
    waiver = Waiver(time=accept.time, target=odd, rule=RULE, reason=odd)
    with Database(place.url) as database:
        with database.write() as history:
            history.append(accept)
            history.runs.append(logged)
            history.waivers.append(waiver)
        with database.write() as history:
            assert history.accepts(odd) == [accept]
            assert [stored.event for stored in history.runs.events(odd)] == [logged.event]
            assert history.waivers.all(odd) == [waiver]
            history.withdraw(accept, Withdrawal(accept.time, odd))
            assert history.accepts(odd) == []


def test_a_locked_history_changes_no_verdict_and_can_still_be_read(cli, place):
    configure("history.timeout = 0.1")
    evaluate(**tried("quoted"))
    with Database(place.url) as other, other.write():
        assert "locked" in evaluate(**tried("plain")).warnings[0].message
        assert len(cli("history", "--json").json["attempts"]) == 1


def test_old_fingerprints_are_recomputed_from_the_stored_scripts(place):
    first = evaluate(**tried("quoted"))
    place.sql(
        "DROP TRIGGER attempts_no_update" + (" ON attempts" if place.url.startswith("postgresql") else "")
    )
    place.sql(
        f"UPDATE attempts SET evaluation = replace(evaluation, '{first.approach.fingerprint}', '0:abc')"
    )
    second = evaluate(**tried("quoted"))
    assert second.approach.fingerprint.startswith(f"{shell.VERSION}:")
    assert (second.approach.repeat_of, second.streak.distinct_approaches) == (1, 1)


def test_sixteen_processes_into_a_new_history_lose_and_double_nothing(cli, place):
    architect = program("architect.py", "import sys; open('received', 'a').write(sys.stdin.read())")
    configure(f"[architect]\ncommand = {architect}")
    command = [*HARNESS, "evaluate", "--json", *flags(rule=RULE, health="ok")]
    calls = [
        subprocess.Popen(
            [*command, *flags(approach=f"way {index % 3}", results=rescanned(results("quoted"), index))],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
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
print("ready", flush=True)
while True:
    evaluation = evaluate("rule", health="failed", db=sys.argv[1])
    print(evaluation.attempt.id if evaluation.recorded else "unrecorded", flush=True)
"""


def test_kill_9_at_random_moments_loses_no_verdict_that_was_printed(cli, new_place):
    moments, printed, places = random.Random(9), {}, [new_place() for _ in range(6)]
    for round_ in range(12):
        db = places[round_ // 2].url  # Every other kill meets a history that is still being created.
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


def test_a_scan_and_its_file_come_back_and_cannot_be_deleted(cli, place):
    assert cli("import", results("before"), results("plain"), results("before")).code == 0
    with Database(place.url) as database, database.read() as history:
        before, plain = history.scans.summaries("web01")
        assert history.scans.load(plain).rules[FULL_RULE].result == "pass"
        assert lzma.decompress(history.scans.packed_file(before)) == results("before").read_bytes()
    for table in ("scans", "scan_files"):
        with pytest.raises(IntegrityError, match="only grows"):
            place.sql(f"DELETE FROM {table}")
