"""sudo with a password, against a real sshd, sudo and pam_faillock."""

import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import config, process
from harness.config.answers import Answers
from harness.config.target import CheckSettings, HealthSettings
from harness.errors import HarnessError
from harness.fixes import lockouts
from harness.target import health
from harness.target.connections import open_connection
from harness.target.host import Host
from tests import nights, roots
from tests.command import HARNESS, configure
from tests.ssh_host import PASSWORD, SshHost

RIGHT = "ann ALL=(ALL) ALL"
NOPASSWD = "ann ALL=(ALL) NOPASSWD: ALL"
BREAK_PAM = "sed -i 's/success=1/success=ok/' /etc/pam.d/common-auth"
MEND_PAM = "sed -i 's/success=ok/success=1/' /etc/pam.d/common-auth"
CONFIG = """
scan.content = "content.xml"
[target]
host = "scratch"
ssh_config = "ssh_config"
sudo_password_env = "SUDO_PW"
"""
SNAPSHOTS = 'snapshots = {kind = "command", save = "true", restore = "true", delete = "true"}\n'


@pytest.fixture
def server(tmp_path):
    with roots.overlay("trixie", tmp_path / "image") as root:
        yield SshHost(root)


def host_on(connection, *checks):
    return Host(connection, HealthSettings(check=checks), "oscap", Answers(), uses_sudo=True)


def files_with_the_password(*folders):
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    return [path for path in files if b"tr0ub4dor" in path.read_bytes()]


@pytest.mark.parametrize(
    ("sudoers", "shell"),
    [
        ([RIGHT], "dash"),
        ([RIGHT, "Defaults use_pty, timestamp_timeout=0, lecture=always, pwfeedback"], "bash"),
        ([RIGHT, 'Defaults passprompt="Say it, %u: ", passprompt_override, timestamp_type=global'], "dash"),
        ([NOPASSWD], "bash"),
        ([RIGHT, "Defaults !authenticate"], "dash"),
    ],
)
def test_a_command_gets_its_own_input_and_never_the_password(server, sudoers, shell):
    server.sudoers(*sudoers, "Defaults log_input, !compress_io, logfile=/var/log/sudo.log")
    server.sh(f"ln -sf {shell} /usr/bin/sh")
    data = bytes(range(256)) * 1000
    look = "cat; id -u >&2; grep -ls 'tr0ub[4]' /proc/[0-9]*/cmdline /proc/[0-9]*/environ; exit 7"
    with open_connection(server.settings()) as connection:
        # In a session of its own, twice in the shared shell, and on a new login.
        for stdin, fresh in ((data, False), (b"", False), (data, False), (b"", True)):
            done = connection.run(["sh", "-c", look], timeout=30, root=True, stdin=stdin, fresh=fresh)
            assert (done.code, done.stderr, done.stdout == stdin) == (7, b"0\n", True)
    log = (server.root / "var/log/sudo.log").read_text()
    assert (log.count("USER=root"), server.tally()) == (3, 0)
    assert files_with_the_password(server.root / "var/log") == []


@pytest.mark.parametrize(("shell", "tries"), [("dash", 3), ("bash", 3), ("dash", 1)])
def test_a_wrong_password_uses_up_one_try_whatever_follows(server, shell, tries):
    server.sudoers(RIGHT, f"Defaults passwd_tries={tries}, lecture=always")
    server.sh(f"ln -sf {shell} /usr/bin/sh")
    settings = server.settings("wrong")
    with open_connection(settings) as connection:
        host = host_on(connection)
        assert not connection.shell("cat", stdin=b"one\ntwo\nthree\n").ok
        login, sudo = host.check_health(None)
        assert (login.ok, sudo.detail) == (
            True,
            "sudo refused the password from -K, which is not tried again",
        )
        assert "df -hl" in host.diagnostics()
        assert host.reconnect()
    with open_connection(settings) as another:
        assert another.password_refused and not another.shell("true").ok
    assert server.tally() == 1


def test_a_good_password_that_a_fix_got_refused_is_used_again_once_the_host_is_back(server):
    with open_connection(server.settings()) as connection:
        host = host_on(connection, CheckSettings(command="test $(id -u) = 0", root=True))
        assert [check.ok for check in host.check_health(None)] == [True] * 3
        assert host.apply(BREAK_PAM, 30).ok
        assert health.is_locked_out(host.check_health(None)) and connection.password_refused
        assert connection.shell(MEND_PAM).ok  # In the shell that was open.
        assert health.is_locked_out(host.check_health(None))
        assert host.reconnect() and not connection.password_refused
        assert not health.is_locked_out(host.check_health(None))
    assert server.tally() == 1


def test_a_wrong_password_is_not_tried_again_when_nopasswd_goes_a_second_time(server):
    with open_connection(server.settings("wrong")) as connection:
        for _ in range(2):
            server.sudoers(NOPASSWD)
            connection.allow_password_again()
            assert connection.run(["true"], timeout=30, root=True, once=True).ok
            server.sudoers(RIGHT)
            assert not connection.run(["true"], timeout=30, root=True, once=True).ok
    assert server.tally() == 1


@pytest.mark.parametrize(
    ("line", "password", "said"),
    [
        ("Defaults requiretty", PASSWORD, "`Defaults:USER !requiretty`"),
        ("Defaults requiretty", None, "`Defaults:USER !requiretty`"),
        ("", None, "give -K"),
        ("ann ALL=(ALL) !ALL", PASSWORD, "is not allowed to execute"),
    ],
)
def test_another_obstacle_is_named(server, line, password, said):
    server.sudoers(RIGHT, line)
    with open_connection(server.settings(password)) as connection:
        assert said in connection.shell("true").error_summary
    assert server.tally() == 0


@pytest.mark.parametrize(("password", "locks_out"), [(PASSWORD, False), (None, True)])
def test_to_remove_nopasswd_is_a_lock_out_only_without_a_password(server, password, locks_out):
    server.sudoers(NOPASSWD)
    with open_connection(server.settings(password)) as connection:
        login = host_on(connection).login()
    assert "NOPASSWD: ALL" in login.sudo_rights
    assert bool(lockouts.by_script("sed -i s/NOPASSWD:// /etc/sudoers.d/*", login)) == locks_out


def test_the_commands_take_it_from_the_variable_and_pass_it_on_to_nobody(server, cli, monkeypatch):
    nights.content(nights.switch("example"))
    configure(f'{CONFIG}[[health.check]]\ncommand = "env >.state/environment"\non = "local"')
    monkeypatch.setenv("SUDO_PW", PASSWORD)
    scan = cli("scan", "--json")
    assert (scan.code, scan.json["scans"][0]["counts"]) == (0, {"fail": 1})
    doctor = cli("doctor", "--json")
    statuses = {finding["check"]: finding["status"] for finding in doctor.json["findings"]}
    assert [statuses[check] for check in ("live", "sudo", "scan", "systemd")] == ["ok", "ok", "ok", "failed"]
    assert "PATH=" in Path(".state/environment").read_text()
    assert files_with_the_password(".state", ".harness") == []


@pytest.mark.parametrize(
    ("command", "code"),
    [("scan", 2), ("run", 2), ("mark", 2), ("doctor", 1), ("evaluate --scan --rule example", 1)],
)
def test_each_command_stops_at_one_refusal(server, cli, monkeypatch, command, code):
    nights.content(nights.switch("example"))
    configure(CONFIG + SNAPSHOTS)
    monkeypatch.setenv("SUDO_PW", "tr0ub4dor")
    ran = cli(*command.split())
    assert (ran.code, server.tally()) == (code, 1)
    assert "sudo refused the password from $SUDO_PW" in ran.out + ran.err
    assert "tr0ub4dor" not in ran.out + ran.err


def test_k_asks_once_on_the_terminal_and_shows_nothing(server):
    nights.content(nights.switch("example"))
    configure(CONFIG)
    ours, theirs = pty.openpty()
    command = [shutil.which("setsid"), "--ctty", "--wait", *HARNESS, "scan", "-K", "-vv"]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as scan:
        assert os.read(ours, 100) == b"sudo password: "
        os.write(ours, f"{PASSWORD}\n".encode())
        printed = scan.communicate(timeout=120)[0] + os.read(ours, 100)
    os.close(ours), os.close(theirs)
    assert (scan.returncode, b"tr0ub4dor" in printed) == (0, False), printed


def test_k_does_not_read_standard_input():
    done = process.run([*HARNESS, "scan", "-K"], timeout=60, stdin=b"tr0ub4dor\n")
    assert (done.code, "could not read a password from a terminal" in done.error_text) == (2, True)


@pytest.mark.parametrize(("value", "said"), [("", "is empty or not set"), ("a\nb", "has a line break")])
def test_a_password_that_cannot_be_given_stops_a_command_before_it_logs_in(cli, monkeypatch, value, said):
    configure(CONFIG.replace('ssh_config = "ssh_config"', 'ssh_args = ["-o", "ProxyCommand=touch used"]'))
    monkeypatch.setenv("SUDO_PW", value)
    assert f"$SUDO_PW {said}" in cli("scan").err
    assert f"$SUDO_PW {said}" in cli("doctor").out
    assert not Path("used").exists()


@pytest.mark.parametrize("key", ["sudo_password", "sudo_password_env"])
def test_a_password_in_the_config_is_refused_and_not_shown(key):
    configure(f'target.{key} = "tr0ub4dor&3"')
    with pytest.raises(HarnessError, match="sudo_password_env") as error:
        config.load()
    assert "tr0ub4dor" not in error.value.message
