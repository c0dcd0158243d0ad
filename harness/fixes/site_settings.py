"""The settings whose values only the site knows. Content has dummies for some, which pass and do no good."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from harness.oval.patterns.samples import last_line

# A file, how such a line starts there, and what somebody has to decide.
_SETTINGS = (
    ("/etc/ssh/sshd_config*", r"(?:allow|deny)(?:users|groups)", "who may log in by SSH"),
    ("/etc/ssh/sshd_config*", r"listenaddress|port\b", "where sshd listens"),
    ("/etc/security/access.*", "", "who may log in"),
    ("/etc/hosts.[ad]*", "", "which hosts may connect"),
    ("/etc/sudoers*", r"(?!defaults)", "who may run what with sudo"),
    ("*/journal-upload.conf*", "url", "which log server gets the journal"),
    ("*/journal-upload.conf*", r"\w+file", "which key and certificates the log server is reached with"),
    ("*/audisp-remote.conf", "remote_server", "which log server gets the audit records"),
    ("/etc/rsyslog*", r".*(?:@|omfwd|omrelp)", "which log server gets the logs"),
    ("/etc/chrony*", r"server|pool", "which time servers to use"),
    ("/etc/ntp*", r"server|pool", "which time servers to use"),
    ("*/timesyncd.conf*", r"(?:fallback)?ntp", "which time servers to use"),
    ("/etc/resolv.conf", "", "which name servers to use"),
    ("/etc/aliases", r"root", "who gets root's mail"),
    ("/etc/postfix/*", "relayhost", "which server relays mail"),
    ("/etc/cron*", r".*mail", "who gets the mail"),
    ("/etc/crypttab", "", "which partitions to encrypt"),
    ("/etc/securetty", "", "on which terminals root may log in"),
)
# The profile's value is a real one, but to set it takes more than an edit, or can stop the host from working.
_RISKS = (
    ("/etc/selinux/config", "", "when to change SELinux, which may need every file labelled anew"),
    ("/etc/crypto-policies/policies/*", "", "when to change the crypto policy, which may shut clients out"),
    ("/etc/ufw/ufw.conf", "enabled", "which connections the firewall is to let in before it is turned on"),
    ("/etc/default/ufw", r"default_\w+_policy", "which connections the firewall is to let through"),
    ("/etc/pam_pkcs11/*", "", "how smart cards are checked"),
    ("/etc/opensc*", "", "which smart cards are used"),
    ("/etc/aide*", r"@@|database", "where AIDE keeps its database, and when to make that"),
)


def site_value_in(path: str, line: str) -> str | None:
    """What the line would decide, as what follows "decide"."""
    return _decision(_SETTINGS, path, line)


def risk_in(path: str, line: str) -> str | None:
    return _decision(_RISKS, path, line)


def _decision(table: Sequence[tuple[str, str, str]], path: str, line: str) -> str | None:
    setting = last_line(line)
    for glob, start, decision in table:
        if fnmatchcase(path, glob) and re.match(start, setting, re.IGNORECASE):
            return decision
    return None
