"""`make check-model`: the chat protocol against a real server. The file's name keeps it out of `make test`.

The model is far too weak to fix a rule. That makes it a good source of nonsense.
"""

import pytest

from harness import evaluate
from harness.core.attempt import Decision
from harness.errors import HarnessError
from tests import nights
from tests.command import configure
from tests.samples import REJECTED, tried
from tests.workers.doubles import calls, offer


def server(url):
    return f"url = '{url}'\nmodel = 'smollm2'\ntoken_env = 'MODEL_KEY'\nmax_tokens = 200\ntimeout = 300\n"


def worker(url):
    return f"[[worker]]\nkind = 'chat'\n{server(url)}tool_calls = 1\n"


def show_calls():
    for call in calls():
        print(call.role, call.prompt_tokens, call.completion_tokens, f"{call.seconds} s", call.fault or "")


def test_the_architect_decides_from_evaluate(llama):
    with llama(4096) as url:
        configure(f"[architect]\n{server(url)}")
        *_, in_gap = (evaluate(**tried(name)) for name in REJECTED)
    show_calls()
    assert in_gap.reengagement.reply.decision in Decision
    assert calls()[-1].prompt_tokens > 100


def test_a_brief_that_overflows_the_context_is_cut_until_it_fits(llama):
    with llama(1280) as url:
        offer(worker(url), description="Root must not log in. " * 400, seconds_left=600)
    show_calls()
    assert calls()[0].fault.startswith("context overflow")
    assert calls()[-1].prompt_tokens < 1280


def test_a_wrong_key_is_an_error_that_names_the_status(llama, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "another-key")
    with llama(1280) as url, pytest.raises(HarnessError, match="answered 401"):
        offer(worker(url))


@pytest.mark.vm
def test_nonsense_leaves_the_host_healthy(llama, lab, host):
    nights.content(nights.switch("guard", fix=None))
    with llama(4096) as url:
        more = f"run.rule_attempts = 2\n[architect]\n{server(url)}{worker(url)}"
        nights.configure(nights.target(lab), more, workers=())
        events = nights.run()
    show_calls()
    attempts = nights.attempts()
    for attempt in attempts:
        print(attempt["mode"], attempt["authorship"]["tools"], repr(attempt["fix"]["script"][:100]))
    print(nights.outcomes(events))
    assert "paused" not in nights.outcomes(events).values()
    assert any(attempt["mode"] != "refused" for attempt in attempts), "no script reached the host"
    assert not any((call.fault or "").startswith("it is not the JSON") for call in calls())
    assert all(check.ok for check in host.check_health(None))
    assert host.connection.run(["systemctl", "is-active", "nginx"], timeout=30).ok
