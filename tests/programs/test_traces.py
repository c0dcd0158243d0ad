"""To ask a running host's programs leaves nothing behind on it."""

import shutil

import pytest

from harness.programs.reader import HostReader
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
