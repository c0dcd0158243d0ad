"""The run breaks off, or the snapshots let it down. tests/folder has more of this."""

from pathlib import Path

import pytest

from harness.target.checkpoints import open_checkpoints
from tests import nights
from tests.command import program, spawn
from tests.nights import enable, switch, wait_until

pytestmark = pytest.mark.vm

# QMP through the command back end, so that a test can stall a call or make it do nothing.
SNAPSHOT = """
import os, sys, time
from pathlib import Path
from harness.config.target import QmpSettings
from harness.target.checkpoints.snapshots import QmpSnapshots

verb, name = sys.argv[1:]
if Path(f"stall-{verb}").exists():
    Path(f"stall-{verb}").rename("stalled")
    while Path("stalled").exists():
        time.sleep(0.1)
elif not Path(f"skip-{verb}").exists():
    getattr(QmpSnapshots(QmpSettings(socket=Path(os.environ["SOCKET"]))), verb)(name)
"""


@pytest.fixture
def target(lab, monkeypatch):
    monkeypatch.setenv("SOCKET", str(lab.target.snapshots.socket))
    command = program("snapshot.py", SNAPSHOT).removesuffix("]")
    verbs = "\n".join(f'{verb} = {command}, "{verb}", "{{name}}"]' for verb in ("save", "restore", "delete"))
    return nights.target(lab, snapshots=f"kind = 'command'\n{verbs}")


def exists(host, path):
    host.disconnect()
    return host.apply(f"test -e {path}", 60).ok


def kill_in(process, verb, **event):
    """Kill the run while it is inside the snapshot call that follows an event."""
    seen = nights.wait_for(process, **event)
    Path(f"stall-{verb}").touch()
    wait_until(Path("stalled").exists)
    process.kill()
    process.wait()
    Path("stalled").unlink()
    return seen


def test_a_run_killed_in_each_phase_is_resumed(lab, host, target):
    nights.content(*map(switch, ("apply", "check", "save", "revert")))
    nights.configure(target, "run.rule_attempts = 2")
    nights.scripts("revert", "echo 'DenyUsers lab' >> /etc/ssh/sshd_config; systemctl reload ssh")

    nights.scripts("apply", "touch /etc/half-done; sleep 3600")
    with nights.running() as process:
        nights.wait_for(process, phase="apply")
        wait_until(lambda: exists(host, "/etc/half-done"))
        assert "another run" in spawn("run").err
    assert "unfinished run" in spawn("run", db="other.db").err

    nights.scripts("apply", enable("apply"))
    nights.scripts("check", enable("check") + "touch /etc/unchecked")
    with nights.running() as process:
        nights.wait_for(process, event="attempt_begun", rule=nights.full("check"))
        nights.wait_for(process, phase="check")

    nights.scripts("check", enable("check"))
    with nights.running() as process:
        kill_in(process, "save", event="attempt_begun", rule=nights.full("save"))
    with nights.running() as process:
        seen = kill_in(process, "restore", event="attempt_begun", rule=nights.full("revert"))
    assert "reverted" not in [event["event"] for event in seen]  # The unsaved ACCEPT was checked, and kept.

    events = nights.run()
    assert {name: nights.modes(name) for name in nights.outcomes(events)} == {
        "apply": ["interrupted", "passed"],
        "check": ["interrupted", "passed"],
        "save": ["passed"],
        "revert": ["interrupted", "health_failure", "passed"],
    }
    (finished,) = [event for event in events if event["event"] == "finished"]
    assert (finished["before"], finished["after"]) == ({"fail": 4}, {"pass": 4})
    assert not exists(host, "/etc/half-done") and not exists(host, "/etc/unchecked")
    assert open_checkpoints(lab.target).names() == ["pristine"]


def test_no_fix_is_applied_unless_a_revert_has_been_seen_to_work(host, target):
    nights.content(switch("first"))
    nights.configure(target, "run.retry_timeout = 1")
    Path("skip-restore").touch()
    error = nights.run(code=2)[-1]["error"]
    assert (error["code"], "the disk did not go back" in error["message"]) == ("revert_failed", True)
    assert (nights.attempts(), exists(host, "/etc/first.conf")) == ([], False)
