"""Run a fix script on the target exactly once, however often the connection drops."""

import secrets
import shlex
import time
from functools import partial
from importlib.resources import files

from msgspec.structs import replace

from harness.core.text import as_bytes
from harness.process import Completed
from harness.target.connections.base import Connection, detect_timeout

FOLDER = "/var/lib/remediation-harness.fix"
"""Holds a running fix's files. A fix may clean /tmp or /run, mount over them, or empty them by a reboot."""
KEEP_LABELS = (files("harness.target") / "labels.sh").read_text(encoding="utf-8")
"""A bash script that runs its arguments, and on an SELinux host then labels the files that they wrote."""

_MAX_OUTPUT = 1 << 18
_GRACE_SECONDS = 15
_HAS_EXIT_CODE = b"+"
_NO_EXIT_CODE = b"-"
# The connection repeats a command that was cut off, and the script outlives a dropped connection. So only
# the command that makes the link `runner` starts the script. Any other waits for that one, and reports the
# same result. The first byte of the output says whether there is an exit code.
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
if [ "$code" ]; then printf %s {_HAS_EXIT_CODE.decode()}; else printf %s {_NO_EXIT_CODE.decode()}; fi
tail -c {_MAX_OUTPUT} <&6; tail -c {_MAX_OUTPUT} <&8 >&2; exit ${{code:-0}}
"""
_WAIT_FOR_ORPHAN = "while grep -qsxz '/dev/fd/[9]' /proc/[0-9]*/cmdline; do sleep 1; done"


# The copy shares the host's kernel, so the script loses the rights that reach it.
_KERNEL_RIGHTS = (
    "sys_admin sys_module sys_time sys_boot sys_rawio audit_control mknod syslog mac_admin net_admin"
)
_LIMITED = f"setpriv --bounding-set={','.join(f'-{right}' for right in _KERNEL_RIGHTS.split())} --"


class InCopyAfter:
    """Stands in for a connection: it runs a script and then the command, in a throwaway copy of the host."""

    def __init__(self, connection: Connection, script: str) -> None:
        self.boots = connection.boots
        self._connection = connection
        limited = _LIMITED if connection.boots else ""
        self._first = (
            f"printf %s {shlex.quote(script)} >/run/fix; (umask 022; unset LC_ALL; exec timeout -s KILL 60 "
            f"{limited} {shlex.join(interpreter_of(script))} /run/fix) </dev/null >/dev/null 2>&1\n"
        )

    def shell_in_copy(self, script: str, *args: str, timeout: float, cap: int) -> Completed:
        return self._connection.shell_in_copy(self._first + script, *args, timeout=timeout, cap=cap)

    shell = shell_in_copy


def apply(connection: Connection, script: str, timeout: float) -> Completed:
    """Run a script as root. When time is up, it and its children are killed on the host.

    The result is `cut_off` if the script may not have started, or may still be running.
    """
    text = as_bytes(script)
    folder = f"{FOLDER}/{secrets.token_hex(8)}"
    program = interpreter_of(script)
    if connection.boots:
        program = ["bash", "--norc", "-c", KEEP_LABELS, "harness", *program]
    argv = ["sh", "-c", _RUNNER, "harness", folder, str(len(text)), f"{timeout:.3f}", *program]
    started = time.monotonic()
    run = partial(connection.run, argv, timeout=timeout + _GRACE_SECONDS, stdin=text, root=True)
    runner = run()
    if not (runner.cut_off or runner.timed_out or runner.stdout):
        runner = run()  # The runner was killed or could not start, and the next one will tell which.
    if runner.cut_off:
        return runner

    completed = detect_timeout(_script_result(replace(runner, seconds=time.monotonic() - started)), timeout)
    if runner.stdout.startswith(_NO_EXIT_CODE):
        # The script may have outlived its runner, and must not be judged while it is still running.
        connection.shell(_WAIT_FOR_ORPHAN, timeout=max(timeout - completed.seconds, 0) + _GRACE_SECONDS)
    connection.shell(f"rm -rf {FOLDER}")
    return completed


def interpreter_of(script: str) -> list[str]:
    """Return the script's shebang as the kernel reads it (a program and at most one argument), or bash."""
    first_line = script.partition("\n")[0].strip()
    words = first_line[2:].split(maxsplit=1)
    if first_line.startswith("#!") and words:
        return words
    return ["bash"]


def _script_result(runner: Completed) -> Completed:
    """Extract the script's own result from the runner's."""
    if runner.timed_out:
        return runner
    if runner.stdout.startswith(_HAS_EXIT_CODE):
        return replace(runner, stdout=runner.stdout[1:])
    if runner.stdout.startswith(_NO_EXIT_CODE):
        return replace(runner, stdout=runner.stdout[1:], code=None, fault="ended with no exit code")
    return replace(runner, code=None, cut_off=True, fault="could not begin")
