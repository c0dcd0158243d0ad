"""Fetch the part of the target's journal that follows a mark."""

from harness.target.connections import Connection

_CAP = 16 << 20
_SYNC = (
    "export SYSTEMD_COLORS=0; timeout 10 journalctl --sync; boot=$(tr -d - </proc/sys/kernel/random/boot_id)"
)
_MARK = f'{_SYNC}; echo "$boot"; journalctl --no-pager --quiet --boot --lines=1 --show-cursor --output=cat'
# `--after-cursor` loses an entry when combined with a filter, so `--cursor` it is. Each boot is read by
# itself, because a cursor can mislead across boots, and the old one is gone if the journal is volatile.
_SINCE = f"""{_SYNC}
marked=$1 cursor=$2; shift 2; set -- journalctl --no-pager --all --output=json "$@"
[ -z "$marked" ] || "$@" --boot="$marked" --cursor="$cursor"
code=$?; [ "$marked" != "$boot" ] || exit $code
exec "$@" --boot
"""


def mark(connection: Connection) -> str:
    """Return a boot id and a cursor for the journal's end, or "" if there is no journal to read."""
    completed = connection.shell(_MARK)
    _, found, cursor = completed.text.rpartition("-- cursor: ")
    if not (completed.ok and found):
        return ""
    boot = completed.text.split()[0]
    return f"{boot} {cursor.strip()}"


def since(connection: Connection, start: str | None) -> bytes | None:
    """Return the entries after a mark, or of this boot, as JSON lines, or None if they cannot be read."""
    if start == "":
        return None
    boot, _, cursor = (start or "").partition(" ")
    completed = connection.shell(_SINCE, boot, cursor, cap=_CAP)
    if completed.truncated:  # Do not let a flood of chatter crowd out what matters.
        completed = connection.shell(_SINCE, boot, cursor, "--priority=warning", cap=_CAP)
    elif not completed.stdout:  # There would be the marked entry, or those of the boot.
        return None
    if not completed.ok:
        return None
    lines = completed.stdout.split(b"\n")[:-1]  # The cap may have cut the last one off.
    if cursor:
        # `--cursor` starts with the marked entry itself, which is from before the fix.
        marked = f'"{cursor}"'.encode()
        lines = [line for line in lines if marked not in line]
    return b"".join(line + b"\n" for line in lines)
