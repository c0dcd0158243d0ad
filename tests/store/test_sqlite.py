import os
import sqlite3
import stat
import threading
from contextlib import closing
from pathlib import Path

import pytest

from harness import evaluate
from harness.errors import HistoryUnavailable
from harness.store.database import Database
from tests.command import warnings_of
from tests.samples import tried

DB = Path(".harness/history.db")


def test_only_its_owner_can_read_the_history():
    umask = os.umask(0)
    try:
        evaluate(**tried("quoted"))
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (DB.parent, DB)] == [0o700, 0o600]


@pytest.mark.parametrize("location", ["odd name?#%.db", "sqlite:///url.db", "~/home.db"])
def test_a_history_is_a_path_or_a_url(location, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert [evaluate(**tried("quoted", db=location)).attempt.number for _ in range(2)] == [1, 2]
    assert [path.name for path in tmp_path.iterdir()] == [location.rpartition("/")[2]]


@pytest.mark.parametrize("location", ["/dev/full", "/dev/null/x.db", "nonsense://", "sqlite://", "://"])
def test_a_history_that_cannot_be_made_changes_no_verdict(location):
    evaluation = evaluate(**tried("quoted", db=location))
    assert (evaluation.exit_code, warnings_of(evaluation)) == (1, ["not_recorded"])


def test_a_file_that_is_no_database_is_left_untouched(cli):
    content = b"not a database" * 100
    DB.parent.mkdir()
    DB.write_bytes(content)
    evaluation, listing = evaluate(**tried("plain")), cli("history")
    assert (evaluation.exit_code, warnings_of(evaluation)) == (0, ["not_recorded"])
    assert (listing.code, "not a database" in listing.err, DB.read_bytes()) == (2, True, content)


def test_an_empty_file_made_beforehand_becomes_private_too():
    Path("made.db").touch()
    Path("made.db").chmod(0o644)
    assert evaluate(**tried("quoted", db="made.db")).recorded
    assert stat.S_IMODE(Path("made.db").stat().st_mode) == 0o600


def test_a_new_history_waits_for_a_lock_until_its_timeout():
    with closing(sqlite3.connect("new.db", isolation_level=None, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        with (
            pytest.raises(HistoryUnavailable, match="locked"),
            Database("new.db", 0.1) as database,
            database.write(),
        ):
            pass
        release = threading.Timer(0.3, other.rollback)
        release.start()
        with Database("new.db") as database, database.write() as history:
            assert history.is_empty()
        release.join()
