"""What a fix can reach. Only the test's own files, processes and ports are tried; the rest is read."""

import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.config.target import CheckSettings, HealthSettings, ScanSettings, TargetSettings
from harness.core.evidence import Health
from harness.target.target import open_target
from tests import roots
from tests.command import configure

# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, NET_BIND_SERVICE, SYS_CHROOT and SETFCAP.
ON_FILES_AND_USERS = sum(1 << number for number in (0, 1, 3, 4, 5, 6, 7, 10, 18, 31))


@contextmanager
def opened(root, *checks, **settings):
    target = TargetSettings(root=root, **settings)
    with open_target(target, HealthSettings(check=checks), ScanSettings(), in_run=True) as opened_target:
        yield opened_target.host


@pytest.fixture(params=["fix", "check"])
def inside(request, root):
    """Runs a script in the folder, as a fix or as a check would."""
    with opened(root) as host:
        if request.param == "fix":
            yield lambda script: host.apply(script, 60)
        else:
            yield lambda script: host.connection.run(["bash", "-c", script], timeout=60)


def test_a_file_outside_is_out_of_reach(inside, tmp_path):
    ours = tmp_path / "ours"
    ours.write_text("untouched")
    ways = [
        ours,
        f"/../..{ours}",
        f"/proc/1/root{ours}",
        f"/proc/{os.getpid()}/root{ours}",
        "/proc/1/cwd/../ours",
    ]
    for way in ways:
        assert inside(f"cat {way}; echo touched >{way}").text == ""
    assert ours.read_text() == "untouched"
    open_files = inside("readlink /proc/[0-9]*/fd/*").text.split("\n")
    assert [name for name in open_files if name.startswith("/") and not name.startswith("/dev/")] == []


def test_a_process_outside_is_out_of_reach(inside):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ours:
        assert not inside(f"kill -9 {ours.pid}").ok
        assert inside("ps -eo comm=").text.split() in (["sh", "bash", "ps"], ["sh", "ps"])
        assert ours.communicate(b"still here")[0] == b"still here"


def test_the_kernels_settings_are_read_only_and_the_capabilities_dropped(inside):
    status = dict(line.split(":\t") for line in inside("cat /proc/self/status").text.splitlines())
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Prm", "Eff", "Bnd")} == {ON_FILES_AND_USERS}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")

    mounts = [line.split() for line in inside("cat /proc/self/mounts").text.splitlines()]
    writable = {point for _, point, _, options, *_ in mounts if "ro" not in options.split(",")}
    assert writable == {"/", "/dev", "/dev/pts", "/run"}
    assert "nodev" in mounts[0][3]
    assert inside("find /proc/sys /sys -writable; find /dev -type b").text == ""

    for kind in ("mnt", "pid", "net", "ipc", "uts"):
        assert inside(f"readlink /proc/self/ns/{kind}").text.strip() != str(
            Path(f"/proc/self/ns/{kind}").readlink()
        )


def test_no_user_namespace_brings_the_capabilities_back(inside):
    assert "Operation not permitted" in inside("unshare --user true").error_text


def test_our_environment_stays_outside(inside, monkeypatch):
    monkeypatch.setenv("MODEL_TOKEN", "s3cret")
    assert "s3cret" not in inside("cat /proc/[0-9]*/environ").text


def test_root_can_still_do_what_an_image_needs(inside):
    done = inside(
        "set -e; useradd -m app; echo app:x | chpasswd; su app -c 'id -un; touch ~/own'; echo >/dev/null"
    )
    assert (done.output, done.code) == ("app", 0)


@pytest.mark.parametrize("network", [False, True])
def test_there_is_no_network_unless_the_config_allows_it(root, network):
    with socket.create_server(("127.0.0.1", 0)) as ours, opened(root, network=network) as host:
        assert host.apply(f"echo >/dev/tcp/127.0.0.1/{ours.getsockname()[1]}", 60).ok is network


def test_nothing_that_a_fix_starts_outlives_it(root):
    with opened(root) as host:
        assert host.apply("setsid sleep 3602 & sleep 0.2", 60).ok
        assert subprocess.run(["pgrep", "-fx", "sleep 3602"]).returncode == 1


@pytest.mark.parametrize("root", ["trixie"], indirect=True)
def test_each_kind_of_check_sees_the_fix_and_leaves_no_trace(root):
    checks = (
        CheckSettings(name="inside", command="nginx -t"),
        CheckSettings(name="local", command="test ! -e image/etc/nginx/conf.d/bad.conf", on="local"),
        CheckSettings(name="unit", unit="nginx"),
    )
    with opened(root, *checks) as host:
        baseline = host.baseline()
        host.mark()
        assert (Health.of(host.check_health(baseline)).status, host.changed().touched.paths) == ("ok", [])
        host.apply(
            "echo 'nonsense;' >/etc/nginx/conf.d/bad.conf; systemctl mask --now nginx; echo >>/usr/bin/oscap",
            60,
        )
        failed = [check.name for check in Health.of(host.check_health(baseline)).failures]
    assert failed == ["inside", "local", "unit", "scanner"]


def test_what_a_boot_would_hide_never_reaches_the_image(root):
    with opened(root) as host:
        host.mark()
        assert host.apply("mkdir /run/modprobe.d && touch /run/modprobe.d/a.conf && ! touch /sys/a", 60).ok
        assert host.changed().touched.paths == []


def test_a_url_cannot_vouch_for_a_folder(root):
    with opened(root, CheckSettings(url="http://127.0.0.1/")) as host:
        assert "nothing runs in a root folder" in host.check_health(None)[-1].detail


@pytest.mark.parametrize("command", [["run"], ["evaluate", "--scan", "--rule", "any"], ["doctor"]])
@pytest.mark.parametrize(
    ("root", "said"),
    [
        ("/", "machine's own /"),
        ("/etc/..", "machine's own /"),
        ("link", "machine's own /"),
        ("absent", "No such file"),
        ("", "no bin and etc"),
    ],
)
def test_a_folder_that_is_no_image_is_refused(cli, monkeypatch, command, root, said):
    monkeypatch.setenv("PATH", "")  # So that nothing could start there, should the refusal fail.
    Path("link").symlink_to("/")
    configure(f"[target]\nroot = '{root}'")
    ran = cli(*command)
    assert (ran.code != 0, said in ran.out + ran.err) == (True, True)


def test_a_folder_with_a_mount_or_the_workspace_inside_is_refused(cli, root):
    configure("[target]\nroot = 'image'\nworkspace = 'image/tmp'")
    assert "is inside it" in cli("run").err
    configure("[target]\nroot = 'image'")
    (root / "mnt/a b").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", root / "mnt/a b"], check=True)
    assert f"mounted on {root}/mnt/a b" in cli("run").err


@pytest.mark.parametrize("command", ["run", "doctor"])
def test_a_folder_that_could_take_no_fix_is_refused_before_the_first(cli, root, tmp_path, command):
    def said(workspace):
        configure(f"[target]\nroot = 'image'\nworkspace = '{workspace}'")
        ran = cli(command)
        assert ran.code != 0
        return " ".join((ran.out + ran.err).split())

    Path("file").touch()
    assert "set `workspace`" in said("file")
    with roots.overlay("bookworm", tmp_path / "overlay"):
        assert "set `workspace`" in said("overlay/tmp")
    subprocess.run(["mount", "-o", "remount,bind,ro", root], check=True)
    assert "it is read-only" in said("fine")


@pytest.mark.parametrize("table", ["root = 'image'\nhost = 'web'", "host = 'web'\nnetwork = true"])
def test_the_settings_of_a_folder_and_a_vm_do_not_mix(cli, table):
    configure(f"[target]\n{table}")
    assert cli("run", "--json").json["error"]["code"] == "config_invalid"


def test_init_writes_a_config_for_a_folder(cli, root):
    assert cli("init", "--json", root="image", content="ds.xml", profile="p").json["to_fill_in"] == [
        "health.check"
    ]
    statuses = {finding["check"]: finding["status"] for finding in cli("doctor", "--json").json["findings"]}
    assert (statuses["root"], statuses["shell"]) == ("ok", "ok")
    assert cli("init", root="image", host="web", config="other.toml").code == 2
    assert cli("init", root="/", config="other.toml").code == 2
