"""No snapshot of an earlier process is restored over a host that people may have used since."""

import pytest

from harness.errors import CheckpointFailed, TargetFailed
from tests.loop.commands import Commands
from tests.loop.model import Killed, Vm
from tests.nights import let_pass, outcomes

IN_AN_ATTEMPT = (Killed, "attempt_begun", {"rule": "b"})
UNSAVED = (Killed, "judged", {"rule": "b"})
BETWEEN_RULES = (Killed, "rule_ended", {"rule": "a"})
CTRL_C = (KeyboardInterrupt, "rule_ended", {"rule": "a"})


@pytest.fixture
def start(cli, monkeypatch):
    def start(stop=None, pause=None, **fixes):
        """The host, with /data written after the stop, and the commands."""
        vm = Vm(**{"a": ["a"], "b": ["b"], **fixes})
        harness = Commands(vm, cli, monkeypatch)
        if stop:
            harness.stop_run(stop[0], stop[1], **stop[2])
        else:
            harness.run()
        if pause:
            let_pass(pause)
        vm.disk.files.add("data")
        return vm, harness

    return start


def error_of(events):
    return events[-1].get("error", {}).get("code")


def fail(error):
    def call(*_):
        raise error

    return call


@pytest.mark.parametrize(
    ("stop", "pause"),
    [
        (CTRL_C, "7 days"),
        (CTRL_C, "3 minutes"),
        (IN_AN_ATTEMPT, "7 days"),
        (UNSAVED, "7 days"),
        (BETWEEN_RULES, "45 minutes"),
    ],
)
def test_an_unhealthy_host_is_restored_only_at_the_users_word(start, stop, pause):
    vm, harness = start(stop, pause)
    vm.disk.crashed = True
    for _ in range(2):  # The first refusal must not make the second resume a prompt one.
        *_, last = harness.run()
        assert "data" in vm.disk.files
        assert last["error"]["code"] == "snapshot_stale"
        for words in (f"is {pause} old", "--restore", "--keep", "--abandon"):
            assert words in last["error"]["message"]

    assert outcomes(harness.run("--restore")) == {"a": "fixed", "b": "fixed"}
    assert (vm.disk.files, vm.is_broken, vm.snapshots) == ({"a", "b"}, False, {})


@pytest.mark.parametrize("stop", [IN_AN_ATTEMPT, UNSAVED, BETWEEN_RULES])
def test_a_prompt_resume_after_a_crash_restores_unattended(start, stop):
    vm, harness = start(stop, "10 minutes")
    vm.disk.crashed = True
    assert outcomes(harness.run()) == {"a": "fixed", "b": "fixed"}


@pytest.mark.parametrize("stop", [CTRL_C, UNSAVED, BETWEEN_RULES])
def test_a_host_that_is_healthy_or_was_mended_is_taken_up_as_it_is(start, stop):
    vm, harness = start(stop, "7 days", c=["c ill", "c"])
    vm.disk.crashed = True
    assert error_of(harness.run()) == "snapshot_stale"
    vm.disk.crashed = False
    assert set(outcomes(harness.run()).values()) == {"fixed"}
    assert (vm.disk.files, vm.snapshots) == ({"a", "b", "c", "data"}, {})


def test_a_half_tried_fix_is_not_reverted_a_week_later_and_keep_begins_anew(start):
    vm, harness = start(IN_AN_ATTEMPT, "7 days")
    assert error_of(harness.run()) == "snapshot_stale"
    vm.disk.crashed = True
    assert (error_of(harness.run("--keep")), len(vm.snapshots)) == ("target_unhealthy", 2)

    vm.disk.crashed = False
    events = harness.run("--keep")
    assert [event["code"] for event in events if event["event"] == "warned"] == ["not_reverted"]
    assert [event["given_up"] for event in events if event["event"] == "finished"] == [True, False]
    assert (vm.disk.files, vm.snapshots, vm.disk.token) == ({"a", "b", "data"}, {}, None)


def test_abandon_changes_nothing_and_frees_the_host(start):
    vm, harness = start(CTRL_C, "7 days")
    vm.disk.crashed = True
    assert any(event.get("given_up") for event in harness.run("--abandon"))
    assert (vm.disk.files, vm.snapshots, vm.disk.token) == ({"a", "data"}, {}, None)
    assert [event["code"] for event in harness.run("--abandon")] == ["nothing_to_do"]
    assert error_of(harness.run("--keep", "--restore")) == "usage"


def test_a_host_that_does_not_answer_is_not_restored_and_can_be_abandoned(start, monkeypatch):
    vm, harness = start(IN_AN_ATTEMPT, "7 days")
    with monkeypatch.context() as patch:
        patch.setattr(vm, "read_token", fail(TargetFailed("no route")))
        assert (error_of(harness.run()), "data" in vm.disk.files) == ("snapshot_stale", True)
        assert "token_left" in [event.get("code") for event in harness.run("--abandon")]
    assert outcomes(harness.run()) == {"b": "fixed"}
    assert vm.disk.files == {"a", "b", "data"}


def test_resumes_that_keep_failing_do_not_keep_a_snapshot_fresh(start, monkeypatch):
    vm, harness = start(IN_AN_ATTEMPT, "20 minutes")
    with monkeypatch.context() as patch:
        patch.setattr(vm, "restore", fail(CheckpointFailed("the hypervisor is down")))
        assert error_of(harness.run()) == "revert_failed"
    let_pass("20 minutes")
    assert (error_of(harness.run()), "data" in vm.disk.files) == ("snapshot_stale", True)


@pytest.mark.parametrize("stop", [CTRL_C, BETWEEN_RULES])
@pytest.mark.parametrize("harm", ["no-boot", "undo-b", "late"], ids=["bisection", "fleeting", "spoilt"])
def test_the_search_for_a_culprit_does_not_go_back_to_an_old_base_unasked(start, stop, harm, monkeypatch):
    vm, harness = start(stop, "7 days", b=[f"b {harm}"], c=["c"])
    if harm == "late":
        save = vm.save
        monkeypatch.setattr(vm, "save", lambda name: (vm.pause(60), save(name)))
    *_, last = harness.run()
    assert {"a", "data"} <= vm.disk.files
    assert (last["error"]["code"], "7 days old" in last["error"]["message"]) == ("snapshot_stale", True)
    assert outcomes(harness.run("--restore")) == {"a": "fixed", "b": "withdrawn", "c": "fixed"}


def test_a_snapshot_that_is_lost_is_no_reason_to_fall_back_to_an_old_base(start, monkeypatch):
    vm, harness = start(CTRL_C, "7 days", b=["x", "b"])
    old, restore = set(vm.snapshots), vm.restore
    monkeypatch.setattr(vm, "restore", lambda name: restore(name if name in old else "lost"))
    events = harness.run()
    assert "data" in vm.disk.files
    assert error_of(events) == "snapshot_stale"


def test_a_run_that_had_no_fix_yet_takes_a_new_base(start):
    vm, harness = start((KeyboardInterrupt, "attempt_begun", {"rule": "a"}), "7 days", b=["b no-boot"])
    assert outcomes(harness.run()) == {"a": "fixed", "b": "withdrawn"}
    assert vm.disk.files == {"a", "data"}
