"""Run a fix script on the target: once, however often the connection drops."""

import secrets
import time
from functools import partial

from msgspec.structs import replace

from harness.core.text import as_bytes
from harness.process import Completed
from harness.target.connections.base import Connection, with_expiry

FOLDER = "/var/lib/remediation-harness.fix"
"""Not in /tmp or /run, which a fix may clean, mount over, or empty by a reboot."""

_OUTPUT_KEPT = 1 << 18
_GRACE_SECONDS = 15
_EXITED = b"+"
_VANISHED = b"-"
# The connection repeats a command that was cut off, and the script outlives a dropped connection. So only
# the command that makes the link `runner` starts the script. Any other waits for that one, and reports the
# same ending. The first byte of the output says whether there is one.
#
# The size is checked, since a dropped connection looks like the end of the input. The script is a file, so
# that its commands cannot eat it from stdin, and is handed to its interpreter, so that noexec does not
# matter. Output goes to files, since sshd would wait for a daemon to close a pipe.
_RUNNER = f"""
folder=$1 size=$2; shift 2; umask 077
mkdir -p "$folder" && cat >"$folder/$$" && [ "$(wc -c <"$folder/$$")" -eq "$size" ] || exit
exec 5>>"$folder/out" 6<"$folder/out" 7>>"$folder/err" 8<"$folder/err" 9<"$folder/$$"
rm "$folder/$$"; cd /
if ln -s $$ "$folder/runner" 2>/dev/null; then
    sync "$folder"; umask 022; export DEBIAN_FRONTEND=noninteractive
    {{ (exec timeout -s KILL "$@" /dev/fd/9 </dev/null >&5 2>&7 5>&- 6<&- 7>&- 8<&-)
    code=$?; echo $code >"$folder/code"; }} 2>/dev/null
else
    runner=$(readlink "$folder/runner") || exit
    while [ ! -s "$folder/code" ] && grep -qsF "$folder" "/proc/$runner/cmdline"; do sleep 1; done
    code=$(cat "$folder/code" 2>/dev/null)
fi
if [ "$code" ]; then printf %s {_EXITED.decode()}; else printf %s {_VANISHED.decode()}; fi
tail -c {_OUTPUT_KEPT} <&6; tail -c {_OUTPUT_KEPT} <&8 >&2; exit ${{code:-0}}
"""
_WAIT = "while grep -qsxz '/dev/fd/[9]' /proc/[0-9]*/cmdline; do sleep 1; done"


def apply(connection: Connection, script: str, timeout: float) -> Completed:
    """Run a script as root. When time is up, it and its children are killed on the host.

    The ending is `cut_off` if the script may not have begun, or may still be at work.
    """
    text = as_bytes(script)
    folder = f"{FOLDER}/{secrets.token_hex(8)}"
    argv = ["sh", "-c", _RUNNER, "harness", folder, str(len(text)), f"{timeout:.3f}", *interpreter_of(script)]
    began = time.monotonic()
    run = partial(connection.run, argv, timeout=timeout + _GRACE_SECONDS, stdin=text, root=True)
    reported = run()
    if not (reported.cut_off or reported.timed_out or reported.stdout):
        reported = run()  # The runner was killed or could not begin, and the next one will tell which.
    if reported.cut_off:
        return reported

    completed = with_expiry(_ending(replace(reported, seconds=time.monotonic() - began)), timeout)
    if reported.stdout.startswith(_VANISHED):
        # The script may have outlived its runner, and must not be judged while it is still at work.
        connection.shell(_WAIT, timeout=max(timeout - completed.seconds, 0) + _GRACE_SECONDS)
    connection.shell(f"rm -rf {FOLDER}")
    return completed


def interpreter_of(script: str) -> list[str]:
    """A shebang as the kernel reads it: a program and at most one argument."""
    first_line = script.partition("\n")[0].strip()
    words = first_line[2:].split(maxsplit=1)
    if first_line.startswith("#!") and words:
        return words
    return ["bash"]


def _ending(reported: Completed) -> Completed:
    """The script's own ending, from the runner's."""
    if reported.timed_out:
        return reported
    if reported.stdout.startswith(_EXITED):
        return replace(reported, stdout=reported.stdout[1:])
    if reported.stdout.startswith(_VANISHED):
        return replace(reported, stdout=reported.stdout[1:], code=None, fault="ended with no exit code")
    return replace(reported, code=None, cut_off=True, fault="could not begin")
