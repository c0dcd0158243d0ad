"""Start child processes: always from an argument list, with a timeout and a cap on their output."""

import contextlib
import logging
import os
import re
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Self

from msgspec import Struct
from msgspec.structs import replace

from harness import signals

logger = logging.getLogger(__name__)

OUTPUT_CAP = 1 << 20
_CHUNK = 1 << 16
_POLL_SECONDS = 0.05
_MAX_SUMMARY = 300
_MAX_TERMINATOR = 1 << 12
_WRITE_STATUS = 'status=$1; shift; (exec "$@"); echo $? >"$status"'
_withheld: set[str] = set()

OutputCallback = Callable[[bytes], None]
"""Called with each chunk of a stream as it arrives, and now and then with an empty one while it is silent."""


class Completed(Struct, frozen=True):
    """The result of running a command."""

    code: int | None
    """The exit code. If there is none, as after a timeout or a failure to start, `fault` says why."""
    stdout: bytes = b""
    stderr: bytes = b""
    seconds: float = 0.0
    fault: str | None = None
    timed_out: bool = False
    truncated: bool = False
    cut_off: bool = False
    """The command never started on the target, or the connection dropped. Its own outcome is unknown."""

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def error_text(self) -> str:
        return self.stderr.decode(errors="replace")

    @property
    def output(self) -> str:
        """Both streams as one text, for display."""
        return f"{self.text.strip()}\n{self.error_text.strip()}".strip()

    @property
    def status_text(self) -> str:
        """How the command ended, in words: `exited 3`, `timed out after 30 s`, and so on."""
        if self.code is None:
            return self.fault or "did not finish"
        if self.code < 0:
            return f"was ended by signal {-self.code}"
        return f"exited {self.code}"

    @property
    def error_summary(self) -> str:
        """How the command ended and its last line of output, for an error message."""
        lines = self.output.splitlines()
        if not lines:
            return self.status_text
        return f"{self.status_text}: {lines[-1][:_MAX_SUMMARY]}"

    def as_timed_out(self, timeout: float) -> Self:
        return replace(self, code=None, timed_out=True, fault=f"timed out after {timeout:g} s")


def withhold(variable: str) -> None:
    """Leave a variable of our environment out of that of every child from now on."""
    _withheld.add(variable)


def run(
    argv: Sequence[str],
    *,
    timeout: float,
    stdin: bytes = b"",
    cap: int = OUTPUT_CAP,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    on_stderr: OutputCallback | None = None,
) -> Completed:
    """Run a program and wait. `env` adds to our environment; `cap` is the bytes kept of each stream."""
    start = partial(_run, timeout=timeout, stdin=stdin, cap=cap, env=env, cwd=cwd, on_stderr=on_stderr)
    if signal.getsignal(signal.SIGCHLD) is signal.SIG_DFL:
        completed = start(argv)
    else:
        completed = _run_in_shell(start, argv)
    # Only the program's name: its arguments may hold a user's token or password.
    logger.debug("%s %s (%.2f s)", argv[0], completed.status_text, completed.seconds)
    return completed


class Coprocess:
    """A long-lived child that serves requests on its stdin. It is killed if a response is incomplete."""

    def __init__(self, argv: Sequence[str]) -> None:
        """Start the child, or raise OSError."""
        self._child = _spawn(argv)
        self.is_open = True

    def request(
        self,
        data: bytes,
        terminator: bytes,
        *,
        timeout: float,
        cap: int,
        on_stderr: OutputCallback | None = None,
    ) -> Completed:
        """Send `data`, and read until both streams match `terminator`, which captures the exit code."""
        started = time.monotonic()
        stdout, stderr = _Capture(cap, terminator=terminator), _Capture(cap, on_stderr, terminator)
        try:
            _communicate(self._child, data, started + timeout, stdout, stderr, close_pipes=False)
        finally:
            is_complete = stdout.code is not None and stderr.code is not None
            if not is_complete:
                self.close()
        completed = _completed(stdout.code if is_complete else None, stdout, stderr, started)
        if not is_complete and completed.seconds >= timeout:
            return completed.as_timed_out(timeout)
        return completed

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            with self._child:
                _kill(self._child)


class _Capture:
    """The output of one pipe, up to a cap."""

    def __init__(
        self, cap: int, callback: OutputCallback | None = None, terminator: bytes | None = None
    ) -> None:
        self.cap = cap
        self.kept = bytearray()
        self.code: int | None = None
        self._callback = callback
        self._terminator = terminator
        self._tail = b""

    def feed(self, chunk: bytes) -> None:
        # Reading goes on past the cap, or the child would block on a full pipe.
        if len(self.kept) <= self.cap:
            self.kept += chunk
        if self._callback:
            self._callback(chunk)
        if self._terminator:
            self._tail = self._tail[-_MAX_TERMINATOR:] + chunk
            if found := re.search(self._terminator, self._tail):
                self.code = int(found[1])


def _run_in_shell(start: Callable[..., Completed], argv: Sequence[str]) -> Completed:
    """Run a program under a shell that writes its exit status to a file.

    This is for when our process ignores SIGCHLD, which it may have inherited, or has a handler for it. The
    kernel or the handler then consumes a child's exit status, and Python reports 0 in its place. A library
    must not change its caller's signals, so the shell does the waiting.
    """
    import tempfile

    with tempfile.NamedTemporaryFile(prefix="harness-") as status:
        completed = start(
            ["/bin/sh", "-c", _WRITE_STATUS, "harness", status.name, *argv], preexec=_reset_sigchld
        )
        code = status.read().strip()
    if completed.code is None:
        return completed
    if not code.isdigit():
        return replace(completed, code=None, fault="ended with no exit code")
    return replace(completed, code=int(code))


def _reset_sigchld() -> None:
    """Restore the default in the child, or the program would lose its own children's exit status too."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def _run(
    argv: Sequence[str],
    *,
    timeout: float,
    stdin: bytes,
    cap: int,
    env: Mapping[str, str] | None,
    cwd: Path | None,
    on_stderr: OutputCallback | None,
    preexec: Callable[[], None] | None = None,
) -> Completed:
    started = time.monotonic()
    deadline = started + timeout
    try:
        child = _spawn(argv, env, cwd, preexec)
    except (OSError, ValueError) as error:
        return Completed(None, fault=f"could not start {argv[0]}: {getattr(error, 'strerror', error)}")
    stdout, stderr = _Capture(cap), _Capture(cap, on_stderr)
    with child:
        try:
            _communicate(child, stdin, deadline, stdout, stderr, close_pipes=True)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(max(0.0, deadline - time.monotonic()))
        finally:
            # On Ctrl-C too, which does not reach a child in another session.
            timed_out = _kill(child)
    completed = _completed(child.returncode, stdout, stderr, started)
    if timed_out:
        return completed.as_timed_out(timeout)
    return completed


def _spawn(
    argv: Sequence[str],
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    preexec: Callable[[], None] | None = None,
) -> subprocess.Popen[bytes]:
    inherited = {name: value for name, value in os.environ.items() if name not in _withheld}
    # In a session of its own the child cannot prompt on our terminal, and a timeout reaches all of it.
    return subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**inherited, **(env or {})},
        cwd=cwd,
        start_new_session=True,
        bufsize=0,
        preexec_fn=preexec,
    )


def _kill(child: subprocess.Popen[bytes]) -> bool:
    """Kill the child's process group if the child is still running, and return whether it was."""
    if child.poll() is not None:
        return False
    # PermissionError: the child has become root, through sudo.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    return True


def _completed(code: int | None, stdout: _Capture, stderr: _Capture, started: float) -> Completed:
    cap = stdout.cap
    return Completed(
        code=code,
        stdout=bytes(stdout.kept[:cap]),
        stderr=bytes(stderr.kept[:cap]),
        seconds=time.monotonic() - started,
        truncated=max(len(stdout.kept), len(stderr.kept)) > cap,
    )


def _communicate(
    child: subprocess.Popen[bytes],
    stdin: bytes,
    deadline: float,
    stdout: _Capture,
    stderr: _Capture,
    *,
    close_pipes: bool,
) -> None:
    """Feed and drain the child until it exits, or both streams have reached their terminator.

    `Popen.communicate` has no cap, and waits for the pipes to close, which a daemon that the child left
    behind never does.
    """
    assert child.stdin and child.stdout and child.stderr
    streams = {child.stdout: stdout, child.stderr: stderr}
    unsent = memoryview(stdin)
    os.set_blocking(child.stdin.fileno(), False)
    with selectors.DefaultSelector() as pipes:
        pipes.register(child.stdin, selectors.EVENT_WRITE, child.stdin)
        for pipe in streams:
            pipes.register(pipe, selectors.EVENT_READ, pipe)
        while pipes.get_map() and time.monotonic() < deadline and None in (stdout.code, stderr.code):
            signals.raise_if_interrupted()
            if child.poll() is None:
                ready = pipes.select(min(deadline - time.monotonic(), _POLL_SECONDS))
            else:
                # It has exited: take what is already in the pipes, and wait for no more.
                ready = pipes.select(0)
                if not ready:
                    break
            if not ready:
                stderr.feed(b"")
            for key, _ in ready:
                pipe = key.data
                if pipe is child.stdin:
                    unsent = _write_some(pipe, unsent)
                    is_done = not unsent
                else:
                    chunk = os.read(pipe.fileno(), _CHUNK)
                    streams[pipe].feed(chunk)
                    is_done = not chunk
                if is_done:
                    pipes.unregister(pipe)
                if is_done and close_pipes:
                    pipe.close()


def _write_some(pipe: IO[bytes], unsent: memoryview) -> memoryview:
    """Write what the pipe will take, and return the rest."""
    try:
        return unsent[os.write(pipe.fileno(), unsent[:_CHUNK]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:  # A child need not read its input.
        return memoryview(b"")
