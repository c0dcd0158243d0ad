"""Whether the real programs still load their files."""

import pytest

from harness.target import probes


@pytest.fixture(scope="module")
def before(opened_folder):
    return opened_folder.host.load_errors(None)


def failures(after, before, script):
    host = after("").host
    host.mark()
    after(script)
    checks = probes.load_checks(before, host.load_errors(host.changed().touched.paths))
    return {check.name.removesuffix(" loads"): check.output for check in checks}


def test_a_fresh_system_has_no_complaint(before):
    assert set(before) >= {"sshd", "sudo", "pam", "local login", "audit", "rsyslog", "systemd units"}
    assert not any(before.values())


@pytest.mark.parametrize(
    ("program", "script", "said"),
    [
        ("sshd", "echo 'Ciphers rot13' >ssh/sshd_config.d/a.conf", "Bad SSH2 cipher spec"),
        (
            "sshd",
            "printf 'Match User a\\nUsePAM no\\n' >>ssh/sshd_config",
            "not allowed within a Match block",
        ),
        ("sudo", "echo 'Defaults use_pty nonsense' >sudoers.d/a; chmod 440 sudoers.d/a", "syntax error"),
        ("sshd", "chmod 644 ssh/ssh_host_*", "no hostkeys available"),
        (
            "local login",
            "sed -i '1i password required pam_deny.so' pam.d/common-password",
            "cannot be changed",
        ),
        ("audit", "echo '-w /etc/passwd' | tee audit/rules.d/{a,b}.rules", "Rule exists"),
        ("sudo", "install -m 666 /dev/null sudoers.d/a", "world writable"),
        ("pam", "echo 'session required pam_tally2.so' >>pam.d/cron", "unable to dlopen(pam_tally2.so)"),
        ("pam", "echo 'auth requird pam_env.so' >>pam.d/cron", "requird"),
        ("pam", "echo '@include absent' >>pam.d/cron", "absent"),
        (
            "local login",
            "sed -i '1i auth required pam_deny.so' pam.d/common-auth",
            "su refuses a right password",
        ),
        (
            "local login",
            "sed -i '1i account required pam_deny.so' pam.d/login",
            "login refuses a right password",
        ),
        ("local login", "sed -i '/pam_unix/a auth optional pam_echo.so' pam.d/common-auth", "refuses"),
        (
            "local login",
            "sed -i '1i auth sufficient pam_permit.so' pam.d/common-auth",
            "takes a wrong password",
        ),
        ("mount", "echo 'tmpfs /absent tmpfs defaults 0 0' >>fstab", "/absent: unreachable on boot"),
        ("pam_pwquality", "echo 'remember = 5' >>security/pwquality.conf", "stops reading at remember"),
        ("mount", "echo 'nonsense' >>fstab", "parse error"),
        ("audit", "echo '-a always,exit -F arch=b64 -S stime' >audit/rules.d/a.rules", "unknown: stime"),
        ("audit", "echo '-w /etc/passwd -p z' >audit/rules.d/a.rules", "permission z"),
        ("rsyslog", "echo '$NoSuchThing on' >rsyslog.d/a.conf", "NoSuchThing"),
        (
            "systemd units",
            "mkdir systemd/system/cron.service.d\n"
            "printf '[Service]\\nExecStart=/bin/true\\n' >systemd/system/cron.service.d/a.conf",
            "more than one ExecStart",
        ),
        ("sysctl", "echo 'kernel.kptr_restrict 1' >sysctl.d/a.conf", "not an assignment"),
        ("grub", "echo 'GRUB_CMDLINE_LINUX=\"audit=1' >>default/grub", "Unterminated"),
        ("profiles", "echo 'if true; then' >profile.d/a.sh", "a.sh: line 2: syntax error"),
        ("accounts", "echo 'half:x:1500' >>passwd", "invalid password file entry"),
    ],
)
def test_what_would_not_load_is_told_in_the_programs_words(after, before, program, script, said):
    assert said in failures(after, before, script).get(program, "")


@pytest.mark.parametrize(
    "script",
    [
        "echo 'PermitRootLogin no' >ssh/sshd_config.d/a.conf; rm ssh/ssh_host_*",
        "echo 'Defaults use_pty' >sudoers.d/a",
        "echo 'Cmnd_Alias SPARE = /bin/ls' >sudoers.d/a",
        "printf '%s\\n' -i '-w /etc/passwd -p z' >audit/rules.d/a.rules",
        "cd systemd/system; mkdir user-.slice.d; echo '[Slice]' >user-.slice.d/a.conf",
        "printf '%s\\n' enforce_for_root minlen=20 minclass=4 maxclassrepeat=2 >>security/pwquality.conf",
        "groupadd sugroup; sed -i '/pam_rootok/a auth required pam_wheel.so use_uid group=sugroup' pam.d/su",
        "echo '-session required pam_absent.so' >>pam.d/cron; echo nonsense >pam.d/cron.bak",
        "echo 'UUID=0000-0000 /home ext4 nodev 0 2' >>fstab",
        "cd systemd/system; mkdir {cron,gone}.service.d; echo '[Service]' | tee {cron,gone}.service.d/a.conf",
        "echo '-a always,exit -F arch=b32 -S stime -F auid!=-1 -C uid!=euid -k a' >audit/rules.d/a.rules",
        "sed -i '/^USERGROUPS_ENAB/s/yes/no/' login.defs",
        "useradd --no-create-home --shell /absent app",
    ],
)
def test_a_sound_fix_passes(after, before, script):
    assert failures(after, before, script) == {}


def test_what_was_broken_before_is_not_the_fixs_fault_even_on_another_line(after):
    before = after("echo 'Nonsense 1' >>ssh/sshd_config").host.load_errors(None)
    assert before["sshd"]
    assert failures(after, before, "sed -i '1i PermitRootLogin no' ssh/sshd_config") == {}
    assert "Other" in failures(after, before, "echo 'Other 1' >>ssh/sshd_config")["sshd"]


def test_a_program_that_the_fix_installs_has_to_load(after):
    before = after("mv /usr/sbin/rsyslogd /usr/sbin/later").host.load_errors(None)
    script = "mv /usr/sbin/later /usr/sbin/rsyslogd; echo '$NoSuchThing on' >rsyslog.d/a.conf"
    assert list(failures(after, before, script)) == ["rsyslog"]
