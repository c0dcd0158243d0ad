"""The protocol between us and a command at the far end of `ssh`.

ssh mixes a command's output with whatever banners, rc files and sudo print, and its exit code with ssh's own
255. So a wrapper on the target frames both streams with a random marker:

    MARKER<  the command's output  MARKER>EXIT_CODE;

No opening marker means that the command never started, and no closing one that the connection dropped.
Closing a connection ends nothing on the host, so the wrapper also runs the command under `timeout`.

There are two wrappers: `ONE_COMMAND` for a session of its own, and `COMMAND_LOOP` for a `RootShell`.
"""

import os
import re
import shlex
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from harness import process
from harness.process import Completed, OutputCallback
from harness.target.connections.base import detect_timeout

SSH_ERROR = 255
"""The exit code with which ssh reports an error of its own."""
NOISE_ALLOWANCE = 1 << 16
"""How many bytes beyond a command's cap to read, for what comes outside the frame."""

# Arguments: the marker, the time limit, and the command.
ONE_COMMAND = (
    'mark=$1; shift; printf %s "$mark<"; printf %s "$mark<" >&2; exec 3>&2 2>/dev/null; '
    '(exec timeout -s KILL "$@" 2>&3 3>&-); code=$?; '
    'printf %s "$mark>$code;"; printf %s "$mark>$code;" >&3; exit $code'
)
# A request is one line (the marker, the size of the input, the time limit, the command) and then the input.
# Whatever a command leaves of its input is drained, or it would be read as the next request.
COMMAND_LOOP = """newline='
'
exec 3>&2 2>/dev/null
limited() { (exec timeout -s KILL "$@" 2>&3 3>&-); }
run() {
    mark=$1 size=$2; shift 2; printf %s "$mark<"; printf %s "$mark<" >&3
    if [ "$size" = 0 ]; then limited "$@" </dev/null
    else head -c "$size" | { limited "$@"; code=$?; cat >/dev/null; exit $code; }; fi
    code=$?; printf %s "$mark>$code;"; printf %s "$mark>$code;" >&3
}
while IFS= read -r line; do eval "run $line"; done
"""
_CLOSING = rb">(\d+);"
_DENIALS = (b"Permission denied", b"Host key verification failed")


class Outcome(Enum):
    """What became of one try to run a command."""

    ANSWERED = auto()
    """The command ran, or sshd or sudo denied it. Another try would get the same."""
    NO_LOGIN = auto()
    """The port is closed or does not answer."""
    CONNECTION_LOST = auto()


class Reply(NamedTuple):
    completed: Completed
    outcome: Outcome

    def is_answered(self) -> bool:
        return self.outcome is Outcome.ANSWERED


class RootShell:
    """A shell on the target that stays open and runs one command after another.

    A session, a login shell and sudo cost more than most of our commands do. Here they are paid for once.
    """

    def __init__(self, argv: Sequence[str], timeout: float, first_input: bytes = b"") -> None:
        """Start `argv`, a command that runs `COMMAND_LOOP` on the target, or raise OSError."""
        self._process = process.Coprocess(argv)
        self._unsent = first_input
        # A shell that never answers is closed here, and does not use up the time of a long command.
        self.opening = self.run("open", [f"{timeout:.3f}", "true"], b"", timeout=timeout, cap=NOISE_ALLOWANCE)

    @property
    def is_open(self) -> bool:
        return self._process.is_open

    def run(
        self,
        marker: str,
        timeout_args: Sequence[str],
        stdin: bytes,
        *,
        timeout: float,
        cap: int,
        on_stderr: OutputCallback | None = None,
    ) -> Completed:
        """Run `timeout` with these arguments. Return the command's exit code, and its output still framed."""
        line = shlex.join([marker, str(len(stdin)), *timeout_args]).replace("\n", "'\"$newline\"'")
        request, self._unsent = self._unsent + os.fsencode(line) + b"\n" + stdin, b""
        terminator = marker.encode() + _CLOSING
        return self._process.request(request, terminator, timeout=timeout, cap=cap, on_stderr=on_stderr)

    def close(self) -> None:
        self._process.close()


def has_started(raw: Completed, marker: str) -> bool:
    return f"{marker}<".encode() in raw.stdout


def unframe(raw: Completed, marker: str, timeout: float, cap: int) -> Reply:
    """Extract the command's own output and exit code from those of `ssh`."""
    if not has_started(raw, marker):
        fault, outcome = _why_not_started(raw)
        return Reply(replace(raw, code=None, cut_off=True, fault=fault), outcome)
    stdout = _inside_frame(raw.stdout, marker)
    stderr = _inside_frame(raw.stderr, marker)
    truncated = max(len(stdout), len(stderr)) > cap
    completed = replace(raw, stdout=stdout[:cap], stderr=stderr[:cap], truncated=truncated)

    # Only the closing marker on stdout shows that the output is complete, unless the cap has cut it off.
    searched = raw.stdout + raw.stderr if truncated else raw.stdout
    if closing := re.search(marker.encode() + _CLOSING, searched):
        completed = replace(completed, code=int(closing[1]), timed_out=False, fault=None)
    elif not raw.timed_out and (raw.code == SSH_ERROR or not truncated):
        lost = replace(completed, code=None, cut_off=True, fault="lost the connection")
        return Reply(lost, Outcome.CONNECTION_LOST)
    return Reply(detect_timeout(completed, timeout), Outcome.ANSWERED)


def _inside_frame(stream: bytes, marker: str) -> bytes:
    after_opening = stream.split(f"{marker}<".encode(), 1)[-1]
    return after_opening.partition(f"{marker}>".encode())[0]


def _why_not_started(raw: Completed) -> tuple[str, Outcome]:
    if raw.timed_out:
        return "got no answer", Outcome.CONNECTION_LOST
    if raw.code is None:  # ssh itself is missing.
        return raw.status_text, Outcome.ANSWERED
    if raw.code <= 0:
        return "lost the connection", Outcome.CONNECTION_LOST
    if raw.code != SSH_ERROR:  # sudo or the login shell refused.
        return raw.fault or "could not start", Outcome.ANSWERED
    if any(denial in raw.stderr for denial in _DENIALS):
        return "could not log in", Outcome.ANSWERED
    return "could not log in", Outcome.NO_LOGIN
