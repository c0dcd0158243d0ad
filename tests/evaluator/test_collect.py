"""The one collector, with the two ways to know where a fix began."""

import json
import time

import pytest

from harness.core.policy import Policy
from harness.evaluator.collect import MarkedStart, TimedStart, collect
from harness.evaluator.watch import Watch
from harness.readers.journal import read_entries
from harness.target.target import Target
from tests.loop.model import Vm

GUEST_NOW = 1_000_000
UNWATCHED = Watch(lambda: None, {})


class VmWithJournal(Vm):
    """Its clock is far from ours, and each scan logs an error."""

    def __init__(self):
        super().__init__(a=[], b=[])
        self.journal = []

    def log(self, message, seconds_ago=0):
        stamp = str((GUEST_NOW - seconds_ago) * 1_000_000)
        self.journal.append(json.dumps({"MESSAGE": message, "PRIORITY": "3", "__REALTIME_TIMESTAMP": stamp}))

    def now(self):
        return GUEST_NOW

    def journal_since(self, mark):
        return "\n".join(self.journal[int(mark or 0) :]).encode()

    def scan(self, rules=None, progress=None):
        self.log("from the scan")
        return super().scan(rules)


@pytest.mark.parametrize("marked", [True, False])
def test_the_journal_runs_from_the_start_of_the_fix_to_the_end_of_the_scan(marked):
    vm = VmWithJournal()
    vm.log("long ago", seconds_ago=5000)
    vm.log("always", seconds_ago=4000)
    mark = MarkedStart("2", read_entries(vm.journal_since(None)))
    vm.log("from the fix", seconds_ago=500)
    vm.log("always", seconds_ago=400)
    start = mark if marked else TimedStart(time.monotonic() - 600)
    journal = collect(Target(vm, vm), "a", start, lambda _: None, Policy(), UNWATCHED).journal
    assert [entry.message for entry in journal.noise] == ["from the fix", "from the scan"]
    assert [entry.message for entry in journal.old_noise] == ["always"]


def test_a_host_with_no_login_is_asked_for_neither_scan_nor_journal():
    vm = VmWithJournal()
    vm.disk.sick = True
    evidence = collect(Target(vm, vm), "a", MarkedStart("0", []), pytest.fail, Policy(), UNWATCHED)
    assert (evidence.health_failed, evidence.results, evidence.journal.status) == (True, None, "unchecked")


def test_a_failed_scan_is_noted_and_the_journal_still_read():
    vm = VmWithJournal()
    vm.disk.booted_with = {"no-scan"}
    evidence = collect(Target(vm, vm), "a", MarkedStart("0", []), lambda _: None, Policy(), UNWATCHED)
    assert (evidence.scan_error.code, evidence.journal.noise_count) == ("scan_failed", 1)
