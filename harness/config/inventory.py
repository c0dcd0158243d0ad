"""Take the targets from an Ansible inventory. `ansible-inventory` reads it, so every kind of source works."""

import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness import process
from harness.config.settings import Config
from harness.config.sudo_password import SudoPassword
from harness.config.target import TargetSettings
from harness.config.toml import describe_error
from harness.core.text import closest_hint
from harness.errors import HarnessError

_PROGRAM = "ansible-inventory"
_TIMEOUT = 600
_CAP = 256 << 20
# By default it skips a source that it cannot parse, and exits 0.
_STRICT = {"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1", "ANSIBLE_INVENTORY_EXPORT": "0"}
_TEMPLATE_MARKS = ("{{", "{%", "{#")
_SSH = ("ssh", "smart", "paramiko", "paramiko_ssh")
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1", "y", "t"), True),
    **dict.fromkeys(("false", "no", "off", "0", "n", "f"), False),
}

Variables = Mapping[str, object]


class _Entry(Struct, frozen=True):
    """A group, or `_meta`, in what `ansible-inventory --list` prints."""

    hosts: tuple[str | dict[str, str], ...] = ()
    children: tuple[str | dict[str, str], ...] = ()
    hostvars: dict[str, dict[str, Any]] = {}


class _Unreadable(ValueError):
    """A value that only a play could work out."""


def with_inventory(
    config: Config, sources: Sequence[str], names: Sequence[str] = (), sudo_password: str | None = None
) -> Config:
    """Return the config with an inventory's hosts as its targets: all, or these hosts and groups.

    sudo's password is a host's own in the inventory, else `sudo_password`, else that of a lone `[target]`.
    """
    label = ", ".join(sources)
    entries = _list(sources, label)
    variables = entries.pop("_meta", _Entry()).hostvars
    variable = config.targets[0].sudo_password_env if len(config.targets) == 1 else None
    targets = []
    for host in _select(entries, names, label):
        try:
            own = variables.get(host, {})
            target = _target(host, own, variable).with_sudo_password(sudo_password)
            targets.append(_with_own_password(target, own))
        except ValueError as error:
            raise _invalid(f"{label}: host {host}: {describe_error(str(error))}") from None
    return replace(config, target=tuple(targets))


def _list(sources: Sequence[str], label: str) -> dict[str, _Entry]:
    if not shutil.which(_PROGRAM):
        raise _invalid(f"-i needs {_PROGRAM}, which is not on the PATH; install ansible-core")
    for source in sources:
        if not source or ("," not in source and not Path(source).expanduser().exists()):
            raise _invalid(f"there is no inventory {source!r}")
    argv = [_PROGRAM, *(f"--inventory={source}" for source in sources), "--list"]
    listed = process.run(argv, timeout=_TIMEOUT, cap=_CAP, env=_STRICT)
    if not listed.ok:
        # Its own message quotes the inventory, perhaps at a password.
        advice = f"run `{shlex.join(argv)}` to see why"
        if b"vault secret" in listed.stderr.lower():
            advice = "a file is in a vault, so set $ANSIBLE_VAULT_PASSWORD_FILE"
        raise _invalid(f"{_PROGRAM} cannot parse {label} (it {listed.status_text}); {advice}")
    try:
        return msgspec.json.decode(listed.stdout, type=dict[str, _Entry])
    except msgspec.DecodeError as error:
        raise _invalid(f"{_PROGRAM} printed no list of hosts for {label}: {error}") from None


def _select(groups: Mapping[str, _Entry], names: Sequence[str], label: str) -> list[str]:
    """Return the hosts that the names stand for, each once, in the order given."""
    hosts = dict.fromkeys(_members(groups, "all"))
    if not hosts:
        raise _invalid(f"{label} has no hosts")
    known = {*groups, *(_plain(child) for group in groups.values() for child in group.children)}
    chosen = []
    for name in names:
        if name not in hosts and name not in known:
            hint = closest_hint(name, [*hosts, *sorted(known)])
            raise HarnessError("target_unknown", f"{label} has no host or group {name}{hint}")
        members = [name] if name in hosts else _members(groups, name)
        if not members:
            raise HarnessError("target_unknown", f"the group {name} of {label} has no hosts")
        chosen += members
    return list(dict.fromkeys(chosen or hosts))


def _members(groups: Mapping[str, _Entry], name: str) -> list[str]:
    group = groups.get(name, _Entry())  # An empty group is only named.
    below = [host for child in group.children for host in _members(groups, _plain(child))]
    return [*map(_plain, group.hosts), *below]


def _plain(name: str | dict[str, str]) -> str:
    """Unwrap a text that Ansible marks as no template, as it does with what a cloud's plug-in reports."""
    return name if isinstance(name, str) else name.get("__ansible_unsafe", "")


def _target(name: str, variables: Variables, password_variable: str | None) -> TargetSettings:
    if not name.isprintable():
        raise ValueError("its name has a control character")
    _require_one_of(variables, "connection", _SSH)
    user = _text(variables, "ssh_user", "user")
    port = _text(variables, "ssh_port", "port")
    if port is not None and not port.isdecimal():
        raise ValueError("ansible_port is not a number")
    become = _text(variables, "become")
    sudo = user != "root" if become is None else _BOOLEANS.get(become.lower())
    if sudo is None:
        raise ValueError("ansible_become is neither true nor false")
    if sudo:
        _require_one_of(variables, "become_method", ("sudo",))
        _require_one_of(variables, "become_user", ("root",))
    table = {
        "name": name,
        "host": _text(variables, "ssh_host", "host") or name,
        "user": user,
        "port": port and int(port),
        "ssh_args": _ssh_args(variables),
        "sudo": sudo,
        "sudo_password_env": password_variable,
    }
    return msgspec.convert(table, TargetSettings, dec_hook=lambda _kind, value: value)


def _ssh_args(variables: Variables) -> list[str]:
    arguments = []
    if key := _text(variables, "ssh_private_key_file", "private_key_file"):
        if key.startswith("-"):
            raise ValueError("ansible_ssh_private_key_file must not start with a dash")
        arguments += ["-i", key]
    for name in ("ssh_args", "ssh_common_args", "ssh_extra_args"):
        text = _text(variables, name) or ""
        try:
            arguments += shlex.split(text)
        except ValueError as error:
            raise ValueError(f"ansible_{name} cannot be split into words: {error}") from None
    return arguments


def _with_own_password(target: TargetSettings, variables: Variables) -> TargetSettings:
    if not target.sudo:
        return target
    try:
        text = _text(variables, "sudo_pass", "sudo_password", "become_pass", "become_password")
    except _Unreadable as error:
        if target.sudo_password:
            return target
        raise ValueError(f"{error}, or give -K or `sudo_password_env`") from None
    if text is None:
        return target
    return replace(target, sudo_password=SudoPassword(text, "the inventory"))


def _require_one_of(variables: Variables, name: str, allowed: Sequence[str]) -> None:
    value = _text(variables, name)
    if value and value.removeprefix("ansible.builtin.") not in allowed:
        raise ValueError(
            f"ansible_{name} is {value}, and only {allowed[0]} works; leave the host out with --target"
        )


def _text(variables: Variables, *names: str) -> str | None:
    """Return the first `ansible_NAME` that is set. No error quotes a value, which may be a secret."""
    for name in (f"ansible_{name}" for name in names):
        match variables.get(name):
            case None | "":
                continue
            case {"__ansible_unsafe": str(text)}:
                return text
            case {"__ansible_vault": _}:
                raise _Unreadable(f"{name} is vaulted, and {_PROGRAM} leaves it so; write the plain value")
            case str(text) if any(mark in text for mark in _TEMPLATE_MARKS):
                raise _Unreadable(f"{name} is a template, and {_PROGRAM} leaves it so; write the plain value")
            case str() | int() as value:
                return str(value)
        raise ValueError(f"{name} is not a text; put it in quotes")
    return None


def _invalid(message: str) -> HarnessError:
    return HarnessError("inventory_invalid", message)
