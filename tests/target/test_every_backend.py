"""The same tests against each checkpoint back end, on real VMs and a root folder."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from collections import namedtuple
from contextlib import contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from harness.config.target import (
    CommandSnapshotSettings,
    HealthSettings,
    LibvirtSettings,
    ScanSettings,
    TargetSettings,
)
from harness.errors import HarnessError
from harness.lab import content, folder, image, qemu
from harness.target.checkpoints import open_checkpoints
from harness.target.target import open_target
from tests.installed import unavailable

Machine = namedtuple("Machine", "snapshots host pause")
Domain = namedtuple("Domain", "uri ssh_config")

DOMAIN = """
<domain type="qemu" xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
  <name>lab</name><memory unit="MiB">512</memory>
  <os><type arch="x86_64">hvm</type></os>
  <features><acpi/></features>
  <devices>
    <disk type="file"><driver name="qemu" type="qcow2"/><source file="{home}/disk.qcow2"/>
      <target dev="vda" bus="virtio"/></disk>
    <rng model="virtio"><backend model="random">/dev/urandom</backend></rng>
    <controller type="usb" model="none"/><memballoon model="none"/>
  </devices>
  <qemu:commandline>
    <qemu:arg value="-netdev"/><qemu:arg value="{network}"/>
    <qemu:arg value="-device"/><qemu:arg value="virtio-net-pci,netdev=net,romfile=,addr=0x10"/>
  </qemu:commandline>
</domain>"""


def virsh(uri, *args):
    done = subprocess.run(["virsh", "-q", "-c", uri, *args], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@contextmanager
def libvirtd(program, home):
    """A daemon that keeps all its state in `home`. Under root it would take over the machine's own."""
    (home / "libvirt").mkdir()
    (home / "libvirt/qemu.conf").write_text('stdio_handler = "file"\nmax_core = 0\n')
    account = {}
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for path in (home, *home.rglob("*")):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
    places = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"), str(home))
    address = home / "libvirt/libvirt-sock"
    with subprocess.Popen(
        [program], env={"PATH": "/usr/bin:/usr/sbin", **places}, cwd=home, **account
    ) as daemon:
        try:
            while not address.exists():
                assert daemon.poll() is None
                time.sleep(0.1)
            yield f"qemu+unix:///session?socket={address}"
        finally:
            daemon.terminate()


@pytest.fixture(scope="module")
def domain(booted_lab):
    """The lab's image again, booted by a real libvirtd."""
    program = shutil.which("libvirtd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (program and shutil.which("virsh")):
        unavailable("apt-get install libvirt-daemon libvirt-daemon-driver-qemu libvirt-clients")
    # pytest's own folders are closed to other users, and too long for libvirt's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        home, port = Path(name), qemu.free_port()
        offered = content.read(None, content.DEFAULT_PROFILE).packages
        shutil.copy(image.ensure_image(booted_lab.guest.release, offered, print) / qemu.DISK, home)
        definition = DOMAIN.format(home=home, network=qemu.network(port))
        (home / "domain.xml").write_text(definition)
        with libvirtd(program, home) as uri:
            folder.write_ssh_config(home / "ssh_config", booted_lab.vm, port)
            virsh(uri, "define", home / "domain.xml")
            virsh(uri, "start", "lab")
            try:
                yield Domain(uri, home / "ssh_config")
            finally:
                virsh(uri, "destroy", "lab")


def abandon(lab, command):
    """Send QEMU a command and hang up without waiting, as a killed harness does."""
    with socket.socket(socket.AF_UNIX) as monitor, pytest.MonkeyPatch.context() as patch:
        patch.chdir(lab.vm)
        monitor.connect(qemu.MONITOR)
        with monitor.makefile("rb") as replies:
            monitor.sendall(b'{"execute": "qmp_capabilities"}')
            next(line for line in replies if b'"return"' in line)
            monitor.sendall(
                b'{"execute": "human-monitor-command", "arguments": {"command-line": "%s"}}' % command
            )
            next(line for line in replies if b'"STOP"' in line)


def users_commands(uri):
    virsh = ("virsh", "-q", "-c", uri)
    return CommandSnapshotSettings(
        save=(*virsh, "snapshot-create-as", "lab", "{name}"),
        restore=f"virsh -c '{uri}' snapshot-revert lab {{name}} --running",
        delete=(*virsh, "snapshot-delete", "lab", "{name}"),
        list=(*virsh, "snapshot-list", "lab", "--name"),
    )


ON_VMS = [pytest.param(kind, marks=pytest.mark.vm) for kind in ("qmp", "libvirt", "command")]


@pytest.fixture(params=[*ON_VMS, "folder"])
def machine(request):
    if request.param == "folder":
        target, pause = TargetSettings(root=request.getfixturevalue("root")), lambda: None
    elif request.param == "qmp":
        lab = request.getfixturevalue("lab")
        target, pause = lab.target, lambda: abandon(lab, b"stop")
    else:
        uri, ssh_config = request.getfixturevalue("domain")
        settings = (
            LibvirtSettings(domain="lab", uri=uri) if request.param == "libvirt" else users_commands(uri)
        )
        target = replace(
            request.getfixturevalue("booted_lab").target, ssh_config=ssh_config, snapshots=settings
        )
        pause = lambda: virsh(uri, "suspend", "lab")  # noqa: E731
    snapshots = open_checkpoints(target)
    others = set(snapshots.names())
    with open_target(target, HealthSettings(), ScanSettings(), in_run=True) as opened:
        host = opened.host
        assert host.reconnect()
        yield Machine(snapshots, host, pause)
    for name in set(snapshots.names()) - others:
        snapshots.delete(name)


def save(machine, name, token):
    machine.host.write_token(token)
    assert machine.host.apply(f"echo {token} >/etc/state", 60).ok
    machine.host.disconnect()
    machine.snapshots.save(name)


def restored(machine, name):
    machine.snapshots.restore(name)
    assert machine.host.reconnect()
    token = machine.host.read_token()
    assert machine.host.read_file("/etc/state").text == f"{token}\n"
    return token


def test_snapshots_are_restored_in_any_order_replaced_and_deleted(machine):
    long_name = "harness-web01.example_0123456789abcdef"
    save(machine, "base", "1")
    machine.snapshots.save(long_name)
    save(machine, long_name, "2")
    assert restored(machine, "base") == "1"
    machine.snapshots.delete("base")
    assert {"base", long_name} & set(machine.snapshots.names()) == {long_name}
    machine.pause()
    assert restored(machine, long_name) == "2"
    machine.host.remove_token()
    assert machine.host.read_token() is None


def test_a_missing_or_badly_named_snapshot_harms_nothing(machine):
    machine.host.write_token("untouched")
    machine.snapshots.delete("missing")
    with pytest.raises(HarnessError, match="missing"):
        machine.snapshots.restore("missing")
    for action in (machine.snapshots.save, machine.snapshots.restore, machine.snapshots.delete):
        for name in ("", "1", "--current", "two words", "line\n"):
            with pytest.raises(HarnessError, match="cannot name a snapshot"):
                action(name)
    assert machine.host.read_token() == "untouched"


@pytest.mark.vm
def test_a_harness_killed_in_mid_operation_does_not_wedge_qemu(lab, host):
    machine = Machine(open_checkpoints(lab.target), host, None)
    save(machine, "good", "1")
    for command in (b"savevm half", b"loadvm good", b"loadvm missing"):
        machine.snapshots.restore("good")
        abandon(lab, command)
    assert restored(machine, "good") == "1"
