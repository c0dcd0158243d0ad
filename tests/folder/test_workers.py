"""One night with programs and a model in the loop. Each rule has a worker of another temper."""

import json
import re
from pathlib import Path

import pytest

from tests import nights
from tests.command import program
from tests.samples import ROOT
from tests.servers import serving
from tests.workers.doubles import calls, completion

WORKER = f"""
import json, subprocess, sys
text = sys.stdin.read()
brief = json.loads(text)
name = brief["rule"].rpartition("_")[2]
open(f"{{name}}.briefs", "a").write(text)
drop_in = "echo '{{}} no' > /etc/ssh/sshd_config.d/{{}}.conf && sshd -t".format
if name == "deaf":
    print(drop_in("PermitEmptyPasswords", brief["attempt"]))
elif name == "heedful" and brief["attempt"] == 1:
    print(drop_in("PermitRootLogin", "root"))
elif name == "heedful":
    subprocess.run([sys.executable, {str(ROOT / "docs/examples/worker.py")!r}], input=text, text=True)
"""

INQUIRY = [
    {"tool": {"name": "read_file", "path": "/etc/ssh/sshd_config", "contains": "include"}},
    {"tool": {"name": "read_journal", "priority": 6, "contains": "nginx"}},
    {"tool": {"name": "check_health"}},
    {"tool": {"name": "judge_line", "line": "enabled  yes"}},
    {"script": "if true; then", "claimed_success": True},
    {"script": nights.enable("curious") + "touch /etc/broken", "claimed_success": True},
    {"script": nights.enable("curious"), "claimed_success": False},
]


def sshd(name, key):
    return {"name": name, "file": "/etc/ssh/sshd_config", "pattern": rf"^{key}[ \t]+(\S+)$", "value": "no"}


def model():
    inquiry = iter(INQUIRY)

    def answer(body):
        match re.search(r"example_rule_(\w+)", body["messages"][0]["content"])[1]:
            case "curious":
                return completion({"hypothesis": "It is the file.", **next(inquiry)})
            case "babbling":
                return completion("Certainly! Here is")
        return 503, "loading"

    return serving(answer)


def briefs(name):
    return [json.loads(line) for line in Path(f"{name}.briefs").read_text().splitlines()]


@pytest.mark.parametrize("root", ["trixie"], indirect=True)
def test_a_night_with_a_program_and_a_model(root):
    switches = [nights.switch(name, fix=None) for name in ("curious", "babbling", "unserved")]
    nights.content(sshd("heedful", "PermitRootLogin"), sshd("deaf", "PermitEmptyPasswords"), *switches)
    with model() as (url, received):
        workers = (
            f"[[worker]]\nkind = 'command'\ncommand = {program('worker.py', WORKER)}\n"
            f"[[worker]]\nkind = 'chat'\nurl = '{url}'\nmodel = 'stub'\nbackoff = 0.01\n"
        )
        nights.configure(nights.folder_target(root), f"run.rule_attempts = 15\n{workers}", workers=())
        events = nights.run()

    assert nights.outcomes(events) == {
        "heedful": "fixed",
        "deaf": "escalated",
        "curious": "fixed",
        "babbling": "unfixed",
        "unserved": "paused",
    }
    assert nights.modes("heedful") == ["scanner_rejected", "passed"]
    assert briefs("heedful")[1]["attempts"][0]["explanation"]["findings"][0]["cause"] == "wrong_file"

    assert [attempt["scanner_gap_detected"] for attempt in nights.attempts("deaf")] == [
        False,
        False,
        True,
        True,
    ]
    assert [brief["plan"] for brief in briefs("deaf")[:3]] == [None] * 3
    assert "In /etc/ssh/sshd_config, the scanner wants" in briefs("deaf")[3]["plan"]

    assert nights.modes("curious") == ["refused", "health_failure", "passed"]
    first, second, _ = (attempt["authorship"] for attempt in nights.attempts("curious"))
    assert first["tools"] == ["read_file", "read_journal", "check_health", "judge_line"]
    assert (second["claimed_success"], second["why"]) == (True, "command has no fix")
    after_tools, after_refusal = (body["messages"][0]["content"] for _, body in received[4:6])
    for result in (
        "Include /etc/ssh/sshd_config.d",
        "the journal cannot be read",
        '"name": "app"',
        "several spaces",
    ):
        assert result in after_tools
    assert "its syntax is bad" in after_refusal

    assert nights.modes("babbling") == ["refused"] * 3
    assert "unserved" not in {attempt["rule"].rpartition("_")[2] for attempt in nights.attempts()}
    assert len(calls()) == len(received)
    assert not (root / "etc/broken").exists()
