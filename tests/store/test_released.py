"""A history that a release wrote opens, whole, in this one. Add a dump for each release; never edit one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness import evaluate
from tests.samples import tried

DUMPS = sorted(Path(__file__).with_name("released").glob("*.sql"))
FILLED_IN_ON_READING = ("withdrawn", "reply", "fingerprint")


def holds(new, old):
    """Whether every key and value of an old document is still there."""
    if isinstance(old, dict):
        return all(key in FILLED_IN_ON_READING or holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_a_released_history_opens_whole_and_goes_on(cli, dump):
    with closing(sqlite3.connect("old.db")) as old:
        old.executescript(dump.read_text())
        written = [
            json.loads(text) for (text,) in old.execute("SELECT evaluation FROM attempts ORDER BY seq")
        ]
    attempts = cli("history", "--json", db="old.db").json["attempts"]
    assert holds(attempts, written)
    assert {attempt[key] for attempt in attempts for key in ("changes", "effective", "gap_kind")} == {None}
    assert sum(bool(attempt["withdrawn"]) for attempt in attempts) == 1
    assert [gap["target"] for gap in cli("report", "gaps", "--json", db="old.db").json["gaps"]] == [
        "vm",
        "web01",
    ]
    for command in ("report run", "report changes", "report loop", "replay", "waive --list"):
        assert cli(*command.split(), db="old.db").code == 0
    again = evaluate(**tried("quoted", target="web01", db="old.db"))
    assert (again.attempt.number, again.approach.repeat_of) == (5, 2)
