"""What a run has learnt of a script holds only for the host as it was then."""

from pathlib import Path

import pytest

from harness.process import Completed
from tests.loop.model import Vm, night, stored_attempts


class Immutable(Vm):
    """With /immutable no script changes anything, and each exits with `code`."""

    code = 1

    def apply(self, script, timeout):
        if "immutable" in self.disk.files:
            return Completed(self.code)
        return super().apply(script, timeout)


@pytest.mark.parametrize("code", [0, 1])
@pytest.mark.parametrize("scripts", [["a"], ["x", "y", "a"]], ids=["alone", "last of a gap"])
@pytest.mark.parametrize("failed_runs", [1, 2, 3])
def test_a_fix_is_tried_again_once_its_obstacle_is_gone(code, scripts, failed_runs):
    vm = Immutable(a=scripts)
    vm.code = code
    vm.disk.files.add("immutable")
    for _ in range(failed_runs):
        assert night(vm, anew=True).outcomes["a"] != "fixed"
    vm.disk.files.clear()
    assert night(vm, anew=True).outcomes == {"a": "fixed"}


def test_an_old_gap_does_not_keep_a_new_script_from_its_turn():
    vm = Vm(a=["x", "y", "z"])
    assert [night(vm, anew=True).outcomes["a"] for _ in range(2)] == ["escalated", "unfixed"]
    Path("fixes/a/3.sh").write_text("touch /a")
    assert night(vm, anew=True).outcomes == {"a": "fixed"}


def test_within_a_run_a_rejected_script_is_still_refused():
    night(Vm(a=["x", "x"]))
    assert [attempt.mode for attempt in stored_attempts()] == ["scanner_rejected", "refused"]
