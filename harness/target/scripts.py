"""Run a fix script on the target."""

from harness.process import Completed
from harness.target.connections.base import Connection, with_expiry

_OUTPUT_KEPT = 1 << 18
_GRACE_SECONDS = 15
# The script is a file, so that its commands cannot eat it from stdin, and is handed to its interpreter,
# so that noexec does not matter. Output goes to files, since sshd would wait for a daemon to close a pipe.
# All three are unlinked before the fix starts: however it ends, nothing is left.
_RUNNER = f"""
folder=$(mktemp -d) && cat >"$folder/fix" || exit
exec 5>>"$folder/out" 6<"$folder/out" 7>>"$folder/err" 8<"$folder/err" 9<"$folder/fix"
rm -r "$folder"; cd /; umask 022; export DEBIAN_FRONTEND=noninteractive
{{ (exec timeout -s KILL "$@" /dev/fd/9 </dev/null >&5 2>&7 5>&- 6<&- 7>&- 8<&-); code=$?; }} 2>/dev/null
tail -c {_OUTPUT_KEPT} <&6; tail -c {_OUTPUT_KEPT} <&8 >&2; exit $code
"""
_WAIT = "while grep -qsxz '/dev/fd/[9]' /proc/[0-9]*/cmdline; do sleep 1; done"


def apply(connection: Connection, script: str, timeout: float) -> Completed:
    """Run a script as root. When time is up, it and its children are killed on the host."""
    completed = connection.run(
        ["sh", "-c", _RUNNER, "harness", f"{timeout:.3f}", *interpreter_of(script)],
        timeout=timeout + _GRACE_SECONDS,
        stdin=script.encode(errors="replace"),
        root=True,
    )
    if completed.code is None and not completed.timed_out:
        # The script outlives a dropped connection, and must not be judged while it is still at work.
        connection.disconnect()
        connection.shell(_WAIT, timeout=max(timeout - completed.seconds, 0) + _GRACE_SECONDS)
    return with_expiry(completed, timeout)


def interpreter_of(script: str) -> list[str]:
    """A shebang as the kernel reads it: a program and at most one argument."""
    first_line = script.partition("\n")[0].strip()
    words = first_line[2:].split(maxsplit=1)
    if first_line.startswith("#!") and words:
        return words
    return ["bash"]
