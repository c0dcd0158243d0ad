"""The first config, which `harness init` writes."""

import json
import re
from pathlib import Path

from msgspec import Struct

from harness import config
from harness.errors import HarnessError
from harness.readers.source import expand

_TEMPLATE = """\
# The config of remediation-harness. `harness doctor` checks it.
# Relative paths start from this file's folder. Times are in seconds.

{target}

[scan]
# A data stream on this machine, written for the target's system. `harness doctor` lists its profiles.
{content}
{profile}

{health}

# Who proposes fixes, in this order: earlier ones, the content's own, those worked out from the scan, yours.
[[worker]]
kind = "reuse"

[[worker]]
kind = "vendor"

[[worker]]
kind = "derive"

# [[worker]]
# kind = "scripts"
# folder = "fixes"

[run]
# Rules to leave alone: names, or patterns such as "sshd_*".
hold = []

[history]
# A path, or postgresql://USER@HOST/DATABASE to share it with a team.
{db}
"""
_VM = """\
[target]
# `ssh HOST sudo -n true` must work without a question. The name is what the history calls the host.
{host}
{name}
{user}

# Each fix is tried under a snapshot of the whole VM. The kind is "libvirt", "qmp" or "command".
{snapshots}"""
_VM_HEALTH = """\
# A fix that fails a check is reverted. Login, sudo and newly failed units are always checked.
# Add what shows that your application works: a `unit`, a `url` or a `command` for each.
# [[health.check]]
# url = "http://127.0.0.1/healthz"
# retries = 2"""
_FOLDER = """\
[target]
# Fixes run in a sandbox on this folder, for which the harness needs root. The name is the history's for it.
{root}
{name}
# Fixes that download packages need this machine's network, with all that it reaches.
# network = true"""
_FOLDER_HEALTH = """\
# A fix that fails a check is reverted. Nothing runs in a folder, so ask your programs if they would start.
# [[health.check]]
# command = "nginx -t\""""
_SNAPSHOT_EXAMPLES: dict[str, dict[str, object]] = {
    "libvirt": {"domain": "web01", "uri": "qemu:///system"},
    "qmp": {"socket": "qmp.sock"},
    "command": {
        "save": ["./snapshot", "save", "{name}"],
        "restore": ["./snapshot", "restore", "{name}"],
        "delete": ["./snapshot", "delete", "{name}"],
        "list": ["./snapshot", "list"],
    },
}
# In a URL, before the host or as a parameter.
_PASSWORD = re.compile(r"://[^:/]*:.*@|[?&]password=")


class InitFlags(Struct, frozen=True, kw_only=True):
    """What the user has given. The rest is written as commented examples."""

    host: str | None
    root: str | None
    user: str | None
    content: str | None
    profile: str | None
    snapshots: str | None
    db: str | None


def to_fill_in(flags: InitFlags) -> list[str]:
    """The keys that the user must still set."""
    needed = {
        "target.host": flags.host or flags.root,
        "scan.content": flags.content,
        "scan.profile": flags.profile,
        "target.snapshots": flags.root,  # For a VM, no flag gives the whole of it.
        "health.check": None,
    }
    return [key for key, value in needed.items() if not value]


def write(file: Path, flags: InitFlags) -> None:
    """Create the file, and make sure that it loads."""
    _create(file, flags)
    # The loader has the checks on every value, so `init` needs none of its own.
    try:
        config.load(file)
    except HarnessError:
        file.unlink()
        raise


def _create(file: Path, flags: InitFlags) -> None:
    try:
        # Encoded first, so that a bad value leaves no empty file.
        encoded = _text(flags, file.absolute().parent).encode()
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as stream:  # "x" refuses a dangling link too.
            stream.write(encoded)
    except FileExistsError as error:
        raise HarnessError(
            "config_exists", f"{error.filename} exists and was left as it is; name another with --config"
        ) from None
    except OSError as error:
        raise HarnessError("out_unwritable", f"cannot write {file}: {error.strerror}") from None
    except UnicodeError:
        raise HarnessError("out_unwritable", f"cannot write {file}: a value is not UTF-8") from None


def _text(flags: InitFlags, folder: Path) -> str:
    db = _history_location(flags.db, folder)
    content = _seen_from(folder, flags.content)
    return _TEMPLATE.format(
        target=_target(flags, folder),
        health=_FOLDER_HEALTH if flags.root else _VM_HEALTH,
        content=_setting("content", content, example="/usr/share/xml/scap/ssg/content/ssg-rhel9-ds.xml"),
        profile=_setting("profile", flags.profile, example="cis_server_l1"),
        db=_setting("db", db, example=".harness/history.db"),
    )


def _target(flags: InitFlags, folder: Path) -> str:
    if flags.root:
        return _FOLDER.format(
            root=_setting("root", _seen_from(folder, flags.root), example="image"),
            name=_setting("name", expand(flags.root).resolve().name, example="image"),
        )
    user, _, host = (flags.host or "").rpartition("@")  # As ssh takes it: `[USER@]HOST`.
    return _VM.format(
        host=_setting("host", host, example="web01.example.com"),
        name=_setting("name", host, example="web01"),
        user=_setting("user", flags.user or user, example="admin"),
        snapshots=_snapshots(flags.snapshots, host),
    )


def _history_location(db: str | None, folder: Path) -> str | None:
    is_url = db is not None and "://" in db
    if not is_url:
        db = _seen_from(folder, db)
    if db and _PASSWORD.search(db):
        raise HarnessError("usage", "a password has no place in the config; keep it in ~/.pgpass")
    return db


def _snapshots(kind: str | None, host: str) -> str:
    if kind:
        return "\n".join(_snapshots_table(kind, host))
    return "\n".join(f"# {line}" for line in _snapshots_table("libvirt", host))


def _snapshots_table(kind: str, host: str) -> list[str]:
    values = {"kind": kind, **_SNAPSHOT_EXAMPLES[kind]}
    if host and "domain" in values:  # A guess: a libvirt domain is often named after its host.
        values["domain"] = host
    lines = ["[target.snapshots]"]
    for key, value in values.items():
        lines.append(f"{key} = {_toml(value)}")
    return lines


def _setting(key: str, value: str | None, example: str) -> str:
    if value:
        return f"{key} = {_toml(value)}"
    return f"# {key} = {_toml(example)}"


def _toml(value: object) -> str:
    # JSON's strings and arrays are TOML's, but for DEL, which TOML wants escaped, and surrogate pairs,
    # which `ensure_ascii` would write and TOML refuses.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _seen_from(folder: Path, path: str | None) -> str | None:
    """A flag's path starts from the current folder, and the config's from its own."""
    if not path or folder == Path.cwd():
        return path
    return str(expand(path).absolute())
