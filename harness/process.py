"""Where every process starts: from an argument list, with a timeout and a cap on its output."""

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
_COMPLAINT_LIMIT = 300
_LONGEST_END = 1 << 12
_WRITE_STATUS = 'status=$1; shift; (exec "$@"); echo $? >"$status"'

Watcher = Callable[[bytes], None]
"""Gets each piece of a stream as it comes, and an empty one now and then while none does."""


class Completed(Struct, frozen=True):
    """How a process ended. `code` is None if it timed out or could not start, and `fault` says which."""

    code: int | None
    stdout: bytes = b""
    stderr: bytes = b""
    seconds: float = 0.0
    fault: str | None = None
    timed_out: bool = False
    truncated: bool = False
    cut_off: bool = False
    """A command on a target never began, or its connection dropped. That says nothing of the command."""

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
        """Both streams, for a person."""
        return f"{self.text.strip()}\n{self.error_text.strip()}".strip()

    @property
    def ending(self) -> str:
        """`exited 3`, `timed out after 30 s`, and so on."""
        if self.code is None:
            return self.fault or "did not finish"
        if self.code < 0:
            return f"was ended by signal {-self.code}"
        return f"exited {self.code}"

    @property
    def complaint(self) -> str:
        """The ending and the last line of output, for an error message."""
        lines = self.output.splitlines()
        if not lines:
            return self.ending
        return f"{self.ending}: {lines[-1][:_COMPLAINT_LIMIT]}"

    def as_timed_out(self, timeout: float) -> Self:
        return replace(self, code=None, timed_out=True, fault=f"timed out after {timeout:g} s")


def run(
    argv: Sequence[str],
    *,
    timeout: float,
    stdin: bytes = b"",
    cap: int = OUTPUT_CAP,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    on_stderr: Watcher | None = None,
) -> Completed:
    """Run a program to its end. `env` adds to our environment; `cap` is the bytes kept of each stream."""
    start = partial(_run, timeout=timeout, stdin=stdin, cap=cap, env=env, cwd=cwd, on_stderr=on_stderr)
    if signal.getsignal(signal.SIGCHLD) is signal.SIG_DFL:
        completed = start(argv)
    else:
        completed = _through_shell(start, argv)
    # Only the program's name: its arguments may hold a user's token or password.
    logger.debug("%s %s (%.2f s)", argv[0], completed.ending, completed.seconds)
    return completed


class Dialogue:
    """A program that stays, and answers one question after another. It is ended if it leaves one open."""

    def __init__(self, argv: Sequence[str]) -> None:
        """Raises OSError."""
        self._child = _start(argv)
        self.is_open = True

    def ask(
        self, question: bytes, end: bytes, *, timeout: float, cap: int, on_stderr: Watcher | None = None
    ) -> Completed:
        """An answer is whole once both streams have the pattern `end`, whose group is the exit code."""
        started = time.monotonic()
        stdout, stderr = _Received(cap, end=end), _Received(cap, on_stderr, end)
        try:
            _exchange(self._child, question, started + timeout, stdout, stderr, then_close=False)
        finally:
            is_whole = stdout.code is not None and stderr.code is not None
            if not is_whole:
                self.close()
        completed = _completed(stdout.code if is_whole else None, stdout, stderr, started)
        if not is_whole and completed.seconds >= timeout:
            return completed.as_timed_out(timeout)
        return completed

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            with self._child:
                _end(self._child)


class _Received:
    """What has come from one pipe."""

    def __init__(self, cap: int, watcher: Watcher | None = None, end: bytes | None = None) -> None:
        self.cap = cap
        self.kept = bytearray()
        self.code: int | None = None
        self._watcher = watcher
        self._end = end
        self._tail = b""

    def take(self, chunk: bytes) -> None:
        # Reading goes on past the cap, or the child would block on a full pipe.
        if len(self.kept) <= self.cap:
            self.kept += chunk
        if self._watcher:
            self._watcher(chunk)
        if self._end:
            self._tail = self._tail[-_LONGEST_END:] + chunk
            if found := re.search(self._end, self._tail):
                self.code = int(found[1])


def _through_shell(start: Callable[..., Completed], argv: Sequence[str]) -> Completed:
    """For a process that ignores SIGCHLD, as it may have inherited, or that has a handler for it.

    The kernel or the handler then takes a child's exit status, and Python reports 0 in its place. A library
    must not change its caller's signals, so a shell waits for the program and writes the status down.
    """
    import tempfile

    with tempfile.NamedTemporaryFile(prefix="harness-") as status:
        completed = start(
            ["/bin/sh", "-c", _WRITE_STATUS, "harness", status.name, *argv], setup=_heed_children
        )
        code = status.read().strip()
    if completed.code is None:
        return completed
    if not code.isdigit():
        return replace(completed, code=None, fault="ended with no exit code")
    return replace(completed, code=int(code))


def _heed_children() -> None:
    """In the child, or the program would misread its own children in the same way."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def _run(
    argv: Sequence[str],
    *,
    timeout: float,
    stdin: bytes,
    cap: int,
    env: Mapping[str, str] | None,
    cwd: Path | None,
    on_stderr: Watcher | None,
    setup: Callable[[], None] | None = None,
) -> Completed:
    started = time.monotonic()
    deadline = started + timeout
    try:
        child = _start(argv, env, cwd, setup)
    except (OSError, ValueError) as error:
        return Completed(None, fault=f"could not start {argv[0]}: {getattr(error, 'strerror', error)}")
    stdout, stderr = _Received(cap), _Received(cap, on_stderr)
    with child:
        try:
            _exchange(child, stdin, deadline, stdout, stderr, then_close=True)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(max(0.0, deadline - time.monotonic()))
        finally:
            # On Ctrl-C too, which does not reach a child in another session.
            timed_out = _end(child)
    completed = _completed(child.returncode, stdout, stderr, started)
    if timed_out:
        return completed.as_timed_out(timeout)
    return completed


def _start(
    argv: Sequence[str],
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    setup: Callable[[], None] | None = None,
) -> subprocess.Popen[bytes]:
    # In a session of its own the child cannot prompt on our terminal, and a timeout reaches all of it.
    return subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        start_new_session=True,
        bufsize=0,
        preexec_fn=setup,
    )


def _end(child: subprocess.Popen[bytes]) -> bool:
    """Whether it was still running."""
    if child.poll() is not None:
        return False
    # PermissionError: the child has become root, through sudo.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    return True


def _completed(code: int | None, stdout: _Received, stderr: _Received, started: float) -> Completed:
    cap = stdout.cap
    return Completed(
        code=code,
        stdout=bytes(stdout.kept[:cap]),
        stderr=bytes(stderr.kept[:cap]),
        seconds=time.monotonic() - started,
        truncated=max(len(stdout.kept), len(stderr.kept)) > cap,
    )


def _exchange(
    child: subprocess.Popen[bytes],
    stdin: bytes,
    deadline: float,
    stdout: _Received,
    stderr: _Received,
    *,
    then_close: bool,
) -> None:
    """Feed and drain the child until it exits, or has ended its answer.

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
            signals.check()
            if child.poll() is None:
                ready = pipes.select(min(deadline - time.monotonic(), _POLL_SECONDS))
            else:
                # It has exited: take what is already in the pipes, and wait for no more.
                ready = pipes.select(0)
                if not ready:
                    break
            if not ready:
                stderr.take(b"")
            for key, _ in ready:
                pipe = key.data
                if pipe is child.stdin:
                    unsent = _send(pipe, unsent)
                    is_done = not unsent
                else:
                    chunk = os.read(pipe.fileno(), _CHUNK)
                    streams[pipe].take(chunk)
                    is_done = not chunk
                if is_done:
                    pipes.unregister(pipe)
                if is_done and then_close:
                    pipe.close()


def _send(pipe: IO[bytes], unsent: memoryview) -> memoryview:
    """Write what the pipe will take, and return the rest."""
    try:
        return unsent[os.write(pipe.fileno(), unsent[:_CHUNK]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:  # A child need not read its input.
        return memoryview(b"")
