"""A situation from real scanner output, a scripted chat server, and a host that is this machine."""

import json
from contextlib import contextmanager
from functools import partial

from harness import config, explain, process
from harness.core.brief import FixRequest
from harness.core.evidence import Check
from harness.evaluator.evaluate import scan_of
from harness.explain.line_judge import judge_line
from harness.scap.results import read_results
from harness.store.database import Database
from harness.target import files
from harness.workers.ladder import Ladder
from tests.command import configure
from tests.samples import NOISY, RULE, results
from tests.servers import serving


def situation(rule=RULE, scan="before", **more):
    scanned = read_results(results(scan))
    found = scanned.find(rule)
    known = {
        "target": "web01",
        "rule": found.rule,
        "title": found.title,
        "scan": scan_of(scanned, found),
        "explanation": explain.explain(scanned, found),
        "judge_line": partial(judge_line, scanned, found),
        "run": "tonight",
        "step": 1,
        "budget": 10,
        "seconds_left": 60,
    }
    return FixRequest(**{**known, **more})


class LocalHost:
    """What the read-only tools need of a host. It has no way to apply a fix."""

    def read_file(self, path):
        return files.read(self, path)

    def shell(self, script, *arguments, **limits):
        return process.run(["sh", "-c", script, "harness", *arguments], **limits)

    def journal_since(self, _):
        return NOISY.read_bytes()

    def check_health(self, _):
        return [Check("login", ok=True), Check("database", ok=False, detail="password=hunter2222 refused")]


def database():
    return Database(config.load().db, 5)


@contextmanager
def ladder(toml):
    configure(toml)
    with database() as opened:
        yield Ladder(config.load().worker, opened, LocalHost())


def offer(toml, **more):
    with ladder(toml) as workers:
        return workers.offer(situation(**more))


def calls():
    with database() as opened, opened.read() as history:
        return history.calls.all()


def completion(content, finish_reason="stop"):
    text = content if isinstance(content, str | None) else json.dumps(content)
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return 200, json.dumps({"choices": [choice], "usage": {"prompt_tokens": 321, "completion_tokens": 45}})


def chat_server(*answers):
    """Gives these answers in turn, and the last for ever. One may be a function of the request."""
    waiting = list(answers)

    def answer(body):
        given = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        return given(body) if callable(given) else given

    return serving(answer)


def prompts(received):
    return [body["messages"][0]["content"] for _, body in received]
