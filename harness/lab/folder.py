"""Create and remove a lab: a folder with `harness.toml`, `ssh_config`, and the VM's own files in `vm/`."""

import fcntl
import json
import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from string import Template

import msgspec
from msgspec import Struct

from harness.config.target import QmpSettings, ScanSettings, TargetSettings
from harness.errors import HarnessError
from harness.lab import content, image, qemu
from harness.lab.content import DEFAULT_PROFILE
from harness.target.connections import open_connection

DEFAULT_RELEASE = "bookworm"
_CONFIG_TEMPLATE = Path(__file__).with_name("harness.toml")
# The folder may hold other people's files. We write over, or delete, only what starts with this.
_SIGNATURE = b"# Written by `harness lab up`."
_BOOT_TIMEOUT = 600  # Seconds. Without KVM the CPU is emulated, and slow.
_STAND_IN_COMMENT = (
    "# This is Ubuntu 22.04's content without its platform test, which will do for a lab.\n"
    "# On a host of your own, use the content that was written for it."
)
_KEY = "key"
_KNOWN_HOSTS = "known_hosts"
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
# ssh has no escape for these. It expands `${NAME}` even inside quotes.
_UNQUOTABLE = ("\n", "\r", "${")


class Guest(Struct, frozen=True):
    """What a lab is made of. The fields are the flags of `harness lab up`."""

    release: str = DEFAULT_RELEASE
    content: str | None = None
    profile: str = DEFAULT_PROFILE
    selinux: bool = False

    def config_text(self) -> str:
        """Return the `harness.toml` that a new lab gets."""
        about_content = _STAND_IN_COMMENT
        if self.content:
            about_content = "# A copy of the data stream that `lab up` was given."
        template = Template(_CONFIG_TEMPLATE.read_text())
        return template.substitute(about_content=about_content, profile=json.dumps(self.profile))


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
        """The file whose signature shows that `vm/` is ours to delete."""
        return self.vm / "README"

    @property
    def content(self) -> Path:
        return self.vm / "content.xml"

    @property
    def guest_file(self) -> Path:
        return self.vm / "guest.json"

    @property
    def guest(self) -> Guest:
        """What the lab was made of. Raises if that is not on record."""
        try:
            return msgspec.json.decode(self.guest_file.read_bytes(), type=Guest)
        except (FileNotFoundError, msgspec.DecodeError):
            raise HarnessError(
                "lab_folder",
                f"the lab in {self.folder} was made by an older release, or its {self.guest_file.name} is "
                f"damaged; remove it with `harness lab down --dir {shlex.quote(str(self.folder))}`",
            ) from None

    @property
    def target(self) -> TargetSettings:
        """The `[target]` table, as the config is first written."""
        snapshots = QmpSettings(socket=self.vm / qemu.MONITOR)
        return TargetSettings(name="lab", host="lab", ssh_config=self.ssh_config, snapshots=snapshots)

    @property
    def scan(self) -> ScanSettings:
        """The `[scan]` table, as the config is first written."""
        return ScanSettings(content=self.content, profile=self.guest.profile)


def up(folder: Path, announce: Callable[[str], None] = lambda _: None, **choices: str | bool) -> Lab:
    """Boot the folder's lab, building whatever is missing, and return once it has started up.

    `choices` are fields of `Guest`. An existing lab must have been made with the same ones.
    """
    lab = Lab(folder.resolve())
    with _translating_os_errors(lab):
        _check_usable(lab)
        image.check_prerequisites()
        lab.folder.mkdir(parents=True, exist_ok=True)
        with _locked(lab):
            if (lab.vm / qemu.DISK).exists():
                _check_same_guest(lab, choices)
            else:
                _create_vm(lab, msgspec.convert(choices, Guest), announce)
            if not qemu.running_pid(lab.vm):
                _start(lab, announce)
            if not lab.config.exists():  # One that is there may have been edited.
                lab.config.write_text(lab.guest.config_text())
    target = TargetSettings(host="lab", ssh_config=lab.ssh_config, boot_timeout=_BOOT_TIMEOUT)
    with open_connection(target) as connection:
        if not connection.reconnect():
            advice = f"see {lab.vm / qemu.CONSOLE}, or start over with `harness lab down`"
            raise HarnessError("lab_failed", f"cannot log in to the VM over SSH; {advice}")
    return lab


def down(folder: Path) -> bool:
    """Stop the VM and delete what `up` wrote, except an edited config. Return whether there was a lab."""
    lab = Lab(folder.resolve())
    with _translating_os_errors(lab):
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


def write_ssh_config(path: Path, keys: Path, port: int) -> None:
    """Write the ssh_config for host `lab`, with the keys in a lab's `vm/` folder."""
    text = _SSH_CONFIG.format(
        port=port, key=_ssh_quote(keys / _KEY), known_hosts=_ssh_quote(keys / _KNOWN_HOSTS)
    )
    path.write_bytes(os.fsencode(text))  # A folder's name need not be UTF-8.


def _ssh_quote(path: Path) -> str:
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"')
    escaped = escaped.replace("%", "%%")  # A single one starts a token, such as `%h`.
    return f'"{escaped}"'


def _start(lab: Lab, announce: Callable[[str], None]) -> None:
    port = qemu.free_port()
    write_ssh_config(lab.ssh_config, lab.vm, port)
    announce("Booting the VM")
    qemu.start(lab.vm, port)


def _check_same_guest(lab: Lab, choices: dict[str, str | bool]) -> None:
    guest = lab.guest
    for name, wanted in choices.items():
        if getattr(guest, name) != wanted:
            flag = f"--{name}" if wanted is True else f"--{name} {wanted}"
            raise HarnessError(
                "lab_folder",
                f"the lab in {lab.folder} was not made with {flag}; remove it with "
                "`harness lab down`, or choose another folder with --dir",
            )


def _create_vm(lab: Lab, guest: Guest, announce: Callable[[str], None]) -> None:
    scap = content.read(Path(guest.content) if guest.content else None, guest.profile)
    image_folder = image.ensure_image(guest.release, scap.packages, announce, selinux=guest.selinux)
    lab.vm.mkdir(mode=0o700, exist_ok=True)  # It will hold a private key.
    lab.marker.write_bytes(_SIGNATURE + b" `harness lab down` deletes this folder.\n")
    (lab.vm / ".gitignore").write_text("*\n")
    lab.guest_file.write_bytes(msgspec.json.encode(guest))
    shutil.copy(image_folder / _KEY, lab.vm)
    host_key = (image_folder / "host_key.pub").read_text()
    (lab.vm / _KNOWN_HOSTS).write_text(f"lab {host_key}")  # By `HostKeyAlias`: the port differs at each boot.
    lab.content.write_bytes(scap.xml)
    # The disk comes last, and so shows that the rest is there.
    qemu.create_disk(image_folder, lab.vm / qemu.DISK)


def _delete_own_files(lab: Lab) -> None:
    if _is_signed(lab.ssh_config):
        lab.ssh_config.unlink()
    with suppress(
        HarnessError
    ):  # If the guest is unknown, so is whether the config was edited, and it stays.
        if _is_signed(lab.config) and lab.config.read_bytes() == lab.guest.config_text().encode():
            lab.config.unlink()
    shutil.rmtree(lab.vm)


def _check_usable(lab: Lab) -> None:
    if any(text in str(lab.folder) for text in _UNQUOTABLE):
        raise HarnessError("lab_folder", "ssh cannot use a folder with a line break or `${` in its path")
    _check_ours(lab.config, signed_file=lab.config)
    _check_ours(lab.ssh_config, signed_file=lab.ssh_config)
    _check_ours(lab.vm, signed_file=lab.marker)


def _check_ours(path: Path, signed_file: Path) -> None:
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
def _translating_os_errors(lab: Lab) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = error.filename or lab.folder
        raise HarnessError("lab_folder", f"cannot use {where}: {error.strerror or error}") from None
