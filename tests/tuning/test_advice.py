import json
import math
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from harness import evaluate
from harness.core.attempt import Authorship
from harness.core.escalation import mentions
from harness.core.policy import InterventionType, Risk, Thresholds
from harness.core.verdict import Mode
from harness.tuning.advice import CODE_MODIFICATION, TIERS, DiagnosticReport, advise, diagnose
from tests.command import configure
from tests.samples import REJECTED, ROOT, RULE, rescanned, results, tried

RETRIEVAL_FIX, STRUCTURAL_CONSTRAINT, PROMPT_REFINEMENT, FINE_TUNE, ANOTHER_WORKER, _ = InterventionType


def report(sufficient=True, failure="REASONING", steps=(3, 4), index=0.9, nodes=("planner",), name="run-7"):
    return {
        "execution_id": name,
        "layer_1_context": {"sufficient": sufficient},
        "layer_2_cognitive": {"failure_type": failure, "low_infogain_steps": steps, "knowledge_index": index},
        "target_nodes": nodes,
    }


def advice(document, thresholds=None):
    return advise(
        msgspec.json.decode(json.dumps(document), type=DiagnosticReport), thresholds or Thresholds()
    )


shares, failures = st.floats(0, 1), st.sampled_from(["REASONING", "FORMAT_VIOLATION"]) | st.none() | st.text()
steps = st.lists(st.integers(), max_size=6) | st.integers(0, 6)
reports = st.builds(
    report, st.booleans(), failures, steps, shares, st.lists(st.text(), max_size=3), st.text()
)
thresholds = st.builds(Thresholds, st.integers(0, 5), st.floats(0, 1, exclude_max=True))


@given(reports, thresholds)
def test_there_is_always_exactly_one_type_and_it_is_the_first_that_fits(document, limits):
    failure, low, index = document["layer_2_cognitive"].values()
    few = (low if isinstance(low, int) else len(low)) <= limits.low_step_max
    fitting = {
        RETRIEVAL_FIX: not document["layer_1_context"]["sufficient"],
        STRUCTURAL_CONSTRAINT: failure == "FORMAT_VIOLATION",
        PROMPT_REFINEMENT: failure == "REASONING" and few and index > limits.ki_floor,
        FINE_TUNE: True,
    }
    given_ = advice(document, limits)
    assert given_.type is next(kind for kind, fits in fitting.items() if fits)
    assert given_.intensity != CODE_MODIFICATION
    assert len(given_.audit.splitlines()) == 1


@given(thresholds)
def test_the_step_limit_is_inclusive_and_the_floor_is_not(limits):
    most, just_above = limits.low_step_max, math.nextafter(limits.ki_floor, 1)
    assert advice(report(steps=most, index=just_above), limits).type is PROMPT_REFINEMENT
    assert advice(report(steps=most + 1, index=just_above), limits).type is FINE_TUNE
    assert advice(report(steps=most, index=limits.ki_floor), limits).type is FINE_TUNE


@given(reports, st.randoms(use_true_random=False))
def test_the_order_of_keys_is_irrelevant(document, random):
    def shuffled(value):
        if not isinstance(value, dict):
            return value
        return {key: shuffled(value[key]) for key in random.sample(list(value), len(value))}

    assert advice(shuffled(document)) == advice(document)


def test_risk_ranks_prompt_below_fine_tuning_below_code():
    assert [(tier.tier, tier.risk) for tier in TIERS] == list(enumerate(Risk, start=1))
    assert advice(report()).intensity.tier < advice(report(index=0.8)).intensity.tier


def advised(cli, document, *flags):
    Path("report.json").write_text(document if isinstance(document, str) else json.dumps(document))
    return cli("advise", "--report", "report.json", *flags)


def test_the_json_has_the_advice_at_its_top(cli):
    printed = advised(cli, report(), "--json").json
    assert (printed["type"], printed["target"]) == ("PROMPT_REFINEMENT", "planner")
    assert set(printed["intensity"]) == {"tier", "speed", "reversibility", "risk", "description"}
    assert "2 low-gain steps (at most 2) and a knowledge index of 0.9 (above 0.8)" in printed["rationale"]
    assert printed["audit"].startswith("run-7: PROMPT_REFINEMENT on planner")
    printed = advised(cli, {"layer_1_context": {"sufficient": False}, "more": 1}, "--json").json
    assert (printed["type"], printed["target"]) == ("RETRIEVAL_FIX", "retrieval_pipeline")


def test_a_key_that_the_choice_does_not_need_may_be_left_out():
    document = {"layer_1_context": {"sufficient": False}, "layer_2_cognitive": {}}
    assert advice(document).type is RETRIEVAL_FIX


def test_thresholds_come_from_the_flags_and_then_the_config(cli):
    configure("[advise]\nki_floor = 0.9")
    assert advised(cli, report()).out.startswith("FINE_TUNE")
    assert advised(cli, report(), "--ki-floor", 0).out.startswith("PROMPT_REFINEMENT")
    assert advised(cli, report(), "--ki-floor", 0, "--low-step-max", 0).out.startswith("FINE_TUNE")


@pytest.mark.parametrize(
    ("document", "flags", "said"),
    [
        ("{", [], "truncated"),
        ({}, [], "layer_1_context"),
        (report(sufficient="false"), [], "sufficient"),
        (report(index=80), [], "knowledge_index"),
        (report(index=None), [], "knowledge_index"),
        ({"layer_1_context": {"sufficient": True}}, [], "layer_2_cognitive"),
        ({**report(), "layer_2_cognitive": {}}, [], "failure_type"),
        (report(), ["--ki-floor", "nan"], "ki_floor"),
        (report(), ["--rule", RULE], "either"),
    ],
)
def test_bad_input_is_named(cli, document, flags, said):
    ran = advised(cli, document, *flags)
    assert (ran.code, ran.out) == (2, "")
    assert said in ran.err


@pytest.mark.parametrize(
    ("fixes", "expected", "cognition"),
    [
        (("quoted", "equals-sign", "quoted"), PROMPT_REFINEMENT, ["REASONING", [3], 1]),
        (("quoted",) * 4, FINE_TUNE, ["REASONING", [2, 3, 4], 1]),
        (REJECTED, FINE_TUNE, ["REASONING", [], 2 / 3]),
        (("drop-in", "plain"), FINE_TUNE, ["KNOWLEDGE_GAP", [], 0]),
    ],
)
def test_the_report_is_derived_from_the_history(cli, fixes, expected, cognition):
    for name in fixes:
        evaluate(**tried(name, worker="agent"))
    printed = cli("advise", "--json", rule=RULE).json
    assert (printed["type"], printed["target"]) == (expected, "agent")
    assert list(printed["report"]["layer_2_cognitive"].values()) == cognition


def test_the_payload_carries_the_same_advice(cli):
    *_, in_gap = (
        cli("evaluate", "--json", **tried(name, results=rescanned(results("xccdf"), name))).json
        for name in REJECTED
    )
    carried = in_gap["reengagement"]["intervention"]
    assert carried["type"] == RETRIEVAL_FIX
    assert carried.items() <= cli("advise", "--json", rule=RULE).json.items()


def test_the_payload_heeds_the_configured_thresholds():
    configure("advise.ki_floor = 0.5")
    *_, in_gap = (evaluate(**tried(name)) for name in REJECTED)
    assert in_gap.reengagement.intervention.type is PROMPT_REFINEMENT


def test_a_rule_that_never_failed_needs_no_advice(cli):
    evaluate(**tried("plain"))
    assert cli("advise", "--json", rule=RULE).json["error"]["code"] == "nothing_to_advise"


def test_malformed_replies_and_bad_syntax_are_format_violations_and_a_refused_repeat_is_none():
    def by(kind, attempt, malformed=0, **changes):
        authorship = Authorship(kind=kind, had_explanation=True, malformed_replies=malformed)
        return replace(attempt, authorship=authorship, **changes)

    def failure(*attempts):
        return diagnose(attempts).layer_2_cognitive.failure_type

    one, other = evaluate(**tried("quoted")), evaluate(**tried("equals-sign"))
    assert failure(by("vendor", one), by("vendor", one), by("chat", other, malformed=1)) == "FORMAT_VIOLATION"
    assert failure(by("chat", one), by("chat", one), by("chat", other, malformed=1)) == "REASONING"
    assert failure(by("chat", one), by("chat", other, mode=Mode.REFUSED)) == "FORMAT_VIOLATION"
    assert failure(by("chat", one), by("chat", one, mode=Mode.REFUSED)) == "REASONING"


@pytest.mark.parametrize(
    ("script", "text", "expected"),
    [
        ("dnf remove -y at", "at", True),
        ("cat /etc/a > /etc/b", "at", False),
        ("touch /etc/audit/rules.d/a", "audit", False),
        ("systemctl enable auditd", "auditd.service", True),
        ("systemctl enable auditd.service", "auditd", True),
        ("systemctl enable auditd.socket", "auditd.service", False),
        ("touch /backup/etc/fstab", "/etc/fstab", False),
        ("touch /etc/ssh/sshd_config.d/a", "/etc/ssh/sshd_config", False),
        ("chmod 700 /etc/cron.d/", "/etc/cron.d", True),
        (r"printf '\nUMASK 027\n' >> /etc/a", "UMASK 027", True),
        ("sed -i 's/^UMASK.*/UMASK 027/g' /etc/a", "UMASK 027", True),
    ],
)
def test_a_fix_mentions_only_what_it_names_whole(script, text, expected):
    assert mentions(evaluate(**tried("drop-in", fix=script.encode())), text) is expected


def test_the_advice_in_a_payload_loads_nothing_but_the_core():
    """Every `evaluate` imports it."""
    program = (
        "import sys, harness; before = set(sys.modules); "
        "import harness.tuning.advice; print(*set(sys.modules) - before)"
    )
    printed = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True).stdout
    packages = {name.split(".")[1] for name in printed.split() if name.startswith("harness.")}
    assert "tuning" in packages
    assert packages <= {"tuning", "core", "errors"}
