"""Retries and the pace of logins, with a stand-in for `ssh` that runs harmless commands here."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import signals
from harness.config.target import TargetSettings
from harness.target.connections.ssh import Ssh

# The file `clock` has the time. `faults` has a line for each of the next calls, and `limit` turns on ufw's.
SSH = """#!/bin/sh
for command; do :; done
now=$(cat clock)
sixth_last=$(tail -n 5 calls | awk 'NR == 1 { first = $0 } END { if (NR == 5) print first }')
echo "$now" >>calls
fault=$(head -n 1 faults); sed -i 1d faults
[ -e limit ] && [ "$sixth_last" ] && [ $((now - sixth_last)) -le 30000 ] && fault=refused
case $fault in
refused) echo 'Connection refused' >&2 ;;
denied) echo 'Permission denied (publickey).' >&2 ;;
short) sh -c "$command" | head -c 19 ;;
killed) sh -c "$command" 2>&1 | head -c 19; kill -9 $$ ;;
*) exec sh -c "$command" ;;
esac
exit 255
"""


@pytest.fixture
def clock(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)

    def pause(seconds):
        clock.now += max(seconds, 0)
        Path("clock").write_text(str(round(clock.now * 1000)))

    pause(0)
    Path("ssh").write_text(SSH)
    Path("ssh").chmod(0o700)
    Path("calls").touch()
    Path("faults").touch()
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(signals, "pause", pause)
    monkeypatch.setattr("harness.target.connections.ssh.time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
def ssh(clock):
    with Ssh(TargetSettings(host="stand-in")) as connection:
        yield connection


def echo(ssh, *faults, **options):
    Path("faults").write_text("".join(f"{fault}\n" for fault in faults))
    return ssh.run(["echo", "the whole text"], timeout=30, **options)


def calls():
    return len(Path("calls").read_text().split())


@pytest.mark.parametrize("fault", ["refused", "short", "killed"])
def test_a_command_that_is_cut_off_is_run_again_and_never_taken_for_whole(ssh, fault):
    cut = echo(ssh, fault, once=True)
    assert (cut.code, cut.cut_off) == (None, True)
    whole = echo(ssh, fault, fault, fault)
    assert (whole.code, whole.cut_off, whole.text) == (0, False, "the whole text\n")


def test_an_answer_is_final(ssh, clock):
    assert ssh.run(["sh", "-c", "exit 255"], timeout=30).code == 255
    assert "Permission denied" in echo(ssh, "denied", fresh=True).error_summary
    assert (calls(), clock.now) == (2, 0)


def test_retries_end_and_are_not_spent_twice(ssh, clock):
    assert echo(ssh).ok
    assert echo(ssh, *["refused"] * 100).cut_off
    assert clock.now < 60
    before = calls()
    assert echo(ssh, *["refused"] * 100).cut_off
    assert calls() == before + 1


def test_logins_go_at_full_speed_where_there_is_no_limit(ssh, clock):
    assert all(echo(ssh, fresh=True).ok for _ in range(10))
    assert clock.now == 0


def test_a_limit_on_new_logins_is_met_once(ssh):
    Path("limit").touch()
    assert all(echo(ssh, fresh=True).ok for _ in range(6))
    before = calls()
    assert all(echo(ssh, fresh=True).ok for _ in range(20))
    assert calls() == before + 20


def test_a_limit_that_is_met_again_slows_logins_further(ssh, clock):
    assert echo(ssh).ok
    gaps = []
    for _ in range(2):
        assert echo(ssh, *["refused"] * 6, fresh=True).ok
        before = clock.now
        assert echo(ssh, fresh=True).ok
        gaps.append(clock.now - before)
    assert gaps == [6.5, 13]


def test_polling_does_not_keep_a_limit_shut(ssh, clock):
    Path("limit").touch()
    Path("faults").write_text("refused\n" * 8)  # The host is booting.
    while not ssh.run(["true"], timeout=30, fresh=True, once=True).ok:
        signals.pause(1)
        assert clock.now < 60


def test_the_interval_can_be_set(clock):
    with Ssh(TargetSettings(host="stand-in", login_interval=20)) as ssh:
        assert echo(ssh).ok and echo(ssh).ok and echo(ssh, fresh=True).ok
    assert clock.now == 20
