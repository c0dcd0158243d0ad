import json
import time
from pathlib import Path

import pytest

from harness import evaluate
from harness.core.attempt import Decision, Reply
from harness.workers.architect import parse_reply
from tests.command import configure, program, spawn, warnings_of
from tests.samples import REJECTED, RULE, results, tried
from tests.servers import serving

ARCHITECT = """
import os, signal, sys, time
payload = sys.stdin.read()
if os.path.exists("down"):
    sys.exit("no model loaded")
if os.path.exists("slow"):
    time.sleep(600)
if os.path.exists("crash"):
    os.kill(os.getppid(), signal.SIGKILL)
    sys.exit()
open("received", "a").write(payload)
print("Thinking.\\nVERDICT: PIVOT\\nNEW_PLAN: write the main file")
"""

RESPELLINGS = [
    "echo 'PermitRootLogin=no' >> /etc/ssh/sshd_config",
    'echo "PermitRootLogin=no" >> "/etc/ssh/sshd_config"',
    "echo PermitRootLogin=no>>/etc/ssh/sshd_config",
    "#!/bin/bash\n# again\necho 'PermitRootLogin=no' >> /etc/ssh/sshd_config\n",
    "set -euo pipefail; echo 'PermitRootLogin=no' >> /etc/ssh/sshd_config",
    "sudo echo 'PermitRootLogin=no' >> /etc/ssh/sshd_config",
    "/bin/echo 'PermitRootLogin=no' >> /etc/ssh/sshd_config",
    ">> /etc/ssh/sshd_config echo 'PermitRootLogin=no'",
    "f=/etc/ssh/sshd_config\necho 'PermitRootLogin=no' >> $f",
    'CONF=/etc/ssh/sshd_config; V=no; echo "PermitRootLogin=$V" >> "${CONF}"',
    "cp /etc/ssh/sshd_config /etc/ssh/sshd_config.bak && echo 'PermitRootLogin=no' >> /etc/ssh/sshd_config",
    "echo Fixing\necho 'PermitRootLogin=no' >> /etc/ssh/sshd_config\necho Done",
    "echo 'PermitRootLogin=no' >> /etc/ssh/sshd_config; grep Root /etc/ssh/sshd_config",
    "echo 'PermitRootLogin=no' \\\n  >> /etc/ssh/sshd_config",
    "echo 'Permit'\"RootLogin\"=no >> /etc/ssh/sshd_config && sshd -t",
]


def use_architect(more=""):
    configure(f"[architect]\ncommand = {program('architect.py', ARCHITECT)}\n{more}")


def received():
    return (
        [json.loads(line) for line in Path("received").read_text().splitlines()]
        if Path("received").exists()
        else []
    )


def make_gap():
    return [evaluate(**tried(name)) for name in REJECTED][-1]


def another_call(**more):
    return evaluate("ssh_password_tries", results("max-tries"), **more)


def test_a_real_architect_receives_the_gap_and_its_reply_is_recorded():
    use_architect()
    calls = [spawn("evaluate", "--json", **tried(name)) for name in REJECTED]
    assert [call.code for call in calls] == [1, 1, 3]
    (payload,) = received()
    assert (payload["scanner_gap_detected"], payload["trigger"]) == (True, "scanner_gap")
    reply = {"decision": "PIVOT", "plan": "write the main file"}
    assert calls[-1].json["reengagement"] == {**payload, "reply": reply}
    assert spawn("history", "--json").json["attempts"][-1] == calls[-1].json


def test_fifteen_respellings_of_one_command_are_never_a_gap():
    use_architect()
    attempts = [evaluate(**tried("equals-sign", fix=script.encode())) for script in RESPELLINGS]
    assert (attempts[-1].streak.attempts, attempts[-1].streak.distinct_approaches) == (15, 1)
    assert [payload["scanner_gap_detected"] for payload in received()] == [False] * 5


@pytest.mark.parametrize(("fault", "said"), [("down", "no model loaded"), ("slow", "timed out")])
def test_a_failed_delivery_changes_no_verdict_and_the_next_call_retries(fault, said):
    use_architect("timeout = 0.5" if fault == "slow" else "")
    Path(fault).touch()
    evaluation = make_gap()
    assert (evaluation.exit_code, warnings_of(evaluation)) == (3, ["delivery_failed"])
    assert said in evaluation.warnings[0].message
    use_architect()
    Path(fault).unlink()
    another_call()
    another_call()
    assert [payload["id"] for payload in received()] == [evaluation.reengagement.id]


def test_a_payload_whose_sender_was_killed_is_sent_by_the_next_call():
    use_architect()
    Path("crash").touch()
    assert [spawn("evaluate", **tried(name)).code for name in REJECTED] == [1, 1, -9]
    Path("crash").unlink()
    another_call()
    assert len(received()) == 1


def test_a_health_failure_only_queues_and_a_dry_run_sends_nothing():
    use_architect("every = 1")
    assert evaluate(RULE, health="failed").reengagement
    another_call(dry_run=True)
    assert received() == []
    another_call()
    assert len(received()) == 1


def test_an_accept_cancels_that_rules_unsent_payloads():
    use_architect()
    Path("down").touch()
    make_gap()
    Path("down").unlink()
    evaluate(**tried("plain"))
    assert received() == []


def test_a_url_gets_the_payload_as_a_post(monkeypatch):
    monkeypatch.setenv("ARCHITECT_KEY", "sesame")
    with serving(lambda _: (200, '{"decision": "escalate"}')) as (url, posts):
        configure(f"[architect]\nurl = '{url}/hook'\ntoken_env = 'ARCHITECT_KEY'")
        evaluation = make_gap()
    ((headers, body),) = posts
    assert body["scanner_gap_detected"] is True
    assert (headers["Authorization"], headers["Idempotency-Key"]) == ("Bearer sesame", body["id"])
    assert evaluation.reengagement.reply == Reply(Decision.ESCALATE)


@pytest.mark.parametrize(
    ("answer", "said"), [(lambda _: (503, ""), "503"), (lambda _: time.sleep(30), "timed out")]
)
def test_a_url_that_fails_is_a_warning_that_keeps_its_path_secret(answer, said):
    with serving(answer) as (url, _):
        configure(f"[architect]\nurl = '{url}/secret'\ntimeout = 5")
        (warning,) = make_gap().warnings
    assert said in warning.message
    assert "secret" not in warning.message


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ('{"decision": "PIVOT", "plan": "p"}', Reply(Decision.PIVOT, "p")),
        ("**VERDICT:** pivot\n**NEW_PLAN:** one\ntwo\n", Reply(Decision.PIVOT, "one\ntwo")),
        ("NEW_PLAN: p\nVERDICT: PIVOT", Reply(Decision.PIVOT, "p")),
        ("I would not ESCALATE.\nVERDICT: CONTINUE", Reply(Decision.CONTINUE)),
        ("VERDICT: CONTINUE | PIVOT | ESCALATE", None),
        ("VERDICT: PIVOTAL", None),
        ('{"decision": ["PIVOT"]}', None),
        ("", None),
    ],
)
def test_replies(text, reply):
    assert parse_reply(text) == reply
