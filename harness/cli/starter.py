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

[target]
# `ssh HOST sudo -n true` must work without a question. The name is what the history calls the host.
{host}
{name}
{user}

# Each fix is tried under a snapshot of the whole VM. The kind is "libvirt", "qmp" or "command".
{snapshots}

[scan]
# A data stream on this machine, written for the target's system. `harness doctor` lists its profiles.
{content}
{profile}

# A fix that fails a check is reverted. Login, sudo and newly failed units are always checked.
# Add what shows that your application works: a `unit`, a `url` or a `command` for each.
# [[health.check]]
# url = "http://127.0.0.1/healthz"
# retries = 2

# Who proposes fixes, in this order: those accepted earlier, the content's own, then yours.
[[worker]]
kind = "reuse"

[[worker]]
kind = "vendor"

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
_SNAPSHOTS: dict[str, dict[str, object]] = {
    "libvirt": {"domain": "web01", "uri": "qemu:///system"},
    "qmp": {"socket": "qmp.sock"},
    "command": {
        "save": ["./snapshot", "save", "{name}"],
        "restore": ["./snapshot", "restore", "{name}"],
        "delete": ["./snapshot", "delete", "{name}"],
        "list": ["./snapshot", "list"],
    },
}


class Answers(Struct, frozen=True, kw_only=True):
    """What the user has told us. The rest is written as commented examples."""

    host: str | None
    user: str | None
    content: str | None
    profile: str | None
    snapshots: str | None
    db: str | None

    @property
    def open_points(self) -> list[str]:
        needed = {"target.host": self.host, "scan.content": self.content, "scan.profile": self.profile}
        return [*(key for key, value in needed.items() if not value), "target.snapshots", "health.check"]


def write(file: Path, answers: Answers) -> None:
    """Create the file, and make sure that it loads."""
    try:
        text = _text(answers, file.absolute().parent).encode()
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as stream:
            stream.write(text)
    except FileExistsError as error:
        raise HarnessError(
            "config_exists", f"{error.filename} exists and was left as it is; name another with --config"
        ) from None
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "a value is not UTF-8")
        raise HarnessError("out_unwritable", f"cannot write {file}: {cause}") from None
    try:
        config.load(file)
    except HarnessError:
        file.unlink()
        raise


def _text(answers: Answers, folder: Path) -> str:
    db = answers.db if "://" in (answers.db or "") else _seen_from(folder, answers.db)
    if db and re.search(r"://[^:/]*:.*@|[?&]password=", db):
        raise HarnessError("usage", "a password has no place in the config; keep it in ~/.pgpass")
    user, _, host = (answers.host or "").rpartition("@")
    content = _seen_from(folder, answers.content)
    return _TEMPLATE.format(
        host=_setting("host", host, "web01.example.com"),
        name=_setting("name", host, "web01"),
        user=_setting("user", answers.user or user, "admin"),
        snapshots=_snapshots(answers.snapshots, host),
        content=_setting("content", content, "/usr/share/xml/scap/ssg/content/ssg-rhel9-ds.xml"),
        profile=_setting("profile", answers.profile, "cis_server_l1"),
        db=_setting("db", db, ".harness/history.db"),
    )


def _snapshots(kind: str | None, host: str) -> str:
    shown = kind or "libvirt"
    values = {"kind": shown, **_SNAPSHOTS[shown]}
    if host and "domain" in values:
        values["domain"] = host
    lines = ["[target.snapshots]", *(f"{key} = {_toml(value)}" for key, value in values.items())]
    return "\n".join(line if kind else f"# {line}" for line in lines)


def _setting(key: str, value: str | None, example: str) -> str:
    return f"{key} = {_toml(value)}" if value else f"# {key} = {_toml(example)}"


def _toml(value: object) -> str:
    """JSON's strings and arrays are TOML's, but for DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _seen_from(folder: Path, path: str | None) -> str | None:
    """A flag's path starts from the current folder, and the config's from its own."""
    return path if not path or folder == Path.cwd() else str(expand(path).absolute())
