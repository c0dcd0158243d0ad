"""A short text on the target's disk. Reading it after a restore tells which state the disk is in."""

from harness.target import scripts
from harness.target.connections import Connection

TOKEN_PATH = "/var/lib/remediation-harness.token"
_BLOCK = 4096
# Written in place and read past the page cache, so that restored memory alone cannot pass for a revert.
_WRITE_TOKEN = f"dd of={TOKEN_PATH} bs={_BLOCK} conv=notrunc,fsync status=none"
_READ_TOKEN = (
    f"[ ! -e {TOKEN_PATH} ] || dd if={TOKEN_PATH} bs={_BLOCK} iflag=direct status=none || cat {TOKEN_PATH}"
)


def write(connection: Connection, token: str) -> None:
    written = connection.shell(_WRITE_TOKEN, stdin=token.encode().ljust(_BLOCK, b"\0"))
    connection.require(written, f"write {TOKEN_PATH}")


def read(connection: Connection) -> str | None:
    completed = connection.require(connection.shell(_READ_TOKEN), f"read {TOKEN_PATH}")
    return completed.text.rstrip("\0") or None


def remove(connection: Connection) -> None:
    """Remove the token, and any scripts of ours that are left on the disk."""
    connection.require(connection.shell(f"rm -rf {TOKEN_PATH} {scripts.FOLDER}"), f"remove {TOKEN_PATH}")
