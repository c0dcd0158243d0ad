"""The real scanner and the real programs, where they agree and where they do not."""

import pytest

from tests.programs.system import add, on_both_benchmarks

pytestmark = on_both_benchmarks

TRUE_PASS = ("pass", "met")
FALSE_PASS = ("pass", "unmet")
TRUE_FAILURE = ("fail", "unmet")
BLIND = ("fail", "met")


NO_ROOT = add("ssh/sshd_config", "PermitRootLogin no")
SSHD_SITE = "ssh/sshd_config.d/10-site.conf"
SSHD_UNIT = "systemd/system/ssh.service.d/site.conf"
JOURNALD_SITE = "systemd/journald.conf.d/site.conf"
FAILLOCK = """
sed -i -e '/pam_unix/i auth required pam_faillock.so preauth' \\
    -e '/pam_unix/a auth [default=die] pam_faillock.so authfail\\nauth sufficient pam_faillock.so authsucc' \\
    pam.d/common-auth
echo 'account required pam_faillock.so' >>pam.d/common-account
"""
MINLEN = add("security/pwquality.conf", "minlen = 14")
NO_CRAMFS = add("modprobe.d/cramfs.conf", "install cramfs /bin/false")
NO_CORES = "rm -f security/limits.d/*\n" + add("security/limits.d/10.conf", "* hard core 0")
MAX_DAYS = "sed -i 's/^PASS_MAX_DAYS.*/{}/' login.defs"
MENU = "/boot/grub/grub.cfg"
APPARMOR = "apparmor=1 security=apparmor"
BOOTS_WITH_APPARMOR = add(MENU, f"\tlinux /boot/vmlinuz root=/dev/vda1 ro {APPARMOR} quiet")
NO_GRUB = "rm /usr/sbin/grub-mkconfig\n"
WATCH = "-w /etc/passwd -p wa -k identity"
CHMOD = "-a always,exit -F arch={} -S {} -F auid>=1000 -F auid!=unset -F key=perm_mod"
CHMODS = [CHMOD.format(arch, "chmod,fchmod") for arch in ("b32", "b64")]

# By rule: a script, what the scanner and the program then say, and the file that wins.
CASES = {
    "ssh_root": [
        (NO_ROOT, TRUE_PASS, "/etc/ssh/sshd_config"),
        ("", TRUE_FAILURE, None),
        (NO_ROOT + add(SSHD_SITE, "PermitRootLogin yes"), FALSE_PASS, f"/etc/{SSHD_SITE}"),
        (add("ssh/sshd_config", "Match User backup") + NO_ROOT, FALSE_PASS, None),
        (
            NO_ROOT + add(SSHD_SITE, "Match Address 10.0.0.0/8", "  permitrootlogin=yes"),
            FALSE_PASS,
            f"/etc/{SSHD_SITE}",
        ),
        (
            NO_ROOT + "echo 'SSHD_OPTS=\"-o PermitRootLogin=yes\"' >default/ssh",
            FALSE_PASS,
            "/etc/default/ssh",
        ),
        (
            NO_ROOT
            + add(
                SSHD_UNIT, "[Service]", "ExecStart=", 'ExecStart=/usr/sbin/sshd -D -o "PermitRootLogin yes"'
            ),
            FALSE_PASS,
            f"/etc/{SSHD_UNIT}",
        ),
        (add(SSHD_SITE, "PermitRootLogin no"), BLIND, f"/etc/{SSHD_SITE}"),
        (add("ssh/sshd_config", "PermitRootLogin=no"), BLIND, "/etc/ssh/sshd_config"),
    ],
    "no_nginx": [("! dpkg --remove nginx", FALSE_PASS, None)],
    "ssh_grace": [
        (add("ssh/sshd_config", "LoginGraceTime 1m"), BLIND, "/etc/ssh/sshd_config"),
        (add("ssh/sshd_config", "LoginGraceTime 2m", "LoginGraceTime 30"), FALSE_PASS, ...),
    ],
    "ssh_macs": [
        (add("ssh/sshd_config", "MACs hmac-sha2-512") + add(SSHD_SITE, "MACs +hmac-md5"), FALSE_PASS, ...),
    ],
    "kernel_pointers": [
        (add("sysctl.d/60.conf", "kernel.kptr_restrict = 1"), TRUE_PASS, "/etc/sysctl.d/60.conf"),
        ("", TRUE_FAILURE, None),
        (add("sysctl.conf", "kernel.kptr_restrict = 1"), FALSE_PASS, None),
        (
            add("sysctl.d/60.conf", "kernel.kptr_restrict = 1")
            + add("sysctl.d/70.conf", "-kernel/kptr_restrict=0"),
            FALSE_PASS,
            "/etc/sysctl.d/70.conf",
        ),
        (add("sysctl.d/60.conf", "-kernel.kptr_* = 1"), BLIND, "/etc/sysctl.d/60.conf"),
        (
            add("sysctl.conf", "kernel.kptr_restrict = 1")
            + add("systemd/system/multi-user.target.wants/again.service", "ExecStart=/sbin/sysctl --system"),
            TRUE_PASS,
            "/etc/sysctl.conf",
        ),
    ],
    "journal_kept": [
        (add("systemd/journald.conf", "Storage=persistent"), TRUE_PASS, "/etc/systemd/journald.conf"),
        ("", TRUE_FAILURE, None),
        (
            add("systemd/journald.conf", "Storage=persistent")
            + add(JOURNALD_SITE, "[Journal]", "Storage=volatile"),
            FALSE_PASS,
            f"/etc/{JOURNALD_SITE}",
        ),
        ("sed -i 's/^#Storage=.*/#Storage=persistent/' systemd/journald.conf", TRUE_FAILURE, None),
        (
            add("systemd/journald.conf", "", "# /var/log/journal", "Storage=persistent"),
            TRUE_PASS,
            "/etc/systemd/journald.conf",
        ),
        ("echo Storage=persistent >systemd/journald.conf", FALSE_PASS, None),
        (add(JOURNALD_SITE, "[Journal]", "Storage = persistent"), BLIND, f"/etc/{JOURNALD_SITE}"),
    ],
    "journal_small": [(add("systemd/journald.conf", "Compress=true"), BLIND, "/etc/systemd/journald.conf")],
    "cores_not_stored": [
        (
            add("systemd/coredump.conf.d/a.conf", "[Coredump]", "Storage=none"),
            TRUE_PASS,
            "/etc/systemd/coredump.conf.d/a.conf",
        ),
    ],
    "cron_on": [("", TRUE_PASS, None), ("systemctl disable cron", TRUE_FAILURE, None)],
    "shm_noexec": [
        (add("fstab", "tmpfs /dev/shm tmpfs defaults,noexec 0 0"), TRUE_PASS, "/etc/fstab"),
        ("", TRUE_FAILURE, None),
        (add("fstab", "tmpfs /dev/shm tmpfs noexec,exec 0 0"), FALSE_PASS, "/etc/fstab"),
        (add("fstab", "tmpfs /dev/shm tmpfs users 0 0"), BLIND, "/etc/fstab"),
    ],
    "boots_with_apparmor": [
        (BOOTS_WITH_APPARMOR + add("default/grub", f'GRUB_CMDLINE_LINUX="{APPARMOR}"'), TRUE_PASS, MENU),
        (add(MENU, "linux /boot/vmlinuz ro"), TRUE_FAILURE, MENU),
        (BOOTS_WITH_APPARMOR + add("default/grub", 'GRUB_CMDLINE_LINUX=""'), FALSE_PASS, "/etc/default/grub"),
        (add(MENU, f"linux /boot/vmlinuz {APPARMOR} apparmor=0"), FALSE_PASS, MENU),
        (NO_GRUB + BOOTS_WITH_APPARMOR, FALSE_PASS, None),
        (BOOTS_WITH_APPARMOR, FALSE_PASS, None),
        (
            BOOTS_WITH_APPARMOR
            + add("default/grub", "LSM=apparmor", 'GRUB_CMDLINE_LINUX="apparmor=1 \\', 'security=${LSM}"'),
            TRUE_PASS,
            MENU,
        ),
        (
            BOOTS_WITH_APPARMOR + add("default/grub", f'true && GRUB_CMDLINE_LINUX="{APPARMOR}"'),
            ("pass", "unknown"),
            None,
        ),
    ],
    "no_cramfs": [
        (NO_CRAMFS, TRUE_PASS, "/etc/modprobe.d/cramfs.conf"),
        ("", TRUE_FAILURE, None),
        (add("modprobe.d/a.conf", "install cramfs /bin/false # CIS"), (..., "met"), ...),
        (add("modules-load.d/a.conf", "install cramfs /bin/false"), FALSE_PASS, None),
        (
            NO_CRAMFS + add("modprobe.d/00.conf", "install cramfs modprobe --ignore-install cramfs"),
            FALSE_PASS,
            "/etc/modprobe.d/00.conf",
        ),
        (add("modprobe.d/a.conf", "install cramfs /usr/bin/false"), BLIND, "/etc/modprobe.d/a.conf"),
    ],
    "audit_passwd": [
        (add("audit/rules.d/a.rules", WATCH), TRUE_PASS, "/etc/audit/rules.d/a.rules"),
        ("", TRUE_FAILURE, None),
        (
            add("audit/rules.d/b.rules", WATCH) + add("audit/rules.d/a.rules", "-a never,task"),
            FALSE_PASS,
            ...,
        ),
        (add("audit/rules.d/a.rules", WATCH, "-a never,task"), FALSE_PASS, ...),
        (add("audit/rules.d/a.rules", "-w /etc/group -p z", WATCH), FALSE_PASS, None),
        (add("audit/rules.d/a.rules", "-i", "-w /etc/group -p z", WATCH), TRUE_PASS, ...),
        (add("audit/rules.d/a.rules", "-a exit,always -F path=/etc/passwd -F perm=aw"), BLIND, ...),
    ],
    "audit_chmod": [
        (add("audit/rules.d/a.rules", *CHMODS), TRUE_PASS, ...),
        (add("audit/rules.d/a.rules", CHMODS[1].replace("-F arch=b64 ", "")), TRUE_FAILURE, None),
        (add("audit/rules.d/a.rules", CHMODS[0]), TRUE_FAILURE, None),
        (add("audit/rules.d/a.rules", *(rule.replace("unset", "-1") for rule in CHMODS)), BLIND, ...),
    ],
    "sudo_log": [
        (add("sudoers.d/log", 'Defaults logfile="/var/log/sudo.log"'), TRUE_PASS, "/etc/sudoers.d/log"),
        ("", TRUE_FAILURE, None),
        (add("sudoers.d/log.conf", "Defaults logfile=/var/log/sudo.log"), FALSE_PASS, None),
        (
            add("sudoers.d/a", "Defaults logfile=/var/log/sudo.log")
            + add("sudoers.d/b", "Defaults !logfile"),
            FALSE_PASS,
            "/etc/sudoers.d/b",
        ),
        (add("sudoers.d/a", "Defaults !lecture, logfile=/var/log/sudo.log"), BLIND, "/etc/sudoers.d/a"),
    ],
    "sudo_pty": [(add("sudoers.d/a", "Defaults:backup !use_pty"), FALSE_PASS, "/etc/sudoers.d/a")],
    "password_length": [
        (MINLEN, TRUE_PASS, "/etc/security/pwquality.conf"),
        ("", TRUE_FAILURE, None),
        (
            MINLEN + "sed -i '/pwquality/s/$/ minlen=6/' pam.d/common-password",
            FALSE_PASS,
            "/etc/pam.d/common-password",
        ),
        ("sed -i '/pwquality/s/$/ minlen=16/' pam.d/common-password", BLIND, "/etc/pam.d/common-password"),
        (MINLEN + add("security/pwquality.conf", "minlen 6"), FALSE_PASS, "/etc/security/pwquality.conf"),
        (add("security/pwquality.conf", "minlen 16"), BLIND, "/etc/security/pwquality.conf"),
        (add("security/pwquality.conf", "remember = 5") + MINLEN, FALSE_PASS, None),
    ],
    "failed_logins": [
        (FAILLOCK + add("security/faillock.conf", "deny = 4"), TRUE_PASS, "/etc/security/faillock.conf"),
        (FAILLOCK + add("security/faillock.conf", "deny = 40"), TRUE_FAILURE, "/etc/security/faillock.conf"),
        (
            FAILLOCK.replace("preauth", "preauth conf=/etc/lax.conf")
            + add("security/faillock.conf", "deny = 4")
            + add("lax.conf", "deny = 0"),
            FALSE_PASS,
            "/etc/lax.conf",
        ),
        (FAILLOCK + add("security/faillock.conf", "deny = 4", "deny 10"), FALSE_PASS, ...),
        (FAILLOCK, BLIND, None),
    ],
    "new_password_age": [
        (MAX_DAYS.format("PASS_MAX_DAYS 90"), TRUE_PASS, "/etc/login.defs"),
        ("", TRUE_FAILURE, "/etc/login.defs"),
        (MAX_DAYS.format("PASS_MAX_DAYS 90 # CIS"), FALSE_PASS, "/etc/login.defs"),
        (MAX_DAYS.format('PASS_MAX_DAYS "90"'), BLIND, "/etc/login.defs"),
    ],
    "login_umask": [
        (
            add("login.defs", "UMASK 027 # CIS") + "sed -i 's/pam_umask.so/& nousergroups/' pam.d/*",
            (..., "met"),
            "/etc/login.defs",
        )
    ],
    "expiry_warning": [("", TRUE_PASS, "/etc/login.defs")],
    "no_core_dumps": [
        (NO_CORES, TRUE_PASS, "/etc/security/limits.d/10.conf"),
        (NO_CORES + add("security/limits.d/20.conf", "@dev - core unlimited"), FALSE_PASS, ...),
        (NO_CORES + "sed -i /pam_limits/d pam.d/*", FALSE_PASS, None),
        (NO_CORES + add("security/limits.d/20.conf", "* hard core 1"), TRUE_FAILURE, ...),
        (
            NO_CORES + add("security/limits.d/05.conf", "* hard core 1"),
            BLIND,
            "/etc/security/limits.d/10.conf",
        ),
    ],
    "crontab_private": [
        ("chmod 600 crontab", TRUE_PASS, None),
        ("", TRUE_FAILURE, None),
        ("mv crontab real; ln -s real crontab", FALSE_PASS, "/etc/real"),
        (
            "chmod 600 crontab\n" + add("tmpfiles.d/a.conf", "z /etc/crontab 0644"),
            FALSE_PASS,
            "/etc/tmpfiles.d/a.conf",
        ),
    ],
}


@pytest.mark.parametrize(
    ("rule", "script", "expected", "source"),
    [
        pytest.param(rule, *case, id=f"{rule}-{number}")
        for rule, cases in CASES.items()
        for number, case in enumerate(cases)
    ],
)
def test_the_program_is_held_against_the_rule(after, rule, script, expected, source):
    result, effective = after(script).judge(rule)
    assert effective.status == expected[1], effective
    assert expected[0] in (..., result)
    assert source is ... or effective.source == source


def test_it_tells_the_setting_the_value_and_the_programs_own_words(after):
    _, effective = after(NO_ROOT + add(SSHD_SITE, "PermitRootLogin yes")).judge("ssh_root")
    assert (effective.program, effective.setting, effective.wanted, effective.value) == (
        "sshd",
        "PermitRootLogin",
        "no",
        "yes",
    )
    assert (effective.command, effective.output) == ("sshd -T", "permitrootlogin yes")


@pytest.mark.parametrize("script", [add("ssh/sshd_config", "Nonsense 1"), "rm /usr/sbin/sshd"])
def test_a_program_that_does_not_answer_leaves_it_unknown(after, script):
    assert after(NO_ROOT + script).judge("ssh_root")[1].status == "unknown"


def test_so_does_a_bug_in_a_probe(after, monkeypatch):
    system = after(NO_ROOT)
    rule = system.rule_id("ssh_root")
    results = system.scanner.scan([rule])
    monkeypatch.setattr(system.host.connection, "run", lambda *_, **__: 1 / 0)
    effective = system.host.effective(results, [results.rules[rule]])[rule]
    assert (effective.status, effective.no_answer) == ("unknown", True)


@pytest.mark.parametrize("rule", ["daemons_have_no_shell", "cups_off", "discreet_motd"])
def test_a_rule_that_no_setting_decides_raises_no_alarm(after, rule):
    assert after("").judge(rule)[1].status != "unmet"
