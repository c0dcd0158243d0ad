"""A VM as a set of files, for the corners of a run that take a real one minutes to reach.

Everything above `Host` is real, the history included. tests/vm has the main paths on real machines.
"""

import copy
import re
import sys
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

from harness import config
from harness.config.site import NO_DECISIONS
from harness.core.delta import Changed, Delta
from harness.core.effective import Effective, InForce
from harness.core.evidence import Check
from harness.core.host_state import TRANSITIONS
from harness.core.login import Login
from harness.core.run import RunState, apply_event, move_of
from harness.errors import CheckpointFailed, ScanFailed
from harness.loop.checkpoints import ResumeChoice
from harness.loop.guard import Guard
from harness.loop.log import EventLog
from harness.loop.run import clean_up, harden
from harness.loop.state import Run, RunOptions
from harness.process import Completed
from harness.scap.results import read_results
from harness.store.database import Database
from harness.target.host import Baseline
from harness.target.target import Target
from harness.workers.ladder import Ladder
from tests.loop.arf import arf

LADDER = "[[worker]]\nkind = 'vendor'\n[[worker]]\nkind = 'scripts'\nfolder = 'fixes'"
LATE = 40
"""The seconds after which /late makes the host ill."""


class Killed(BaseException):
    """Stands for `kill -9`: under `killable`, no handler gets to act on it."""


@dataclass
class Disk:
    """All that a snapshot holds."""

    files: set = field(default_factory=set)
    token: str | None = None
    sick: bool = False
    crashed: bool = False
    booted_with: set = field(default_factory=set)
    failed_units: set = field(default_factory=set)
    applied: list = field(default_factory=list)
    seconds_with_late: float = 0


class Vm:
    """Host, scanner and checkpoints in one. Rule R passes once /R exists.

    A fix is given as the names that it makes, with `-` before those that it removes. With /ill the host is
    not healthy, with /late it is not after a while, and with /no-boot it does not come back from a reboot.
    After one, it cannot be scanned with /no-scan, a unit fails with /no-unit, and rule R fails with /undo-R
    or is unknown with /blur-R. With /refused… the host is not healthy, and quotes that name.
    A name with `dies` in it is a service that keeps dying.
    """

    fallback = None
    site = NO_DECISIONS
    answers = site.answers
    boots = True
    token_place = "its token"

    def __init__(self, *, vendor=False, **fixes):
        """With `vendor`, each rule's first fix is the content's own."""
        self.vendor_fixes = {}
        self.rules = list(fixes)
        self.rule_ids = dict.fromkeys(fixes, ())
        self.disk = Disk()
        self.snapshots = {}
        self.reboots = 0
        self.failing_reboots = set()
        self.clock = 0.0
        self.outage_until = 0.0
        self.applied = []
        self.scanned = []
        self._marked = None
        for rule, scripts in fixes.items():
            Path("fixes", rule).mkdir(parents=True, exist_ok=True)
            if vendor and scripts:
                self.vendor_fixes[rule] = _script(scripts[0])
            for number, names in enumerate(scripts[1:] if vendor else scripts):
                Path("fixes", rule, f"{number}.sh").write_text(_script(names))

    def pause(self, seconds):
        self.clock += seconds
        if "late" in self.disk.files:
            self.disk.seconds_with_late += seconds

    @property
    def is_broken(self):
        disk = self.disk
        return disk.sick or disk.crashed or "ill" in disk.files or disk.seconds_with_late >= LATE

    def apply(self, script, _timeout):
        assert script not in self.disk.applied, "a script ran twice with no revert between"
        self.disk.applied.append(script)
        self.applied.append(script)
        for program, path in re.findall(r"(\w+) (/\S+)", script):
            change = {"touch": self.disk.files.add, "rm": self.disk.files.discard}[program]
            change(path[1:])
        return Completed(0)

    def check_health(self, baseline):
        if "no-unit" in self.disk.booted_with:
            self.disk.failed_units.add("app.service")
        refused = "".join(name for name in self.disk.files if name.startswith("refused"))
        checks = [
            Check("login", ok=not (self.is_broken or refused), output=refused),
            Check("site", ok=self.clock >= self.outage_until),
        ]
        if baseline:
            checks.append(Check("failed_units", ok=self.disk.failed_units <= set(baseline.failed_units)))
        return checks

    def failed_units(self):
        return tuple(self.disk.failed_units)

    def baseline(self):
        return Baseline(tuple(self.disk.failed_units), {})

    def reboot(self):
        self.reboots += 1
        self.disk.booted_with = set(self.disk.files)
        self.disk.failed_units = set()
        self.disk.crashed = False
        self.disk.sick = "no-boot" in self.disk.files or self.reboots in self.failing_reboots
        return not self.disk.sick

    def scan(self, rules=None, progress=None):
        if "no-scan" in self.disk.booted_with:
            raise ScanFailed("no room")
        self.scanned.append(rules)
        return read_results(
            arf({rule: self._result(rule) for rule in rules or self.rules}, self.vendor_fixes)
        )

    def _result(self, rule):
        if rule not in self.disk.files or f"undo-{rule}" in self.disk.booted_with:
            return "fail"
        if f"blur-{rule}" in self.disk.booted_with:
            return "unknown"
        return "pass"

    def mark(self, reuse=False):
        self._marked = set(self.disk.files)

    def changed(self):
        if self._marked is None:
            return None
        return Delta(Changed(sorted(f"/{name}" for name in self._marked ^ self.disk.files)))

    def load_errors(self, paths):
        return {}

    def checked_units(self):
        return {"site": "web.service"}

    def ignored_files(self):
        return {}

    def survey(self, changed):
        return {}

    def survey_of(self, programs):
        return self.survey(None)

    def check_login_after_reload(self, paths):
        return []

    def unchanged(self):
        return nullcontext()

    def restart_checks(self, paths):
        return [Check("restarts", ok=False, detail=f"{path} keeps dying") for path in paths if "dies" in path]

    def effective(self, results, rules):
        return {rule.rule: Effective(InForce.UNKNOWN) for rule in rules}

    def login(self):
        return Login("ours")

    def now(self):
        return self.clock

    def facts(self):
        return None

    def write_token(self, token):
        self.disk.token = token

    def read_token(self):
        return self.disk.token

    def remove_token(self):
        self.disk.token = None

    def save(self, name):
        self.snapshots[name] = copy.deepcopy(self.disk)

    def restore(self, name):
        if name not in self.snapshots:
            raise CheckpointFailed(f"no snapshot {name}")
        self.disk = copy.deepcopy(self.snapshots[name])

    def delete(self, name):
        self.snapshots.pop(name, None)

    def names(self):
        return list(self.snapshots)

    def reconnect(self):
        return True

    def journal_since(self, _mark):
        return b""

    def _nothing(self, *_):
        return None

    disconnect = note_save = note_restore = journal_mark = diagnostics = _nothing


def _script(names):
    lines = [f"rm /{name[1:]}" if name[0] == "-" else f"touch /{name}" for name in names.split()]
    return "\n".join(lines)


def night(vm, listener=lambda _: None, more="", *, anew=False, history=Database, restore=False, **options):
    """Start or resume a run, and return its state. Waiting takes no time but the VM's."""
    Path("harness.toml").write_text(f"{more}\n{LADDER}")
    settings = config.load()
    with history(settings.db) as database, patch("harness.signals.pause", vm.pause):

        def listen(logged):
            listener(logged.event)

        log = EventLog.latest(database, "vm", listen)
        if log is None or anew:
            log = EventLog(database, "vm", listen)
        flags = RunOptions(resume=ResumeChoice.RESTORE if restore else None, **options)
        run = Run(settings, flags, Target(vm, vm), vm, Ladder(settings.worker, database, vm), log)
        with killable():
            if log.state.finished:
                clean_up(run)
            else:
                harden(run)
    assert_moves_are_in_the_table(log.id)
    return log.state


def assert_moves_are_in_the_table(log_id):
    state = RunState()
    with Database(config.load().db) as database, database.read() as history:
        for logged in history.runs.events(log_id):
            if move := move_of(logged.event):
                assert move in TRANSITIONS[state.host], (state.host, logged.event)
            state = apply_event(state, logged.event)


def killable():
    """Patch the guard so that it does nothing on its way out of a `Killed`."""
    stopping = Guard.stopping

    def unless_killed(guard):
        error = sys.exc_info()[1]
        if isinstance(error, Killed):
            raise error
        return stopping(guard)

    return patch.object(Guard, "stopping", unless_killed)


def stored_attempts():
    with Database(config.load().db) as database, database.read() as history:
        return history.attempts()
