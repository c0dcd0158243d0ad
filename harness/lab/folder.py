"""A lab is a folder: `harness.toml`, `ssh_config`, and the VM's own files in `vm/`."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from harness.config.target import QmpSettings, ScanSettings, TargetSettings
from harness.errors import HarnessError
from harness.lab import image, qemu, ssh_config
from harness.scap.slicing import for_any_platform
from harness.target.connections import open_connection

PROFILE = "cis_level1_server"
_CONFIG_TEMPLATE = Path(__file__).with_name("harness.toml")
# The folder may hold other people's files. We write over, or delete, only what starts with this.
_SIGNATURE = b"# Written by `harness lab up`."
_BOOT_TIMEOUT = 600  # Seconds. Without KVM the CPU is emulated, and slow.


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
    def content(self) -> Path:
        return self.vm / "content.xml"

    @property
    def target(self) -> TargetSettings:
        """`[target]`, as the config is first written."""
        snapshots = QmpSettings(socket=self.vm / qemu.MONITOR)
        return TargetSettings(name="lab", host="lab", ssh_config=self.ssh_config, snapshots=snapshots)

    @property
    def scan(self) -> ScanSettings:
        """`[scan]`, as the config is first written."""
        return ScanSettings(content=self.content, profile=PROFILE)


def up(folder: Path, announce: Callable[[str], None] = lambda _: None) -> Lab:
    """Boot the folder's lab, building whatever is missing, and return once it has started up."""
    lab = Lab(folder.resolve())
    with _reporting_os_errors(lab):
        _check_usable(lab)
        image.check_prerequisites()
        lab.folder.mkdir(parents=True, exist_ok=True)
        with _locked(lab):
            if not qemu.running_pid(lab.vm):
                _start(lab, announce)
            if not lab.config.exists():  # One that is there may have been edited.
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
    with _reporting_os_errors(lab):
        if not _is_signed(lab.marker):
            return False
        with _locked(lab):
            qemu.stop(lab.vm)
            _delete_own_files(lab)
    # The folder stays if it holds anything else, such as a history, or if the user's shell is in it.
    with suppress(OSError):
        if lab.folder != Path.cwd():
            lab.folder.rmdir()
    return True


def _start(lab: Lab, announce: Callable[[str], None]) -> None:
    if not (lab.vm / qemu.DISK).exists():
        _create_vm(lab, image.ensure_image(announce))
    port = qemu.free_port()
    ssh_config.write(lab.ssh_config, lab.vm, port)
    announce("Booting the VM")
    qemu.start(lab.vm, port)


def _create_vm(lab: Lab, image_folder: Path) -> None:
    lab.vm.mkdir(mode=0o700, exist_ok=True)  # It will hold a private key.
    lab.marker.write_bytes(_SIGNATURE + b" `harness lab down` deletes this folder.\n")
    (lab.vm / ".gitignore").write_text("*\n")
    for name in (qemu.KERNEL, qemu.INITRD, ssh_config.KEY):
        shutil.copy(image_folder / name, lab.vm)
    ssh_config.trust(lab.vm, (image_folder / "host_key.pub").read_text())
    lab.content.write_bytes(for_any_platform(image.CONTENT))
    # The disk comes last, and so shows that the rest is there.
    qemu.create_disk(image_folder, lab.vm / qemu.DISK)


def _delete_own_files(lab: Lab) -> None:
    if _is_signed(lab.ssh_config):
        lab.ssh_config.unlink()
    if _is_signed(lab.config) and lab.config.read_bytes() == _CONFIG_TEMPLATE.read_bytes():
        lab.config.unlink()
    shutil.rmtree(lab.vm)


def _check_usable(lab: Lab) -> None:
    ssh_config.check_folder(lab.folder)
    _check_own(lab.config, signed_file=lab.config)
    _check_own(lab.ssh_config, signed_file=lab.ssh_config)
    _check_own(lab.vm, signed_file=lab.marker)


def _check_own(path: Path, signed_file: Path) -> None:
    # A dangling link counts as being there: we would write through it.
    if os.path.lexists(path) and not _is_signed(signed_file):
        raise HarnessError("lab_folder", f"{path} is not the lab's own; choose another folder with --dir")


def _is_signed(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(_SIGNATURE)


@contextmanager
def _locked(lab: Lab) -> Iterator[None]:
    # The lock is on the folder itself, so that there is no lock file to leave behind.
    descriptor = os.open(lab.folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _reporting_os_errors(lab: Lab) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = error.filename or lab.folder
        raise HarnessError("lab_folder", f"cannot use {where}: {error.strerror or error}") from None
