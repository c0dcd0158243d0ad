"""What only a running host shows: the state of its kernel and units, and what changes by itself."""

from pathlib import Path

import pytest

from harness.core import survey
from harness.core.delta import Changed
from harness.readers.journal import read_entries
from harness.target import probes
from tests import nights
from tests.command import spawn
from tests.nights import switch

pytestmark = pytest.mark.vm

MENU_PASSWORD = (
    """printf '%s\\n' 'set superusers="boot"' 'password_pbkdf2 boot grub.pbkdf2.sha512.10000.AB.CD'"""
)
NOEXEC = "echo 'tmpfs /dev/shm tmpfs nosuid,nodev,noexec 0 0' >>/etc/fstab"
KEEPS_DYING = r"""
mkdir /run/systemd/system/cron.service.d
printf '%s\n' [Unit] StartLimitIntervalSec=0 [Service] Restart=always ExecStart= 'ExecStart=/bin/sleep 3' \
    >/run/systemd/system/cron.service.d/dying.conf
systemctl daemon-reload; systemctl restart cron
until [ "$(systemctl show --value --property=NRestarts cron)" -ge 2 ]; do sleep 1; done
"""
SYNCOOKIES = "sysctl_net_ipv4_tcp_syncookies"

# One after the other on the same host: a script, a rule, and what the scanner and the program then say.
STEPS = [
    ("", "service_cron_enabled", "pass", "met"),
    (KEEPS_DYING, "service_cron_enabled", ..., "unmet"),
    ("systemctl revert cron; systemctl restart cron", "service_cron_enabled", "pass", "met"),
    ("systemctl disable cron; systemctl enable --runtime cron", "service_cron_enabled", "pass", "unmet"),
    ("systemctl disable --runtime --now cron", "service_cron_enabled", "fail", "unmet"),
    ("mount -o remount,noexec /dev/shm", "mount_option_dev_shm_noexec", ..., "unmet"),
    (NOEXEC, "mount_option_dev_shm_noexec", "pass", "met"),
    ("echo net.ipv4.tcp_syncookies = 1 >/etc/sysctl.d/60.conf", SYNCOOKIES, "pass", "met"),
    ("sysctl -w net.ipv4.tcp_syncookies=0", SYNCOOKIES, "fail", "unmet"),
    (f"{MENU_PASSWORD} >>/boot/grub/grub.cfg", "grub2_password", "pass", "unmet"),
    (f"{MENU_PASSWORD} >>/etc/grub.d/40_custom", "grub2_password", "pass", "met"),
    ("rm /usr/sbin/grub-mkconfig", "grub2_password", "pass", "unmet"),
]


def sh(host, script):
    done = host.apply(f"set -e\n{script}", 120)
    assert done.ok, done.output
    return done.text


def test_running_state_and_the_next_boot_are_both_held_against_a_rule(host, scanner):
    for script, name, result, status in STEPS:
        sh(host, script)
        rule = f"xccdf_org.ssgproject.content_rule_{name}"
        results = scanner.scan([rule])
        effective = host.effective(results, [results.rules[rule]])[rule]
        assert (effective.status, result in (..., results.by_rule[rule])) == (status, True), (
            script,
            effective,
        )
        if name == "service_cron_enabled":
            expected = ["cron.service keeps dying"] if script == KEEPS_DYING else []
            for file in ("cron.service", "cron.service.d/own.conf", "multi-user.target.wants/cron.service"):
                paths = [f"/etc/systemd/system/{each}" for each in (file, "template@.service")]
                assert [check.detail for check in host.restart_checks(paths)] == expected


def test_a_survey_leaves_no_trace_and_finds_a_service_that_was_stopped(host):
    host.mark()
    before = host.survey(None)
    works = {ability.name for ability in survey.working(before)}
    assert {"lab can log in by SSH with a key", "lab can use sudo", "auth messages reach a log file"} <= works
    assert [file.path for file in host.changed().files] == []

    sh(host, "systemctl stop nginx")
    lost = [loss.what for loss in survey.lost_abilities(before, host.survey(Changed()))]
    assert "stop nginx.service from listening on tcp port 80" in lost


def test_a_login_after_a_reload_meets_the_new_files(host):
    sh(host, "echo 'DenyUsers lab' >/etc/ssh/sshd_config.d/a.conf")
    assert all(check.ok for check in host.check_health(None))
    assert [check.name for check in host.check_login_after_reload(["/etc/ssh/sshd_config.d/a.conf"])] == [
        "login"
    ]


def test_a_broken_console_login_is_found_though_ssh_works_and_the_check_leaves_nothing(host):
    host.mark()
    journal = host.journal_mark()
    before = host.load_errors(None)
    assert (before["local login"], any(before.values())) == ([], False)
    assert list(host.changed().files) == []
    sources = {entry.source for entry in read_entries(host.journal_since(journal))}
    assert not sources & {"su", "useradd", "chpasswd"}

    sh(host, "sed -i '1i auth requisite pam_deny.so' /etc/pam.d/common-auth")
    sh(host, "echo 'tmpfs /tmp tmpfs nosuidd 0 0' >>/etc/fstab")
    assert all(check.ok for check in host.check_health(None))
    checks = probes.load_checks(before, host.load_errors(host.changed().touched.paths))
    assert [check.name for check in checks] == ["local login loads", "mount loads"]


def test_an_early_fix_is_undone_with_its_running_state_and_the_later_ones_stay(lab, host):
    def line(name, more=""):
        fix = f"echo '# {name}' >>/etc/sysctl.conf\n{more}"
        return switch(name, file="/etc/sysctl.conf", pattern=f"^# {name}$", fix=fix)

    running = "sysctl -w vm.swappiness=7; mount -o remount,noexec /dev/shm; systemctl disable --now cron"
    nights.content(line("early", f"{running}; logger noise; echo x >/tmp/x"), line("late"))
    nights.configure(nights.target(lab))
    Path("site.toml").write_text("[[allow]]\nrule = 'early'\nreason = 'To be undone.'\n")
    before = sh(host, "cat /etc/sysctl.conf /proc/sys/vm/swappiness; findmnt /dev/shm")
    with nights.running() as process:
        nights.wait_for(process, event="finished")
        assert process.wait() == 0

    changes = nights.attempts("early")[0]["changes"]
    assert {change["path"] or change["name"] for change in changes} == {
        *("/etc/sysctl.conf", "/etc/systemd/system/multi-user.target.wants/cron.service"),
        *(f"/etc/rc{level}.d/{order}01cron" for level in range(2, 6) for order in "SK"),
        *("cron.service", "vm.swappiness", "/dev/shm"),
    }
    host.disconnect()
    sh(host, running)  # The closing reboot has taken it back.
    undone = spawn("undo", "--json", rule="early", timeout=600)
    assert (undone.code, undone.json.get("left")) == (0, []), undone.out
    host.disconnect()
    after = sh(host, "cat /etc/sysctl.conf /proc/sys/vm/swappiness; findmnt /dev/shm")
    assert (after.replace("# late\n", ""), "# late\n" in after) == (before, True)
    assert sh(host, "systemctl is-enabled cron; systemctl is-active cron") == "enabled\nactive\n"
