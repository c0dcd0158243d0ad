"""A lab is a folder: `harness.toml`, `ssh_config`, and the VM's own files in `vm/`."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from harness.config.target import QmpSettings, ScanSettings, TargetSettings
from harness.errors import HarnessError
from harness.lab import image, qemu
from harness.scap.slicing import for_any_platform
from harness.target.connections import open_connection

PROFILE = "cis_level1_server"
_CONFIG_TEMPLATE = Path(__file__).with_name("harness.toml")
_SIGNATURE = b"# Written by `harness lab up`."
_BOOT_TIMEOUT = 600
_SSH_CONFIG = """\
# Written by `harness lab up`. Log in with: ssh -F THIS_FILE lab
Host lab
    HostName 127.0.0.1
    Port {port}
    User lab
    IdentityFile {key}
    IdentitiesOnly yes
    IdentityAgent none
    HostKeyAlias lab
    UserKnownHostsFile {known_hosts}
    GlobalKnownHostsFile /dev/null
    StrictHostKeyChecking yes
    UpdateHostKeys no
    # The default key exchange is slow on an emulated CPU.
    KexAlgorithms ^curve25519-sha256
"""


class Lab(Struct, frozen=True):
    """Where the files of a lab are, given its absolute folder."""

    folder: Path

    @property
    def config(self) -> Path:
        return self.folder / "harness.toml"

    @property
    def ssh_config(self) -> Path:
        return self.folder / "ssh_config"

    @property
    def vm(self) -> Path:
        return self.folder / "vm"

    @property
    def marker(self) -> Path:
        """Shows that `vm/` is ours to delete."""
        return self.vm / "README"

    @property
    def target(self) -> TargetSettings:
        """`[target]`, as the config is first written."""
        snapshots = QmpSettings(socket=self.vm / qemu.MONITOR)
        return TargetSettings(name="lab", host="lab", ssh_config=self.ssh_config, snapshots=snapshots)

    @property
    def scan(self) -> ScanSettings:
        """`[scan]`, as the config is first written."""
        return ScanSettings(content=self.vm / "content.xml", profile=PROFILE)


def up(folder: Path, say: Callable[[str], None] = lambda _: None) -> Lab:
    """Boot the folder's lab, building whatever is missing, and return once it has started up."""
    lab = Lab(folder.resolve())
    with _plain_errors(lab):
        _check_usable(lab)
        image.check_prerequisites()
        lab.folder.mkdir(parents=True, exist_ok=True)
        with _locked(lab):
            if not qemu.running_pid(lab.vm):
                _start(lab, say)
            if not lab.config.exists():
                shutil.copyfile(_CONFIG_TEMPLATE, lab.config)
    target = TargetSettings(host="lab", ssh_config=lab.ssh_config, boot_timeout=_BOOT_TIMEOUT)
    with open_connection(target) as connection:
        if not connection.reconnect():
            advice = f"see {lab.vm / qemu.CONSOLE}, or start over with `harness lab down`"
            raise HarnessError("lab_failed", f"the VM does not let us in; {advice}")
    return lab


def down(folder: Path) -> bool:
    """End the folder's VM and delete what `up` wrote, except an edited config. False if there is no lab."""
    lab = Lab(folder.resolve())
    with _plain_errors(lab):
        if not _is_signed(lab.marker):
            return False
        with _locked(lab):
            qemu.stop(lab.vm)
            if _is_signed(lab.ssh_config):
                lab.ssh_config.unlink()
            if _is_signed(lab.config) and lab.config.read_bytes() == _CONFIG_TEMPLATE.read_bytes():
                lab.config.unlink()
            shutil.rmtree(lab.vm)
    with suppress(OSError):  # It stays if it holds anything else, such as a history.
        if lab.folder != Path.cwd():
            lab.folder.rmdir()
    return True


def write_ssh_config(path: Path, keys: Path, port: int) -> None:
    """Write the config for host `lab`, with the keys in a lab's `vm/` folder."""
    text = _SSH_CONFIG.format(port=port, key=_quoted(keys / "key"), known_hosts=_quoted(keys / "known_hosts"))
    path.write_bytes(os.fsencode(text))


def _start(lab: Lab, say: Callable[[str], None]) -> None:
    if not (lab.vm / qemu.DISK).exists():
        _furnish(lab, image.ensure_image(say))
    port = qemu.free_port()
    write_ssh_config(lab.ssh_config, lab.vm, port)
    say("Booting the VM")
    qemu.start(lab.vm, port)


def _furnish(lab: Lab, built: Path) -> None:
    """Fill `vm/`. The disk comes last, and so shows that the rest is there."""
    lab.vm.mkdir(mode=0o700, exist_ok=True)
    lab.marker.write_bytes(_SIGNATURE + b" `harness lab down` deletes this folder.\n")
    (lab.vm / ".gitignore").write_text("*\n")
    for name in ("kernel", "initrd", "key"):
        shutil.copy(built / name, lab.vm)
    (lab.vm / "known_hosts").write_text(f"lab {(built / 'host_key.pub').read_text()}")
    (lab.vm / "content.xml").write_bytes(for_any_platform(image.CONTENT))
    qemu.create_disk(built, lab.vm / qemu.DISK)


def _check_usable(lab: Lab) -> None:
    if re.search(r"[\n\r]|\$\{", str(lab.folder)):
        raise HarnessError("lab_folder", "ssh cannot use a folder with a line break or `${` in its path")
    for path, signed in ((lab.config, lab.config), (lab.ssh_config, lab.ssh_config), (lab.vm, lab.marker)):
        if os.path.lexists(path) and not _is_signed(signed):
            raise HarnessError("lab_folder", f"{path} is not the lab's own; choose another folder with --dir")


def _is_signed(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(_SIGNATURE)


def _quoted(path: Path) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(path)).replace("%", "%%") + '"'


@contextmanager
def _locked(lab: Lab) -> Iterator[None]:
    descriptor = os.open(lab.folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _plain_errors(lab: Lab) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = error.filename or lab.folder
        raise HarnessError("lab_folder", f"cannot use {where}: {error.strerror or error}") from None
