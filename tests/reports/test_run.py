from pathlib import Path

from harness.core import events
from harness.core.events import Outcome
from harness.core.evidence import Notice, Result
from tests.reports.nights import CRONTAB, TRIES, Night, hostile_night, usual_night
from tests.samples import FULL_RULE, REJECTED, RULE, tried


def report(cli, **options):
    (target,) = cli("report", "run", "--json", **options).json["targets"]
    return target, {rule["rule"]: rule for rule in target["rules"]}


def test_a_night_is_told_with_its_gap_first(cli):
    usual_night()
    target, rules = report(cli)
    assert (target["progress"], target["confirmed"]) == ("finished", True)
    assert (target["before"]["pass"], target["after"]["pass"]) == (1, 2)
    assert [rules[rule]["standing"] for rule in (FULL_RULE, TRIES, CRONTAB)] == ["gap", "fixed", "open"]
    assert target["modes"][0] == {"mode": "scanner_rejected", "attempts": 3, "seconds": 36}
    text = cli("report", "run").out
    order = ["14%", "28%", "Scanner gaps (1)", "attempt 3", "PermitRootLogin no", "Still open", "Fixed (1)"]
    assert sorted(order, key=text.index) == order


def test_an_unfinished_run_counts_only_the_fixes_that_were_kept(cli):
    Night().attempt("max-tries", TRIES).attempt("crontab", CRONTAB, healthy=False)
    target, rules = report(cli)
    assert (target["progress"], target["confirmed"]) == ("unfinished", False)
    assert (rules[TRIES]["after"], rules[CRONTAB]["after"]) == ("pass", "fail")
    assert "so far" in cli("report", "run").out


def test_a_stopped_run_says_why_until_it_is_resumed(cli):
    night = Night().attempt("max-tries", TRIES).add(events.Stopped("revert_failed", "the disk is full"))
    assert "stopped early: the disk is full" in cli("report", "run").out
    night.add(events.Resumed()).scan("max-tries")
    target, _ = report(cli)
    assert (target["progress"], len(target["resumed"])) == ("unfinished", 1)
    assert (target["before"]["pass"], target["after"]["pass"]) == (1, 2)


def test_a_withdrawn_fix_is_open_again(cli):
    night = Night().attempt("max-tries", TRIES)
    night.log.withdraw(night.log.state.accepted[0], "It broke the boot.")
    rule = report(cli)[1][TRIES]
    assert (rule["standing"], rule["after"], rule["reason"]) == ("open", "fail", "It broke the boot.")


def test_the_closing_scan_shows_rules_lost_and_cured(cli):
    night = Night(first="plain").add(events.RuleEnded(TRIES, Outcome.ESCALATED, "stuck"))
    assert report(cli)[1][TRIES]["standing"] == "escalated"
    night.finish("max-tries")
    rules = report(cli)[1]
    assert rules[FULL_RULE]["standing"] == "lost"
    assert (rules[TRIES]["standing"], rules[TRIES]["outcome"]) == ("fixed", "cured")


def test_a_hollow_fix_casts_doubt_on_its_neighbours_and_on_later_nights(cli):
    hollow = [Notice("hollow_pass", "sshd is gone")]
    Night().attempt("plain", warnings=hollow).finish("plain", {TRIES: Result.PASS})
    rules = report(cli)[1]
    assert [rules[rule]["standing"] for rule in (FULL_RULE, TRIES)] == ["doubted", "doubted"]
    Night(first="plain").finish("plain")
    assert report(cli)[1][FULL_RULE]["doubts"] == ["sshd is gone"]


def test_an_old_run_is_told_as_it_was(cli):
    first = usual_night()
    Night().attempt("plain").finish("plain")
    latest, rules = report(cli)
    assert (latest["previous_run"], rules[FULL_RULE]["standing"]) == (first.id, "fixed")
    assert report(cli, run="last")[0] == latest
    old, rules = report(cli, run=first.id[:8])
    assert (old["run"], rules[FULL_RULE]["standing"]) == (first.id, "gap")
    assert [warning["code"] for warning in old["warnings"]] == ["later_attempts"]


def test_a_gap_from_an_earlier_night_keeps_its_attempts(cli):
    usual_night()
    Night().finish("before")
    target, rules = report(cli)
    assert (rules[FULL_RULE]["standing"], len(rules[FULL_RULE]["attempts"])) == ("gap", 3)
    assert target["modes"] == []


def test_a_history_made_only_by_evaluate_is_reported(cli):
    for name in REJECTED:
        cli("evaluate", **tried(name))
    cli("evaluate", **tried("max-tries", rule=TRIES))
    cli("evaluate", **tried("crontab", rule=CRONTAB, health="failed"))
    target, rules = report(cli)
    assert (target["progress"], target["after"]) == ("no_run", {"pass": 1, "fail": 1})
    assert [rule["standing"] for rule in rules.values()] == ["gap", "fixed", "open"]
    assert "PermitRootLogin no" in cli("report", "run").out
    assert "Disable SSH root login" in cli("report", "html", out="-").out


def test_unknown_names_are_errors_and_an_empty_history_is_not(cli):
    assert cli("report", "run", "--json").json == {"schema": 1, "targets": []}
    assert "history is empty" in cli("report", "html", out="page.html").err
    assert list(Path().iterdir()) == []
    night = usual_night()
    assert f"no run zzz in the history; latest first: {night.id}" in cli("report", "run", run="zzz").err
    assert "no target db; it has web" in cli("report", "run", target="db").err


def test_gaps_roll_up_across_targets(cli):
    for target in ("one", "two"):
        usual_night(target)
    Night("three").attempt("plain")
    Night("four").attempt("plain", warnings=[Notice("hollow_pass", "sshd is gone")])
    Night("idle")
    (gap,) = cli("report", "gaps", "--json", target="two").json["gaps"]
    assert (gap["open_on"], gap["accepted_on"]) == (["one", "two"], ["three"])
    for text in (cli("report", "gaps").out, cli("report", "run").out):
        assert [RULE, "2", "one,", "two", "three"] in [line.split() for line in text.splitlines()]
    assert cli("report", "gaps").out.count("Rejected:") == 1
    assert len(cli("report", "run", "--json").json["targets"]) == 5


def test_text_from_a_host_never_drives_the_terminal(cli):
    hostile_night()
    text = cli("report", "run").out
    assert "\\x1b[2J" in text
    assert set("\x1b\u202e").isdisjoint(text)


def test_the_overview_counts_the_passes_to_check(cli):
    Night("one").attempt("plain", warnings=[Notice("hollow_pass", "sshd is gone")])
    Night("two")
    columns, row = (line.split() for line in cli("report", "run").out.splitlines()[:2])
    assert dict(zip(columns, row, strict=True))["DOUBTED"] == "1"


def test_with_no_rule_that_passes_or_fails_there_is_no_percentage(cli):
    night = Night()
    night.finish("before", dict.fromkeys(night.log.state.before.results, Result.NOT_APPLICABLE))
    cli("evaluate", rule=RULE, health="failed", target="down")
    assert "0%" not in cli("report", "run").out
    assert ">0%<" not in cli("report", "html", out="-").out


def test_a_mistyped_target_is_not_taken_for_one_without_gaps(cli):
    usual_night()
    Night("idle")
    assert "no target wbe; it has idle, web" in cli("report", "gaps", target="wbe").err
    assert cli("report", "gaps", target="idle").err == ""
