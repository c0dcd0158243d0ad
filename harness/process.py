"""Where every process starts: from an argument list, with a timeout and a cap on its output."""

import contextlib
import logging
import os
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
_WRITE_STATUS = 'status=$1; shift; (exec "$@"); echo $? >"$status"'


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
) -> Completed:
    """Run a program to its end. `env` adds to our environment; `cap` is the bytes kept of each stream."""
    start = partial(_run, timeout=timeout, stdin=stdin, cap=cap, env=env, cwd=cwd)
    if signal.getsignal(signal.SIGCHLD) is signal.SIG_DFL:
        completed = start(argv)
    else:
        completed = _through_shell(start, argv)
    # Only the program's name: its arguments may hold a user's token or password.
    logger.debug("%s %s (%.2f s)", argv[0], completed.ending, completed.seconds)
    return completed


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
    setup: Callable[[], None] | None = None,
) -> Completed:
    started = time.monotonic()
    try:
        # In a session of its own the child cannot prompt on our terminal, and a timeout reaches all of it.
        child = subprocess.Popen(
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
    except (OSError, ValueError) as error:
        return Completed(None, fault=f"could not start {argv[0]}: {getattr(error, 'strerror', error)}")
    return _see_through(child, stdin, started, timeout, cap)


def _see_through(
    child: subprocess.Popen[bytes], stdin: bytes, started: float, timeout: float, cap: int
) -> Completed:
    with child:
        try:
            stdout, stderr = _exchange(child, stdin, started + timeout, cap)
        finally:
            # On Ctrl-C too, which does not reach a child in another session.
            timed_out = child.poll() is None
            if timed_out:
                # PermissionError: the child has become root, through sudo.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
    completed = Completed(
        code=child.returncode,
        stdout=bytes(stdout[:cap]),
        stderr=bytes(stderr[:cap]),
        seconds=time.monotonic() - started,
        truncated=max(len(stdout), len(stderr)) > cap,
    )
    if timed_out:
        return completed.as_timed_out(timeout)
    return completed


def _exchange(
    child: subprocess.Popen[bytes], stdin: bytes, deadline: float, cap: int
) -> tuple[bytearray, bytearray]:
    """Feed and drain the child until it exits.

    `Popen.communicate` has no cap, and waits for the pipes to close, which a daemon that the child left
    behind never does.
    """
    assert child.stdin and child.stdout and child.stderr
    kept = {child.stdout: bytearray(), child.stderr: bytearray()}
    unsent = memoryview(stdin)
    os.set_blocking(child.stdin.fileno(), False)
    with selectors.DefaultSelector() as pipes:
        pipes.register(child.stdin, selectors.EVENT_WRITE, child.stdin)
        for stream in kept:
            pipes.register(stream, selectors.EVENT_READ, stream)
        while pipes.get_map() and time.monotonic() < deadline:
            signals.check()
            if child.poll() is None:
                ready = pipes.select(min(deadline - time.monotonic(), _POLL_SECONDS))
            else:
                # It has exited: take what is already in the pipes, and wait for no more.
                ready = pipes.select(0)
                if not ready:
                    break
            for key, _ in ready:
                pipe = key.data
                if pipe is child.stdin:
                    unsent = _send(pipe, unsent)
                    is_open = bool(unsent)
                else:
                    is_open = _receive(pipe, kept[pipe], cap)
                if not is_open:
                    pipes.unregister(pipe)
                    pipe.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(max(0.0, deadline - time.monotonic()))
    return kept[child.stdout], kept[child.stderr]


def _send(pipe: IO[bytes], unsent: memoryview) -> memoryview:
    """Write what the pipe will take, and return the rest."""
    try:
        return unsent[os.write(pipe.fileno(), unsent[:_CHUNK]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:  # A child need not read its input.
        return memoryview(b"")


def _receive(pipe: IO[bytes], kept: bytearray, cap: int) -> bool:
    """False at the end of the stream."""
    # Reading goes on past the cap, or the child would block on a full pipe.
    chunk = os.read(pipe.fileno(), _CHUNK)
    if len(kept) <= cap:
        kept += chunk
    return bool(chunk)
