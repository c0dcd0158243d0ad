"""Histories made by workers with one behaviour each. Every fix runs on a scratch folder that oscap scans."""

import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from fixtures.openscap.remake import confined, fresh_root
from harness import explain
from harness.core import events
from harness.core.attempt import Authorship, Fix
from harness.core.events import Outcome
from harness.core.evidence import Check
from harness.core.policy import Policy
from harness.evaluator.evaluate import judge_attempt
from harness.evaluator.evidence import Evidence
from harness.evaluator.given import read_journal
from harness.evaluator.record import record
from harness.loop.log import EventLog
from harness.scap.results import read_results
from harness.store.database import Database
from tests.installed import installed
from tests.samples import NOISY, OPENSCAP, RULE

DB = ".harness/history.db"
RULES = (RULE, "ssh_password_tries", "crontab_private")
TOOLS = ("read_file", "read_journal", "check_health", "judge_line")


@dataclass
class Worker:
    """`write` gets the scanner's finding and the number of its own attempt.

    `authorship` has further fields for each attempt's `Authorship`, such as `tools`.
    """

    write: Callable
    attempts: int | None = None
    seconds: float = 10
    kind: str = "chat"
    upsets_host: bool = False
    authorship: dict = field(default_factory=dict)


def heeds(finding, _):
    if finding.attribute == "mode":
        return f"chmod {finding.value} {finding.path}"
    return f"sed -i '1i {finding.example}' {finding.path}"


def writes_drop_ins(_, number):
    return f"echo 'PermitRootLogin no' > /etc/ssh/sshd_config.d/{number}.conf"


def repeats(*_):
    return writes_drop_ins(None, 1)


def misspells(finding, number):
    return f"echo 'PermitRootLogin{'=' * number}no' >> {finding.path}"


def overwrites(_, number):
    return f"echo 'Attempt {number}' > /etc/ssh/sshd_config"


def chases_noise(_, number):
    """The journal has long complained that the backup cannot open a file."""
    return f"mkdir -p /etc/backup && touch /etc/backup/{number}.conf"


def heeds_at(attempt, before=writes_drop_ins):
    return lambda finding, number: (heeds if number == attempt else before)(finding, number)


@cache
def tried_out(script):
    """The scan after a script, the script's exit code, and whether sshd still has its config."""
    oscap = installed("oscap", "install openscap-scanner")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(shutil.copytree(OPENSCAP / "content", folder, dirs_exist_ok=True))
        root = fresh_root(scratch)
        code = subprocess.run(
            ["sh", "-ec", confined(script, root)], cwd=scratch, capture_output=True
        ).returncode
        command = [oscap, "xccdf", "eval", "--profile", "server", "--results-arf", "arf.xml", "benchmark.xml"]
        subprocess.run(
            command, cwd=scratch, env=os.environ | {"OSCAP_PROBE_ROOT": str(root)}, capture_output=True
        )
        healthy = "LogLevel" in (root / "etc/ssh/sshd_config").read_text()
        return read_results(scratch / "arf.xml"), code, healthy


def night(ladder, rules=RULES, target="web01", budget=10, *, as_run=True):
    """Give each rule to the workers in turn. Without `as_run`, record only what `evaluate` can."""
    with Database(DB) as database:
        log = EventLog(database, target, listener=lambda _: None)
        if as_run:
            log.add(events.Started(None, None, None, (), {}))
        for name in rules:
            rule = tried_out("")[0].find(name).rule
            outcome = _work_on(log, rule, ladder, budget, as_run)
            if as_run:
                log.add(events.RuleEnded(rule, outcome))


def _turns(ladder, budget):
    """Each attempt that the workers could make, as a worker's name and the number of its own attempt."""
    turns = []
    for name, worker in ladder.items():
        for number in range(1, (worker.attempts or budget) + 1):
            turns.append((name, number))
    return turns


def _work_on(log, rule, ladder, budget, as_run):
    before = tried_out("")[0]
    finding = explain.explain(before, before.find(rule)).findings[0]
    turns = _turns(ladder, budget)
    for step, (name, number) in enumerate(turns[:budget], start=1):
        worker = ladder[name]
        script = worker.write(finding, number)
        results, code, healthy = tried_out(script)
        authorship = Authorship(
            kind=worker.kind, step=step, budget=budget, worker_budget=worker.attempts, **worker.authorship
        )
        evidence = Evidence(
            checks=[Check("sshd", healthy and not worker.upsets_host)],
            results=results,
            rule_result=results.find(rule),
            journal=read_journal(NOISY, NOISY, Policy())[0],
        )
        attempt = judge_attempt(
            evidence,
            Policy(),
            target=log.target,
            rule=rule,
            fix=Fix(script, exit_code=code),
            worker=name,
            duration=worker.seconds,
            run=log.id if as_run else None,
            authorship=authorship if as_run else None,
        )
        stored = log.add_attempt(attempt, str(uuid.uuid4())) if as_run else record(log.database, attempt)
        if stored.accepted:
            return Outcome.FIXED
    return Outcome.EXHAUSTED if len(turns) >= budget else Outcome.UNFIXED
