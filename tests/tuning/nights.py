"""Histories made by workers with one behaviour each, in real runs on a root folder."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from unittest.mock import patch

from msgspec.structs import replace

from fixtures.openscap.remake import HOST
from harness import config
from harness.core.attempt import Authorship
from harness.core.brief import Proposal
from harness.evaluator.record import record
from harness.loop.run import RunOptions, run_target
from harness.store.database import Database
from harness.target.folder_host import FolderHost
from tests import roots
from tests.samples import NOISY, OPENSCAP, RULE

DB = ".harness/history.db"
RULES = (RULE, "ssh_password_tries", "crontab_private")
TOOLS = ("read_file", "read_journal", "check_health", "judge_line")

# The architect never gives up, so that only the budget ends a rule.
CONFIG = """
run = {{rule_attempts = {budget}, rule_seconds = 100000}}
architect = {{command = ["echo", "VERDICT: CONTINUE"], max_pivots = 100}}
scan = {{content = "content.xml", profile = "server"}}
[target]
name = "{target}"
root = "image"
[[health.check]]
name = "sshd"
command = "grep -q LogLevel /etc/ssh/sshd_config"
[[health.check]]
name = "app"
on = "local"
command = "cd {folder}; ! test -e upset || ! grep -q PermitRootLogin image/etc/ssh/sshd_config"
"""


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

    @property
    def its_authorship(self):
        return Authorship(kind=self.kind, **self.authorship)

    @property
    def behaviour(self):
        """Equal for two workers that would do the same."""
        return self.write, self.attempts, self.seconds, self.upsets_host, self.its_authorship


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


@cache  # The same function each time, so that `night` knows the worker again.
def heeds_at(attempt, before=writes_drop_ins):
    return lambda finding, number: (heeds if number == attempt else before)(finding, number)


class Clock:
    """Only workers take time."""

    now = 0.0

    def monotonic(self):
        return self.now


@dataclass
class OnLadder:
    worker: Worker
    clock: Clock
    upset: Path
    adapts = False

    def propose(self, situation):
        worker = self.worker
        self.clock.now += worker.seconds
        self.upset.unlink(missing_ok=True)
        if worker.upsets_host:
            self.upset.touch()
        script = worker.write(situation.explanation.findings[0], situation.own_step)
        # A run refuses the very same script, so each gets a line that changes nothing.
        script += f"\n: {situation.run} {situation.step}"
        return Proposal(script, worker.its_authorship)


@contextmanager
def example_host(folder):
    """The host and the content of the fixtures."""
    shutil.copytree(OPENSCAP / "content", folder, dirs_exist_ok=True)
    subprocess.run(["oscap", "ds", "sds-compose", "benchmark.xml", "content.xml"], cwd=folder, check=True)
    with roots.overlay("bookworm", folder / "image") as root:
        for name, text in HOST.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
            (root / name).chmod(0o644)
        yield


def night(ladder, rules=RULES, target="web01", budget=10, *, as_run=True):
    """Run the workers on a fresh host. Without `as_run`, record only what `evaluate` can."""
    if as_run:
        _run_once(Path(DB), ladder, rules, target, budget)
        return
    with tempfile.TemporaryDirectory() as folder:
        history_of_run = Path(folder, "history.db")
        _run_once(history_of_run, ladder, rules, target, budget)
        _record_bare(str(history_of_run))


_HISTORIES = {}
"""The history that each run has left, by all that went into it."""


def _run_once(db, ladder, rules, target, budget):
    """A run takes a second an attempt, and many tests ask their questions of the same one."""
    before = db.read_bytes() if db.exists() else None
    workers = tuple((name, worker.behaviour) for name, worker in ladder.items())
    key = (before, workers, tuple(rules), target, budget)
    if key in _HISTORIES:
        db.parent.mkdir(exist_ok=True)
        db.write_bytes(_HISTORIES[key])
        return
    _run(db, ladder, rules, target, budget)
    assert not Path(f"{db}-wal").exists(), "the history is still open, and its file is not all of it"
    _HISTORIES[key] = db.read_bytes()


def _run(db, ladder, rules, target, budget):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(example_host(folder))
        text = CONFIG.format(budget=budget, target=target, folder=folder)
        for name, worker in ladder.items():
            text += f"[[worker]]\nkind = 'vendor'\nname = '{name}'\nattempts = {worker.attempts or budget}\n"
        (folder / "harness.toml").write_text(text)
        settings = config.load(folder / "harness.toml", db)

        clock = Clock()
        stand_ins = {
            "harness.workers.ladder._make_worker": lambda section, *_: OnLadder(
                ladder[section.label], clock, folder / "upset"
            ),
            "harness.loop.rule.time": clock,
            "harness.loop.attempt.time": clock,
            "harness.signals.pause": lambda _: None,
        }
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(name, stand_in))
        # The folder poses as a machine, whose journal is as noisy after each fix as before.
        journal = NOISY.read_bytes()
        stack.enter_context(
            patch.multiple(FolderHost, boots=True, reboot=lambda _: True, journal_since=lambda *_: journal)
        )
        run_target(settings, settings.target, RunOptions(rules), listener=lambda _: None)


def _record_bare(history_of_run):
    with Database(history_of_run) as of_run, of_run.read() as history, Database(DB) as database:
        for attempt in history.attempts():
            record(database, replace(attempt, run=None, authorship=None, attempt=None))
