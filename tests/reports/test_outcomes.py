"""A run's summary, its reports and its measures all give a rule the same outcome."""

import re
from collections import Counter
from datetime import datetime

import pytest
from lxml import html

from harness.core.events import Outcome, Phase, Resumed, RuleEnded, RunStage, Timed
from harness.core.evidence import Notice, Result
from harness.reports import progress
from tests.loop.model import Vm, night
from tests.reports.nights import CRONTAB, TRIES, Night, usual_night
from tests.samples import FULL_RULE, RULE

HOLLOW = [Notice("hollow_pass", "sshd is gone")]


def agreed(cli, state):
    """Each rule's outcome, once every output has been found to agree with the run's own."""
    outcomes = state.outcomes
    counts = Counter(outcomes.values())
    (report,) = cli("report", "run", "--json").json["targets"]
    assert {rule["rule"]: rule["outcome"] for rule in report["rules"] if rule["outcome"]} == outcomes

    headings = re.findall(r"^(\w+) \((.*)\)$", cli("report", "run").out, re.MULTILINE)
    for heading in html.fromstring(cli("report", "html", out="-").out).iter("h3"):
        headings.append((heading.text.strip(), " ".join(span.text for span in heading)))
    for heading, numbers in headings:
        if heading.lower() in list(Outcome):
            assert int(re.findall(r"\d+", numbers)[-1]) == counts[heading.lower()], heading

    measures = cli("report", "loop", "--json").json
    by_outcome = {row["outcome"]: row["rules"] for row in measures["by_outcome"]}
    assert {name: rules for name, rules in by_outcome.items() if name != "open"} == counts
    assert measures["run_seconds"] == report["seconds"]
    assert sum(row["fixed"] for row in measures["by_worker"]) == counts["fixed"]
    assert sum(row["fixed"] for row in cli("report", "workers", "--json").json["workers"]) == counts["fixed"]

    Night("zz")  # A second target brings the table of all.
    columns, row = (re.split(" {2,}", line) for line in cli("report", "run").out.splitlines()[:2])
    fleet = dict(zip(columns, row, strict=True))
    assert int(fleet["LOST"]) == len(state.lost)
    for outcome in Outcome:
        assert int(fleet.get(outcome.upper(), counts[outcome])) == counts[outcome]
    return outcomes


def text(cli):
    return cli("report", "run", target="web").out


def test_a_cured_rule_is_not_counted_as_fixed(cli):
    state = night(Vm(a=["a b"], b=["b"], c=["c"]))
    assert agreed(cli, state) == {"a": "fixed", "b": "cured", "c": "fixed"}
    assert re.search(r"fixed +2\n +cured +1: b", progress.summary(state.finished))
    report = cli("report", "run", target="vm").out
    assert "Fixed (2)\n" in report and "Cured (1)\n" in report


def test_a_rule_that_passes_without_a_turn_is_cured(cli):
    run = Night().attempt("plain").finish("plain", {TRIES: Result.PASS})
    assert agreed(cli, run.log.state) == {FULL_RULE: "fixed", TRIES: "cured"}
    assert run.log.state.finished.outcomes[TRIES] == "cured"


def test_a_rule_whose_cure_was_withdrawn_is_unfixed(cli):
    state = night(Vm(a=["a b no-boot"], b=["b"]))
    assert agreed(cli, state) == {"a": "withdrawn", "b": "unfixed"}
    assert "Outcome: unfixed: it needed no fix in its turn" in cli("export", "checklist", target="vm").out


def test_a_rule_that_passes_without_its_withdrawn_fix_is_cured(cli):
    state = night(Vm(a=["a no-boot"], b=["a b"]))
    assert agreed(cli, state) == {"a": "cured", "b": "fixed"}
    measured = cli("report", "loop", "--json").json["by_outcome"]
    assert [row["outcome"] for row in measured] == ["fixed", "cured"]


def test_a_rule_that_no_longer_applies_is_cured(cli):
    run = Night().add(RuleEnded(CRONTAB, Outcome.UNFIXED, "no worker has a fix for it"))
    run.finish("before", {CRONTAB: Result.NOT_APPLICABLE, TRIES: Result.NOT_APPLICABLE})
    assert agreed(cli, run.log.state) == {CRONTAB: "cured", TRIES: "cured"}


@pytest.mark.parametrize("result", [Result.FAIL, Result.UNKNOWN])
def test_a_fix_that_the_closing_scan_does_not_confirm_is_not_counted(cli, result):
    run = Night().attempt("plain").finish("plain", {FULL_RULE: result})
    assert agreed(cli, run.log.state) == {FULL_RULE: "unfixed"}
    assert f"unfixed: its fix was accepted, but its result is now {result}" in text(cli)


def test_the_scan_of_a_resumed_run_counts_before_the_closing_one(cli):
    run = Night().gap().add(Resumed()).scan("plain")
    assert agreed(cli, run.log.state) == {FULL_RULE: "cured"}
    assert cli("report", "loop", "--json").json["by_outcome"][0]["outcome"] == "cured"


def test_a_rule_that_one_run_fixed_twice_is_one_fixed_rule(cli):
    run = Night().attempt("plain").add(Resumed()).scan("before").attempt("plain").finish("plain")
    assert agreed(cli, run.log.state) == {FULL_RULE: "fixed"}


def test_a_rule_that_began_to_fail_and_was_held_is_not_taken_for_cured(cli):
    run = Night(first="plain").add(RuleEnded(FULL_RULE, Outcome.HELD, "it is on the hold-back list"))
    assert agreed(cli, run.log.state) == {FULL_RULE: "held"}
    assert run.log.state.lost == (FULL_RULE,)


def test_a_pass_that_can_no_longer_be_judged_is_lost(cli):
    run = Night(first="plain").finish("plain", {FULL_RULE: Result.UNKNOWN})
    assert agreed(cli, run.log.state) == {}
    assert run.log.state.finished.lost == (FULL_RULE,)


def test_a_doubted_fix_is_still_among_the_fixed(cli):
    run = Night().attempt("plain", warnings=HOLLOW).attempt("max-tries", TRIES)
    run.finish("plain", {TRIES: Result.PASS})
    assert agreed(cli, run.log.state) == {FULL_RULE: "fixed", TRIES: "fixed"}
    assert "Fixed (1 of 2; see also Passes to check)" in text(cli)


def test_a_rule_in_a_gap_is_still_among_the_escalated(cli):
    run = Night().gap().add(RuleEnded(TRIES, Outcome.ESCALATED, "stuck")).finish("before")
    assert agreed(cli, run.log.state) == {FULL_RULE: "escalated", TRIES: "escalated"}
    assert "Escalated (1 of 2; see also Scanner gaps)" in text(cli)


def test_a_waiver_given_after_the_run_changes_no_outcome(cli):
    run = usual_night()
    cli("waive", rule=RULE, reason="the bastion needs it")
    assert agreed(cli, run.log.state) == {FULL_RULE: "escalated", TRIES: "fixed", CRONTAB: "unfixed"}
    assert "Waived (1 today, 0 in the run)" in text(cli)


def test_the_time_of_a_run_has_its_first_scan(cli):
    run = Night().add(Timed(RunStage.START, {Phase.SCAN: 3600.0})).attempt("plain").finish("plain")
    (report,) = cli("report", "run", "--json").json["targets"]
    span = datetime.fromisoformat(report["ended"]) - datetime.fromisoformat(report["began"])
    assert report["seconds"] == pytest.approx(span.total_seconds(), abs=0.01)
    assert report["seconds"] >= 3600
    agreed(cli, run.log.state)
