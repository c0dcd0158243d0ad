"""Write the starter config of `harness init`."""

import json
import re
from pathlib import Path
from textwrap import indent

from msgspec import Struct

from harness.config.loading import load
from harness.errors import HarnessError
from harness.readers.source import expand_user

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
# `ssh HOST true` must work without a prompt. If sudo wants a password, give -K to each command.
# The name is what the history calls the host.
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
# Fixes run in a sandbox on this folder, which needs root. The history knows it by its name.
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


class Values(Struct, frozen=True, kw_only=True):
    """The flags of `harness init`. A setting that is None is written as a commented example."""

    host: str | None
    root: str | None
    user: str | None
    content: str | None
    profile: str | None
    snapshots: str | None
    db: str | None

    def missing_keys(self) -> list[str]:
        """Return the keys that the user must still set."""
        needed = {
            "target.host": self.host or self.root,
            "scan.content": self.content,
            "scan.profile": self.profile,
            "target.snapshots": self.root,  # For a VM, no flag gives the whole table.
            "health.check": None,
        }
        return [key for key, value in needed.items() if not value]


def write(file: Path, values: Values) -> None:
    """Create the file, and make sure that it loads."""
    _create(file, values)
    # The loader validates every value, so `init` does not have to.
    try:
        load(file)
    except HarnessError:
        file.unlink()
        raise


def _create(file: Path, values: Values) -> None:
    try:
        # Encoded first, so that a bad value leaves no empty file.
        encoded = _render(values, file.absolute().parent).encode()
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as stream:  # "x" refuses a dangling link too.
            stream.write(encoded)
    except FileExistsError as error:
        raise HarnessError(
            "config_exists",
            f"{error.filename} already exists and was not changed; name another file with --config",
        ) from None
    except OSError as error:
        raise HarnessError("out_unwritable", f"cannot write {file}: {error.strerror}") from None
    except UnicodeError:
        raise HarnessError("out_unwritable", f"cannot write {file}: a value is not UTF-8") from None


def _render(values: Values, folder: Path) -> str:
    db = _history_location(values.db, folder)
    content = _path_for_config(folder, values.content)
    return _TEMPLATE.format(
        target=_target_tables(values, folder),
        health=_FOLDER_HEALTH if values.root else _VM_HEALTH,
        content=_setting("content", content, example="/usr/share/xml/scap/ssg/content/ssg-rhel9-ds.xml"),
        profile=_setting("profile", values.profile, example="cis_server_l1"),
        db=_setting("db", db, example=".harness/history.db"),
    )


def _target_tables(values: Values, folder: Path) -> str:
    if values.root:
        return _FOLDER.format(
            root=_setting("root", _path_for_config(folder, values.root), example="image"),
            name=_setting("name", expand_user(values.root).resolve().name, example="image"),
        )
    user, _, host = (values.host or "").rpartition("@")  # As ssh takes it: `[USER@]HOST`.
    return _VM.format(
        host=_setting("host", host, example="web01.example.com"),
        name=_setting("name", host, example="web01"),
        user=_setting("user", values.user or user, example="admin"),
        snapshots=_snapshots_text(values.snapshots, host),
    )


def _history_location(db: str | None, folder: Path) -> str | None:
    is_url = db is not None and "://" in db
    if not is_url:
        db = _path_for_config(folder, db)
    if db and _PASSWORD.search(db):
        raise HarnessError(
            "usage", "--db has a password, which must not be written to the config; put it in ~/.pgpass"
        )
    return db


def _snapshots_text(kind: str | None, host: str) -> str:
    if kind is None:
        return indent(_snapshots_text("libvirt", host), "# ")
    settings = {"kind": kind, **_SNAPSHOT_EXAMPLES[kind]}
    if host and "domain" in settings:  # A guess: a libvirt domain is often named after its host.
        settings["domain"] = host
    lines = ["[target.snapshots]"]
    for key, value in settings.items():
        lines.append(f"{key} = {_toml_value(value)}")
    return "\n".join(lines)


def _setting(key: str, value: str | None, example: str) -> str:
    if value:
        return f"{key} = {_toml_value(value)}"
    return f"# {key} = {_toml_value(example)}"


def _toml_value(value: object) -> str:
    # JSON's strings and arrays are TOML's, but for DEL, which TOML wants escaped, and surrogate pairs,
    # which `ensure_ascii` would write and TOML refuses.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _path_for_config(folder: Path, path: str | None) -> str | None:
    """Convert a path relative to the current folder into one that is right for a config in `folder`."""
    if not path or folder == Path.cwd():
        return path
    return str(expand_user(path).absolute())
