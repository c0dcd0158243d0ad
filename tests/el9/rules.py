"""A benchmark of our own for a host that is laid out like RHEL 9. Its checks have the usual blind spots."""

from tests.explain.content import Content, field
from tests.programs.rules import at_least, at_most, equal_to, every, like, line, no_line, probe

AUDITD = "/etc/audit/auditd.conf"
POLICIES = "/etc/crypto-policies"
STACK = "/etc/pam.d/system-auth"
FIPS_CIPHERS = "aes256-gcm@openssh.com,aes256-ctr"


def policy(name):
    return every(
        *(line(f"{POLICIES}/{file}", r"^(\S+)$", equal_to(name)) for file in ("config", "state/current"))
    )


def ciphers(back_end):
    return line(f"{POLICIES}/back-ends/{back_end}.config", r"^Ciphers (\S+)$", equal_to(FIPS_CIPHERS))


RULES = {
    "audit_flush": line(AUDITD, r"^flush\s*=\s*(\w+)", like("^(?i)data$"), instance=1),
    "audit_room": line(AUDITD, r"^space_left\s*=\s*(\d+)%", at_least(25)),
    "audit_to_syslog": line("/etc/audit/plugins.d/syslog.conf", r"^active *= *yes"),
    "audit_passwd": line("/etc/audit/rules.d/*.rules", r"^-w /etc/passwd -p wa\b.*$"),
    "audit_locked": line("/etc/audit/rules.d/*.rules", r"^-e 2\b"),
    "fips": policy("FIPS"),
    "server_ciphers": ciphers("opensshserver"),
    "client_ciphers": ciphers("openssh"),
    "authselect_used": probe(
        "symlink", [field("filepath", STACK)], field("canonical_path", "/etc/authselect/system-auth")
    ),
    "no_nullok": no_line(STACK, r"^\w+\s.*pam_unix\.so.*\bnullok\b"),
    "faillock_on": line(STACK, r"^auth\s+required\s+pam_faillock\.so preauth\b"),
    "failed_logins": line("/etc/security/faillock.conf", r"^deny *= *(\d+)", at_most(3)),
    "hash_rounds": line(STACK, r"^password\s+sufficient\s+pam_unix\.so .*\brounds=(\d+)", at_least(7)),
    "sshd_hash": line("/etc/pam.d/password-auth", r"^password\s+sufficient\s+pam_unix\.so.* sha512\b"),
    "new_hash": line("/etc/login.defs", r"^ENCRYPT_METHOD +(\w+)", equal_to("SHA512")),
    "history": line(STACK, r"^password\s+requisite\s+pam_pwhistory\.so .*\bremember=(\d+)", at_least(5)),
}


def write_data_stream(folder):
    content = Content()
    for name, check in RULES.items():
        content.add_rule(name, check(content))
    return content.data_stream(folder)
