"""Passes that a real session or a walk of the PAM stack shows to be false, and fixes that loosen nothing."""

import pytest

from harness.fixes.derive import derive
from tests.programs.system import add

WHEEL = "auth required pam_wheel.so use_uid group=sugroup"
ENDS_EARLY = add("pam.d/common-auth", "auth sufficient pam_permit.so")
NEW_USER = "useradd -m pat; echo pat:Made-up-Pw-4711x | chpasswd\n"


@pytest.mark.parametrize(
    ("rule", "script", "status"),
    [
        ("su_group", add("pam.d/su", WHEEL), "met"),
        ("su_group", ENDS_EARLY + add("pam.d/su", WHEEL), "unmet"),
        ("su_group", add("pam.d/su", "auth [success=1 default=ignore] pam_permit.so", WHEEL), "unmet"),
        (
            "su_group",
            ENDS_EARLY
            + "sed -i 's/@include common-auth/auth substack common-auth/' pam.d/su\n"
            + add("pam.d/su", WHEEL),
            "met",
        ),
        (
            "password_history",
            add("pam.d/common-password", "password requisite pam_pwhistory.so remember=24"),
            "unmet",
        ),
        ("login_umask", add("login.defs", "UMASK 027"), "unmet"),
        ("idle_shells", add("profile.d/a.sh", "TMOUT=600"), "met"),
        ("idle_shells", add("profile.d/a.sh", "TMOUT=600") + add("profile.d/z.sh", "unset TMOUT"), "unmet"),
        ("password_ages", NEW_USER + "chage -M -1 pat", "unmet"),
        ("ssh_users", add("ssh/sshd_config", "AllowUsers *"), "unmet"),
        ("ssh_users", add("ssh/sshd_config", "AllowUsers *@10.*"), "met"),
        (
            "rsyslog_mode",
            "sed -i /FileCreateMode/d rsyslog.conf\n" + add("rsyslog.conf", "$FileCreateMode 0640"),
            "unmet",
        ),
        (
            "journal_upload_key",
            add("systemd/journal-upload.conf", "[Upload]", "ServerKeyFile=/etc/absent.pem"),
            "unmet",
        ),
        ("rsyslog_server", add("rsyslog.conf", "*.* @@loghost"), "unmet"),
    ],
)
def test_a_pass_is_held_against_what_a_user_meets(after, rule, script, status):
    result, effective = after(script).judge(rule)
    assert (result, effective.status) == ("pass", status), effective


@pytest.mark.parametrize(
    ("rule", "script"),
    [
        ("su_group", "groupadd sugroup\n" + ENDS_EARLY + add("pam.d/su", WHEEL)),
        ("login_umask", add("login.defs", "UMASK 027")),
        ("password_ages", NEW_USER + "chage -M -1 pat"),
        (
            "new_hash",
            add("login.defs", "ENCRYPT_METHOD YESCRYPT") + "sed -i s/yescrypt$/md5/ pam.d/common-password",
        ),
    ],
)
def test_a_derived_fix_puts_it_in_force(after, rule, script):
    after(script).assert_one_fix_is_enough(rule)


@pytest.mark.parametrize(
    ("rule", "script", "question"),
    [
        (
            "journal_upload_key",
            add("systemd/journal-upload.conf", "[Upload]", "ServerKeyFile=/etc/absent.pem"),
            "no such file",
        ),
        ("rsyslog_server", add("rsyslog.conf", "*.* @@loghost"), "which log server"),
    ],
)
def test_a_placeholder_is_a_question(after, rule, script, question):
    assert question in after(script).derive(rule).needs_person


@pytest.mark.parametrize("rule", ["failed_logins", "password_history"])
def test_pam_auth_update_keeps_a_derived_line(after, rule):
    system = after("")
    system.fix(rule)
    assert system.run("DEBIAN_FRONTEND=noninteractive pam-auth-update --package 2>&1") == ""
    result, effective = system.judge(rule)
    assert (result, effective.doubt) == ("pass", None)


def derived_with_survey(system, name):
    results = system.scanner.scan([system.rule_id(name)])
    return derive(results, results.rules[system.rule_id(name)], survey=system.host.survey(None))[0]


@pytest.mark.parametrize(
    ("rule", "script", "written"),
    [
        ("ssh_grace", add("ssh/sshd_config.d/a.conf", "LoginGraceTime 20"), "LoginGraceTime 20"),
        ("password_length", add("security/pwquality.conf.d/a.conf", "minlen = 20"), "minlen = 20"),
        ("idle_shells", add("bash.bashrc", "TMOUT=300"), "TMOUT=300"),
    ],
)
def test_a_derived_fix_writes_the_sites_stricter_value(after, rule, script, written):
    system = after(script)
    fix = derived_with_survey(system, rule)
    assert written in fix.script
    system.run(fix.script)
    assert system.judge(rule)[0] == "pass"


def test_the_results_alone_make_a_looser_value_a_question(after):
    fix = after(add("sysctl.d/70.conf", "kernel.kptr_restrict = 2")).derive("kernel_pointers")
    assert fix.script is None
    assert "takes only 1 for kernel.kptr_restrict, which is looser than this host's 2" in fix.needs_person
