"""The run breaks off, or its checkpoints let it down."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests import nights, roots
from tests.command import spawn
from tests.nights import enable, switch, wait_until

# The harness, but that a file tells it to die in the middle of writing to the folder, or not to restore.
FAULTY = """
import os, signal, sys
from pathlib import Path
from harness.cli.main import main
from harness.target.checkpoints.folder import FolderCheckpoints

restore = FolderCheckpoints.restore

def maybe_restore(self, name):
    if not Path("skip-restore").exists():
        restore(self, name)

def die_if_told(event, arguments):
    destination = arguments[1] if event == "os.rename" else ""
    order = Path(f"die-at-{Path(destination).name}")
    if event == "os.rename" and order.exists():
        order.unlink()
        os.kill(os.getpid(), signal.SIGKILL)

FolderCheckpoints.restore = maybe_restore
sys.addaudithook(die_if_told)
main()
"""
HANGS = "touch /etc/half-done; exec sleep 3601"


def faulty_run():
    return nights.running(harness=[sys.executable, "-c", FAULTY])


def sleepers():
    """The processes of `HANGS`, as this machine sees them."""
    return subprocess.run(["pgrep", "-fx", "sleep 3601"], capture_output=True).stdout.split()


def drafted(name):
    return list(Path(".state").glob(f"*/workspaces/*/draft/etc/{name}"))


def changed(root, before):
    after = roots.describe(root)
    return {name for name in {*after, *before} if after.get(name) != before.get(name)} - {"etc"}


def test_a_run_killed_in_a_fix_and_in_a_save_is_resumed(root):
    before = roots.describe(root)
    nights.content(*map(switch, ("apply", "save")))
    nights.configure(nights.folder_target(root))

    nights.scripts("apply", HANGS)
    with nights.running():
        wait_until(lambda: drafted("half-done"))
        assert "another run" in spawn("run").err
        assert "another run" in spawn("run", db="other.db").err
    wait_until(lambda: not sleepers())
    assert changed(root, before) == set(), "a fix with no verdict must not reach the folder"
    assert "lowerdir=mountpoints" not in Path("/proc/self/mountinfo").read_text()
    assert "unfinished run" in spawn("run", db="other.db").err
    assert "did not finish" in spawn("doctor").out

    nights.scripts("apply", enable("apply"))
    nights.scripts("save", enable("save") + "echo ours >/etc/issue; touch /etc/second")
    Path("die-at-issue").touch()
    with faulty_run() as process:
        assert process.wait() == -signal.SIGKILL

    events = nights.run()
    assert {name: nights.modes(name) for name in nights.outcomes(events)} == {
        "apply": ["interrupted", "passed"],
        "save": ["passed"],
    }
    names = ("apply.conf", "save.conf", "issue", "second")
    assert changed(root, before) == {f"etc/{name}" for name in names}
    assert (root / "etc/issue").read_text() == "ours\n"


def one_fix_undoes_another(root):
    # A run does not see that one rule reads the other's file through a link outside /etc.
    (root / "opt/first.conf").symlink_to("../etc/hidden")
    first = switch("first", file="/opt/first.conf", fix="echo 'enabled yes' >/opt/first.conf")
    undoes = enable("second") + "echo no >/etc/hidden; echo ours >/etc/issue"
    nights.content(first, switch("second", fix=undoes), switch("third"))
    nights.configure(nights.folder_target(root))
    return roots.describe(root)


def test_the_closing_check_takes_out_a_fix_that_undid_another(root):
    before = one_fix_undoes_another(root)
    assert nights.outcomes(nights.run()) == {"first": "fixed", "second": "withdrawn", "third": "fixed"}
    assert changed(root, before) == {"etc/hidden", "etc/third.conf"}


def test_a_run_killed_in_a_restore_is_resumed(root):
    before = one_fix_undoes_another(root)
    with faulty_run() as process:
        nights.wait_for(process, event="attempt_begun", rule=nights.full("third"))
        Path("die-at-issue").touch()
        assert process.wait() == -signal.SIGKILL
    assert (root / "etc/issue").read_text() == "ours\n"

    # Its first scan finds the rule that was undone, and that is simply fixed again.
    assert set(nights.outcomes(nights.run()).values()) == {"fixed"}
    assert changed(root, before) == {"etc/hidden", "etc/second.conf", "etc/third.conf", "etc/issue"}
    assert [(root / "etc" / name).read_text() for name in ("hidden", "issue")] == ["enabled yes\n", "ours\n"]


def test_ctrl_c_ends_the_fix_and_reverts_at_once(root):
    nights.content(switch("first", fix=HANGS))
    nights.configure(nights.folder_target(root))
    with nights.running() as process:
        wait_until(lambda: drafted("half-done"))
        process.send_signal(signal.SIGINT)
        nights.wait_for(process, event="stopped")
        assert process.wait() == 130
    assert (nights.modes("first"), drafted("half-done"), sleepers()) == (["interrupted"], [], [])


def test_an_unsaved_accept_on_a_sick_host_is_applied_again(root):
    nights.content(switch("first"))
    nights.configure(nights.folder_target(root))
    Path("die-at-journal").touch()
    with faulty_run() as process:
        assert process.wait() == -signal.SIGKILL
    drafted("first.conf")[0].with_name("broken").touch()
    kinds = [event["event"] for event in nights.run()]
    assert kinds.index("reverted") < kinds.index("saved")
    assert nights.attempts("first")[-1]["withdrawn"] is None
    assert ((root / "etc/first.conf").read_text(), (root / "etc/broken").exists()) == ("enabled yes\n", False)


def test_what_a_killed_run_left_is_not_laid_over_a_new_image_in_the_same_folder(root):
    nights.content(
        switch("first", fix=enable("first") + "echo ours >/etc/issue"), switch("second", fix=HANGS)
    )
    nights.configure(nights.folder_target(root))
    with nights.running():
        wait_until(lambda: drafted("half-done"))
    shutil.rmtree(root / "etc")
    subprocess.run(["cp", "-a", roots.built("bookworm") / "etc", root], check=True)

    nights.content(switch("first"))
    before = roots.describe(root)
    summaries = [event["summary"] for event in nights.run() if event["event"] == "finished"]
    assert ["given up" in summary for summary in summaries] == [True, False]
    assert changed(root, before) == {"etc/first.conf"}


def test_a_revert_that_fails_stops_the_run(root):
    nights.content(switch("first", fix="sleep 1; touch /etc/wrong"), switch("second"))
    nights.configure(nights.folder_target(root), "run.retry_timeout = 1")
    with faulty_run() as process:
        nights.wait_for(process, event="attempt_begun")
        Path("skip-restore").touch()
        assert nights.wait_for(process, event="stopped")[-1]["code"] == "revert_failed"
        assert process.wait() == 2
    assert not (root / "etc/wrong").exists() and not (root / "etc/second.conf").exists()


def test_a_run_does_not_start_on_the_wrong_content_or_a_sick_host_and_a_dry_run_changes_nothing(root):
    before = roots.describe(root)
    nights.content(switch("first"), switch("second", fix=None))
    nights.configure(nights.folder_target(root))
    plans = [event["plan"] for event in nights.run("--dry-run") if event["event"] == "planned"]
    assert plans == ["vendor: writes /etc/first.conf", "no worker has a fix"]
    assert "closest: first" in spawn("run", rule="frist").err

    nights.content(switch("first", needs="first"))
    assert nights.run(code=2)[-1]["error"]["code"] == "content_mismatch"
    assert roots.describe(root) == before
    (root / "etc/broken").touch()
    assert nights.run(code=2)[-1]["error"]["code"] == "target_unhealthy"
    assert (Path(".harness").exists(), list(Path(".state").glob("*/workspaces/*"))) == (False, [])


@pytest.mark.parametrize("root", ["trixie"], indirect=True)
def test_two_folders_in_one_run_beside_a_target_that_is_down(root, tmp_path):
    absent = "[[target]]\nname = 'gone'\nhost = 'lab'\nssh_config = 'absent'\n"
    absent += "[target.snapshots]\nkind = 'qmp'\nsocket = 'absent'\n"
    nights.content(switch("easy", fix=enable("easy") + "sleep 3"))
    with roots.overlay("bookworm", tmp_path / "second") as second:
        folders = [nights.folder_target(path, path.name, "[[target]]") for path in (root, second)]
        nights.configure(absent + "".join(folders))
        *events, failure = nights.run("--jobs", 3, code=2)
    assert failure["error"]["message"].startswith("gone: ")
    for name in ("image", "second"):
        assert nights.outcomes([event for event in events if event["target"] == name]) == {"easy": "fixed"}
    order = [event["event"] for event in events if event["event"] in ("started", "finished")]
    assert order == ["started", "started", "finished", "finished"]
