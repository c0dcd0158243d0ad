import os
import signal
import time
from pathlib import Path

from harness.process import run


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_the_streams_and_the_exit_code_come_back():
    finished = run(["sh", "-c", "cat; echo oops >&2; exit 3"], timeout=30, stdin=b"in")
    assert (finished.code, finished.stdout, finished.stderr) == (3, b"in", b"oops\n")
    assert finished.error_summary == "exited 3: oops"


def test_input_and_output_larger_than_a_pipe_do_not_deadlock():
    data = os.urandom(900_000)
    assert run(["cat"], timeout=30, stdin=data).stdout == data


def test_a_child_need_not_read_its_input():
    assert run(["true"], timeout=30, stdin=bytes(900_000)).ok


def test_output_is_capped_and_the_child_still_finishes():
    finished = run(["head", "-c", "500000", "/dev/zero"], timeout=30, cap=10)
    assert (finished.ok, finished.truncated, finished.stdout) == (True, True, bytes(10))


def test_a_timeout_ends_the_grandchildren_too():
    finished = run(["sh", "-c", "sleep 600 & echo $!; wait"], timeout=1)
    assert (finished.code, finished.timed_out, finished.status_text) == (None, True, "timed out after 1 s")
    deadline = time.monotonic() + 30
    while alive(int(finished.text)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_daemon_that_keeps_the_pipes_open_is_not_waited_for():
    finished = run(["sh", "-c", "sleep 600 & echo $!"], timeout=300)
    daemon = int(finished.text)
    assert finished.ok and alive(daemon)
    os.kill(daemon, signal.SIGKILL)


def test_a_missing_program_is_a_fault_and_no_exception():
    finished = run(["./no-such-program"], timeout=30)
    assert finished.code is None
    assert finished.status_text == "could not start ./no-such-program: No such file or directory"
