from pathlib import Path

import pytest

from harness import evaluate
from harness.core.annotations import Call
from harness.store.database import Database
from harness.tuning.symptoms import CHECKS
from tests.command import configure, program
from tests.samples import FULL_RULE, REJECTED, ROOT, RULE, tried
from tests.tuning.nights import DB, Worker, heeds, heeds_at, misspells, night, overwrites, writes_drop_ins

CLAIMS = {"claimed_success": True}


def report(cli, **options):
    return cli("report", "loop", "--json", **options).json


def raised(cli):
    return {symptom["name"] for symptom in report(cli)["symptoms"] if symptom["status"] == "raised"}


def label_all(cli, *views):
    for attempt, view in zip(cli("history", "--json").json["attempts"], views, strict=False):
        assert cli("label", attempt["attempt"]["id"], view).code == 0


def ready_script(write=heeds, **options):
    return Worker(write, attempts=1, kind="scripts", **options)


def vendor_then_model(seconds):
    """The first worker can set a mode, and no more."""
    first = ready_script(lambda finding, _: f"chmod 0600 {finding.path}", seconds=seconds)
    return {"vendor": first, "model": Worker(heeds, seconds=60, authorship=CLAIMS)}


def stuck(_):
    night({"model": Worker(misspells)}, [RULE], budget=4, as_run=False)


def boastful(_):
    night({"model": Worker(heeds_at(2), authorship=CLAIMS)})


def capped(_):
    night({"model": Worker(writes_drop_ins)}, budget=1)


def one_slow_rule(_):
    night({"model": Worker(heeds)}, ["crontab_private", "ssh_password_tries"])
    night({"model": Worker(heeds_at(10))}, [RULE])


def guessing(_):
    night({"model": Worker(heeds_at(4))})


def forgetful(_):
    night({"stored": ready_script()}, target="web01")
    night({"model": Worker(heeds, seconds=0)}, target="web02")


def false_economy(_):
    night({"small": Worker(writes_drop_ins, attempts=1, seconds=30), "large": Worker(heeds)})


def disputed(cli):
    night({"model": Worker(heeds)})
    label_all(cli, "agree", "agree", "disagree")


SICK = {
    "retries_do_not_converge": stuck,
    "self_certified_completion": boastful,
    "cap_does_the_stopping": capped,
    "long_tail": one_slow_rule,
    "brute_force": guessing,
    "model_repeats_known_work": forgetful,
    "cheap_route_costs_more": false_economy,
    "people_disagree": disputed,
}


@pytest.mark.parametrize("symptom", [check.name for check in CHECKS])
def test_a_history_raises_its_own_symptom_and_no_other(cli, symptom):
    SICK[symptom](cli)
    assert raised(cli) == {symptom}
    assert f"warning ({symptom})" in cli("report", "loop").out
    assert f"`{symptom}`" in (ROOT / "docs/workers.md").read_text()


def test_a_healthy_night_is_clear_of_every_symptom(cli):
    night(vendor_then_model(seconds=5))
    label_all(cli, "agree", "agree", "agree", "agree", "disagree")
    assert {symptom["status"] for symptom in report(cli)["symptoms"]} == {"clear"}


@pytest.mark.parametrize("worker", [Worker(heeds), Worker(heeds_at(3)), ready_script()])
@pytest.mark.parametrize("as_run", [True, False])
def test_other_healthy_histories_raise_nothing(cli, worker, as_run):
    night({"only": worker}, as_run=as_run)
    assert raised(cli) == set()


def test_one_bad_case_is_too_few_for_a_symptom(cli):
    night({"model": Worker(heeds_at(4))}, [RULE])
    assert {"name": "brute_force", "status": "too_few"}.items() <= report(cli)["symptoms"][4].items()


def test_a_stored_fix_that_was_tried_and_failed_leaves_the_model_its_due(cli):
    night({"stored": ready_script()}, [RULE], target="web01")
    night(
        {"reuse": ready_script(upsets_host=True, seconds=0), "model": Worker(heeds)}, [RULE], target="web02"
    )
    assert report(cli)["redundant_fixes"] == {"count": 0, "of": 1, "rate": 0}


def test_a_fix_accepted_elsewhere_while_the_model_was_at_work_was_not_at_hand(cli):
    for target in ("web01", "web02"):
        night({"model": Worker(heeds, seconds=3600)}, [RULE], target=target)
    assert report(cli)["redundant_fixes"] == {"count": 0, "of": 2, "rate": 0}


def test_a_stored_fix_that_was_withdrawn_on_another_target_was_not_at_hand(cli):
    for target in ("web01", "web02"):
        evaluate(**tried("plain", target=target, attempt_id="a"))
    night({"model": Worker(heeds, seconds=0)}, [RULE], target="web03")
    assert report(cli)["redundant_fixes"]["count"] == 1
    evaluate(RULE, target="web02", health="failed", attempt_id="a")
    assert report(cli)["redundant_fixes"]["count"] == 0


def test_a_model_that_rewrites_the_vendors_fix_did_known_work(cli):
    vendors = evaluate(**tried("quoted"), dry_run=True).vendor_fix
    night({"model": Worker(lambda finding, n: vendors if n == 2 else misspells(finding, n))}, [RULE])
    assert raised(cli) == {"model_repeats_known_work"}


def test_the_measures_add_up(cli):
    night(vendor_then_model(seconds=5))
    night({"wrecker": Worker(overwrites, seconds=7)}, [RULE], target="web02", budget=3)
    measured = report(cli)
    assert (measured["attempts"], measured["rules"], measured["seconds"]) == (8, 4, 156)
    rows = {
        name: [tuple(row.values()) for row in rows] for name, rows in measured.items() if type(rows) is list
    }
    assert rows["by_mode"] == [
        ("passed", "ACCEPT", 3, 125),
        ("health_failure", "REVERT", 3, 21),
        ("scanner_rejected", "REVERT", 2, 10),
    ]
    assert rows["by_outcome"] == [("fixed", 3, 5, 135), ("exhausted", 1, 3, 21)]
    assert rows["attempts_per_rule"] == [(1, 1, 1, 0.25), (2, 2, 2, 0.75), (3, 1, 0, 0.75)]
    assert rows["by_worker"][0] == ("vendor", 3, 3, 1, 15, 2, 2, 15 - 60)
    assert measured["cap_hits"] == {"count": 1, "of": 4, "rate": 0.25}
    assert measured["refused_claims"] == {"count": 0, "of": 2, "rate": 0}


def test_the_last_workers_own_limit_is_a_cap_unless_its_scripts_are_ready(cli):
    night({"model": Worker(misspells, attempts=2)}, [RULE])
    night({"stored": ready_script(misspells)}, [RULE])
    assert report(cli)["cap_hits"] == {"count": 1, "of": 2, "rate": 0.5}


def test_tokens_are_summed_by_rule_and_by_role_and_model(cli):
    night({"model": Worker(heeds)}, [RULE])
    calls = [("worker", "small", 100, 20), ("worker", "small", 200, 30), ("architect", "large", None, None)]
    with Database(DB) as database, database.write() as history:
        for role, model, prompt, completion in calls:
            tokens = {"prompt_tokens": prompt, "completion_tokens": completion}
            history.calls.append(
                Call(time="", target="web01", rule=FULL_RULE, role=role, model=model, seconds=1, **tokens)
            )
    measured = report(cli)
    assert [tuple(row.values()) for row in measured["tokens_by_model"]] == [
        ("worker", "small", 2, 0, 300, 50, 2),
        ("architect", "large", 1, 0, None, None, 1),
    ]
    assert measured["tokens_by_rule"] == [{"target": "web01", "rule": FULL_RULE, "calls": 3, "tokens": 350}]
    assert "median 350 over 1 rule" in cli("report", "loop").out


def test_bare_attempts_say_what_was_not_recorded(cli):
    evaluate(**tried("plain"))
    measured, text = report(cli), cli("report", "loop").out
    assert [measured[key] for key in ("seconds", "run_seconds", "cap_hits", "refused_claims")] == [None] * 4
    assert "Tokens: not recorded" in text
    assert "never measured" in text


def test_an_architects_reply_escalates_a_rule_outside_a_run(cli):
    architect = program("architect.py", "print('VERDICT: ESCALATE')")
    configure(f"[architect]\ncommand = {architect}")
    for name in REJECTED:
        evaluate(**tried(name, duration=4))
    assert report(cli)["by_outcome"] == [{"outcome": "escalated", "rules": 1, "attempts": 3, "seconds": 12}]


def test_a_withdrawn_fix_is_not_a_fixed_rule(cli):
    evaluate(**tried("plain", attempt_id="a"))
    evaluate(RULE, health="failed", attempt_id="a")
    assert [row["outcome"] for row in report(cli)["by_outcome"]] == ["withdrawn"]


def test_a_report_can_be_of_one_run(cli):
    night({"model": Worker(misspells)}, [RULE], budget=2)
    night({"model": Worker(heeds)}, [RULE])
    first = cli("history", "--json").json["attempts"][0]["run"]
    assert [report(cli, **scope)["attempts"] for scope in ({}, {"run": first[:8]}, {"run": "last"})] == [
        3,
        2,
        1,
    ]
    assert report(cli)["rules"] == 2
    assert report(cli, run="nope")["error"]["code"] == "run_not_found"


@pytest.mark.parametrize("command", ["report loop", "report workers", "report gaps", "replay", "history"])
def test_a_mistyped_target_is_not_taken_for_a_quiet_night(cli, command):
    evaluate(**tried("quoted"), target="web01")
    mistyped = cli(*command.split(), target="web1")
    assert mistyped.code == 0
    assert "the history has no target web1; it has web01" in mistyped.err
    assert cli(*command.split(), target="web01").err == ""


@pytest.mark.parametrize("command", [("report", "loop"), ("report", "workers"), ("replay",)])
def test_an_empty_history_is_no_error_and_stays_absent(cli, command):
    assert cli(*command).out == "No attempts are recorded.\n"
    assert cli(*command, "--json").json["schema"] == 1
    assert not Path(".harness").exists()
