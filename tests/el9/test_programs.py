"""auditd, crypto-policies and authselect, judged by the real scanner and the real programs."""

import pytest

from harness.core.login import Login
from harness.fixes import lockouts
from harness.oval.footprint import footprint_of
from harness.programs.auditd import Auditd
from harness.programs.reader import HostReader
from tests.el9.rules import AUDITD, STACK
from tests.programs.running import RunningFolder
from tests.programs.system import add, losses_by

SYSLOG = "audit/plugins.d/syslog.conf"
RULES = "audit/rules.d/a.rules"
FIPS = "update-crypto-policies --set FIPS\n"
DROP_IN = "ssh/sshd_config.d/00-site.conf"
NEW_KEY = """
useradd -m -p '*' ann; mkdir -p ~ann/.ssh; ssh-keygen -q -t {0} -N '' -f ~ann/.ssh/{0}
cat ~ann/.ssh/{0}.pub >>~ann/.ssh/authorized_keys
"""
# In a process namespace the kernel refuses auditd, and by then it has read its files.
ASK_AUDITD = "timeout 20 auditd -f -s nochange 2>&1; echo exit $?"


def flush(line):
    return f"sed -i /^flush/d {AUDITD}\n" + add(AUDITD, line)


def test_the_load_check_says_what_auditd_says(el9):
    running = RunningFolder(el9)
    running.shell("cp -a /etc/audit /root")
    for script, error in {
        flush("flush = somtimes"): "Option somtimes not found",
        flush("flush=data"): "Not processing any more lines",
        flush("flush = data # why"): "has invalid option",
        add(AUDITD, "space_left = 10"): "must be larger than admin_space_left",
        add(AUDITD, "name_format = user"): "User defined name missing",
        add(SYSLOG, "active = yse"): "Option yse not found",
        add(SYSLOG, "active=yes"): "Wrong number of arguments",
        f"echo 'active = yes' >{SYSLOG}": "no path",
        add(SYSLOG, "active = yes", "path = /usr/sbin/absent"): "Unable to stat",
        add(AUDITD, "  FLUSH  =  Data", "space_left_action = email") + add(SYSLOG, "active = YES"): None,
    }.items():
        said = running.shell(f"cp -a /root/audit /etc; cd /etc\n{script}\n{ASK_AUDITD}").text
        errors = Auditd().load_errors(HostReader(running))
        assert (error in errors[0]) if error else errors == []
        assert (error or "1 active plugins") in said


def test_an_action_that_would_take_the_host_down_at_once_is_a_loss(el9):
    running = RunningFolder(el9)
    running.program("df", "echo heading; echo /dev/vda1 1000 960 40 96% /")
    for limit, has_room in {"3%": True, "5%": False, "39": True, "50": False}.items():
        running.shell(add(AUDITD, f"admin_space_left = {limit}", "admin_space_left_action = SINGLE"))
        assert Auditd().abilities(HostReader(running))[0].works is has_room


def test_the_remote_plugin_has_to_load_only_once_it_is_active(after):
    assert after("").host.load_errors([AUDITD])["auditd"] == []
    system = after(add("audit/plugins.d/au-remote.conf", "active = yes"))
    assert "audisp-remote" in system.host.load_errors([AUDITD])["auditd"][0]
    after("sed -i 's/^remote_server.*/remote_server = 127.0.0.1/' audit/audisp-remote.conf")
    assert system.host.load_errors([AUDITD])["auditd"] == []


@pytest.mark.parametrize(
    ("rule", "script", "result", "status"),
    [
        ("audit_flush", flush("flush = DATA"), "pass", "met"),
        ("audit_flush", flush("flush = data") + add(AUDITD, "Flush = none"), "pass", "unmet"),
        ("audit_flush", flush("flush = data") + add(AUDITD, "freq=1"), "pass", "unmet"),
        ("audit_flush", f"sed -i /^flush/d {AUDITD}; printf 'flush = data' >>{AUDITD}", "pass", "unmet"),
        ("audit_flush", add(AUDITD, "flush = data"), "fail", "met"),
        ("audit_to_syslog", f"echo 'active = yes' >{SYSLOG}", "pass", "unmet"),
        ("audit_passwd", add(RULES, "-w /etc/passwd -p wa -k who"), "pass", "met"),
        ("audit_passwd", add(RULES, "-w /etc/passwd -p wa -k who # why"), "pass", "unmet"),
        ("audit_passwd", add(RULES, "-r 0 # why", "-w /etc/passwd -p wa"), "pass", "unmet"),
        ("audit_locked", add(RULES, "-w /etc/passwd # why", "-e 2"), "pass", "unmet"),
        ("audit_locked", add(RULES, "-e 2 # why"), "pass", "met"),
        ("fips", FIPS, "pass", "met"),
        ("fips", "echo FIPS | tee crypto-policies/config crypto-policies/state/current", "pass", "unmet"),
        ("fips", FIPS + add(DROP_IN, "Ciphers 3des-cbc"), "pass", "unmet"),
        ("fips", FIPS + add(DROP_IN, "Ciphers aes256-ctr"), "pass", "met"),
        ("fips", FIPS + add("ssh/sshd_config.d/60-late.conf", "Ciphers 3des-cbc"), "pass", "met"),
        ("server_ciphers", FIPS, "pass", "met"),
        ("server_ciphers", FIPS + add(DROP_IN, "Ciphers +3des-cbc"), "pass", "unmet"),
        ("server_ciphers", FIPS + "rm ssh/sshd_config.d/50-redhat.conf", "pass", "unmet"),
        ("client_ciphers", FIPS, "pass", "met"),
        ("client_ciphers", FIPS + add("ssh/ssh_config", "Ciphers 3des-cbc"), "pass", "unmet"),
        ("authselect_used", "", "pass", "met"),
        ("authselect_used", f"sed -i --follow-symlinks s/nullok// {STACK}", "pass", "unmet"),
    ],
)
def test_what_is_in_force(after, rule, script, result, status):
    found, effective = after(script).judge(rule)
    assert (found, effective.status) == (result, status), effective


@pytest.mark.parametrize(
    ("script", "program", "error"),
    [
        (add(RULES, "-w /etc/passwd -p wa # why"), "audit", "parameter passed without an option"),
        (add(RULES, "-e 2 # why"), "audit", "parameter passed without an option"),
        (add("crypto-policies/local.d/opensshserver-a.config", "Cifers x") + FIPS, "sshd", "Cifers"),
        ("echo FIBS >crypto-policies/config", "crypto-policies", "Unknown policy"),
    ],
)
def test_a_change_is_followed_by_the_load_check_that_it_bears_on(after, script, program, error):
    host = after("").host
    host.mark()
    after(script)
    assert error in host.load_errors(host.changed().touched.paths)[program][0]


@pytest.mark.parametrize(
    ("rule", "script"),
    [
        ("audit_flush", flush("flush = somtimes")),
        ("audit_flush", flush("flush = data") + add(AUDITD, "flush = none")),
        ("audit_flush", f"sed -i /^flush/d {AUDITD}; printf 'flush = data' >>{AUDITD}"),
        ("audit_room", ""),
        ("audit_to_syslog", ""),
        ("audit_passwd", add(RULES, "-w /etc/passwd -p wa -k who # why")),
        ("fips", NEW_KEY.format("ecdsa")),
        ("fips", "echo FIPS | tee crypto-policies/config crypto-policies/state/current"),
        ("fips", FIPS + add(DROP_IN, "Ciphers 3des-cbc")),
        ("server_ciphers", FIPS + add(DROP_IN, "Ciphers 3des-cbc")),
    ],
)
def test_one_derived_fix_is_enough(after, rule, script):
    after(script).assert_one_fix_is_enough(rule)


OWN_PROFILE = """
authselect create-profile site -b sssd
sed -i '/faillock.so preauth/s/silent/deny=9/; s/yescrypt/sha256/' authselect/custom/site/*-auth
authselect select custom/site with-faillock
"""


@pytest.mark.parametrize(
    ("rule", "script", "profile"),
    [
        ("no_nullok", "", "sssd without-nullok"),
        ("faillock_on", "", "sssd with-faillock"),
        ("failed_logins", "authselect enable-feature with-faillock", "sssd with-faillock"),
        ("failed_logins", OWN_PROFILE, "custom/site with-faillock"),
        ("hash_rounds", "authselect enable-feature with-sudo", "custom/hardening with-sudo"),
        ("sshd_hash", "", "custom/hardening"),
        (
            "new_hash",
            "sed -i 's/^ENCRYPT_METHOD.*/ENCRYPT_METHOD SHA512/' login.defs" + OWN_PROFILE,
            "custom/site with-faillock",
        ),
        ("history", "", "custom/hardening with-pwhistory"),
    ],
)
def test_a_derived_edit_of_a_stack_outlasts_authselect(after, rule, script, profile):
    system = after(script)
    system.assert_one_fix_is_enough(rule)
    stacks = system.run("cat /etc/authselect/*-auth")
    system.run("authselect check && authselect apply-changes")
    assert system.run("cat /etc/authselect/*-auth") == stacks
    assert system.run("authselect current --raw").strip() == profile


def test_a_derived_fix_does_not_have_authselect_drop_an_edit_by_hand(after):
    system = after(f"echo 'session optional pam_echo.so' >>{STACK}")
    done = system.host.apply(system.derive("no_nullok").script, 60)
    assert "system-auth is not what its profile gives" in done.output
    assert "pam_echo" in system.run(f"cat {STACK}")


def test_a_rule_that_reads_a_link_is_scanned_again_when_its_matches_change(after):
    system = after("")
    results = system.scanner.scan([rule := system.rule_id("no_nullok")])
    footprint = footprint_of(results, results.rules[rule])
    for feature, is_affected in (("with-faillock", False), ("without-nullok", True)):
        system.host.mark()
        after(f"authselect enable-feature {feature}")
        delta = system.host.changed()
        assert (
            footprint.is_affected_by(delta) is footprint.is_affected_by(delta.with_touched()) is is_affected
        )


def test_what_a_change_takes_away(after):
    system = after("")
    before = system.host.survey(None)
    for script, losses in {
        FIPS: [],
        "authselect enable-feature with-faillock": [],
        f"sed -i --follow-symlinks s/nullok// {STACK}": ["change authselect's files behind its back"],
        flush("flush = none"): ["loosen flush in auditd from INCREMENTAL_ASYNC to none"],
        add(AUDITD, "space_left = 25%", "disk_full_action = halt", "freq = 100"): [],
    }.items():
        assert losses_by(script, system, before) == losses


def test_a_derived_fix_does_not_set_fips_while_somebody_has_only_an_ed25519_key(after):
    system = after(NEW_KEY.format("ed25519"))
    done = system.host.apply(system.derive("fips").script, 60)
    assert "would refuse every key in /home/ann/.ssh/authorized_keys" in done.output
    assert system.run("update-crypto-policies --show") == "DEFAULT\n"


@pytest.mark.parametrize(
    ("script", "keys", "locks_out"),
    [
        ("policy='FIPS:STIG'\nsaid=$(update-crypto-policies --set $policy 2>&1)", ["ssh-ed25519"], True),
        ("sudo update-crypto-policies --set FIPS", ["ssh-ed25519", "sk-ssh-ed25519@openssh.com"], True),
        ("fips-mode-setup --enable", ["ssh-ed25519"], True),
        (FIPS, ["ssh-ed25519", "ssh-rsa"], False),
        (FIPS, [], False),
        ("# Not --set FIPS\nupdate-crypto-policies --set FUTURE", ["ssh-ed25519"], False),
    ],
)
def test_the_loss_of_our_own_key_is_foreseen(script, keys, locks_out):
    assert bool(lockouts.by_script(script, Login("ann", key_types=frozenset(keys)))) is locks_out


def test_our_own_kinds_of_key_are_read(after):
    keys = ("# ssh-rsa AAAAB3 old", 'from="10.*" ssh-ed25519 AAAAC3 not-ssh-rsa')
    assert after(add("/root/.ssh/authorized_keys", *keys)).host.login().key_types == {"ssh-ed25519"}
