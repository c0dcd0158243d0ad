from pathlib import Path

import pytest

from harness import HarnessError, evaluate
from harness.core.attempt import Streak
from tests.command import configure, warnings_of
from tests.samples import FULL_RULE, REJECTED, RULE, from_host, rescanned, results, tried, with_result


def make_gap(**more):
    return [evaluate(**tried(name, **more)) for name in REJECTED]


def triggers(evaluations):
    return [evaluation.reengagement and evaluation.reengagement.trigger for evaluation in evaluations]


def statuses(cli, *more):
    return [gap["status"] for gap in cli("report", "gaps", "--json", *more).json["gaps"]]


def test_a_bug_in_wording_does_not_cost_an_attempt_with_no_script_its_approach(monkeypatch):
    def approach():
        return evaluate(RULE, results("quoted"), health="ok", dry_run=True).approach

    expected = approach().fingerprint
    monkeypatch.setattr("harness.evaluator.evaluate.summarise_scan", lambda *_: 1 / 0)
    assert approach().fingerprint == expected


def test_three_distinct_approaches_are_a_gap():
    attempts = make_gap()
    assert [attempt.exit_code for attempt in attempts] == [1, 1, 3]
    assert triggers(attempts) == [None, None, "scanner_gap"]
    payload = attempts[-1].reengagement
    assert (payload.scanner_gap_detected, payload.recommendation) == (True, "PIVOT")
    assert [attempt.number for attempt in payload.attempts] == [1, 2, 3]
    assert "/etc/ssh/sshd_config" in payload.explanation.text
    assert "PermitRootLogin no" in payload.vendor_fix


def test_in_a_gap_only_a_new_approach_raises_it_again():
    make_gap()
    later = [evaluate(**tried("quoted", fix=script)) for script in (b"touch /a", b"touch  /a", b"touch /b")]
    assert triggers(later) == ["scanner_gap", None, "scanner_gap"]
    assert [attempt.approach.repeat_of for attempt in later] == [None, 4, None]
    assert later[-1].reengagement.recommendation == "ESCALATE"


def test_one_approach_is_reported_once_as_repeated_and_then_every_third_revert():
    attempts = [evaluate(**tried("quoted")) for _ in range(7)]
    assert triggers(attempts) == [None, None, "repeated_approach", None, None, "attempt_threshold", None]
    assert attempts[-1].streak == Streak(7, 1)


def test_the_thresholds_come_from_the_config():
    configure("gap.threshold = 2\narchitect.every = 1")
    assert triggers(make_gap()) == ["attempt_threshold", "scanner_gap", "scanner_gap"]


@pytest.mark.parametrize("more", [{"fix_exit": 1}, {"results": with_result("error")}])
def test_a_failed_fix_or_an_inconclusive_scan_leaves_the_gap_standing(more):
    make_gap()
    evaluation = evaluate(**tried("plain", **{"results": results("quoted"), **more}))
    assert (evaluation.streak, evaluation.exit_code) == (Streak(3, 3), 3)


def test_a_health_failure_ends_the_streak_and_only_an_accept_closes_the_gap(cli):
    make_gap()
    broken = evaluate(RULE, health="failed")
    assert (broken.streak, broken.scanner_gap_detected, broken.exit_code) == (Streak(0, 0), False, 1)
    make_gap()
    assert statuses(cli) == ["open"]
    evaluate(**tried("plain"))
    assert (statuses(cli), statuses(cli, "--all")) == ([], ["resolved"])
    make_gap()
    assert statuses(cli, "--all") == ["open", "resolved"]


def test_targets_and_rules_do_not_share_a_streak():
    evaluate(**tried("quoted", target="a"))
    assert evaluate(**tried("drop-in", target="b")).streak == Streak(1, 1)
    assert evaluate(**tried("drop-in", target="a", rule="ssh_password_tries")).attempt.number == 1


def test_another_host_starts_a_new_streak_unless_the_target_is_named():
    make_gap()
    moved = evaluate(**tried("quoted", results=from_host("quoted", "web02")))
    assert (moved.streak, warnings_of(moved)) == (Streak(1, 1), ["target_changed"])
    make_gap(target="web")
    assert evaluate(**tried("quoted", results=from_host("quoted", "web02"), target="web")).streak == Streak(
        4, 3
    )


def test_approach_text_is_compared_without_case_and_spacing():
    for text in ("Edit  sshd_config", "edit sshd_config\n", "drop-in"):
        evaluation = evaluate(RULE, rescanned(results("quoted"), text), approach=text)
    assert evaluation.streak == Streak(3, 2)


def test_a_script_decides_and_the_text_is_its_label():
    for text in ("one", "two"):
        evaluation = evaluate(**tried("quoted", approach=text))
    assert (evaluation.streak, evaluation.approach.summary) == (Streak(2, 1), "two")


def test_a_script_that_changes_nothing_adds_no_approach():
    evaluation = evaluate(**tried("before", fix=b"echo done", approach="claims a lot"))
    assert (evaluation.approach, evaluation.streak) == (None, Streak(1, 0))


def test_with_no_fix_given_the_approach_is_what_the_scanner_saw():
    quoted = results("quoted").read_bytes()
    scans = [quoted.replace(b'"no"', value) for value in (b'"no"', b"'no'", b"'no'", b"NO")]
    assert [evaluate(RULE, scan).streak.distinct_approaches for scan in scans] == [1, 2, 2, 3]
    assert evaluate(**tried("drop-in")).streak == Streak(5, 1)


def test_with_no_fix_and_no_items_the_approach_is_unknown():
    evaluation = evaluate(RULE, results("xccdf"), health="ok")
    assert (evaluation.streak, warnings_of(evaluation)) == (Streak(1, 0), ["approach_unknown"])
    assert "--fix" in evaluation.warnings[0].message


def test_all_names_of_a_rule_share_one_history(cli):
    early = [evaluate(name, health="failed") for name in ("CCE-90001-1", RULE)]
    assert [attempt.rule for attempt in early] == ["CCE-90001-1", RULE]
    assert evaluate(**tried("quoted")).attempt.number == 3
    assert evaluate("DEMO-01-000010", health="failed").rule == FULL_RULE
    assert evaluate("SV-900001", results("stig-viewer")).attempt.number == 5
    attempts = cli("history", "--json", rule="cce-90001-1").json["attempts"]
    assert [attempt["rule"] for attempt in attempts] == [*[FULL_RULE] * 4, "SV-900001r1_rule"]
    assert [attempt["attempt"]["number"] for attempt in attempts] == [1, 2, 3, 4, 5]


def test_a_new_disa_revision_and_a_fuller_id_continue_the_history():
    viewer = results("stig-viewer").read_bytes()
    for scan in (viewer, viewer.replace(b"r1_rule", b"r2_rule"), results("before")):
        evaluation = evaluate("SV-900001", scan)
    assert evaluation.streak.attempts == 3


def test_an_id_that_two_rules_cite_links_neither():
    evaluate("DEMO-01-000099", health="failed")
    assert evaluate(**tried("quoted")).attempt.number == 1


def test_an_attempt_id_makes_a_call_safe_to_repeat(cli):
    first = evaluate(**tried("quoted", attempt_id="a"))
    evaluate(**tried("drop-in"))
    assert evaluate(**tried("quoted", attempt_id="a")) == first
    assert len(cli("history", "--json").json["attempts"]) == 2
    assert evaluate(**tried("drop-in", attempt_id="a", target="other")).recorded


@pytest.mark.parametrize("other", [{"results": results("plain")}, {"fix": b"touch /x"}])
def test_an_attempt_id_with_other_evidence_is_a_conflict(other):
    evaluate(**tried("quoted", attempt_id="a"))
    with pytest.raises(HarnessError) as caught:
        evaluate(**tried("quoted", attempt_id="a", **other))
    assert caught.value.code == "attempt_conflict"


def test_failed_health_on_a_repeat_withdraws_the_accept_and_reopens_its_gap(cli):
    make_gap()
    evaluate(**tried("plain", attempt_id="a"))
    for health in ("failed", "failed", "ok"):
        evaluation = evaluate(**tried("plain", attempt_id="a", health=health))
        assert (evaluation.verdict, evaluation.mode, evaluation.exit_code) == ("REVERT", "health_failure", 1)
    *_, stored = attempts = cli("history", "--json").json["attempts"]
    assert (len(attempts), stored["verdict"]) == (4, "ACCEPT")
    assert "not healthy" in stored["withdrawn"]["reason"]
    assert statuses(cli, "--all") == ["open"]
    payload = cli("payload", "--json", rule=RULE).json
    assert (payload["trigger"], payload["recommendation"], len(payload["attempts"])) == (
        "scanner_gap",
        "PIVOT",
        4,
    )


def test_a_dry_run_shows_what_would_follow_and_records_nothing():
    assert not evaluate(**tried("quoted", dry_run=True)).recorded
    assert not Path(".harness").exists()
    for name in REJECTED[:2]:
        evaluate(**tried(name))
    assert evaluate(**tried(REJECTED[2], dry_run=True)).exit_code == 3
    assert evaluate(**tried("plain")).attempt.number == 3
