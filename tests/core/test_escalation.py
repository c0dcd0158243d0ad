import pytest
from msgspec.structs import replace

from harness import evaluate
from harness.core.attempt import Decision, Reply
from harness.core.escalation import ARCHITECT, BUILT_IN, decide
from harness.oval.nearest_way import unmet_settings
from harness.scap.results import read_results
from tests.command import configure
from tests.samples import RULE, rescanned, results

CONTINUE, PIVOT, ESCALATE = Decision
RIGHT_LINE = "echo 'PermitRootLogin no' >> /etc/ssh/sshd_config"


def drop_in(number, **more):
    return {"fix": f"echo 'PermitRootLogin no' > /etc/ssh/sshd_config.d/{number}.conf".encode(), **more}


GAP = [drop_in(number) for number in (1, 2, 3)]


def episode(attempts, *, architect=None, can_adapt=True, trail=None, run="tonight"):
    """The decision after each attempt, up to an ESCALATE. `architect` is its answer to every payload."""
    trail, decisions = [] if trail is None else trail, []
    for attempt in attempts:
        scan = rescanned(attempt.get("results", results("drop-in")), attempt)
        latest = evaluate(**{"rule": RULE, "health": "ok", **attempt, "results": scan})
        payload = latest.reengagement and replace(
            latest.reengagement, reply=architect and Reply(architect, "Plan.")
        )
        trail.append(latest := replace(latest, run=run, reengagement=payload))
        scanned = read_results(scan)
        unmet = unmet_settings(scanned, scanned.find(RULE))
        decisions.append(decide(latest, trail, list(filter(None, decisions)), unmet, can_adapt=can_adapt))
        if decisions[-1] and decisions[-1].decision is ESCALATE:
            break
    return decisions


def chosen(decisions):
    return [decided and decided.decision for decided in decisions]


def test_the_built_in_architect_pivots_once_on_a_cause_that_nobody_addressed():
    decisions = episode(map(drop_in, range(15)))
    assert chosen(decisions) == [None, None, PIVOT, ESCALATE]
    assert decisions[2].plan == "In /etc/ssh/sshd_config, the scanner wants a line like `PermitRootLogin no`."
    assert decisions[2].by == BUILT_IN


@pytest.mark.parametrize(
    "script",
    [
        RIGHT_LINE,
        "d=/etc/ssh; echo 'PermitRootLogin no' >> $d/sshd_config",
        "sed -i 's/^PermitRootLogin.*/PermitRootLogin no/' /etc/ssh/sshd_config",
    ],
)
def test_it_escalates_if_the_cause_was_addressed(script):
    assert chosen(episode([{"fix": script.encode()}, *GAP])) == [None, None, ESCALATE]


def test_a_bug_in_explaining_does_not_change_its_decision(monkeypatch):
    monkeypatch.setattr("harness.explain.explain", lambda *_: None)
    decisions = episode(map(drop_in, range(15)))
    assert chosen(decisions) == [None, None, PIVOT, ESCALATE]
    assert "/etc/ssh/sshd_config" in decisions[2].plan


def test_it_escalates_if_the_results_name_no_cause():
    assert chosen(episode(drop_in(n, results=results("xccdf")) for n in range(5))) == [None, None, ESCALATE]


def test_it_escalates_if_no_worker_could_follow_a_plan():
    assert chosen(episode(GAP, can_adapt=False)) == [None, None, ESCALATE]


def test_a_repeat_after_its_pivot_ends_the_rule():
    assert chosen(episode([*GAP, drop_in(1)])) == [None, None, PIVOT, ESCALATE]


@pytest.mark.parametrize("mishap", [{"fix_exit": 1}, {"health": "failed"}])
def test_its_pivot_gets_a_second_try_after_a_mishap_and_no_third(mishap):
    decisions = episode([*GAP, *(drop_in(number, **mishap) for number in range(4, 15))])
    assert chosen(decisions) == [None, None, PIVOT, None, ESCALATE]
    assert "3 distinct approaches" in decisions[-1].plan


def test_it_stays_out_of_a_rule_that_is_in_no_gap():
    assert chosen(episode([drop_in(1)] * 6)) == [None] * 6


def test_a_later_run_that_only_repeats_a_gap_is_stopped_too():
    trail = []
    episode(GAP, trail=trail, run="yesterday")
    assert chosen(episode([drop_in(1)] * 9, trail=trail)) == [None, PIVOT, ESCALATE]


@pytest.mark.parametrize("answer", [PIVOT, CONTINUE])
@pytest.mark.parametrize("most", [0, 1, 2, 3])
def test_an_architect_gets_only_so_many_goes_in_a_gap(answer, most):
    if most != 2:
        configure(f"architect.max_pivots = {most}")
    decisions = episode(map(drop_in, range(15)), architect=answer)
    assert chosen(decisions) == [None, None, *[answer] * most, ESCALATE]
    assert [decided.by for decided in decisions[2:]] == [*[ARCHITECT] * most, BUILT_IN]


def test_a_health_failure_after_a_gap_buys_no_further_pivots():
    decisions = episode([*GAP, *(drop_in(n, health="failed") for n in range(4, 16))], architect=PIVOT)
    assert list(filter(None, chosen(decisions))) == [PIVOT, PIVOT, ESCALATE]


def test_no_pivots_holds_for_the_built_in_architect_too():
    configure("architect.max_pivots = 0")
    assert chosen(episode(GAP)) == [None, None, ESCALATE]


def test_pivots_outside_a_gap_are_not_counted():
    decisions = episode([*[drop_in(9, fix_exit=1)] * 9, *GAP], architect=PIVOT)
    assert chosen(decisions) == [None, None, PIVOT] * 4


def test_the_architect_may_escalate_outside_a_gap():
    decided = episode([drop_in(1)] * 6, architect=ESCALATE)[-1]
    assert (decided.decision, decided.plan, decided.by, decided.in_gap) == (
        ESCALATE,
        "Plan.",
        ARCHITECT,
        False,
    )
