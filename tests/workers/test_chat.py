import json
import logging
import threading
from pathlib import Path

import jsonschema
import pytest

from harness import evaluate, signals
from harness.core.attempt import Decision, Reply
from harness.errors import HarnessError
from harness.workers import http
from tests.command import configure, warnings_of
from tests.samples import FULL_RULE, REJECTED, tried
from tests.workers.doubles import calls, chat_server, completion, ladder, offer, prompts, situation

ANSWER = {"hypothesis": "The main file.", "tool": None, "script": "true", "claimed_success": True}
GOOD = completion(ANSWER)
PIVOT = completion({"hypothesis": "Wrong file.", "decision": "PIVOT", "plan": "Write the main file."})
LONG = {"description": "word " * 2000, "vendor_fix": "true\n" * 2000}


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(signals, "pause", waited.append)
    return waited


def worker(url, more=""):
    return f"[[worker]]\nkind = 'chat'\nurl = '{url}/v1'\nmodel = 'small'\n{more}\n"


def ask(*answers, more="", **known):
    with chat_server(*answers) as (url, received):
        return offer(worker(url, more), **known).proposal, received


def test_a_request_has_the_model_the_key_and_a_schema_and_is_recorded(monkeypatch):
    monkeypatch.setenv("KEY", "sk-abc")
    proposal, [(headers, body)] = ask(GOOD, more="token_env = 'KEY'\ntemperature = 0")
    assert (proposal.script, proposal.authorship.model) == ("true", "small")
    assert (headers["Authorization"], body["model"], body["temperature"]) == ("Bearer sk-abc", "small", 0)
    (call,) = calls()
    assert (call.role, call.model, call.rule, call.run) == ("worker", "small", FULL_RULE, "tonight")
    assert (call.prompt_tokens, call.completion_tokens, call.fault) == (321, 45, None)


@pytest.mark.parametrize("given", ["/v1/?api-version=1", "/v1/chat/completions?api-version=1"])
def test_a_urls_query_stays_at_its_end(monkeypatch, given):
    posted = []
    monkeypatch.setattr(
        http, "post", lambda url, *_, **__: posted.append(url) or http.Response("", *GOOD, {})
    )
    offer(f"[[worker]]\nkind = 'chat'\nurl = 'http://localhost{given}'\nmodel = 'small'")
    assert posted == ["http://localhost/v1/chat/completions?api-version=1"]


def test_the_schema_offers_tools_only_while_calls_are_left():
    asking = {**ANSWER, "script": "", "tool": {"name": "check_health", "page": 1}}
    proposal, received = ask(completion(asking), GOOD, more="tool_calls = 1")
    first, last = (
        jsonschema.Draft202012Validator(body["response_format"]["json_schema"]["schema"])
        for _, body in received
    )
    assert (first.is_valid(asking), last.is_valid(asking), last.is_valid(ANSWER)) == (True, False, True)
    assert not first.is_valid({"script": "true"})
    assert proposal.authorship.tools == ("check_health",)
    assert '"name": "database"' in prompts(received)[1]


def test_busy_and_broken_servers_are_waited_for_longer_each_time(waits):
    faults = [
        (500, "oops"),
        (429, "slow down", {"Retry-After": 7}),
        (200, "<html>"),
        (200, '{"choices": []}'),
    ]
    proposal, _ = ask(*faults, GOOD)
    assert (proposal.script, proposal.authorship.malformed_replies) == ("true", 0)
    assert waits == [1, 7, 4, 8]
    assert [call.fault is None for call in calls()] == [False] * 4 + [True]


def test_no_wait_is_longer_than_a_minute(waits):
    ask((429, "", {"Retry-After": 3600}), (500, ""), GOOD, more="backoff = 50", seconds_left=600)
    assert waits == [60, 60]


def test_a_timeout_is_retried():
    proposal, _ = ask(lambda _: threading.Event().wait(5), GOOD, more="timeout = 3")
    assert proposal.script == "true"
    assert "timed out" in calls()[0].fault


def test_no_wait_outlasts_the_rules_time(waits):
    with pytest.raises(HarnessError, match="429"):
        ask((429, "", {"Retry-After": 50}), seconds_left=10)
    assert waits == []


def test_a_dead_server_is_an_error_and_then_gets_one_try_until_it_is_back():
    with (
        chat_server(*[(503, "")] * 4, GOOD) as (url, received),
        ladder(worker(url, "retries = 2")) as workers,
    ):
        for requests in (3, 4):
            with pytest.raises(HarnessError, match="503"):
                workers.offer(situation())
            assert len(received) == requests
        assert workers.offer(situation()).proposal.script == "true"


def test_a_server_that_has_gone_is_an_error():
    with chat_server(GOOD) as (url, _):
        pass
    with pytest.raises(HarnessError, match="no answer"):
        offer(worker(url))


def test_a_rejected_key_is_not_retried_and_not_repeated(monkeypatch):
    monkeypatch.setenv("KEY", "sk-abc")
    with pytest.raises(HarnessError, match=r"401 bad key \[masked\]"):
        ask((401, "bad key sk-abc"), more="token_env = 'KEY'")
    assert ["sk-abc" in call.fault for call in calls()] == [False]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (completion(ANSWER, "length"), "cut off"),
        (completion("rm -rf /"), "not the JSON"),
        (completion(None), "not the JSON"),
        (completion({"script": "true"}), "hypothesis"),
    ],
)
def test_a_useless_reply_goes_back_with_the_reason(answer, said):
    proposal, received = ask(answer, GOOD)
    assert (proposal.script, proposal.authorship.malformed_replies) == ("true", 1)
    assert said in prompts(received)[1].partition("Your reply was of no use")[2]
    assert said in calls()[0].fault


def test_nonsense_for_ever_spends_an_attempt():
    proposal, received = ask(completion("Certainly!"))
    assert (proposal.script, proposal.authorship.malformed_replies, len(received)) == ("", 3, 3)
    assert "not the JSON" in proposal.refusal


def test_thoughts_and_markdown_round_the_json_are_forgiven():
    proposal, _ = ask(completion(f"<think>Hm, {{}}.</think>\n```json\n{json.dumps(ANSWER)}\n```"))
    assert (proposal.script, proposal.authorship.malformed_replies) == ("true", 0)


@pytest.mark.parametrize(
    "overflow",
    [
        (400, '{"error": {"type": "exceed_context_size_error"}}'),
        (400, "This model's maximum context length is 4096 tokens."),
        (500, "Context size has been exceeded."),
        (413, ""),
    ],
)
def test_an_overflow_shortens_the_brief(overflow):
    proposal, received = ask(lambda body: overflow if len(str(body["messages"])) > 4000 else GOOD, **LONG)
    sizes = [len(prompt) for prompt in prompts(received)]
    assert (proposal.script, sizes) == ("true", sorted(set(sizes), reverse=True))
    assert sizes[0] > 8000
    assert "PermitRootLogin no" in prompts(received)[-1]


def test_a_context_that_nothing_fits_is_an_error_that_says_what_to_do():
    with pytest.raises(HarnessError, match="larger context"):
        ask((400, "context_length_exceeded"), **LONG)


def test_a_server_with_another_dialect_is_asked_in_that():
    _, received = ask((400, "Use max_completion_tokens."), (400, "response_format is not supported"), GOOD)
    body = received[-1][1]
    assert (body["max_completion_tokens"], body["response_format"]) == (2048, {"type": "json_object"})
    with pytest.raises(HarnessError, match="400"):
        ask((400, "Use max_completion_tokens, and no response_format."))


def gap_with_architect(*answers, more="", **arguments):
    with chat_server(*answers) as (url, received):
        configure(f"[architect]\nurl = '{url}/v1'\nmodel = 'large'\n{more}")
        return [evaluate(**tried(name, **arguments)) for name in REJECTED][-1], received


def test_a_model_is_the_architect_from_evaluate():
    in_gap, received = gap_with_architect((502, ""), completion("Hm."), PIVOT)
    assert in_gap.reengagement.reply == Reply(Decision.PIVOT, "Write the main file.")
    assert "scanner_gap_detected: true" in prompts(received)[0].splitlines()
    assert [(call.role, call.model) for call in calls()] == [("architect", "large")] * 3


def test_an_architect_that_makes_no_sense_gives_no_reply():
    in_gap, received = gap_with_architect(completion({"decision": "MAYBE"}))
    assert (in_gap.reengagement.reply, in_gap.exit_code, len(received)) == (None, 3, 3)


def test_a_dead_architect_changes_no_verdict():
    in_gap, _ = gap_with_architect((503, ""))
    assert (in_gap.exit_code, in_gap.recorded) == (3, True)
    assert "delivery_failed" in warnings_of(in_gap)


def test_the_architects_prompt_fits_its_budget():
    Path("long.sh").write_text("echo a >> /etc/a\n" * 500)
    _, received = gap_with_architect(PIVOT, more="brief_chars = 4000", fix="long.sh")
    assert 2000 < len(prompts(received)[0]) <= 4000


def test_a_retry_is_logged_without_the_servers_words(caplog):
    with caplog.at_level(logging.DEBUG, logger="harness"):
        ask((503, "cannot take hunter2222"), GOOD)
    assert "unavailable" in caplog.text
    assert "hunter2222" not in caplog.text
