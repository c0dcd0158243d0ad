"""Completion in the real shells, set up as the manual says."""

import os
import pty
import select
import subprocess
from pathlib import Path

import pytest

from harness import evaluate
from tests.command import configure
from tests.installed import installed
from tests.samples import RULE, tried

SETUP = {
    "bash": 'eval "$(_HARNESS_COMPLETE=bash_source harness)"',
    "zsh": 'autoload -U compinit; compinit -u; eval "$(_HARNESS_COMPLETE=zsh_source harness)"',
}


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, tmp_path):
    folder = Path(installed("harness", "pip install -e .")).parent
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    evaluate(**tried("quoted", db="other.db"))


def offered(line):
    words = f"harness {line}"
    asked = {"_HARNESS_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    done = subprocess.run(["harness"], env={**os.environ, **asked}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return [item.removeprefix("plain,") for item in done.stdout.split()]


def read_until(terminal, wanted):
    seen = b""
    while wanted.encode() not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 4096)


@pytest.mark.parametrize("shell", [("bash", "--norc"), ("zsh", "-f")], ids=SETUP)
def test_tab_completes_a_command_a_flag_and_a_rule(shell):
    program = installed(shell[0], f"apt-get install {shell[0]}")
    terminal, other_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
    with subprocess.Popen([program, shell[1], "-i"], start_new_session=True, **streams) as session:
        try:
            os.write(terminal, f"{SETUP[shell[0]]}; echo ready$((1 + 1))\n".encode())
            read_until(terminal, "ready2")
            os.write(terminal, b"harness hist\t--db other.db --ru\tssh_\t--json\n")
            read_until(terminal, '"verdict": "REVERT"')
        finally:
            session.kill()
            os.close(terminal)
            os.close(other_end)


def test_fish_completes_too():
    asks = "complete -C 'harness export ans'; complete -C 'harness history --db other.db --rule ssh_'"
    fish = installed("fish", "apt-get install fish")
    command = [fish, "--no-config", "-c", f"_HARNESS_COMPLETE=fish_source harness | source; {asks}"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert [line.partition("\t")[0] for line in lines] == ["ansible", RULE]


def test_targets_come_from_the_config_and_the_history_unless_a_shell_would_act_on_them():
    configure("target.name = 'configured'")
    for target in ("recorded", "$(reboot)", "--flag"):
        evaluate(**tried("quoted", target=target))
    assert offered("run --target ") == ["configured", "recorded"]


def test_a_bad_config_offers_nothing_and_prints_nothing():
    configure("not toml")
    assert offered("history --rule ") == []
