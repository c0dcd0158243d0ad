"""Read a file or list a folder on the target, for a path that anyone may have chosen."""

from msgspec import Struct

from harness.errors import HarnessError
from harness.target.connections import Connection

_CAP = 1 << 18
_SECONDS = 15
# The path is only ever an argument, and is judged with its links resolved. Opening a device can act on it,
# and reading /proc/kmsg or a trace pipe empties it, so of the kernel's files only settings are allowed.
# Masking knows a secret by its form, and so cannot help with a file that holds nothing else.
_READ = f"""
refuse() {{ echo "$1" >&2; exit 1; }}
path=$(realpath -e -- "$1" 2>/dev/null) || refuse "it does not exist"
case $path in
/proc/sys | /proc/sys/* | /proc/cmdline | /proc/modules) ;;
/proc/*/mounts) path=/proc/1/mounts ;; # /proc/self was realpath, which has ended.
/proc/* | /dev/* | /sys/kernel/debug/* | /sys/kernel/tracing/*) refuse "it is the kernel's, and no setting" ;;
esac
if [ -d "$path" ]; then printf d; exec ls -Apq -- "$path"; fi
[ -f "$path" ] || refuse "it is not a regular file"
case $path in
*.key | *_key | *.keytab | */.netrc | */.pgpass | */.env | */.*_history | */credentials | *[/._-]token | \\
*[/._-]secret | *[/._-]secrets | */secrets/* | */private/* | */.gnupg/*)
    refuse "its name says that it is a secret" ;;
esac
printf f; exec dd if="$path" iflag=nonblock,nofollow,noatime,fullblock bs={_CAP + 1} count=1 status=none
"""


class FileContents(Struct, frozen=True):
    text: str
    """For a folder, one name to a line."""
    is_folder: bool


def read(connection: Connection, path: str) -> FileContents:
    """Return a small text file or a folder's names. Raises for anything else."""
    if not (path.startswith("/") and path.isprintable()):
        raise _unreadable("the path must be absolute, and printable")
    completed = connection.shell(_READ, path, timeout=_SECONDS, cap=1 + _CAP)
    if not completed.ok:
        raise _unreadable(completed.error_text.strip()[-300:] or completed.status_text)
    if completed.truncated:
        raise _unreadable(f"it is larger than {_CAP >> 10} KiB")
    if b"\0" in completed.stdout:
        raise _unreadable("it is not text")
    # The script puts `d` or `f` before the contents.
    return FileContents(completed.text[1:], is_folder=completed.text.startswith("d"))


def _unreadable(why: str) -> HarnessError:
    return HarnessError("file_unreadable", f"cannot read it: {why}")
