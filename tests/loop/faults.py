"""What can go wrong around a model VM, at any call of the host, the hypervisor or the history."""

from contextlib import contextmanager
from enum import Enum, auto

from harness.core.evidence import Check
from harness.errors import CheckpointFailed, HistoryUnavailable, ScanDisconnected, ScanFailed, TargetFailed
from harness.process import Completed
from harness.store.database import Database


class Fault(Enum):
    DROPPED = auto()
    """The call fails, and does nothing."""
    UNANSWERED = auto()
    """It does its work, and then seems to fail."""
    OUTAGE = auto()
    """The application is down for a minute, whatever is restored."""
    CRASH = auto()
    """A service stops, until a restore or a reboot."""
    BLACKOUT = auto()
    """For a minute, every call of the host and the hypervisor is dropped."""
    TIMER = auto()
    """From now on a unit fails by itself, whatever is restored, until a reboot."""


_HOW_EACH_CALL_FAILS = {
    "apply": Completed(None, cut_off=True, fault="lost the connection"),
    "check_health": [Check("login", ok=False, detail="could not log in")],
    "reboot": False,
    "reconnect": False,
    "scan": ScanDisconnected("lost the connection"),
    **dict.fromkeys(("changed", "journal_since", "journal_mark", "mark", "diagnostics")),
    **dict.fromkeys(("baseline", "failed_units", "login", "now"), TargetFailed("lost the connection")),
    **dict.fromkeys(("write_token", "read_token", "remove_token"), TargetFailed("lost the connection")),
    **dict.fromkeys(("save", "restore", "delete", "names"), CheckpointFailed("the hypervisor is busy")),
}


class Faulty:
    """A VM and a history whose calls are numbered together. `faults` says what goes wrong at which."""

    def __init__(self, vm, faults=()):
        self.vm = vm
        self.faults = dict(faults)
        self.calls = []
        self.has_unseen_crash = False
        self._blackout_until = 0.0
        self._timer_fails = False

    def __getattr__(self, name):
        member = getattr(self.vm, name)
        if name not in _HOW_EACH_CALL_FAILS:
            return member

        def call(*arguments, **options):
            fault = self._next_fault(name)
            if fault is not Fault.DROPPED:
                answer = member(*arguments, **options)
                self._timer_fails &= name != "reboot"
                if fault is not Fault.UNANSWERED:
                    return answer
            return self._fail(name, fault)

        return call

    def history(self, location):
        database = Database(location)
        database.read = self._faulty_transaction(database.read)
        database.write = self._faulty_transaction(database.write)
        return database

    def _faulty_transaction(self, transaction):
        @contextmanager
        def faulty():
            fault = self._next_fault(transaction.__name__)
            if fault is not Fault.DROPPED:
                with transaction() as history:
                    yield history
            if fault in (Fault.DROPPED, Fault.UNANSWERED):
                raise HistoryUnavailable("the server closed the connection")

        return faulty

    def _next_fault(self, name):
        vm = self.vm
        fault = self.faults.get(len(self.calls))
        self.calls.append(name)
        vm.pause(0.1)
        # No run starts on a host that is sick or out of reach.
        is_under_way = bool(vm.snapshots) and vm.disk.token is not None
        if fault is Fault.OUTAGE and is_under_way:
            vm.outage_until = vm.clock + 60
        if fault is Fault.CRASH and is_under_way:
            vm.disk.crashed = True
            self.has_unseen_crash = True
        if fault is Fault.BLACKOUT and is_under_way:
            self._blackout_until = vm.clock + 60
        if vm.clock < self._blackout_until and name in _HOW_EACH_CALL_FAILS:
            return Fault.DROPPED
        self.has_unseen_crash &= name != "check_health"
        self._timer_fails |= fault is Fault.TIMER
        if self._timer_fails:
            vm.disk.failed_units.add("backup.service")
        return fault

    def _fail(self, name, fault):
        failure = _HOW_EACH_CALL_FAILS[name]
        if name == "mark":
            self.vm._marked = None
        if name == "scan" and fault is Fault.UNANSWERED:
            failure = ScanFailed("oscap was ended by signal 9")
        if isinstance(failure, Exception):
            raise failure
        return failure
