import os
import shutil
import signal
from itertools import count

import pytest

from harness.core import events
from harness.errors import HarnessError
from tests.loop.model import Killed, Vm, night


def stop_at(kind, error=KeyboardInterrupt, **members):
    """A listener that raises, once, at the first event of a kind."""
    raised = []

    def listen(event):
        if event.kind == kind and not raised and all(getattr(event, key) == members[key] for key in members):
            raised.append(event)
            raise error

    return listen


def failure(vm, *arguments):
    with pytest.raises(HarnessError) as caught:
        night(vm, *arguments)
    return caught.value


@pytest.mark.parametrize("harm", ["no-boot", "no-scan", "undo-a"])
@pytest.mark.parametrize("culprit", "bcde")
def test_the_fix_that_a_reboot_shows_up_is_the_one_withdrawn(harm, culprit):
    vm = Vm(**{rule: [f"{rule} {harm}" if rule == culprit else rule] for rule in "abcde"})
    state = night(vm)
    assert [rule for rule, outcome in state.outcomes.items() if outcome != "fixed"] == [culprit]
    assert (vm.disk.files, vm.snapshots, vm.disk.token) == (set("abcde") - {culprit}, {}, None)


def test_two_culprits_are_both_withdrawn():
    vm = Vm(a=["a no-boot"], b=["b"], c=["c no-scan"], d=["d"])
    night(vm)
    assert vm.disk.files == {"b", "d"}


@pytest.mark.parametrize("failing", [{1}, {1, 2}, {1, 3}, *({1, 2, third} for third in range(3, 8))], ids=str)
def test_up_to_three_reboots_that_fail_by_chance_cost_no_fix(failing):
    vm = Vm(a=["a"], b=["b"], c=["c"])
    vm.failing_reboots = failing
    assert set(night(vm).outcomes.values()) == {"fixed"}
    assert vm.disk.files == set("abc")


def test_a_rule_that_is_unknown_after_the_closing_reboot_is_not_fixed():
    assert night(Vm(a=["a blur-a"], b=["b"])).outcomes == {"a": "unfixed", "b": "fixed"}


def test_only_the_rules_that_read_a_changed_file_are_scanned_with_a_fix():
    vm = Vm(a=["a"], b=["b"], c=["c -a", "c"])
    assert set(night(vm).outcomes.values()) == {"fixed"}
    assert [rules for rules in vm.scanned if rules and len(rules) > 1] == [["c", "a"]]


def test_a_host_that_never_survives_a_reboot_is_left_running_with_its_fixes():
    vm = Vm(a=["a"], b=["b"])
    vm.failing_reboots = range(100)
    assert "even without this run's fixes" in failure(vm).message
    assert (vm.disk.files, vm.disk.sick, vm.snapshots) == ({"a", "b"}, False, {})


def test_a_kill_after_any_event_ends_the_same_way():
    for moment in count():
        shutil.rmtree("fixes", ignore_errors=True)
        shutil.rmtree(".harness", ignore_errors=True)
        vm, seen = Vm(a=["a ill", "a"], b=["b no-boot"], c=["x", "y", "z", "c"], d=["d"]), count()

        def listen(event, moment=moment, seen=seen):
            if not isinstance(event, events.Working) and next(seen) == moment:
                raise Killed

        try:
            night(vm, listen)
        except Killed:
            state = night(vm)
        else:
            break
        assert state.outcomes == {"a": "fixed", "b": "withdrawn", "c": "escalated", "d": "fixed"}, moment
        assert (vm.disk.files, vm.disk.sick, vm.snapshots, vm.disk.token) == ({"a", "d"}, False, {}, None), (
            moment
        )
    assert moment > 50


def test_a_host_that_a_power_cut_left_broken_is_restored_and_the_fix_to_blame_found():
    vm = Vm(a=["a no-boot"], b=["b"])
    with pytest.raises(Killed):
        night(vm, stop_at("rule_ended", Killed))
    vm.reboot()
    assert night(vm).outcomes == {"a": "withdrawn", "b": "fixed"}


def test_a_second_signal_does_not_cut_the_revert_short():
    vm, first = Vm(a=["a"]), stop_at("working", phase="scan", detail="the rule")
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)

    def listen(event):
        if vm.disk.files:
            first(event)
            if getattr(event, "phase", None) == "revert":
                os.kill(os.getpid(), signal.SIGTERM)

    try:
        with pytest.raises(KeyboardInterrupt):
            night(vm, listen)
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert vm.disk.files == set()


def test_a_resume_leaves_a_host_that_another_run_has_claimed_alone():
    vm = Vm(a=["a"])
    with pytest.raises(Killed):
        night(vm, stop_at("attempt_begun", Killed))
    vm.disk.token, vm.disk.files = "harness-other-changed", {"theirs"}
    assert failure(vm).code == "target_busy"
    assert (vm.disk.token, vm.disk.files) == ("harness-other-changed", {"theirs"})


def test_paused_rules_get_a_second_turn_before_those_that_come_last(tmp_path):
    vm, order = Vm(z=["z"], a=["a"], b=["b"]), []
    for rule in "ab":
        (tmp_path / "fixes" / rule / "0.sh").write_bytes(b"no\0script")
    night(vm, lambda event: event.kind == "rule_begun" and order.append(event.rule), "run.last = ['z']")
    assert order == ["a", "b", "a", "b", "z"]


@pytest.mark.parametrize(
    ("bound", "outcomes"),
    [
        ("rule_attempts = 1", {"a": "exhausted", "b": "fixed"}),
        ("rule_seconds = 1e-9", {"a": "exhausted", "b": "exhausted"}),
        ("attempts = 2", {"a": "fixed", "b": "not_reached"}),
    ],
)
def test_bounds(bound, outcomes):
    assert night(Vm(a=["x", "a"], b=["b"]), more=f"run.{bound}").outcomes == outcomes
