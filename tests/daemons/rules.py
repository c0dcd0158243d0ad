"""A benchmark of our own for the daemons that the STIGs add. Its checks have the usual blind spots."""

from tests.explain.content import Content, field
from tests.programs.rules import at_most, equal_to, every, like, line, no_line, probe, unit_property

SSSD = ("/etc/sssd/sssd.conf", "/etc/sssd/conf.d/*.conf")
APT = "/etc/apt/apt.conf.d/*"
AIDE = "/etc/aide.conf"
LOCAL = "/etc/dconf/db/local.d"


def in_section(section, assignment):
    return rf"^\[{section}\]\n(?:[^\[\n].*\n|\n)*?{assignment}$"


def enabled(name):
    wanted = field("dependency", f"{name}.service", entity_check="at least one")
    at_boot = probe("systemdunitdependency", [field("unit", "multi-user.target")], wanted, exists="any_exist")
    return every(at_boot, unit_property(name, "ActiveState", "active"))


RULES = {
    "screen_lock": line(f"{LOCAL}/*", in_section("org/example/screen", "lock-enabled=true")),
    "idle_delay": line(
        f"{LOCAL}/*", in_section("org/example/screen", r"idle-delay=uint32 (\d+)"), at_most(600)
    ),
    "greeting": line(f"{LOCAL}/*", r"^greeting='(.*)'$", like("^It.?'s ours$")),
    "locked_key": line(f"{LOCAL}/locks/*", "^/org/example/screen/lock-enabled$"),
    "local_signatures": line("/etc/dnf/dnf.conf", r"^localpkg_gpgcheck\s*=\s*(1|True)$"),
    "no_unsigned_repo": no_line("/etc/yum.repos.d/*.repo", r"^gpgcheck\s*=\s*0$"),
    "no_extras": line("/etc/yum.repos.d/*.repo", in_section(r"extras\w*", r"enabled=(\w+)"), equal_to("0")),
    "apt_cleans": line(APT, r'^Cleaner::Remove-Unused "(yes|true)";$'),
    "apt_authenticates": line(APT, r'AllowUnauthenticated "(\w+)";', equal_to("false"), exists="any_exist"),
    "smart_cards": line(
        SSSD, in_section("pam", r"pam_cert_auth\s*=\s*(\w+)"), like("(?i)true"), check="at least one"
    ),
    "no_cache": line(SSSD, in_section("domain/.*", r"cache_credentials\s*=\s*(\w+)"), equal_to("false")),
    "enforcing": line("/etc/fapolicyd/fapolicyd.conf", r"^permissive\s*=\s*(\d)", equal_to("0"), instance=1),
    "deny_last": line("/etc/fapolicyd/compiled.rules", r"^deny\s*perm=any\s*all\s*:\s*all\s*\z"),
    "usb_audit": line("/etc/usbguard/usbguard-daemon.conf", "^AuditBackend=LinuxAudit$"),
    "usb_policy": line("/etc/usbguard/rules.conf", r"^.*\S+.*$"),
    "watched": line(AIDE, r"^(?:/usr)?/sbin/sshd\s+(\S+)$", equal_to("p+i+sha512")),
    "strong_hash": line(AIDE, r"^[A-Z]+=([A-Za-z0-9+]+)$", like("sha512")),
    "reports": line("/etc/default/aide", "^SILENTREPORTS=no$"),
    "inactive": line("/etc/default/useradd", r"^\s*INACTIVE\s*=\s*(\d+)\s*$", at_most(35)),
    "backend": line("/etc/firewalld/firewalld.conf", "^FirewallBackend=nftables$"),
    "ufw_on": line("/etc/ufw/ufw.conf", "^ENABLED=yes$"),
    "stored_rules": line("/etc/nftables.conf", r'^include "(\S+)"$'),
    "local_mail": line("/etc/postfix/main.cf", "^inet_interfaces = loopback-only$"),
    "alias": line("/etc/aliases", r"^security:\s*root$"),
    "job": line("/etc/cron.weekly/*", "^offload-logs$"),
    "private_file": line(
        "/etc/tmpfiles.d/*.conf", r"^f /root/notes (\d+) root root$", equal_to("600"), check="at least one"
    ),
    "no_autologin": line("/etc/gdm/custom.conf", in_section("daemon", "AutomaticLoginEnable=false")),
    "hash": line("/etc/libuser.conf", r"^crypt_style = (\w+)$", equal_to("sha512")),
}


def write_data_stream(folder, rules=RULES):
    content = Content()
    for name, check in rules.items():
        content.add_rule(name, check(content))
    return content.data_stream(folder)
