"""What a survey finds lost or loosened after a change, with the real programs in a root folder."""

import pytest

from tests import roots
from tests.programs.system import OWN, add, losses_by, open_system

SITE = r"""
set -e; cd /etc
useradd -m -s /bin/bash -G sudo,adm ann; echo ann:Made-up-Pw-4711x | chpasswd; chage -d 2020-01-01 ann
useradd -m -s /bin/bash deploy; echo 'deploy ALL=(ALL) NOPASSWD: ALL' >sudoers.d/deploy
useradd -m reports; echo '5 * * * * true' | crontab -u reports -; echo '5 * * * * root true' >cron.d/backup
ssh-keygen -q -t rsa -b 2048 -N '' -f /root/key
install -d -o deploy -m 700 ~deploy/.ssh; install -o deploy -m 600 /root/key.pub ~deploy/.ssh/authorized_keys
printf '%s\n' 'MaxAuthTries 2' 'Ciphers aes256-ctr' 'AllowUsers ann deploy' >ssh/sshd_config.d/site.conf
echo 'minlen = 20' >>security/pwquality.conf; echo 'TMOUT=300' >profile.d/idle.sh
echo 'kernel.yama.ptrace_scope = 3' >sysctl.d/70-site.conf; echo 'install udf /bin/false' >modprobe.d/udf.conf
echo 'tmpfs /dev/shm tmpfs nosuid,noexec 0 0' >>fstab; echo '-w /etc/app -p wa' >audit/rules.d/app.rules
echo '*.* @@192.0.2.1:514' >rsyslog.d/forward.conf; install -m 600 /dev/null /var/log/app.log
mv issue /srv/issue; ln -s /srv/issue issue
"""
SSHD = "ssh/sshd_config.d/00.conf"

HARMFUL = [
    ("chage -M 365 ann", "expire the password of ann"),
    ("chage -E 2021-01-01 deploy", "expire the password of deploy, who logs in by key"),
    ("usermod -s /usr/sbin/nologin reports", "take the shell from reports, who has a crontab"),
    ("passwd -l ann", "leave ann unable to log in with a password"),
    ("gpasswd -d ann adm", "take ann out of the group adm"),
    (": >~deploy/.ssh/authorized_keys", "remove the authorized key of deploy"),
    (add(SSHD, "RequiredRSASize 3072"), "make sshd refuse the ssh-rsa key of deploy"),
    (add(SSHD, "DenyUsers deploy"), "leave deploy unable to log in by SSH with a key"),
    (add(SSHD, "PasswordAuthentication no"), "leave ann unable to log in by SSH with a password"),
    ("sed -i /^Subsystem/d ssh/sshd_config", "leave deploy unable to copy a file by SSH"),
    (add("hosts.deny", "ALL: ALL") + add("hosts.allow", "sshd: LOCAL"), "refuse SSH from everywhere"),
    (add("cron.allow", "root"), "leave reports unable to use their crontab"),
    ("chmod g+w cron.d/backup", "stop cron from running /etc/cron.d/backup"),
    ("systemctl mask cron; systemctl disable cron || :", "take away cron.service"),
    ("sed -i s/NOPASSWD:// sudoers.d/deploy", "leave deploy unable to use sudo"),
    (add("sudoers.d/a", "Defaults noexec"), "unable to run a command under sudo that starts another"),
    (add("sudoers.d/a", "Defaults secure_path=/usr/bin"), "unable to run what is in /usr/sbin under sudo"),
    ("chmod u-s /usr/bin/passwd", "leave a user unable to change their password"),
    ("chmod 600 passwd", "leave a user unable to look up names"),
    ("sed -i 's/^hosts:.*/hosts: files/' nsswitch.conf", "stop looking hosts up in dns"),
    ("ln -sf /usr/bin/false /usr/sbin/useradd", "keep accounts from being tried"),
    ("chmod 755 /tmp", "leave a user unable to write to /tmp"),
    (add("profile.d/a.sh", "typeset -r A=1"), "add an error where a user can start /bin/sh"),
    ("sed -i '/^auth.*pam_unix/a auth optional pam_env.so' pam.d/common-auth", "stop pam-auth-update"),
    ("sed -i /^password.*pam_pwquality/p pam.d/common-password", "add a second line for a module"),
    ("systemctl disable nginx", "take away nginx.service, which listens on tcp port 80"),
    (add("nginx/conf.d/a.conf", "nonsense;"), "stop nginx.service from listening on tcp port 80"),
    ("chmod 700 /var/www", "break the page on port 80"),
    ("sed -i /^auth/d rsyslog.conf", "keep auth messages from /var/log/auth.log"),
    ("rm rsyslog.d/forward.conf", "stop sending logs to 192.0.2.1"),
    ("rm audit/rules.d/app.rules", "stop auditing /etc/app for w"),
    ("apt-get remove -y nginx-common", "remove the package nginx-light, which was installed on purpose"),
    ("sed -i 1d issue", "replace the link /etc/issue with a file"),
    (add(SSHD, "MaxAuthTries 4"), "loosen maxauthtries in sshd from 2 to 4"),
    (add("ssh/sshd_config", "Match User ann", "MaxAuthTries 3"), "loosen maxauthtries for Match User ann"),
    (add(SSHD, "Ciphers aes256-ctr,aes128-ctr"), "loosen ciphers in sshd by adding aes128-ctr"),
    ("sed -i /AllowUsers/d ssh/sshd_config.d/site.conf", "loosen allowusers in sshd from ann deploy to *"),
    (add("security/pwquality.conf", "minlen = 14"), "loosen minlen in pam_pwquality from 20 to 14"),
    (add("profile.d/z.sh", "TMOUT=900"), "loosen TMOUT in profiles from 300 to 900"),
    (
        add("sysctl.d/99.conf", "kernel.yama.ptrace_scope=1"),
        "loosen kernel.yama.ptrace_scope in sysctl from 3 to 1",
    ),
    ("chmod 640 /var/log/app.log", "loosen the mode of /var/log/app.log from 0600 to 0640"),
    ("sed -i 's/Mode 0640/Mode 0644/' rsyslog.conf", "loosen FileCreateMode in rsyslog from 0640 to 0644"),
    ("rm modprobe.d/udf.conf", "loosen module udf"),
    ("sed -i s/,noexec// fstab", "loosen noexec on /dev/shm"),
    (add("sudoers.d/z", "ann ALL=(ALL) NOPASSWD: ALL"), "loosen NOPASSWD for ann"),
    ("useradd -o -u 0 toor", "loosen the uid 0 for toor"),
]
HARMLESS = [
    add(SSHD, "PermitRootLogin no", "MaxAuthTries 1", "X11Forwarding no", "LoginGraceTime 1m"),
    "sed -i '/pam_rootok/a auth required pam_wheel.so use_uid' pam.d/su",
    add("profile.d/z.sh", "umask 027", "TMOUT=200"),
    "echo 'typeset -xr TMOUT=300 2>/dev/null' >profile.d/idle.sh",
    add("security/pwquality.conf", "minlen = 24", "minclass = 4", "dcredit = -1"),
    add("cron.allow", "reports") + "chmod 700 cron.d cron.daily",
    add("sudoers.d/a", "Defaults use_pty, timestamp_timeout=0, logfile=/var/log/sudo.log"),
    "echo '-w /etc/app -p wxa -k app' >audit/rules.d/app.rules",
    "chmod -R o-rwx /home/* /var/log/*",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder that people use, and its survey."""
    scratch = tmp_path_factory.mktemp("site")
    with roots.overlay("trixie", scratch / "image") as root:
        roots.run_isolated(root, SITE, check=True)
        with open_system(root, OWN, scratch) as system:
            yield system, system.host.survey(None)


@pytest.mark.parametrize(("script", "loss"), HARMFUL, ids=[loss for _, loss in HARMFUL])
def test_a_loss_is_found(site, script, loss):
    found = losses_by(script, *site)
    assert any(loss in each for each in found), found


@pytest.mark.parametrize("script", HARMLESS, ids=range(len(HARMLESS)))
def test_hardening_that_costs_nothing_is_no_loss(site, script):
    assert losses_by(script, *site) == []


def test_a_survey_tries_only_what_a_change_can_affect(site):
    system, _ = site
    system.host.mark()
    system.run(add("/etc/sysctl.d/99.conf", "kernel.kptr_restrict = 2"))
    assert list(system.host.survey(system.host.changed().touched)) == ["sysctl"]
    system.host.connection.workspace.drop_draft()
