"""What the real daemons make of their files, where the scanner is content, and the fixes for that."""

import pytest

from harness.core.delta import Changed
from harness.programs import loosened
from tests.programs.system import add

SCREEN = "[org/example/screen]"
LOCK = add("dconf/db/local.d/00-lock", SCREEN, "lock-enabled=true")
UPDATE = "dconf update\n"
PRIVATE = "umask 077\n"
SMART_CARDS = PRIVATE + add("sssd/sssd.conf", "[pam]", "pam_cert_auth = True")
REPO = "yum.repos.d/a.repo"
DENY_ALL = "deny perm=any all : all"
USB = "usbguard/usbguard-daemon.conf"
BACKEND = "sed -i 's/^FirewallBackend=.*/FirewallBackend={}/' firewalld/firewalld.conf\n"

# A pass of the scanner, and the value that the program has all the same.
MENDABLE = {
    "database not generated": ("screen_lock", LOCK, None),
    "later key file": (
        "screen_lock",
        LOCK + add("dconf/db/local.d/99-site", SCREEN, "lock-enabled=false") + UPDATE,
        "false",
    ),
    "no profile": ("screen_lock", f"{LOCK}{UPDATE}rm dconf/profile/user", None),
    "lock not generated": (
        "locked_key",
        add("dconf/db/local.d/locks/ours", "/org/example/screen/lock-enabled"),
        "not locked",
    ),
    "outside [main]": ("local_signatures", add("dnf/dnf.conf", "[other]", "localpkg_gpgcheck=1"), "0"),
    "another word for off": ("no_unsigned_repo", add(REPO, "[a]", "name=a", "gpgcheck=False"), "0"),
    "later apt file": (
        "apt_cleans",
        add("apt/apt.conf.d/10a", 'Cleaner::Remove-Unused "yes";')
        + add("apt/apt.conf.d/20b", 'cleaner::remove-unused "0";'),
        "0",
    ),
    "sssd snippet": (
        "smart_cards",
        SMART_CARDS + add("sssd/conf.d/site.conf", "[pam]", "pam_cert_auth = false"),
        "false",
    ),
    "later fapolicyd line": ("enforcing", add("fapolicyd/fapolicyd.conf", "permissive = 1"), "1"),
    "later usbguard line": (
        "usb_audit",
        add(USB, "AuditBackend=LinuxAudit", "AuditBackend=FileAudit"),
        "FileAudit",
    ),
    "through a link": ("watched", add("aide.conf", "/sbin/sshd p+i+sha512"), None),
    "later variable": (
        "reports",
        add("default/aide", "SILENTREPORTS=no", "SILENTREPORTS='yes' # Ours"),
        "yes",
    ),
    "spaces for useradd": ("inactive", add("default/useradd", "INACTIVE = 30"), "-1"),
    "earlier firewalld line": (
        "backend",
        BACKEND.format("iptables") + add("firewalld/firewalld.conf", "FirewallBackend=nftables"),
        "iptables",
    ),
    "later postfix line": (
        "local_mail",
        add("postfix/main.cf", "inet_interfaces = loopback-only", "inet_interfaces = all"),
        "all",
    ),
    "aliases not built": ("alias", add("aliases", "security: root"), None),
    "earlier tmpfiles line": (
        "private_file",
        add("tmpfiles.d/a.conf", "f /root/notes 644 root root")
        + add("tmpfiles.d/b.conf", "f /root/notes 600 root root"),
        "f /root/notes 644 root root",
    ),
    "later gdm line": (
        "no_autologin",
        add("gdm/custom.conf", "[daemon]", "AutomaticLoginEnable=false", "AutomaticLoginEnable=true"),
        "true",
    ),
    "outside [defaults]": (
        "hash",
        add("libuser.conf", "[defaults]", "[files]", "crypt_style = sha512"),
        None,
    ),
}
FOR_A_PERSON = {
    "apt block": (
        "apt_authenticates",
        add("apt/apt.conf.d/10a", "APT { Get { allowunauthenticated 1; }; };"),
        "1",
    ),
    "domain not in use": (
        "no_cache",
        PRIVATE + add("sssd/sssd.conf", "[domain/a]", "cache_credentials = false"),
        None,
    ),
    "compiled by hand": (
        "deny_last",
        add("fapolicyd/compiled.rules", DENY_ALL)
        + add("fapolicyd/rules.d/9-a.rules", "allow perm=any all : all")
        + add("fapolicyd/rules.d/10-b.rules", DENY_ALL),
        "allow perm=any all : all",
    ),
    "left out again": ("watched", add("aide.conf", "/usr/sbin/sshd p+i+sha512", "!/usr/sbin/sshd"), None),
    "group in an include": (
        "strong_hash",
        add("aide.conf", "OURS=p+sha512", "@@include /etc/aide.more") + add("aide.more", "OURS=p+sha256"),
        "p+sha256",
    ),
    "unit off": ("ufw_on", "echo ENABLED=yes >ufw/ufw.conf; systemctl disable ufw", "no"),
    "empty include": (
        "stored_rules",
        "touch ours.nft\n" + add("nftables.conf", 'include "/etc/ours.nft"'),
        None,
    ),
    "job that cannot run": ("job", add("cron.weekly/logs", "offload-logs"), None),
}
IN_FORCE = {
    "screen_lock": LOCK,
    "idle_delay": add("dconf/db/local.d/01", SCREEN, "idle-delay=uint32 300"),
    "greeting": add("dconf/db/local.d/02", SCREEN, r"greeting='It\'s ours'"),
    "locked_key": add("dconf/db/local.d/locks/ours", "/org/example/screen/lock-enabled") + UPDATE,
    "local_signatures": add("dnf/dnf.conf", "localpkg_gpgcheck=True"),
    "no_unsigned_repo": add(REPO, "[a]", "name=a", "gpgcheck=yes"),
    "no_extras": add(REPO, "[extras9]", "name=b", "enabled=0"),
    "apt_cleans": add("apt/apt.conf.d/10a", 'Cleaner::Remove-Unused "yes";', 'Cleaner::Remove-Unused "1";'),
    "apt_authenticates": "",
    "enforcing": "",
    "deny_last": add("fapolicyd/rules.d/9.rules", "allow perm=open all : all", DENY_ALL) + "fagenrules\n",
    "usb_policy": add("usbguard/rules.conf", "allow id 1d6b:0002"),
    "watched": add("aide.conf", "/usr/sbin/sshd p+i+sha512"),
    "strong_hash": add("aide.conf", "OURS=R+sha512"),
    "inactive": add("default/useradd", "INACTIVE=30"),
    "backend": "",
    "ufw_on": "echo ENABLED=yes >ufw/ufw.conf\n",
    "stored_rules": add("ours.nft", "table inet ours {}") + add("nftables.conf", 'include "/etc/ours.nft"'),
    "job": add("cron.weekly/logs", "offload-logs") + "chmod +x cron.weekly/logs\n",
    "smart_cards": SMART_CARDS,
    "no_cache": add("sssd/sssd.conf", "[sssd]", "domains = b, a", "[domain/a]", "cache_credentials = false"),
}


def cases(table):
    return pytest.mark.parametrize(("rule", "script", "value"), table.values(), ids=list(table))


@cases(MENDABLE)
def test_a_pass_that_is_not_in_force_is_found_and_mended(after, rule, script, value):
    system = after(script)
    result, effective = system.judge(rule)
    assert (result, effective.status, effective.value) == ("pass", "unmet", value)
    fix = system.fix(rule)
    result, effective = system.judge(rule)
    assert (result, effective.status) == ("pass", "met"), fix


@cases(FOR_A_PERSON)
def test_a_pass_that_is_not_in_force_is_found(after, rule, script, value):
    result, effective = after(script).judge(rule)
    assert (result, effective.status, effective.value) == ("pass", "unmet", value)


def test_right_settings_are_in_force_and_load(after):
    system = after("".join(IN_FORCE.values()))
    results = system.scanner.scan([system.rule_id(name) for name in IN_FORCE])
    rules = {name: results.rules[system.rule_id(name)] for name in IN_FORCE}
    found = system.host.effective(results, list(rules.values()))
    judged = {name: (rule.result, found[rule.rule].status) for name, rule in rules.items()}
    assert judged == dict.fromkeys(IN_FORCE, ("pass", "met"))
    assert {name: errors for name, errors in system.host.load_errors(None).items() if errors} == {}


@pytest.mark.parametrize("rule", ["local_signatures", "smart_cards", "watched"])
def test_a_missing_setting_is_written_where_its_program_takes_it(after, rule):
    after("").assert_one_fix_is_enough(rule)


@pytest.mark.parametrize(("rule", "words"), [("no_cache", "domain/VALUE"), ("stored_rules", "which rules")])
def test_no_fix_makes_up_what_only_the_site_knows(after, rule, words):
    assert words in after("").derive(rule).needs_person


@pytest.mark.parametrize(
    ("path", "script", "words"),
    [
        ("dconf/db/local.d/00", f"echo '{SCREEN}\nidle-delay=soon' >$file", "invalid value"),
        ("dnf/dnf.conf", "echo gpgcheck=maybe >>$file", "invalid boolean"),
        (REPO, "echo gpgcheck=1 >$file", "a.repo"),
        ("apt/apt.conf.d/10a", "echo 'A::B \"yes\"' >$file", "Syntax error"),
        ("sssd/sssd.conf", "echo '[sssd]' >$file", "mode 0600"),
        ("sssd/sssd.conf", f"{PRIVATE}echo '[sssd' >$file", "line 1"),
        ("fapolicyd/fapolicyd.conf", "echo permissive=0 >>$file", "Wrong number of arguments"),
        ("fapolicyd/rules.d/9.rules", "echo 'deny perm=any all:all' >$file", "is no rule"),
        (USB, "echo AuditBackend=linuxaudit >>$file", "cannot be"),
        ("usbguard/rules.conf", "echo 'allow keyboards' >$file", "parse error"),
        ("usbguard/rules.conf", "chmod 644 $file", "mode 0600"),
        ("aide.conf", "echo '/etc NOSUCH' >>$file", "not defined"),
        ("default/useradd", "echo 'INACTIVE=5 # days' >>$file", "invalid numeric"),
        ("firewalld/zones/public.xml", "echo '<zone>' >$file", "INVALID_ZONE"),
        ("firewalld/firewalld.conf", BACKEND.format("nft"), "not valid"),
        ("default/ufw", "echo DEFAULT_INPUT_POLICY=DENY >>$file", "Invalid policy"),
        ("nftables.conf", "echo 'include \"/etc/nftables.conf\"' >>$file", "Error"),
        ("postfix/main.cf", "echo inet_interfaces all >>$file", "after attribute name"),
    ],
)
def test_a_file_that_its_program_refuses_is_a_load_error(after, path, script, words):
    assert words in str(after(f"file={path}\n{script}").host.load_errors([f"/etc/{path}"]))


@pytest.mark.parametrize(
    ("path", "strict", "loose", "words"),
    [
        ("default/useradd", "INACTIVE=10", "INACTIVE=35", "INACTIVE in useradd from 10 to 35"),
        (REPO, "[a]\ngpgcheck=1", "gpgcheck=no", "gpgcheck for the repository a in dnf from 1 to 0"),
        ("default/ufw", "", "DEFAULT_INPUT_POLICY=ACCEPT", "DEFAULT_INPUT_POLICY in ufw from DROP to ACCEPT"),
    ],
)
def test_a_looser_value_is_a_loss(after, path, strict, loose, words):
    changed = Changed(frozenset([f"/etc/{path}"]))
    surveys = [after(add(path, line)).host.survey(changed) for line in (strict, loose)]
    assert [loss.what for loss in loosened(*surveys)] == [f"loosen {words}"]
