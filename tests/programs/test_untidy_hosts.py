"""A survey of a host with the habits of real ones: chatty profiles, random ports, jobs that run once."""

import pytest

from harness.core.survey import working
from tests import roots
from tests.programs.system import OWN, add, losses_by, open_system

SITE = r"""
set -e; cd /etc
useradd -m -s /bin/bash -G sudo ann; printf '%s:Made-up-Pw-4711x\n' ann root | chpasswd
echo '5 * * * * true' | crontab -u ann -
printf '%s\n' 'AllowUsers ann ops*' 'DenyUsers guest' >ssh/sshd_config.d/site.conf
printf '%s\n' 'echo "no agent in /tmp/agent.$(date +%N)" >&2' 'sleep 9999 &' >>~ann/.profile

printf '%s\n' 'Name: Mail' 'Default: yes' 'Priority: 0' 'Session-Type: Additional' 'Session:' \
    ' optional pam_mail.so' >/usr/share/pam-configs/mail
DEBIAN_FRONTEND=noninteractive pam-auth-update --package

useradd --system app; install -d -o app /var/log/app; install -d -m 1777 /srv/drop
cat >/usr/local/bin/app <<'END'
#!/usr/bin/perl
use IO::Socket::INET;
open my $log, ">>", "/var/log/app/log" or die;
my @sockets = map { IO::Socket::INET->new(Listen => 1, LocalPort => $_) } 7000, 0;
sleep;
END
chmod 755 /usr/local/bin/app
unit() { name=$1; shift; printf '%s\n' "$@" '[Install]' WantedBy=multi-user.target >systemd/system/$name; }
unit app.service '[Service]' User=app ExecStart=/usr/local/bin/app
unit backup.service '[Service]' Type=oneshot ExecStart=/bin/true
unit backup.timer '[Timer]' OnCalendar=daily
unit tunnel@.service '[Service]' ExecStart=/bin/true
systemctl enable app backup backup.timer tunnel@office
"""
SSHD = "ssh/sshd_config.d/site.conf"

HARMFUL = [
    ("passwd -l ann", "take away the password of ann"),
    ("passwd -l root; gpasswd -d ann sudo", "take away the last way to become root"),
    ("chown -R root /var/log/app", "stop app.service from listening on tcp port 7000"),
    ("chmod 700 /usr/local/bin/app", "stop app.service from listening on tcp port 7000"),
    ("systemctl disable backup.service", "take away backup.service"),
    ("systemctl disable backup.timer", "take away backup.timer"),
    ("systemctl disable tunnel@office", "take away tunnel@office.service"),
    ("systemctl mask cron", "stop cron, which runs the crontab of ann"),
    ("sed -i '/^auth.*pam_unix/a auth optional pam_env.so' pam.d/common-auth", "stop pam-auth-update"),
    ("chmod -t /srv/drop", "loosen the mode of /srv/drop from 1777 to 0777"),
    (f"sed -i s/guest/games/ {SSHD}", "loosen denyusers in sshd from guest to games"),
    (f"sed -i s/ops/op/ {SSHD}", "loosen allowusers in sshd from ann ops* to ann op*"),
]
HARMLESS = [
    add("profile.d/z.sh", "umask 027"),
    add("app.conf", "safe"),
    "passwd -l root",
    f"sed -i 's/ops./ops1 ops2@192.0.2.1/; s/guest/gue*/' {SSHD}",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("untidy")
    with roots.overlay("trixie", scratch / "image") as root:
        roots.run_isolated(root, SITE, check=True)
        with open_system(root, OWN, scratch) as system:
            yield system, system.host.survey(None)


def test_everything_can_be_tried(site):
    _, before = site
    assert [findings.error for findings in before.values() if findings.error] == []
    assert "ann can start their shell" in {ability.name for ability in working(before)}


@pytest.mark.parametrize(("script", "loss"), HARMFUL, ids=[script for script, _ in HARMFUL])
def test_a_loss_is_found(site, script, loss):
    found = losses_by(script, *site)
    assert any(loss in each for each in found), found


@pytest.mark.parametrize("script", HARMLESS, ids=range(len(HARMLESS)))
def test_what_differs_by_itself_or_is_stricter_is_no_loss(site, script):
    assert losses_by(script, *site) == []
