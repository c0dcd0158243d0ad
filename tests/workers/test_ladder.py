import json

import pytest
from msgspec.structs import replace

from harness import evaluate
from harness.core.verdict import Mode
from tests.command import program
from tests.samples import tried
from tests.workers.doubles import ladder, offer, situation

ECHO = "import json, sys; print(json.dumps({'script': sys.stdin.read()}))"


@pytest.fixture
def workers():
    command = f"kind = 'command'\ncommand = {program('echo.py', ECHO)}"
    return (
        "[[worker]]\nkind = 'reuse'\n[[worker]]\nkind = 'vendor'\n"
        f"[[worker]]\n{command}\nname = 'cheap'\nattempts = 2\n[[worker]]\n{command}\nname = 'dear'\n"
        "[[worker]]\nkind = 'vendor'\nname = 'last'\n"
    )


def after(worker, *modes):
    failed = replace(evaluate(**tried("drop-in")), run="tonight", worker=worker)
    return {"earlier": tuple(replace(failed, mode=mode) for mode in modes), "step": len(modes) + 1}


def test_the_cheapest_worker_with_a_fix_goes_first_and_says_why(workers):
    offered = offer(workers, vendor_fix="true")
    authorship = offered.proposal.authorship
    assert (offered.worker, authorship.why, authorship.fallback) == ("vendor", "reuse has no fix", "cheap")
    assert (authorship.step, authorship.budget, authorship.had_explanation) == (1, 10, True)


def test_a_worker_is_told_of_its_own_share_and_then_hands_over(workers):
    proposal = offer(workers, **after("cheap", Mode.SCANNER_REJECTED)).proposal
    assert (json.loads(proposal.script)["attempts_left"], proposal.authorship.worker_budget) == (1, 2)
    offered = offer(workers, **after("cheap", *[Mode.SCANNER_REJECTED] * 2))
    assert offered.worker == "dear"
    assert offered.proposal.authorship.why.endswith("cheap has had its 2 attempts")


def test_three_refusals_in_a_row_end_a_workers_turn(workers):
    workers = workers.replace("attempts = 2", "")
    assert (
        offer(workers, **after("cheap", Mode.REFUSED, Mode.FIX_FAILED, *[Mode.REFUSED] * 2)).worker == "cheap"
    )
    assert offer(workers, **after("cheap", *[Mode.REFUSED] * 3)).worker == "dear"


def test_a_plan_goes_to_a_worker_that_can_follow_it(workers):
    offered = offer(workers, vendor_fix="true", plan="Write the main file.")
    assert (offered.worker, json.loads(offered.proposal.script)["plan"]) == ("cheap", "Write the main file.")


def test_a_dry_run_asks_no_program(workers):
    with ladder(workers) as opened:
        assert (opened.offer(situation(), ready_only=True), opened.adaptive_workers) == (
            None,
            ["cheap", "dear"],
        )


def test_results_without_evidence_are_no_explanation(workers):
    assert not offer(workers, scan="xccdf").proposal.authorship.had_explanation


@pytest.mark.parametrize(
    ("others", "own", "share", "left", "demanded"),
    [(3, 0, 4, 4, False), (3, 1, 4, 3, True), (0, 1, 4, 3, True), (7, 0, 10, 8, True), (0, 6, 99, 9, False)],
)
def test_the_demand_comes_at_half_of_the_rules_attempts_or_of_the_workers(
    workers, others, own, share, left, demanded
):
    rejected = [Mode.SCANNER_REJECTED]
    earlier = after("vendor", *rejected * others)["earlier"] + after("cheap", *rejected * own)["earlier"]
    workers = workers.replace("attempts = 2", f"attempts = {share}")
    brief = json.loads(offer(workers, earlier=earlier, step=len(earlier) + 1, budget=15).proposal.script)
    assert (brief["attempts_left"], bool(brief["demand"])) == (left, demanded)
