"""The shell that stays open, with this machine's `sh` and harmless commands."""

import pytest

from harness.target.connections.framing import COMMAND_LOOP, RootShell

EVERY_BYTE = bytes(range(256)) * 1000


@pytest.fixture(params=["sh", "bash"])
def shell(request):
    opened = RootShell([request.param, "-c", COMMAND_LOOP], 30)
    yield opened
    opened.close()


def run(shell, *argv, stdin=b"", limit="30", timeout=60, cap=1 << 20):
    return shell.run("m", [limit, *argv], stdin, timeout=timeout, cap=cap, on_stderr=None)


def test_arguments_and_input_arrive_as_they_are(shell):
    text = "a'b\"\n$(exit) `exit` \\n $newline é\n"
    assert run(shell, "printf", "%s", text).text == f"m<{text}m>0;"
    assert run(shell, "cat", stdin=EVERY_BYTE).stdout == b"m<" + EVERY_BYTE + b"m>0;"
    assert run(shell, "cat").text == "m<m>0;"


def test_input_that_is_not_read_is_never_run(shell, tmp_path):
    assert run(shell, "sh", "-c", "exit 3", stdin=f"m 0 30 touch {tmp_path}/ran\n".encode() * 9999).code == 3
    assert run(shell, "true").ok
    assert not (tmp_path / "ran").exists()


def test_it_outlives_a_flood_and_a_command_that_is_killed(shell):
    flood = run(shell, "cat", stdin=EVERY_BYTE, cap=10)
    assert (flood.code, flood.truncated) == (0, True)
    assert run(shell, "sleep", "600", limit="0.1").code == 137
    assert run(shell, "echo", "still here").text == "m<still here\nm>0;"


def test_it_is_closed_once_an_answer_is_left_open(shell):
    assert run(shell, "sleep", "2", timeout=0.1).timed_out
    assert not shell.is_open
