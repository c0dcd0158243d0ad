import json
from pathlib import Path

import pytest

from harness.errors import HarnessError
from harness.workers.replies import parse_command_reply
from tests.command import program
from tests.workers.doubles import offer

REPLAY = """
import json, sys
brief = sys.stdin.read()
open("briefs", "a").write(brief)
replies = json.load(open("replies"))
reply = replies[min(len(json.loads(brief)["steps"]), len(replies) - 1)]
print(reply if isinstance(reply, str) else json.dumps(reply))
"""


def worker(source=REPLAY, more=""):
    return f"[[worker]]\nkind = 'command'\ncommand = {program('worker.py', source)}\n{more}\n"


def replying(*replies, more=""):
    Path("replies").write_text(json.dumps(replies))
    return offer(worker(more=more))


def briefs():
    return [json.loads(line) for line in Path("briefs").read_text().splitlines()]


def test_a_bare_script_is_proposed_and_never_run_here():
    script = f"touch {Path('ran').absolute()}"
    proposal = replying(script).proposal
    assert (proposal.script, proposal.authorship.claimed_success) == (script + "\n", None)
    assert not Path("ran").exists()


def test_json_adds_a_hypothesis_and_a_claim():
    proposal = replying(
        {"script": "true", "hypothesis": "It is\nthe file.", "claimed_success": True}
    ).proposal
    authorship = proposal.authorship
    assert (proposal.script, authorship.kind) == ("true", "command")
    assert (authorship.hypothesis, authorship.claimed_success) == ("It is the file.", True)


@pytest.mark.parametrize("reply", ["", " \n", None, {}, {"hypothesis": "No idea.", "script": " "}])
def test_no_script_means_no_fix(reply):
    assert replying(reply) is None


def test_a_tools_result_is_in_the_next_brief():
    ask = {"hypothesis": "Quotes may do.", "tool": {"name": "judge_line", "line": 'PermitRootLogin "no"'}}
    proposal = replying(ask, {"tool": {"name": "check_health"}}, "true").proposal
    assert proposal.authorship.tools == ("judge_line", "check_health")
    assert [brief["tool_calls_left"] for brief in briefs()] == [6, 5, 4]
    (step,) = briefs()[1]["steps"]
    assert (step["hypothesis"], step["result"]["items"][0]["satisfied"]) == ("Quotes may do.", False)


def test_a_script_beside_a_tool_counts_once_no_calls_are_left():
    proposal = replying({"tool": {"name": "check_health"}, "script": "true"}, more="tool_calls = 1").proposal
    assert (proposal.script, proposal.authorship.tools) == ("true", ("check_health",))


def test_a_worker_that_only_ever_asks_for_tools_comes_to_an_end():
    proposal = replying({"tool": {"name": "check_health"}}, more="tool_calls = 2").proposal
    assert "no tool calls are left" in proposal.refusal
    assert (len(proposal.authorship.tools), len(briefs()), briefs()[-1]["tools"]) == (2, 5, [])


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ('{"script": "tr', "not the JSON"),
        ({"script": 7}, "$.script"),
        ({"scrpit": "true"}, "scrpit"),
        ({"tool": {"name": "write_file"}}, "write_file"),
        ({"tool": {"name": "check_health", "page": 0}}, "page"),
        ("true\0", "not text"),
        ({"script": "true\0"}, "not text"),
        ([{"script": "true"}], "not the JSON"),
        ("Run:\n```bash\ntouch /a\n```\nTo undo it:\n```bash\nrm /a\n```", "2 Markdown fences"),
        pytest.param("true\n" * 300_000, "too long", id="long"),
    ],
)
def test_a_malformed_reply_goes_back_with_the_reason(reply, said):
    proposal = replying(reply, "true").proposal
    assert (proposal.script, proposal.refusal, proposal.authorship.malformed_replies) == ("true\n", None, 1)
    assert said in briefs()[1]["steps"][0]["error"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("raise SystemExit('no licence')", "exited 1: no licence"),
        ("import time; time.sleep(60)", "timed out"),
    ],
)
def test_a_program_that_fails_is_an_error_and_no_attempt(source, said):
    with pytest.raises(HarnessError, match=said):
        offer(worker(source, "timeout = 5"))


def test_a_rule_whose_time_is_up_asks_nobody():
    assert "time was up" in offer(worker(), seconds_left=0).proposal.refusal
    assert not Path("briefs").exists()


@pytest.mark.parametrize("reply", ["true\r", '\ufeff{"script": "true\\n"}', "``` shell-script\ntrue\n```"])
def test_line_ends_a_byte_order_mark_and_a_fences_label_stay_out_of_the_script(reply):
    assert replying(reply).proposal.script == "true\n"


def test_a_coding_agents_markdown_is_unwrapped():
    assert parse_command_reply("Here you are:\n```bash\ntrue\n```\nGood luck!\n").script == "true\n"
    assert parse_command_reply('```json\n{"script": "true"}\n```').script == "true"


@pytest.mark.parametrize(
    "script", ['{ "$tool"; } > /etc/a\n', "cat > README <<'E'\n```\na\n```\nE\n", "[ -f a ]"]
)
def test_a_script_that_only_looks_like_json_or_markdown_stays_whole(script):
    assert parse_command_reply(script).script == script
