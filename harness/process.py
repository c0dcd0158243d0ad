"""Where every process starts: from an argument list, with a timeout and a cap on its output."""

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from msgspec import Struct

OUTPUT_CAP = 1 << 20
_CHUNK = 1 << 16
_POLL_SECONDS = 0.05


class Completed(Struct, frozen=True):
    """How a process ended. `code` is None if it timed out or could not start, and `fault` says which."""

    code: int | None
    stdout: bytes = b""
    stderr: bytes = b""
    seconds: float = 0.0
    fault: str | None = None
    timed_out: bool = False
    truncated: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def output(self) -> str:
        """Both streams, for a person."""
        streams = (self.stdout.decode(errors="replace").strip(), self.stderr.decode(errors="replace").strip())
        return "\n".join(filter(None, streams))

    @property
    def ending(self) -> str:
        """`exited 3`, `timed out after 30 s`, and so on."""
        if self.code is None:
            return self.fault or "did not finish"
        return f"exited {self.code}" if self.code >= 0 else f"was ended by signal {-self.code}"

    @property
    def complaint(self) -> str:
        """The ending and the last line of output, for an error message."""
        return ": ".join([self.ending, *(line[:300] for line in self.output.splitlines()[-1:])])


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
    started = time.monotonic()
    try:
        # In a session of its own the child cannot prompt on our terminal, and a timeout reaches all of it.
        child = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **env} if env else None,
            cwd=cwd,
            start_new_session=True,
            bufsize=0,
        )
    except (OSError, ValueError) as error:
        return Completed(None, fault=f"could not start {argv[0]}: {getattr(error, 'strerror', error)}")
    with child:
        try:
            stdout, stderr = _exchange(child, stdin, started + timeout, cap)
        finally:
            unfinished = child.poll() is None
            if unfinished:
                # PermissionError: the child has become root, through sudo.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
    return Completed(
        code=None if unfinished else child.returncode,
        stdout=bytes(stdout[:cap]),
        stderr=bytes(stderr[:cap]),
        seconds=time.monotonic() - started,
        fault=f"timed out after {timeout:g} s" if unfinished else None,
        timed_out=unfinished,
        truncated=max(len(stdout), len(stderr)) > cap,
    )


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
        while pipes.get_map() and (left := deadline - time.monotonic()) > 0:
            exited = child.poll() is not None
            ready = pipes.select(0 if exited else min(left, _POLL_SECONDS))
            if exited and not ready:
                break
            for key, _ in ready:
                if key.data is child.stdin:
                    unsent = _send(child.stdin, unsent)
                    done = not unsent
                else:
                    chunk = os.read(key.fd, _CHUNK)
                    if len(kept[key.data]) <= cap:
                        kept[key.data] += chunk
                    done = not chunk
                if done:
                    pipes.unregister(key.data)
                    key.data.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(max(0.0, deadline - time.monotonic()))
    return kept[child.stdout], kept[child.stderr]


def _send(pipe: IO[bytes], unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(pipe.fileno(), unsent[:_CHUNK]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:  # A child need not read its input.
        return memoryview(b"")
