"""Derived fixes, judged by the real scanner and the real programs."""

import pytest

from tests.programs.system import add, on_both_benchmarks
from tests.programs.test_in_force import FAILLOCK, JOURNALD_SITE, MINLEN, NO_ROOT, SSHD_SITE

VENDORS_FAILLOCK = (
    "sed -i -e '/pam_unix/s/success=1/success=2/' "
    "-e '/pam_unix/a auth [default=die] pam_faillock.so authfail' pam.d/common-auth"
)
PASSWORD = "usermod --password '$6$salt$0123456789abcdef' bin"

CASES = [
    ("ssh_root", add("ssh/sshd_config", "Match User backup", "  PermitRootLogin yes")),
    ("ssh_root", add(SSHD_SITE, "permitrootlogin=yes")),
    ("ssh_root", NO_ROOT + add(SSHD_SITE, "PermitRootLogin yes")),
    ("ssh_startups", add("ssh/sshd_config", "MaxStartups 20:10:100")),
    ("ssh_macs", ""),
    ("ssh_ciphers", add("ssh/sshd_config", "Ciphers 3des-cbc")),
    ("kernel_pointers", add("sysctl.d/70.conf", "kernel/kptr_restrict=0")),
    ("kernel_pointers", add("sysctl.conf", "kernel.kptr_restrict = 1")),
    ("journal_kept", add(JOURNALD_SITE, "[Journal]", "Storage=volatile")),
    ("journal_kept", "echo Storage=persistent >systemd/journald.conf"),
    ("journal_small", add("/usr/lib/systemd/journald.conf.d/a.conf", "[Journal]", "Compress=no")),
    ("cores_not_stored", ""),
    ("cron_on", "systemctl mask cron"),
    ("shm_noexec", ""),
    ("shm_noexec", add("fstab", "tmpfs /dev/shm tmpfs exec,size=1g 0 0")),
    ("no_cramfs", add("modprobe.d/00.conf", "install cramfs /sbin/modprobe cramfs")),
    (
        "no_usb_storage",
        add("modprobe.d/00.conf", "install usb_storage /sbin/modprobe x")
        + add("modprobe.d/a.conf", "install usb-storage /bin/false", "blacklist usb-storage"),
    ),
    ("audit_chmod", ""),
    ("audit_locked", add("audit/rules.d/a.rules", "-e 1")),
    ("sudo_log", add("sudoers.d/b", "Defaults !logfile")),
    ("sudo_always_asks", add("sudoers.d/b", "%adm ALL=(ALL) NOPASSWD: ALL")),
    ("sudo_asks", add("sudoers.d/b", "Defaults !lecture, !authenticate")),
    ("password_length", "sed -i '/pwquality/s/$/ minlen=6/' pam.d/common-password"),
    ("failed_logins", ""),
    ("failed_logins", VENDORS_FAILLOCK),
    ("failed_logins", FAILLOCK.replace("preauth", "preauth deny=40")),
    ("password_history", ""),
    ("su_group", "groupadd sugroup"),
    ("no_nullok", ""),
    ("new_password_age", "printf 'PASS_MAX_DAYS 999' >>login.defs"),
    ("password_ages", PASSWORD),
    ("idle_shells", add("profile.d/idle.sh", "readonly TMOUT=6000", "export TMOUT")),
    ("bashrc_umask", add("bash.bashrc", "if true; then", "    umask 002", "fi")),
    ("no_core_dumps", ""),
    ("crontab_private", "chmod 666 crontab"),
    ("shadow_group", "chgrp bin shadow"),
    ("cron_allow_list", ""),
    ("logs_private", "install -m 664 /dev/null /var/log/app.log"),
    (
        "ssh_root",
        add("ssh/sshd_config", "Include site/*") + NO_ROOT + add("ssh/site/a", "PermitRootLogin yes"),
    ),
    ("password_length", MINLEN + add("security/pwquality.conf", "minlen 6")),
    (
        "password_length",
        MINLEN + r"sed -i '/pwquality/s/$/ \\\n minlen=6/' pam.d/common-password",
    ),
    ("audit_locked", add("audit/rules.d/10.rules", "-e 2") + add("audit/rules.d/99.rules", "-e 1")),
    (
        "rsyslog_deaf",
        add("rsyslog.d/a.conf", 'module(load="imtcp")', 'input(type="imtcp"', 'port="514")'),
    ),
    ("rsyslog_deaf", add("rsyslog.d/a.conf", "$ModLoad imudp", "$UDPServerAddress 127.0.0.1")),
    ("only_real_shells", add("shells", "/usr/sbin/nologin")),
]


@on_both_benchmarks
@pytest.mark.parametrize(("rule", "script"), CASES, ids=[f"{case[0]}-{n}" for n, case in enumerate(CASES)])
def test_one_fix_passes_takes_effect_breaks_nothing_and_can_run_twice(after, rule, script):
    after(script).assert_one_fix_is_enough(rule)


@pytest.mark.parametrize("script", ["", VENDORS_FAILLOCK], ids=["no lines", "authfail alone"])
def test_each_step_of_faillock_may_have_a_test_of_its_own(after, script):
    system = after(script)
    system.assert_one_fix_is_enough("failed_logins_by_line")
    assert "preauth authfail" not in system.run("cat /etc/pam.d/common-auth")


@on_both_benchmarks
@pytest.mark.parametrize(
    ("rule", "script", "asking", "answer"),
    [
        (
            "ssh_tries",
            add("ssh/sshd_config", "MaxAuthTries 2", "Match Group ci", "MaxAuthTries 10"),
            "mkdir -p /run/sshd; /usr/sbin/sshd -T | grep maxauthtries",
            "maxauthtries 2",
        ),
        (
            "idle_shells",
            add("profile.d/a.sh", "if true; then", "export TMOUT=3600 EDITOR=vi; fi"),
            "for shell in bash dash; do $shell -lc 'echo $TMOUT $EDITOR' 2>&1; done",
            "900 vi\n900 vi",
        ),
        (
            "profile_umask",
            add("profile", "case a in", "*)", "umask 002 ;;", "esac"),
            "bash -lc umask 2>&1",
            "0027",
        ),
        (
            "no_udf",
            add("modprobe.d/a.conf", "install udf /bin/echo one; \\", "  /bin/echo two"),
            "cat /etc/modprobe.d/a.conf",
            "install udf /bin/false",
        ),
        (
            "rsyslog_mode",
            add("rsyslog.d/60.conf", "$FileCreateMode 0640"),
            r"grep -rl '^\$FileCreateMode' /etc/rsyslog*",
            "/etc/rsyslog.conf",
        ),
    ],
)
def test_what_stands_round_the_setting_is_as_it_was(after, rule, script, asking, answer):
    system = after(script)
    system.fix(rule)
    assert (system.judge(rule)[0], system.run(asking).strip()) == ("pass", answer)


@on_both_benchmarks
def test_a_file_keeps_its_comments_mode_owner_and_attributes(after):
    system = after(
        "printf '# Ours\\nMaxAuthTries 9 # for the scanner\\n' >ssh/sshd_config\n"
        "chown bin:adm ssh/sshd_config; chmod 640 ssh/sshd_config; setfacl -m u:sys:r ssh/sshd_config"
    )
    system.fix("ssh_tries")
    said = system.run("cd /etc/ssh; cat sshd_config; stat -c %U:%G:%a sshd_config; getfacl sshd_config")
    assert said.startswith("# Ours\n# for the scanner\nMaxAuthTries 4\nbin:adm:640\n")
    assert "user:sys:r--" in said


@on_both_benchmarks
def test_a_mode_outlasts_the_one_that_a_boot_sets(after):
    create = "systemd-tmpfiles --create --prefix /var/log/app.log"
    system = after(add("/usr/lib/tmpfiles.d/app.conf", "f /var/log/app.log 0666 root root -") + create)
    system.fix("logs_private")
    assert system.run(f"{create}; stat -c %a /var/log/app.log") == "640\n"


@on_both_benchmarks
def test_a_package_that_cannot_be_removed_does_not_come_to_look_removed(after):
    system = after("")
    assert not system.host.apply(system.derive("no_nginx").script, 60).ok
    assert system.judge("no_nginx")[0] == "fail"


@on_both_benchmarks
def test_a_files_name_stays_text(after):
    system = after("""install -m 666 /dev/null '/var/log/a b;$(touch made)"*'""")
    system.fix("logs_private")
    assert system.judge("logs_private")[0] == "pass"
    system.run("test ! -e /made")


@on_both_benchmarks
@pytest.mark.parametrize(
    ("rule", "script", "question"),
    [
        ("ssh_users", "", "who may log in"),
        ("rsyslog_forwards", "", "which log server"),
        ("one_root", "useradd --non-unique --uid 0 --password x toor", "do with toor"),
        ("sudo_pty", add("sudoers.d/a", "Defaults:backup !use_pty"), "this exception can go"),
        ("distinct_uids", "useradd --non-unique --uid 2 twin", "entries share 2"),
    ],
)
def test_what_is_a_persons_to_decide_is_asked(after, rule, script, question):
    fix = after(script).derive(rule)
    assert fix.script is None
    assert question in fix.needs_person


@on_both_benchmarks
def test_a_kernel_argument_goes_into_the_defaults_and_never_into_the_menu(after):
    menu = add("/boot/grub/grub.cfg", "linux /vmlinuz ro")
    system = after(menu + add("default/grub", 'GRUB_CMDLINE_LINUX="quiet apparmor=0"'))
    # The real one needs a disk.
    after(
        "printf '#!/bin/sh\\ntouch /etc/generated\\n' >/usr/sbin/update-grub; chmod 755 /usr/sbin/update-grub"
    )
    system.fix("boots_with_apparmor")
    said = system.run("cat /etc/generated /etc/default/grub /boot/grub/grub.cfg")
    assert said == 'GRUB_CMDLINE_LINUX="quiet apparmor=1 security=apparmor"\nlinux /vmlinuz ro\n'
