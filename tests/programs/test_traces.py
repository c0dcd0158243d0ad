"""To ask a running host's programs leaves nothing behind on it."""

import shutil
from functools import partial

import pytest

from harness import programs
from harness.core import survey
from harness.programs.reader import HostReader
from harness.programs.users import run_trials
from harness.target import probes
from tests import roots
from tests.programs.running import RunningFolder

pytestmark = pytest.mark.parametrize("root", ["trixie"], indirect=True)

SITE = r"""
echo CREATE_MAIL_SPOOL=yes >>/etc/default/useradd
mkdir -p /etc/shadow-maint/useradd-post.d /var/lib/faillock /srv/logins
printf '#!/bin/sh\ntouch /srv/logins/$SUBJECT\n' >/etc/shadow-maint/useradd-post.d/site
chmod +x /etc/shadow-maint/useradd-post.d/site
sed -i '1i auth optional pam_faillock.so authfail dir=/var/lib/faillock deny=0' /etc/pam.d/common-auth
echo 'session optional pam_exec.so /usr/bin/touch /tmp/seen /root/seen' >>/etc/pam.d/common-session
echo 'Defaults logfile=/var/log/sudo.log' >/etc/sudoers.d/log
rm -rf /run/sshd
"""

EVERY_PROGRAM = [program.name for program in programs.PROGRAMS]


def changed_by_asking(root, host):
    before = roots.describe(root)
    complaints = probes.load_errors(HostReader(host))
    after = roots.describe(root)
    return complaints, {name for name in before | after if before.get(name) != after.get(name)}


@pytest.mark.parametrize("has_systemd", [True, False])
def test_no_file_is_made_or_changed(root, has_systemd):
    host = RunningFolder(root)
    assert host.shell(f"set -e; umask 022; {SITE}").ok
    if not has_systemd:
        shutil.rmtree(root / "run/systemd")
    complaints, changed = changed_by_asking(root, host)
    assert (complaints["local login"], complaints["sshd"], complaints["sudo"]) == ([], [], [])
    assert changed == set()


def test_the_copy_still_shows_what_is_wrong(root):
    host = RunningFolder(root)
    breaks = """
        sed -i '1i auth requisite pam_deny.so' /etc/pam.d/common-auth
        install -m 666 /dev/null /etc/sudoers.d/open; echo 'Ciphers rot13' >>/etc/ssh/sshd_config
    """
    assert host.shell(f"set -e; umask 022; {SITE}{breaks}").ok
    complaints, changed = changed_by_asking(root, host)
    assert "su refuses a right password" in complaints["local login"][0]
    assert "world writable" in complaints["sudo"][-1]
    assert "Bad SSH2 cipher spec" in complaints["sshd"][0]
    assert changed == set()


PEOPLE = r"""
useradd -m -s /bin/bash -G sudo ann; echo ann:Made-up-Pw-4711x | chpasswd
echo '5 * * * * true' | crontab -u ann -
ssh-keygen -q -t ed25519 -N '' -f /root/key; install -D -m 644 /root/key.pub ~ann/.ssh/authorized_keys
echo 'touch ~/seen /var/tmp/seen' >>~ann/.profile
"""


def test_a_survey_changes_no_account_and_no_file(root):
    host = RunningFolder(root)
    assert host.shell(f"set -e; umask 022; {SITE}{PEOPLE}").ok
    before = roots.describe(root)
    works = {ability.name for ability in survey.working(probes.survey(HostReader(host), EVERY_PROGRAM))}
    ways = ("log in by SSH with a key", "log in by SSH with a password", "use sudo", "use their crontab")
    assert {f"ann can {way}" for way in ways} <= works
    assert roots.describe(root) == before


def test_the_copy_shares_no_kernel_setting_name_or_log_with_the_host(root):
    host = RunningFolder(root)
    host.shell = partial(with_sysfs, host.shell)
    asks = """
        for folder in /sys /proc/sys; do findmnt -n -o VFS-OPTIONS $folder | cut -d , -f 1; done
        (: </proc/kmsg) 2>/dev/null || echo closed
        [ "$(readlink /proc/self/ns/uts)" = "$(cat /tmp/uts)" ] || echo apart
    """
    assert HostReader(host).output_in_a_copy(asks).split() == ["ro", "ro", "closed", "apart"]


def with_sysfs(shell, script, *args, **options):
    prepare = "mount -n -t sysfs sysfs /sys; readlink /proc/self/ns/uts >/tmp/uts"
    return shell(f"{prepare}\n{script}", *args, **options)


def test_each_trial_has_a_password_of_its_own(root):
    host = RunningFolder(root)
    first, second = (run_trials(HostReader(host), 'try it echo "$PASSWORD"')["it"].output for _ in range(2))
    assert first != second
    assert len(first) >= 32


def test_a_host_that_cannot_copy_itself_still_shows_what_was_loosened(root):
    host = RunningFolder(root)
    assert host.shell(f"set -e; umask 022; {PEOPLE} echo MaxAuthTries 2 >/etc/ssh/sshd_config.d/a.conf").ok
    host.shell_in_copy = lambda *_, **options: host.shell("echo no overlay >&2; exit 1", **options)
    before = probes.survey(HostReader(host), EVERY_PROGRAM)
    assert "no overlay" in before["sshd"].error
    assert host.shell("echo MaxAuthTries 4 >/etc/ssh/sshd_config.d/a.conf").ok
    losses = programs.loosened(before, probes.survey(HostReader(host), EVERY_PROGRAM))
    assert [loss.what for loss in losses] == ["loosen maxauthtries in sshd from 2 to 4"]
