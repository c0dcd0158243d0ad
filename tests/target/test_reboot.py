"""Reboots, on a back end that is only a constructor and `run`."""

import pytest

from harness import signals
from harness.process import Completed
from harness.target.connections import Connection

CUT_OFF = Completed(None, cut_off=True)


class Machine(Connection):
    """Loses its first `lost` requests to reboot, and after the next gives each of `states` in turn."""

    name = "machine"
    boot_timeout = 10

    def __init__(self, lost=0, states=("", "starting", "running")):
        self.lost, self.states, self.requests = lost, iter(states), 0

    def run(self, argv, **_):
        if "boot_id" in argv[-1]:
            return Completed(0, b"new" if self.requests > self.lost else b"old")
        if "reboot" in argv[-1]:
            self.requests += 1
            return CUT_OFF
        return Completed(0, next(self.states, "starting").encode())


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(signals, "pause", lambda _: None)


@pytest.mark.parametrize("lost", [0, 2])
def test_a_reboot_is_requested_until_it_happens_and_no_more(lost):
    machine = Machine(lost)
    assert machine.reboot()
    assert machine.requests == lost + 1


def test_a_machine_that_never_reboots_or_never_finishes_starting_times_out():
    assert not Machine(lost=1000).reboot()
    assert not Machine(states=()).reboot()
    assert not Machine(states=()).reconnect()
