import os
import signal
import socket
import subprocess
import sys
import time
import uuid

import pytest
from sqlalchemy.exc import IntegrityError

from harness import evaluate
from harness.config.target import TargetSettings
from harness.errors import HarnessError, HistoryUnavailable
from harness.loop import lock
from harness.store.database import Database
from tests.command import configure, warnings_of
from tests.samples import tried


@pytest.fixture
def member(shared):
    """The URL of a new role with no rights, and the password `s3cr@t`."""
    role = f"member_{uuid.uuid4().hex}"
    shared.sql(f"CREATE ROLE {role} LOGIN PASSWORD 's3cr@t'")
    shared.sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    return shared.url.replace("postgres@", f"{role}:s3cr%40t@")


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg"])
def test_the_usual_spellings_of_the_url_work(shared, scheme):
    assert evaluate(**tried("quoted", db=shared.url.replace("postgresql", scheme, 1))).recorded


def test_truncating_is_refused_too(shared):
    evaluate(**tried("quoted"))
    with pytest.raises(IntegrityError, match="only grows"):
        shared.sql("TRUNCATE attempts CASCADE")


def test_a_missing_driver_is_named(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    ran = cli("history", db=f"postgresql:///history?host={tmp_path}")
    assert (ran.code, "psycopg[binary]" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("postgresql://ann:hunter2@/postgres?host={folder}", "authentication failed"),
        ("postgresql://ann@/postgres?host={folder}&password=hunter2", "authentication failed"),
        ("postgresql://ann:hun/ter2:hunter2@/postgres?host={folder}/none", "No such file"),
        ("postgresql://ann:a@hunter2@/postgres?host={folder}", "%40"),
        ("postgresql://ann:hunter2@:port/postgres?host={folder}", "not a valid URL"),
        ("mysql://ann:hunter2@/history", "give a path"),
    ],
)
def test_no_message_has_the_password(cli, server, url, said):
    url = url.format(folder=server.folder)
    listing, evaluation = cli("history", db=url), cli("evaluate", "--json", **tried("plain", db=url))
    assert (listing.code, evaluation.code, said in listing.err, said in evaluation.out) == (2, 0, True, True)
    assert "hunter2" not in listing.err + evaluation.out + evaluation.err


def test_a_server_that_never_answers_changes_no_verdict(tmp_path_factory):
    configure("history.timeout = 1")
    folder = tmp_path_factory.mktemp("pg")
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(f"{folder}/.s.PGSQL.5432")
        silent.listen()
        evaluation = evaluate(**tried("plain", db=f"postgresql:///history?host={folder}&port=5432"))
    assert (evaluation.exit_code, warnings_of(evaluation)) == (0, ["not_recorded"])
    assert "timeout" in evaluation.warnings[0].message


def test_a_role_that_may_only_read_gets_its_reports(cli, shared, member):
    with Database(member) as database:
        assert not database.is_writable()
        evaluate(**tried("quoted"))
        shared.sql("GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC")
        assert not database.is_writable()
    assert len(cli("history", "--json", db=member).json["attempts"]) == 1
    assert "permission denied" in evaluate(**tried("plain", db=member)).warnings[0].message


def test_each_schema_is_a_history_of_its_own(shared):
    configure("history.timeout = 1")
    shared.sql("CREATE SCHEMA blue")
    with Database(shared.url) as database, database.write():
        assert evaluate(**tried("quoted", db=f"{shared.url}&options=-csearch_path%3Dblue")).recorded
    assert [shared.sql(f"SELECT count(*) FROM {name}.attempts") for name in ("public", "blue")] == [
        [(0,)],
        [(1,)],
    ]


def test_a_run_outlives_a_restart_of_the_server(server, shared):
    with Database(shared.url) as database, database.claim("web01"):
        for rule in ("before", "after"):
            with database.write() as history:
                history.rules.learn(rule, [])
            server.control("restart", "--mode=fast")
    assert shared.sql("SELECT rule FROM rule_names ORDER BY rule") == [("after",), ("before",)]


def test_a_commit_that_waits_for_a_missing_standby_holds_up_no_verdict(server, shared):
    configure("history.timeout = 1")
    assert evaluate(**tried("quoted")).recorded

    def set_standby(names):
        shared.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
        server.control("restart", "--mode=fast")

    set_standby("missing")
    try:
        evaluation = evaluate(**tried("plain", health="failed"))
    finally:
        set_standby("")
    assert (evaluation.exit_code, warnings_of(evaluation)) == (1, ["not_recorded"])
    assert "no answer" in evaluation.warnings[0].message


def test_a_frozen_session_is_given_up_for_a_new_one(shared):
    with Database(shared.url, timeout=1) as database:
        with pytest.raises(HistoryUnavailable, match="no answer"), database.write() as history:
            [(session,)] = shared.sql(
                "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
                " AND state = 'idle in transaction'"
            )
            os.kill(session, signal.SIGSTOP)
            history.rules.learn("lost", [])
        os.kill(session, signal.SIGCONT)
        with database.write() as history:
            history.rules.learn("kept", [])
    assert shared.sql("SELECT rule FROM rule_names") == [("kept",)]


HOLDER = """
import sys
from harness.loop import lock
from harness.config.target import TargetSettings
with lock.exclusive("web01", TargetSettings(), sys.argv[1]):
    print("held", flush=True)
    sys.stdin.read()
"""


def is_free(name, url):
    try:
        with lock.exclusive(name, TargetSettings(), url):
            return True
    except HarnessError as error:
        assert error.code == "target_busy"
        return False


def test_one_run_per_target_across_machines_until_its_process_dies(shared, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "one machine"))
    command = [sys.executable, "-c", HOLDER, shared.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another"))
        assert [is_free(name, shared.url) for name in ("web01", "web02", "web02")] == [False, True, True]
        assert evaluate(**tried("quoted", target="web01")).recorded
        holder.kill()
    deadline = time.monotonic() + 30
    while not is_free("web01", shared.url):
        assert time.monotonic() < deadline
