"""The schemas and the examples in docs/."""

import json
import sys

import jsonschema
import pytest

from harness import evaluate, shell
from harness.core import brief as tools
from harness.core.attempt import Decision, Reply
from harness.core.text import to_json
from harness.workers.brief import Conversation, render_brief
from harness.workers.tools import Tools
from tests.command import configure
from tests.samples import NOISY, REJECTED, ROOT, RULE, fix, results, tried
from tests.workers.doubles import LocalHost, offer, situation


def published(name):
    return json.loads((ROOT / "docs" / "schemas" / f"{name}.json").read_text())


def example(name):
    return json.dumps([sys.executable, str(ROOT / "docs" / "examples" / f"{name}.py")])


WORKER = f"[[worker]]\nkind = 'command'\ncommand = {example('worker')}"


@pytest.mark.parametrize("name", ["brief", "answer", "verdict", "payload"])
def test_the_published_schema_is_current(cli, name):
    assert cli("schema", name).json == published(name), (
        f"run: harness schema {name} > docs/schemas/{name}.json"
    )
    jsonschema.Draft202012Validator.check_schema(published(name))


def test_real_verdicts_and_payloads_validate(cli):
    verdicts = [cli("evaluate", "--json", **tried(name, journal=NOISY)).json for name in REJECTED]
    payloads = [verdicts[-1]["reengagement"], cli("payload", "--json", rule=RULE).json]
    verdicts += [
        cli("evaluate", "--json", **tried("plain", health=health)).json for health in ("failed", "ok")
    ]
    for name, documents in (("verdict", verdicts), ("payload", payloads)):
        for document in documents:
            jsonschema.validate(document, published(name))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**verdicts[0], "verdict": "MAYBE"}, published("verdict"))


def test_a_real_brief_and_the_requests_in_it_validate():
    known = situation(earlier=(evaluate(**tried("drop-in", journal=NOISY)),))
    files = (tools.ReadFile(str(path)) for path in (fix("plain"), fix("plain").parent, fix("absent")))
    requests = (*files, tools.ReadJournal(), tools.CheckHealth(), tools.JudgeLine("a"))
    steps = tuple(Tools(LocalHost()).use(request, known) for request in requests)
    brief = json.loads(render_brief(Conversation(known, 1, steps), 24_000, to_json))
    jsonschema.validate(brief, published("brief"))
    assert len(brief["steps"]) == len(requests)
    for step in brief["steps"]:
        jsonschema.validate({"tool": step["tool"]}, published("answer"))


def test_the_example_worker_makes_only_the_edits_that_it_knows_to_be_safe():
    (mode,) = shell.changes_of(offer(WORKER, rule="crontab_private").proposal.script)
    assert (mode.action, mode.subject, mode.value) == ("mode", "/etc/crontab", "0640")
    on_top = shell.changes_of(offer(WORKER, rule=RULE).proposal.script)[-1]
    assert (on_top.subject, on_top.lines[0]) == ("/etc/ssh/sshd_config", "PermitRootLogin no")
    assert offer(WORKER, rule="shell_timeout") is None


def test_the_example_worker_does_not_repeat_itself():
    script = offer(WORKER).proposal.script
    failed = evaluate(rule=RULE, results=results("before"), fix=script.encode(), health="ok")
    assert offer(WORKER, earlier=(failed,)) is None


def test_the_example_architect_pivots_in_a_gap():
    configure(f"[architect]\ncommand = {example('architect')}")
    *_, in_gap = (evaluate(**tried(name)) for name in REJECTED)
    plan = "Do exactly this. In /etc/ssh/sshd_config: a line like `PermitRootLogin no`."
    assert in_gap.reengagement.reply == Reply(Decision.PIVOT, plan)
