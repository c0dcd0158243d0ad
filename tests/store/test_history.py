import json
import logging

import pytest
from msgspec.structs import replace

from harness import evaluate
from harness.core.attempt import Withdrawal
from harness.core.evidence import Notice
from harness.core.text import to_json
from harness.errors import HarnessError
from harness.store.database import Database
from tests.samples import tried


@pytest.mark.parametrize(
    "layout", [{}, {"separators": (",", ":")}, {"indent": 1, "separators": (",", " : ")}]
)
def test_which_targets_are_fixed_does_not_depend_on_how_the_json_is_spaced(place, monkeypatch, layout):
    accepted = evaluate(**tried("plain", db="model.db"))
    monkeypatch.setattr(
        "harness.store.history.to_json", lambda value: json.dumps(json.loads(to_json(value)), **layout)
    )
    warnings = {
        "plain": (),
        "hollow": (Notice("hollow_pass", "it is gone"),),
        "overridden": (Notice("other", ""), Notice("overridden", "by hand")),
        "quoting": (Notice("other", '"code": "hollow_pass"'),),
        "withdrawn": (),
    }
    with Database(place.url) as database, database.write() as history:
        for target, notices in warnings.items():
            history.append(replace(accepted, target=target, warnings=notices))
        history.withdraw(
            replace(accepted, target="withdrawn"), Withdrawal(accepted.time, "it broke the boot")
        )
        assert sorted(history.targets_fixed(history.rules.lookup(accepted.rule))) == ["plain", "quoting"]


def test_the_log_names_the_history_and_its_one_migration(caplog):
    caplog.set_level(logging.INFO, "harness.store")
    for _ in range(2):
        with Database("new.db") as database, database.write():
            pass
    assert caplog.text.count("history: new.db") == 2
    assert caplog.text.count("migrating new.db") == 1


def test_the_log_hides_the_password(caplog, tmp_path):
    caplog.set_level(logging.INFO, "harness.store")
    with (
        Database(f"postgresql://me:Hidden@/history?host={tmp_path}") as database,
        pytest.raises(HarnessError),
    ):
        database.is_writable()
    assert "postgresql://me:***@" in caplog.text
    assert "Hidden" not in caplog.text
