"""Nothing around `evaluate` makes a wrong verdict, or an exit code that is not the verdict's."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import harness
from harness import process
from harness.core.attempt import Decision, Reply
from harness.workers.architect import parse_reply
from tests.command import HARNESS, configure
from tests.samples import REJECTED, RULE, fix, results


def reap(*_):
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)


@pytest.fixture(params=[signal.SIG_IGN, reap], ids=["ignored", "reaped"])
def no_exit_statuses(request):
    before = signal.signal(signal.SIGCHLD, request.param)
    yield
    assert signal.signal(signal.SIGCHLD, before) is request.param


@pytest.mark.parametrize(("command", "verdict"), [("false", "REVERT"), ("true", "ACCEPT")])
def test_a_health_command_is_heard_whoever_takes_the_exit_statuses(no_exit_statuses, command, verdict):
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(harness.evaluate, RULE, results("plain"), health_cmd=command).result()
    assert attempt.verdict == verdict


def test_and_so_are_its_own_children(no_exit_statuses):
    nested = "import subprocess; exit(subprocess.run('exit 3', shell=True).returncode)"
    assert process.run([sys.executable, "-c", nested], timeout=60).code == 3
    assert process.run(["sh", "-c", "kill -9 $PPID"], timeout=60).code is None


def test_and_so_is_an_architect_that_fails(no_exit_statuses):
    configure("architect.command = ['false']")
    for name in REJECTED:
        attempt = harness.evaluate(RULE, results(name), fix=fix(name), health="ok")
    assert "delivery_failed" in [warning.code for warning in attempt.warnings]


@pytest.mark.parametrize(
    "redirection", [">/dev/full", ">&-", "2>/dev/full", "--json >/dev/full 2>&1", "-v >&- 2>&-", "| true"]
)
@pytest.mark.parametrize(("name", "code"), [("plain", 0), ("quoted", 1)])
def test_the_exit_code_is_the_verdicts_even_if_printing_fails(redirection, name, code):
    command = [*HARNESS, "evaluate", "--dry-run", "--rule", RULE, "--results", results(name)]
    line = f'set -o pipefail; "$@" {redirection}'
    assert subprocess.run(["bash", "-c", line, "bash", *command], capture_output=True).returncode == code


@pytest.mark.parametrize(
    "config", ["[target.health]\nrequired = true", "health.required = true\n[target.health]\ntimeout = 5"]
)
def test_a_target_can_require_health_evidence(cli, config):
    configure(config)
    ran = cli("evaluate", "--json", rule=RULE, results=results("plain"))
    assert (ran.code, ran.json["error"]["code"]) == (2, "health_required")


@pytest.mark.parametrize("code", [124, 137])
def test_a_pass_after_a_fix_that_was_killed_is_doubted(cli, code):
    attempt = harness.evaluate(RULE, results("plain"), fix=fix("plain"), fix_exit=code, health="ok")
    assert ([warning.code for warning in attempt.warnings], attempt.accepted) == (["fix_timed_out"], True)
    assert not attempt.reusable
    (report,) = cli("report", "run", "--json").json["targets"]
    assert [rule["standing"] for rule in report["rules"]] == ["doubted"]


@pytest.mark.parametrize(
    "text",
    [
        'Here you are:\n```json\n{"decision": "pivot",\n "plan": "use {braces}"}\n```\n',
        'INFO loading {model}\n{"level": "info"}\n{"decision": "PIVOT", "plan": "use {braces}"}\n{"took": 3}',
        'VERDICT: ESCALATE\nOr?\n{"decision": "PIVOT", "plan": "use {braces}"}\n{"decision": "cached"}',
        '{"decision": "CONTINUE"} No, on second thoughts: {"decision": "PIVOT", "plan": "use {braces}"}',
    ],
)
def test_an_architects_json_is_found_among_other_text(text):
    assert parse_reply(text) == Reply(Decision.PIVOT, "use {braces}")


def test_a_decision_quoted_within_other_json_is_no_reply():
    assert parse_reply('{"earlier": {"decision": "ESCALATE"}}') is None
    assert parse_reply('{"earlier": {"decision": "ESCALATE"}, "decision": "PIV') is None


@pytest.mark.parametrize(
    ("failure", "advice"),
    [("Reasoning ", "PROMPT_REFINEMENT"), ("format-violation", "STRUCTURAL_CONSTRAINT")],
)
def test_advise_takes_a_failure_type_in_any_case(cli, failure, advice):
    Path("report.json").write_text(
        '{"layer_1_context": {"sufficient": true}, "layer_2_cognitive": '
        f'{{"failure_type": "{failure}", "low_infogain_steps": 1, "knowledge_index": 0.9}}}}'
    )
    assert cli("advise", "--json", report="report.json").json["type"] == advice
