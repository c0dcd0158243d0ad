"""An image stays whole through a full disk, a kill and a power cut, and nobody's edit is undone."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from harness.config.target import TargetSettings
from harness.errors import CheckpointFailed, HarnessError, TargetFailed
from harness.target.checkpoints import open_checkpoints
from harness.target.connections import open_connection
from harness.target.rootfs.workspace import Workspace
from tests import nights, roots
from tests.command import spawn
from tests.folder.test_checkpoints import opened
from tests.installed import installed
from tests.nights import enable, switch

# The harness, but that it dies at the first call of a kind, once a file exists.
DIES = """
import os, sys
from harness.cli.main import main
kind, path = sys.argv.pop(1), sys.argv.pop(1)
sys.addaudithook(lambda event, _: event == kind and os.path.exists(path) and os.kill(os.getpid(), 9))
main()
"""
# Saves or restores, and before each call that changes a file copies both disks as a crash would leave them.
COPIES_DISKS = """
import os, subprocess, sys
from pathlib import Path
from harness.config.target import TargetSettings
from harness.target.checkpoints import open_checkpoints

action, name, crash = sys.argv[1:]
CALLS = "rename remove rmdir mkdir link symlink chown chmod setxattr removexattr"
EVENTS = {"shutil.copyfile", *(f"os.{call}" for call in CALLS.split())}
moments = 0

def copy_disks(event, _):
    global moments
    if event not in EVENTS:
        return
    moments += 1
    for disk in ("a", "b"):
        # The worst that a power cut leaves: all names are on the disk, and no data that was not synced.
        flush = f"sync -f {disk}" if crash == "kill" else f"echo >{disk}/log; sync {disk}/log"
        subprocess.run(f"{flush}; cp disks/{disk} disks/{disk}.{moments}", shell=True, check=True)

backend = open_checkpoints(TargetSettings(root=Path("a/image"), workspace=Path("b")))
sys.addaudithook(copy_disks)
getattr(backend, action)(name)
copy_disks("os.rename", ())
print(moments)
"""


@contextmanager
def mounted(place, *arguments):
    Path(place).mkdir(exist_ok=True)
    subprocess.run(["mount", *arguments, place], check=True)
    try:
        yield Path(place).absolute()
    finally:
        subprocess.run(["umount", "--lazy", place], check=True)


def ext4(place, file):
    return mounted(place, "-o", "loop,noauto_da_alloc", file)


@pytest.fixture
def disk():
    """Makes and mounts a small file system."""
    roots.built("bookworm")
    installed("mkfs.ext4", "install e2fsprogs")

    def make(name, size="16M"):
        options = ["-q", "-m0", "-b1024", "-N256", "-Elazy_itable_init=0"]
        subprocess.run(["mkfs.ext4", *options, f"disks/{name}", size], check=True, capture_output=True)
        return ext4(name, f"disks/{name}")

    with mounted("disks", "-t", "tmpfs", "tmpfs"):
        yield make


def fill(place, leaving=0):
    with (place / "filler").open("wb", buffering=0) as file:
        with suppress(OSError):
            while True:
                file.write(bytes(1024))
        file.truncate(file.tell() - leaving)
    return place / "filler"


def contents(root):
    """Each entry without its time and its other names."""
    return {
        name: (*facts[:3], facts[5], facts[6][0] if stat.S_ISREG(facts[0]) else facts[6])
        for name, facts in roots.describe(root).items()
    }


def small_image_with_draft(settings):
    root, workspace = settings.root, Workspace(settings)
    for folder in ("bin", "etc/emptied", "etc/to-link", "etc/to-file"):
        (root / folder).mkdir(parents=True)
    for file in ("file", "gone", "to-folder", "emptied/old", "emptied/both", "to-link/a", "to-file/a"):
        (root / "etc" / file).write_text("old\n" * 500)
    (root / "etc/link").symlink_to("old")
    open_checkpoints(settings).save("old")

    workspace.prepare()
    etc = workspace.draft / "etc"
    for folder in ("emptied", "to-folder"):
        (etc / folder).mkdir(parents=True)
    os.setxattr(etc / "emptied", "user.overlay.opaque", b"y")
    for file in ("file", "to-file", "to-folder/a", "emptied/both"):
        (etc / file).write_text("new\n" * 500)
    os.chown(etc / "file", 7, 8)
    (etc / "second-name").hardlink_to(etc / "file")
    (etc / "link").symlink_to("new")
    (etc / "to-link").symlink_to("emptied")
    os.mknod(etc / "gone", stat.S_IFCHR, 0)


@pytest.mark.parametrize("crash", ["kill", "power"])
@pytest.mark.parametrize(("action", "name"), [("save", "new"), ("restore", "old")])
def test_after_a_crash_at_any_moment_each_entry_is_old_or_new(disk, action, name, crash):
    settings = TargetSettings(root=Path("a/image").absolute(), workspace=Path("b"))
    root, backend = settings.root, open_checkpoints(settings)
    with disk("a", "3M"), disk("b", "3M"):
        small_image_with_draft(settings)
        original = contents(root)
        if action == "restore":
            backend.save("new")
        subprocess.run(["sync", "-f", "a", "b"], check=True)
        before = contents(root)
        moments = int(subprocess.check_output([sys.executable, "-c", COPIES_DISKS, action, name, crash]))
        after = contents(root)
    assert before != after

    refused = 0
    for moment in range(1, moments + 1):
        with ext4("a", f"disks/a.{moment}"), ext4("b", f"disks/b.{moment}"):
            found = contents(root)
            for entry in {*before, *after}:
                assert found.get(entry) in (before.get(entry), after.get(entry)), (moment, entry)
            if found not in (before, after):
                with pytest.raises(HarnessError, match="half-written"):
                    open_connection(settings)
                refused += 1
            with open_connection(settings, in_run=True):
                assert contents(root) in (before, after), moment
                backend.restore("old")
                assert contents(root) == original, moment
    assert refused
    assert found == after


@contextmanager
def image_on(place, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(place))
        with roots.overlay("bookworm", Path("image")) as root:
            patch.undo()
            yield root


def test_a_full_image_keeps_its_files_and_the_run_resumes_once_there_is_room(disk, monkeypatch):
    with disk("a") as place, image_on(place, monkeypatch) as root:
        nights.content(switch("first", fix=enable("first") + "seq 300000 >>/etc/login.defs; rm /etc/issue"))
        nights.configure(nights.folder_target(root), "run.retry_timeout = 1")
        before, text = roots.describe(root, "etc"), (root / "etc/login.defs").read_text()
        filler = fill(place, leaving=500_000)
        for _ in range(2):
            error = nights.run(code=2)[-1]["error"]["message"]
            assert (root / "etc/login.defs").read_text() == text
            assert f"No space left on device: '{root}/etc/login.defs'; make room" in error
            assert {**roots.describe(root, "etc"), "etc": None} == {**before, "etc": None}

        filler.unlink()
        (root / "etc/login.defs").write_text(f"{text}# By hand\n")
        assert nights.outcomes(nights.run()) == {"first": "fixed"}
        numbers = "".join(f"{number}\n" for number in range(1, 300001))
        assert (root / "etc/login.defs").read_text() == f"{text}# By hand\n{numbers}"
        assert set(roots.describe(root, "etc")) ^ set(before) == {"etc/first.conf", "etc/issue"}


def test_a_restore_into_a_full_image_changes_nothing(disk, monkeypatch):
    with disk("a") as place, image_on(place, monkeypatch) as root, opened(root) as (host, backend):
        (root / "etc/large").write_bytes(bytes(2_000_000))
        host.write_token("base")
        backend.save("base")
        host.write_token("changed")
        host.apply("echo small >/etc/large", 60)
        backend.save("next")
        before, filler = roots.describe(root, "etc"), fill(place, leaving=500_000)
        with pytest.raises(CheckpointFailed, match="No space left"):
            backend.restore("base")
        assert (roots.describe(root, "etc"), host.read_token()) == (before, "changed")
        filler.unlink()
        backend.restore("base")
        assert ((root / "etc/large").read_bytes(), host.read_token()) == (bytes(2_000_000), "base")


def killed(call, once_there_is, *command):
    ran = subprocess.run([sys.executable, "-c", DIES, call, once_there_is, *command], capture_output=True)
    assert ran.returncode == -signal.SIGKILL, ran


def killed_in_a_write(root):
    nights.content(switch("first", fix=enable("first") + "echo ours >/etc/issue"))
    nights.configure(nights.folder_target(root))
    killed("os.chown", root / "etc/first.conf", "run")


def test_nobody_takes_a_half_written_image_for_a_whole_one(root, monkeypatch):
    killed_in_a_write(root)
    before = roots.describe(root, "etc")
    readers = [["doctor"], ["run", "--dry-run"], ["evaluate", "--scan", "--rule", "first"], ["mark"]]

    def refusal(*command):
        ran = spawn(*command)
        said = " ".join((ran.out + ran.err).split())
        assert (ran.code != 0, "half-written" in said) == (True, True), (command, said)
        return said

    for command in readers:
        assert "Repeat that `harness run`" in refusal(*command)
    with monkeypatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(Path("other").absolute()))
        for command in [*readers, ["run"], ["run", "--db", "other.db"], ["undo", "--rule", "first"]]:
            assert ".state/remediation-harness/workspaces" in refusal(*command)
    nights.configure(nights.folder_target(root, more="workspace = 'elsewhere'"))
    refusal("run")
    assert roots.describe(root, "etc") == before

    nights.configure(nights.folder_target(root))
    assert "unfinished run" in spawn("run", db="other.db").err
    assert nights.outcomes(nights.run()) == {"first": "fixed"}
    assert ((root / "etc/issue").read_text(), spawn("doctor").code) == ("ours\n", 0)


def test_an_undo_that_is_killed_in_its_write_is_finished_by_the_next(root):
    nights.content(switch("first", fix=enable("first") + "echo ours >>/etc/issue"))
    nights.configure(nights.folder_target(root))
    before = contents(root / "etc")
    nights.run()
    committed = Workspace(TargetSettings(root=root)).path / "journal.committed"
    killed("os.remove", committed, "undo", "--rule", "first")
    assert "half-written" in spawn("run", "--dry-run").err
    assert spawn("undo", rule="first").code == 0
    assert contents(root / "etc") == before


def test_a_new_image_in_the_place_of_a_half_written_one_starts_a_new_run(root):
    killed_in_a_write(root)
    shutil.rmtree(root / "etc")
    subprocess.run(["cp", "-a", roots.built("bookworm") / "etc", root], check=True)
    nights.content(switch("first"))
    before = roots.describe(root, "etc")
    assert "resumed" not in [event["event"] for event in nights.run()]
    assert set(roots.describe(root, "etc")) ^ set(before) == {"etc/first.conf"}
    assert roots.describe(root, "etc")["etc/issue"] == before["etc/issue"]


def test_a_run_with_another_workspace_waits_until_the_first_is_abandoned(root):
    with opened(root) as (host, backend):
        host.write_token("first")
        backend.save("base")
        other = TargetSettings(root=root, workspace=Path("other"))
        with pytest.raises(HarnessError, match="has another workspace"):
            open_connection(other, in_run=True)
        shutil.rmtree(host.token_place)
        with open_connection(other, in_run=True) as connection:
            assert connection.reconnect()


FILLS = {
    "and stays full": "cat /dev/zero >/var/big; cat /etc/passwd >/etc/issue",
    "for a moment": "cat /dev/zero >/var/big; cat /etc/passwd >/etc/issue; rm /var/big",
    "in a copy-up": "echo >>/srv/large",
    "at one blow": "fallocate -l 1G /var/big 2>&3; rm /var/big",
    "with files": "mkdir /var/many; cd /var/many; seq 300 | xargs touch; echo >/etc/new; rm -r /var/many",
}


@pytest.mark.parametrize("script", FILLS.values(), ids=FILLS)
def test_a_fix_that_finds_the_workspace_full_never_reaches_the_image(disk, root, monkeypatch, script):
    (root / "srv/large").write_bytes(bytes(20 << 20))
    with disk("b") as place:
        monkeypatch.setenv("XDG_STATE_HOME", str(place))
        with opened(root) as (host, backend):
            backend.save("base")
            before = roots.describe(root, "etc")
            with pytest.raises(TargetFailed, match="ran out of room during the fix"):
                host.apply(f"exec 3>&2 2>/dev/null; touch /etc/first; {script}; exit 0", 60)
            backend.save("next")
            assert roots.describe(root, "etc") == before


def test_a_run_whose_workspace_fills_stops_and_resumes_with_whole_files(disk, root):
    waits = "touch /etc/begun; until [ $(stat -fc %a /etc) -lt 2 ]; do sleep 0.1; done\n"
    rewrites = 'text=$(cat /etc/login.defs); : >/etc/login.defs; WAIT echo "$text" >/etc/login.defs; exit 0'
    nights.content(switch("first", fix=None))
    nights.scripts("first", enable("first") + rewrites.replace("WAIT", waits))
    text = (root / "etc/login.defs").read_text()
    with disk("b") as place:
        nights.configure(nights.folder_target(root, more="workspace = 'b'"), "run.retry_timeout = 1")
        with nights.running() as process:
            nights.wait_until(lambda: list(place.glob("*/draft/etc/begun")))
            filler = fill(place)
            said = process.stdout.read()
            assert process.wait() == 2
        filler.unlink()
        nights.scripts("first", enable("first") + rewrites.replace("WAIT", ""))
        assert nights.outcomes(nights.run()) == {"first": "fixed"}
    assert (root / "etc/login.defs").read_text().strip() == text.strip()
    assert "ran out of room during the fix" in said and "workspace_full" in said
    assert nights.modes("first")[0] == "interrupted"


def test_a_draft_of_an_earlier_process_is_dropped_and_its_fix_applied_again(root):
    fix = enable("first") + "echo ours >>/etc/login.defs; echo ours >>/etc/issue"
    nights.content(switch("first", fix=fix))
    nights.configure(nights.folder_target(root))
    text = (root / "etc/login.defs").read_text()
    draft = Workspace(TargetSettings(root=root)).draft
    killed("shutil.copyfile", draft / "etc/first.conf", "run")
    (draft / "etc/login.defs").write_text("")  # As after a power cut.
    (root / "etc/issue").write_text("by hand\n")
    (root / "etc/first.conf").write_text("enabled yes\n")  # So the scan cannot tell that the fix is missing.

    assert nights.outcomes(nights.run()) == {"first": "fixed"}
    assert (root / "etc/login.defs").read_text() == f"{text}ours\n"
    assert (root / "etc/issue").read_text() == "by hand\nours\n"


def test_a_write_that_is_finished_later_leaves_what_was_edited_meanwhile(root):
    (root / "etc/old").mkdir()
    nights.content(
        switch("first", fix=enable("first") + "cd /etc; mkdir a; echo >a/b; echo >issue; rmdir old")
    )
    nights.configure(nights.folder_target(root))
    killed("os.rename", Workspace(TargetSettings(root=root)).path / "journal.committed", "run")
    (root / "etc/issue").write_text("by hand\n")
    (root / "etc/old/data").touch()
    with open_connection(TargetSettings(root=root), in_run=True):
        assert (root / "etc/issue").read_text() == "by hand\n"
        assert [(root / "etc" / name).exists() for name in ("old/data", "a/b", "first.conf")] == [True] * 3


@pytest.mark.parametrize("later_fix", [":", "echo again >>/etc/issue; touch /srv/new/ours"])
@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ("echo by hand >>etc/issue", "etc/issue"),
        ("chmod 600 etc/issue", "etc/issue"),
        ("echo data >srv/new/data", "srv/new/data"),
        ("echo again >etc/motd", "etc/motd"),
        ("rm -r etc/skel", "etc/skel/.profile"),
    ],
)
def test_a_checkpoint_is_not_restored_over_an_edit(root, edit, named, later_fix):
    with opened(root) as (host, backend):
        backend.save("base")
        host.apply("echo ours >>/etc/issue; mkdir /srv/new; rm /etc/motd /etc/skel/.profile", 60)
        backend.save("first")
        subprocess.run(edit, shell=True, cwd=root, check=True)
        host.apply(later_fix, 60)
        backend.save("second")
        before = roots.describe(root, "etc"), roots.describe(root, "srv")
        with pytest.raises(CheckpointFailed, match=f"{named}' changed outside the harness"):
            backend.restore("base")
        assert (roots.describe(root, "etc"), roots.describe(root, "srv")) == before


def test_an_edit_beside_the_fixes_outlasts_a_restore(root):
    with opened(root) as (host, backend):
        backend.save("base")
        host.apply("touch /etc/default/ours", 60)
        backend.save("first")
        subprocess.run("chmod 700 default; echo by hand >issue", shell=True, cwd=root / "etc", check=True)
        host.apply("echo ours >>/etc/issue", 60)
        backend.save("second")
        backend.restore("base")
    assert stat.S_IMODE((root / "etc/default").stat().st_mode) == 0o700
    assert ((root / "etc/issue").read_text(), (root / "etc/default/ours").exists()) == ("by hand\n", False)


def test_an_edit_while_a_fix_is_on_trial_is_not_overwritten(root):
    with opened(root) as (host, backend):
        backend.save("base")
        host.apply("echo ours >>/etc/issue", 60)
        (root / "etc/issue").write_text("by hand\n")
        with pytest.raises(CheckpointFailed, match="changed while a fix was on trial"):
            backend.save("next")
    assert (root / "etc/issue").read_text() == "by hand\n"


def test_the_checks_see_hard_links_as_the_image_will_have_them(tmp_path):
    listing = "cd /srv; stat -c '%n %a' one two; cat one two"
    with roots.overlay("bookworm", tmp_path / "image") as root:
        (root / "srv/one").write_text("old\n")
        (root / "srv/one").chmod(0o666)
        (root / "srv/two").hardlink_to(root / "srv/one")
        with opened(root) as (host, backend):
            host.apply("echo new >/srv/one; chmod 600 /srv/one", 60)
            judged = host.connection.shell(listing).text
            backend.save("next")
            assert host.connection.shell(listing).text == judged == "one 600\ntwo 666\nnew\nold\n"
