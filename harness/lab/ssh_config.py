"""The `ssh_config` with which one logs in to a lab's VM."""

import os
from pathlib import Path

from harness.errors import HarnessError

KEY = "key"
KNOWN_HOSTS = "known_hosts"

_TEMPLATE = """\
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


def check_folder(folder: Path) -> None:
    """Raise unless the config can name files in this folder."""
    if any(text in str(folder) for text in _UNQUOTABLE):
        raise HarnessError("lab_folder", "ssh cannot use a folder with a line break or `${` in its path")


def write(path: Path, keys: Path, port: int) -> None:
    """Write the config for host `lab`, with the keys in a lab's `vm/` folder."""
    text = _TEMPLATE.format(port=port, key=_quoted(keys / KEY), known_hosts=_quoted(keys / KNOWN_HOSTS))
    path.write_bytes(os.fsencode(text))  # A folder's name need not be UTF-8.


def trust(keys: Path, host_key: str) -> None:
    """Make `host_key` the only one that the config accepts."""
    # Under the `HostKeyAlias`, since the port is another at each boot.
    (keys / KNOWN_HOSTS).write_text(f"lab {host_key}")


def _quoted(path: Path) -> str:
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"')
    escaped = escaped.replace("%", "%%")  # A single one starts a token, such as `%h`.
    return f'"{escaped}"'
