"""`harness prune`, on every back end."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy.exc import IntegrityError

from harness import clock
from harness.errors import ScanPruned
from harness.scans.retention import plan_pruning, prune_files
from harness.store.database import Database
from tests.command import configure
from tests.samples import FULL_RULE, results
from tests.scans.scanning import ANY_AGE, Site, dated, deselect
from tests.store.test_released import OF_AN_IMAGE, load

HISTORY = Path(".harness/history.db")


def nightly(days):
    """Files of scans from January 2020."""
    files = [Path(f"{day}.xml") for day in range(1, days + 1)]
    for day, file in enumerate(files, start=1):
        file.write_bytes(dated(results("before").read_bytes(), f"2020-01-{day:02}T03:00:00+00:00"))
    return files


def days_of(scans):
    return [int(scan["time"][8:10]) for scan in scans]


def prune(cli, *flags, older_than="1d"):
    return cli("prune", "--json", *flags, older_than=older_than).json


def test_results_and_evidence_are_the_same_afterwards(cli, place):
    configure(ANY_AGE)
    site = Site()
    scans = [site.scan(1), site.scan(2)]
    site.crontab.chmod(0o644)
    scans += [site.scan(3), *(site.scan(day, tailoring=deselect("crontab_private")) for day in (4, 5))]
    scans += [site.scan(day, "--rule", FULL_RULE) for day in (6, 7)]
    cli("import", *scans)

    def everything(out):
        assert cli("export", "evidence", out=out).code == 0
        commands = (
            "gate",
            "report run",
            "report drift",
            "report controls --framework cis",
            "export checklist",
        )
        evidence = Path(out, "targets/web01/scans/ORIGINALS.txt").read_text()
        return evidence, [cli(*command.split()) for command in commands]

    before = everything("before")
    planned = prune(cli, "--dry-run")
    done = prune(cli)
    # The first, the last that failed the rule, the last of a whole profile, and the latest.
    assert (days_of(done["pruned"]), days_of(done["kept"])) == ([2, 4, 6], [1, 3, 5, 7])
    assert (planned["pruned"], done["warnings"]) == (done["pruned"], [])
    assert everything("after") == before
    assert prune(cli)["pruned"] == []


def test_only_older_files_go(cli, place, monkeypatch):
    cli("import", *nightly(6))
    assert prune(cli, older_than="999999w")["pruned"] == []
    monkeypatch.setattr(clock, "now", lambda: "2020-01-07T03:00:00.000+00:00")
    assert days_of(prune(cli, older_than="3d")["pruned"]) == [2, 3]
    with Database(place.url) as database, database.read() as history:
        second = history.scans.summaries("web01")[1]
        assert history.scans.load(second).rules[FULL_RULE].explanation
        with pytest.raises(ScanPruned, match="web01 on 2020-01-02"):
            history.scans.packed_file(second)


def test_a_pruned_file_is_imported_again_only_for_another_target(cli, place):
    files = nightly(3)
    cli("import", *files)
    assert days_of(prune(cli)["pruned"]) == [2]
    assert len(cli("import", "--json", *files).json["already_stored"]) == 3
    cli("import", files[1], target="twin")
    assert prune(cli)["pruned"] == []
    assert cli("export", "evidence", out="out", target="twin").code == 0


def test_a_file_that_is_imported_meanwhile_stays(cli, place):
    files = nightly(3)
    cli("import", *files)
    with Database(place.url) as database:
        with database.read() as history:
            plan = plan_pruning(history, clock.now(), timedelta(days=1))
        cli("import", files[1], target="twin")
        assert (len(plan.unneeded), prune_files(database, plan.unneeded)) == (1, [])


@pytest.mark.parametrize("change", ["packed = 'other'", "digest = 'other', packed = ''"])
def test_a_file_still_cannot_be_replaced(cli, place, change):
    cli("import", results("before"))
    with pytest.raises(IntegrityError, match="only grows"):
        place.sql(f"UPDATE scan_files SET {change}")


def test_the_sqlite_file_shrinks_and_stays_private(cli):
    cli("import", *nightly(30))
    before = HISTORY.stat().st_size
    done = prune(cli)
    assert done["bytes_after"] == HISTORY.stat().st_size < before - done["bytes_pruned"] / 2
    assert HISTORY.stat().st_mode & 0o077 == 0


def test_a_reader_that_keeps_the_file_from_shrinking_is_named_and_a_second_try_works(cli):
    configure("history.timeout = 0.2")
    cli("import", *nightly(30))
    before = HISTORY.stat().st_size
    with closing(sqlite3.connect(HISTORY, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM scans").fetchall()
        ran = cli("prune", older_than="1d")
        assert (ran.code, "Dropped 28 scan files" in ran.out, "not_compacted" in ran.err) == (0, True, True)
        reader.execute("COMMIT")
        assert prune(cli)["warnings"] == []
        assert HISTORY.stat().st_size < before


def test_a_released_history_can_be_pruned(cli):
    load(OF_AN_IMAGE, HISTORY)
    cli("import", *nightly(3))
    gate = cli("gate", max_age="9999w")
    assert days_of(prune(cli)["pruned"]) == [2]
    assert cli("gate", max_age="9999w") == gate


@pytest.mark.parametrize(("age", "said"), [("0d", "not an age"), ("soon", "not an age"), ("1d", "is empty")])
def test_bad_input_makes_no_history(cli, age, said):
    ran = cli("prune", older_than=age)
    assert (ran.code, said in ran.err, HISTORY.exists()) == (2, True, False)
