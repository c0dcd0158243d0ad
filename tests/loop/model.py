"""A VM as a set of applied scripts, for the corners of a run that take a real one minutes to reach.

Everything above `Host` is real, the history included. tests/vm has the main paths on real machines.
"""

import copy
from dataclasses import dataclass, field
from pathlib import Path

from harness import config
from harness.core.evidence import Check
from harness.errors import ScanFailed
from harness.loop.log import EventLog
from harness.loop.run import Run
from harness.process import Completed
from harness.scap.results import read_results
from harness.store.database import Database
from harness.target.host import Baseline
from harness.target.target import Target
from harness.workers.ladder import Ladder


@dataclass
class Disk:
    files: set = field(default_factory=set)
    token: str | None = None
    sick: bool = False
    booted_with: set = field(default_factory=set)


class Vm:
    """Host, scanner and checkpoints in one. A fix is `touch /NAME...`; rule R passes once /R exists.

    With /ill the host is not healthy, with /no-boot it does not come back from a reboot, with /no-scan it
    cannot be scanned after one, and with /undo-R rule R fails after one.
    """

    fallback = None

    def __init__(self, **fixes):
        self.rules, self.disk, self.snapshots, self.reboots = list(fixes), Disk(), {}, 0
        self.rule_ids = dict.fromkeys(fixes, ())
        self.failing_reboots = set()
        for rule, scripts in fixes.items():
            Path("fixes", rule).mkdir(parents=True)
            for number, names in enumerate(scripts):
                Path("fixes", rule, f"{number}.sh").write_text("touch /" + " /".join(names.split()))

    def apply(self, script, _timeout):
        self.disk.files |= {word[1:] for word in script.split()[1:]}
        return Completed(0)

    def check_health(self, _baseline):
        return [Check("login", ok=not (self.disk.sick or "ill" in self.disk.files))]

    def reboot(self):
        self.reboots += 1
        self.disk.booted_with = set(self.disk.files)
        self.disk.sick = "no-boot" in self.disk.files or self.reboots in self.failing_reboots
        return not self.disk.sick

    def scan(self, rules=None):
        if "no-scan" in self.disk.booted_with:
            raise ScanFailed("no room")
        passing = {rule for rule in self.disk.files if f"undo-{rule}" not in self.disk.booted_with}
        results = "".join(
            f'<rule-result idref="{rule}"><result>{"pass" if rule in passing else "fail"}</result>'
            "</rule-result>"
            for rule in rules or self.rules
        )
        xml = f'<TestResult xmlns="http://checklists.nist.gov/xccdf/1.2">{results}</TestResult>'
        return read_results(xml.encode())

    def write_token(self, token):
        self.disk.token = token

    def read_token(self):
        return self.disk.token

    def remove_token(self):
        self.disk.token = None

    def save(self, name):
        self.snapshots[name] = copy.deepcopy(self.disk)

    def restore(self, name):
        self.disk = copy.deepcopy(self.snapshots[name])

    def delete(self, name):
        self.snapshots.pop(name, None)

    def baseline(self):
        return Baseline((), {})

    def reconnect(self):
        return True

    def journal_since(self, _mark):
        return b""

    def _nothing(self):
        return None

    disconnect = journal_mark = mark_files = changed_files = diagnostics = _nothing


def night(vm, listener=lambda _: None, more=""):
    """Start or resume a run, and return its state."""
    Path("harness.toml").write_text(f"{more}\n[[worker]]\nkind = 'scripts'\nfolder = 'fixes'")
    settings = config.load()
    with Database(settings.db) as database:

        def listen(logged):
            listener(logged.event)

        log = EventLog.latest(database, "vm", listen) or EventLog(database, "vm", listen)
        run = Run(settings, Target(vm, vm), vm, Ladder(settings.worker, database, vm), log)
        if log.state.finished:
            run.tidy_up()
        else:
            run.go([], None)
        return log.state
