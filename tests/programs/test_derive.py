"""Derived fixes for today's content, judged by the real scanner and the real programs."""

import pytest

from harness.fixes.derive import derive, derive_in_force
from harness.target import probes
from tests.corpus import needs_content
from tests.programs.test_in_force import FAILLOCK, JOURNALD_SITE, MINLEN, NO_ROOT, SSHD_SITE, add, probed

pytestmark = needs_content

DIGEST = "find /etc -type f ! -name '*-' -exec sha256sum {} + | sort | sha256sum"
VENDORS_FAILLOCK = (
    "sed -i -e '/pam_unix/s/success=1/success=2/' "
    "-e '/pam_unix/a auth [default=die] pam_faillock.so authfail' pam.d/common-auth"
)
PASSWORD = "usermod --password '$6$salt$0123456789abcdef' bin"

CASES = [
    ("sshd_disable_root_login", add("ssh/sshd_config", "Match User backup", "  PermitRootLogin yes")),
    ("sshd_disable_root_login", add(SSHD_SITE, "permitrootlogin=yes")),
    ("sshd_disable_root_login", NO_ROOT + add(SSHD_SITE, "PermitRootLogin yes")),
    ("sshd_set_maxstartups", add("ssh/sshd_config", "MaxStartups 20:10:100")),
    ("sshd_use_strong_macs", ""),
    ("sshd_use_strong_ciphers", add("ssh/sshd_config", "Ciphers 3des-cbc")),
    ("sysctl_kernel_kptr_restrict", add("sysctl.d/70.conf", "kernel/kptr_restrict=0")),
    ("sysctl_kernel_kptr_restrict", add("sysctl.conf", "kernel.kptr_restrict = 1")),
    ("journald_storage", add(JOURNALD_SITE, "[Journal]", "Storage=volatile")),
    ("journald_storage", "echo Storage=persistent >systemd/journald.conf"),
    ("journald_compress", add("/usr/lib/systemd/journald.conf.d/a.conf", "[Journal]", "Compress=no")),
    ("coredump_disable_storage", ""),
    ("service_cron_enabled", "systemctl mask cron"),
    ("mount_option_dev_shm_noexec", ""),
    ("mount_option_dev_shm_noexec", add("fstab", "tmpfs /dev/shm tmpfs exec,size=1g 0 0")),
    ("kernel_module_cramfs_disabled", add("modprobe.d/00.conf", "install cramfs /sbin/modprobe cramfs")),
    (
        "kernel_module_usb-storage_disabled",
        add("modprobe.d/00.conf", "install usb_storage /sbin/modprobe x")
        + add("modprobe.d/a.conf", "install usb-storage /bin/false", "blacklist usb-storage"),
    ),
    ("audit_rules_dac_modification_chmod", ""),
    ("audit_rules_immutable", add("audit/rules.d/a.rules", "-e 1")),
    ("sudo_custom_logfile", add("sudoers.d/b", "Defaults !logfile")),
    ("sudo_require_authentication", add("sudoers.d/b", "%adm ALL=(ALL) NOPASSWD: ALL")),
    ("sudo_remove_no_authenticate", add("sudoers.d/b", "Defaults !lecture, !authenticate")),
    ("accounts_password_pam_minlen", "sed -i '/pwquality/s/$/ minlen=6/' pam.d/common-password"),
    ("accounts_passwords_pam_faillock_deny", ""),
    ("accounts_passwords_pam_faillock_deny", VENDORS_FAILLOCK),
    ("accounts_passwords_pam_faillock_deny", FAILLOCK.replace("preauth", "preauth deny=40")),
    ("accounts_password_pam_pwhistory_remember", ""),
    ("use_pam_wheel_group_for_su", "groupadd sugroup"),
    ("no_empty_passwords_unix", ""),
    ("accounts_maximum_age_login_defs", "printf 'PASS_MAX_DAYS 999' >>login.defs"),
    ("accounts_password_set_max_life_existing", PASSWORD),
    ("accounts_tmout", add("profile.d/idle.sh", "readonly TMOUT=6000", "export TMOUT")),
    ("accounts_umask_etc_bashrc", add("bash.bashrc", "if true; then", "    umask 002", "fi")),
    ("disable_users_coredumps", ""),
    ("file_permissions_crontab", "chmod 666 crontab"),
    ("file_groupowner_etc_shadow", "chgrp bin shadow"),
    ("file_cron_allow_exists", ""),
    ("permissions_local_var_log", "install -m 664 /dev/null /var/log/app.log"),
    (
        "sshd_disable_root_login",
        add("ssh/sshd_config", "Include site/*") + NO_ROOT + add("ssh/site/a", "PermitRootLogin yes"),
    ),
    ("accounts_password_pam_minlen", MINLEN + add("security/pwquality.conf", "minlen 6")),
    (
        "accounts_password_pam_minlen",
        MINLEN + r"sed -i '/pwquality/s/$/ \\\n minlen=6/' pam.d/common-password",
    ),
    ("audit_rules_immutable", add("audit/rules.d/10.rules", "-e 2") + add("audit/rules.d/99.rules", "-e 1")),
    (
        "rsyslog_nolisten",
        add("rsyslog.d/a.conf", 'module(load="imtcp")', 'input(type="imtcp"', 'port="514")'),
    ),
    ("rsyslog_nolisten", add("rsyslog.d/a.conf", "$ModLoad imudp", "$UDPServerAddress 127.0.0.1")),
    ("no_nologin_in_shells", add("shells", "/usr/sbin/nologin")),
]


def derived(target, name):
    rule = f"xccdf_org.ssgproject.content_rule_{name}"
    results = target.scanner.scan([rule])
    if results.by_rule[rule].failing:
        return derive(results, results.rules[rule])[0]
    effective = target.host.effective(results, [results.rules[rule]])[rule]
    return derive_in_force(results, results.rules[rule], effective) if effective.doubt else None


@pytest.mark.parametrize(("rule", "script"), CASES, ids=[f"{case[0]}-{n}" for n, case in enumerate(CASES)])
def test_one_fix_passes_takes_effect_breaks_nothing_and_can_run_twice(after, rule, script):
    target = after(script)
    fix = derived(target, rule)
    assert fix.script, fix
    digests = []
    for _ in range(2):
        done = target.host.apply(fix.script, 60)
        assert done.ok, done.output
        digests.append(target.host.apply(DIGEST, 60).text)
    result, effective = probed(target, rule)
    assert (result, effective.doubt, digests[0]) == ("pass", None, digests[1]), fix.script
    touched = [word for word in fix.script.split() if word.startswith("/etc/")]
    assert probes.load_checks(None, target.host.complaints(touched)) == []


@pytest.mark.parametrize(
    ("rule", "script", "asking", "answer"),
    [
        (
            "sshd_set_max_auth_tries",
            add("ssh/sshd_config", "MaxAuthTries 2", "Match Group ci", "MaxAuthTries 10"),
            "mkdir -p /run/sshd; /usr/sbin/sshd -T | grep maxauthtries",
            "maxauthtries 2",
        ),
        (
            "accounts_tmout",
            add("profile.d/a.sh", "if true; then", "export TMOUT=3600 EDITOR=vi; fi"),
            "for shell in bash dash; do $shell -lc 'echo $TMOUT $EDITOR' 2>&1; done",
            "900 vi\n900 vi",
        ),
        (
            "accounts_umask_etc_profile",
            add("profile", "case a in", "*)", "umask 002 ;;", "esac"),
            "bash -lc umask 2>&1",
            "0027",
        ),
        (
            "kernel_module_udf_disabled",
            add("modprobe.d/a.conf", "install udf /bin/echo one; \\", "  /bin/echo two"),
            "cat /etc/modprobe.d/a.conf",
            "install udf /bin/false",
        ),
        (
            "rsyslog_filecreatemode",
            add("rsyslog.d/60.conf", "$FileCreateMode 0640"),
            r"grep -rl '^\$FileCreateMode' /etc/rsyslog*",
            "/etc/rsyslog.conf",
        ),
    ],
)
def test_what_stands_round_the_setting_is_as_it_was(after, rule, script, asking, answer):
    target = after(script)
    assert target.host.apply(derived(target, rule).script, 60).ok
    assert (probed(target, rule)[0], target.host.apply(asking, 60).text.strip()) == ("pass", answer)


def test_a_file_keeps_its_comments_mode_owner_and_attributes(after):
    target = after(
        "printf '# Ours\\nMaxAuthTries 9 # for the scanner\\n' >ssh/sshd_config\n"
        "chown bin:adm ssh/sshd_config; chmod 640 ssh/sshd_config; setfacl -m u:sys:r ssh/sshd_config"
    )
    assert target.host.apply(derived(target, "sshd_set_max_auth_tries").script, 60).ok
    said = target.host.apply(
        "cd /etc/ssh; cat sshd_config; stat -c %U:%G:%a sshd_config; getfacl sshd_config", 60
    )
    assert said.text.startswith("# Ours\n# for the scanner\nMaxAuthTries 4\nbin:adm:640\n")
    assert "user:sys:r--" in said.text


def test_a_mode_outlasts_the_one_that_a_boot_sets(after):
    create = "systemd-tmpfiles --create --prefix /var/log/app.log"
    target = after(add("/usr/lib/tmpfiles.d/app.conf", "f /var/log/app.log 0666 root root -") + create)
    assert target.host.apply(derived(target, "permissions_local_var_log").script, 60).ok
    assert target.host.apply(f"{create}; stat -c %a /var/log/app.log", 60).text == "640\n"


def test_a_package_that_cannot_be_removed_does_not_come_to_look_removed(after):
    target = after("")
    assert not target.host.apply(derived(target, "package_nginx_removed").script, 60).ok
    assert probed(target, "package_nginx_removed")[0] == "fail"


def test_a_files_name_stays_text(after):
    target = after("""install -m 666 /dev/null '/var/log/a b;$(touch made)"*'""")
    assert target.host.apply(derived(target, "permissions_local_var_log").script, 60).ok
    assert probed(target, "permissions_local_var_log")[0] == "pass"
    assert target.host.apply("test ! -e /made", 60).ok


@pytest.mark.parametrize(
    ("rule", "script", "question"),
    [
        ("sshd_limit_user_access", "", "who may log in"),
        ("rsyslog_remote_loghost", "", "which log server"),
        ("accounts_no_uid_except_zero", "useradd --non-unique --uid 0 --password x toor", "become of toor"),
        ("sudo_add_use_pty", add("sudoers.d/a", "Defaults:backup !use_pty"), "this exception can go"),
        ("account_unique_id", "useradd --non-unique --uid 2 twin", "which entry keeps 2"),
    ],
)
def test_what_is_a_persons_to_decide_is_asked(after, rule, script, question):
    fix = derived(after(script), rule)
    assert fix.script is None
    assert question in fix.needs_person


def test_a_kernel_argument_goes_into_the_defaults_and_never_into_the_menu(after):
    menu = add("/boot/grub/grub.cfg", "linux /vmlinuz ro")
    target = after(menu + add("default/grub", 'GRUB_CMDLINE_LINUX="quiet apparmor=0"'))
    # The real one needs a disk.
    after(
        "printf '#!/bin/sh\\ntouch /etc/generated\\n' >/usr/sbin/update-grub; chmod 755 /usr/sbin/update-grub"
    )
    assert target.host.apply(derived(target, "grub2_enable_apparmor").script, 60).ok
    said = target.host.apply("cat /etc/generated /etc/default/grub /boot/grub/grub.cfg", 60)
    assert said.text == 'GRUB_CMDLINE_LINUX="quiet apparmor=1 security=apparmor"\nlinux /vmlinuz ro\n'
