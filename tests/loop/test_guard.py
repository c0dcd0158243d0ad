"""The guard on its own, and the table of host states that it obeys."""

from contextlib import nullcontext

import pytest

from harness import config
from harness.core.events import Diverging
from harness.core.host_state import TRANSITIONS, HostState, Move, next_state
from harness.errors import RevertFailed, TargetFailed
from harness.loop.guard import Guard
from harness.loop.log import EventLog
from harness.retry import RETRY_ONCE
from harness.store.database import Database
from tests.loop.model import Vm

INTENT = Diverging("a test")


@pytest.fixture
def vm(monkeypatch):
    vm = Vm()
    monkeypatch.setattr("harness.signals.pause", vm.pause)
    return vm


@pytest.fixture
def guard(vm):
    with Database(config.load().db) as database:
        yield Guard(vm, vm, EventLog(database, "vm", lambda _: None), RETRY_ONCE, RETRY_ONCE)


@pytest.mark.parametrize("error", [None, TargetFailed("cut off"), KeyboardInterrupt(), ZeroDivisionError()])
def test_a_change_that_is_not_kept_is_reverted_however_the_block_ends(vm, guard, error):
    with pytest.raises(type(error)) if error else nullcontext(), guard.changing(INTENT):
        guard.apply("touch /a", 1)
        if error:
            raise error
    assert (vm.disk.files, guard.state) == (set(), HostState.CLEAN)


def test_a_change_that_is_saved_stays(vm, guard):
    with guard.changing(INTENT):
        guard.apply("touch /a", 1)
        guard.save()
    assert (vm.disk.files, guard.state) == ({"a"}, HostState.CLEAN)


def test_a_restore_that_does_nothing_is_found_out(vm, guard, monkeypatch):
    monkeypatch.setattr(vm, "restore", lambda _: None)
    with pytest.raises(RevertFailed, match="the disk did not go back"), guard.changing(INTENT):
        guard.apply("touch /a", 1)
    assert guard.state is HostState.CHANGED


def test_no_script_runs_and_no_fix_is_accepted_outside_a_change(vm, guard):
    guard.save()
    with pytest.raises(AssertionError, match="CLEAN"):
        guard.apply("touch /a", 1)
    with pytest.raises(AssertionError, match="ACCEPT"):
        guard.require(Move.ACCEPT)
    assert vm.applied == []


def test_a_run_can_be_given_up_in_every_state():
    assert [state for state in HostState if Move.RELEASE not in TRANSITIONS[state]] == []


def test_a_host_is_behind_while_its_checkpoint_lacks_accepted_fixes():
    assert next_state(HostState.ACCEPTED, Move.REVERT, has_unsaved_fixes=True) is HostState.BEHIND
    assert next_state(HostState.BEHIND, Move.WITHDRAW, has_unsaved_fixes=False) is HostState.CLEAN
