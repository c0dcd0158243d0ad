"""The target's disk: which files a fix changed, and a token that shows whether a revert took."""

from collections.abc import Mapping

from harness.target.connections.ssh import Ssh

Listing = Mapping[bytes, bytes]
"""For each path, something that changes when the file does."""

TOKEN_PATH = "/var/lib/remediation-harness.token"
_BLOCK = 4096
_LISTING_CAP = 256 << 20
# A folder's time changes with its entries, and a log grows by itself: for those, only mode and owner count.
_LIST = r"""
set -f; IFS='
'
mounts=$(df --local --output=target -x tmpfs -x devtmpfs -x squashfs -x overlay -x efivarfs | grep '^/.')
find / $mounts -xdev \( -type d -o -path '/var/log/*' \) -printf '%m:%U:%G %p\0' -o -printf '%C@:%i %p\0'
"""
# Written in place and read past the page cache, so that restored memory alone cannot pass for a revert.
_WRITE_TOKEN = f"dd of={TOKEN_PATH} bs={_BLOCK} conv=notrunc,fsync status=none"
_READ_TOKEN = (
    f"[ ! -e {TOKEN_PATH} ] || dd if={TOKEN_PATH} bs={_BLOCK} iflag=direct status=none || cat {TOKEN_PATH}"
)


def list_files(ssh: Ssh) -> Listing | None:
    """Every file on the local disks. None if they cannot be listed."""
    completed = ssh.shell(_LIST, timeout=120, cap=_LISTING_CAP)
    # find exits 1 when a file vanishes under it.
    if completed.code not in (0, 1) or completed.truncated or not completed.stdout:
        return None
    records = (record.partition(b" ") for record in completed.stdout.split(b"\0")[:-1])
    return {path: state for state, _, path in records if path != TOKEN_PATH.encode()}


def changes(before: Listing, after: Listing) -> list[str]:
    """The paths that were created, changed or deleted."""
    return sorted({path.decode(errors="replace") for path, _ in before.items() ^ after.items()})


def write_token(ssh: Ssh, token: str) -> None:
    ssh.require(ssh.shell(_WRITE_TOKEN, stdin=token.encode().ljust(_BLOCK, b"\0")), f"write {TOKEN_PATH}")


def read_token(ssh: Ssh) -> str | None:
    return ssh.require(ssh.shell(_READ_TOKEN), f"read {TOKEN_PATH}").text.rstrip("\0") or None


def remove_token(ssh: Ssh) -> None:
    ssh.require(ssh.shell(f"rm -f {TOKEN_PATH}"), f"remove {TOKEN_PATH}")
