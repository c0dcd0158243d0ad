"""The tables of `harness.toml` that say how to reach a host and how to check it."""

import getopt
import os
from pathlib import Path
from typing import Annotated, Literal, Self

from msgspec import Meta
from msgspec.structs import replace

from harness.config.sudo_password import SudoPassword
from harness.config.types import Arguments, CountFromZero, Seconds, Section, Text

Command = str | Arguments
"""A line for `sh -c`, or an argument list."""
# Those that say how to reach a host. Others change the session: a terminal would even echo sudo's password.
_SSH_OPTIONS = "46CKTakxB:F:I:J:b:c:i:l:m:o:p:"


def to_argv(command: Command) -> tuple[str, ...]:
    if isinstance(command, str):
        return ("sh", "-c", command)
    return command


class CheckSettings(Section, frozen=True):
    """`[[health.check]]`"""

    name: str | None = None
    command: Command | None = None
    unit: str | None = None
    url: str | None = None
    on: Literal["target", "local"] = "target"
    root: bool = False
    timeout: Seconds | None = None
    retries: CountFromZero = 0
    retry_delay: Seconds = 1.0
    required: bool = True

    def __post_init__(self) -> None:
        given = [kind for kind in (self.command, self.unit, self.url) if kind is not None]
        if len(given) != 1:
            raise ValueError("a check needs exactly one of `command`, `unit` and `url`")
        # An empty command exits with 0, so it would pass on any host.
        if not "".join(given[0]).strip():
            raise ValueError("a check with an empty `command`, `unit` or `url` checks nothing")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("a check's `url` must start with http:// or https://")
        if self.root and self.on == "local":
            raise ValueError("`root` is only for a check on the target")


class HealthSettings(Section, frozen=True):
    """`[health]`, or `[target.health]` with `[health]` merged in."""

    required: bool = False
    timeout: Seconds = 30.0
    check: tuple[CheckSettings, ...] = ()


class ScanSettings(Section, frozen=True):
    """`[scan]`, or `[target.scan]` with `[scan]` merged in."""

    content: Path | None = None
    profile: Text | None = None
    tailoring: Path | None = None
    site: Path | None = None
    oscap: Text = "oscap"
    slice: bool = True
    timeout: Seconds = 3600.0


class SnapshotSection(Section, frozen=True, kw_only=True, tag_field="kind"):
    """`[target.snapshots]`"""

    timeout: Seconds = 600.0


class QmpSettings(SnapshotSection, frozen=True, tag="qmp"):
    socket: Path


class LibvirtSettings(SnapshotSection, frozen=True, tag="libvirt"):
    domain: Text
    uri: Text | None = None


class CommandSnapshotSettings(SnapshotSection, frozen=True, tag="command"):
    save: Command
    restore: Command
    delete: Command
    list: Command | None = None


SnapshotSettings = QmpSettings | LibvirtSettings | CommandSnapshotSettings


class TargetSettings(Section, frozen=True):
    """`[target]`"""

    name: str | None = None
    host: str | None = None
    user: Text | None = None
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    ssh_config: Path | None = None
    ssh_args: tuple[str, ...] = ()
    sudo: bool = True
    sudo_password_env: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    sudo_password: SudoPassword | None = None
    """No key of the file: see `with_sudo_password`."""
    connect_timeout: Seconds = 20.0
    login_interval: Annotated[float, Meta(ge=0, le=3600)] = 0.0
    boot_timeout: Seconds = 300.0
    set_clock: bool = True
    snapshots: SnapshotSettings | None = None
    scan: ScanSettings | None = None
    health: HealthSettings | None = None
    root: Path | None = None
    network: bool = False
    workspace: Path | None = None
    container: bool = False

    def __post_init__(self) -> None:
        if self.root and any((self.host, self.user, self.port, self.ssh_config, self.snapshots)):
            raise ValueError("`root` cannot be used with `host`, `user`, `port`, `ssh_config` or `snapshots`")
        if self.root and (self.ssh_args or self.sudo_password_env):
            raise ValueError("`root` cannot be used with `ssh_args` or `sudo_password_env`")
        if not self.root and (self.network or self.workspace):
            raise ValueError("`network` and `workspace` can only be used with `root`")
        _check_ssh_argument("host", self.host)
        _check_ssh_argument("user", self.user)
        _check_ssh_options(self.ssh_args)

    @property
    def is_live(self) -> bool:
        """Whether it is a host with no snapshots, which `apply` can change and `run` cannot."""
        return self.host is not None and self.snapshots is None

    def with_sudo_password(self, typed: str | None) -> Self:
        """Return the settings with the password that was typed, else the one in `sudo_password_env`."""
        if self.root or not self.sudo:
            return self
        if typed is not None:
            return replace(self, sudo_password=SudoPassword(typed, "-K"))
        if variable := self.sudo_password_env:
            return replace(self, sudo_password=SudoPassword(os.environ.get(variable, ""), f"${variable}"))
        return self


def _check_ssh_options(arguments: tuple[str, ...]) -> None:
    try:
        _, rest = getopt.getopt([*arguments, "host"], _SSH_OPTIONS)
    except getopt.GetoptError as error:
        raise ValueError(f"ssh's arguments cannot have -{error.opt}, which is not about the way in") from None
    if rest != ["host"] or "--" in arguments:
        raise ValueError("ssh's arguments must all be options, each with its value, as in `-o Key=value`")


def _check_ssh_argument(key: str, value: str | None) -> None:
    if value is None:
        return
    is_one_word = value.split() == [value]
    # ssh would read a leading dash as an option, and some of those run a command.
    if value.startswith("-") or not is_one_word:
        raise ValueError(f"`{key}` must be one word that does not start with a dash")
