"""Programs of which only the format of their files, or a setting that a person must decide, is known.

Give one a file of its own as soon as there is more to say about it.
"""

import re

from harness.oval.line_matcher import LineMatcher
from harness.oval.samples import Sample
from harness.programs.base import Decision, Program
from harness.programs.formats import (
    IniFormat,
    NameValueFormat,
    first_accepted,
)


class IniFiles(IniFormat, Program):
    name = "INI files"
    files = ("/etc/sssd/*", "/etc/gdm*/*.conf", "/etc/NetworkManager/*")


class NameValueFiles(NameValueFormat, Program):
    name = "name and value files"
    files = ("/etc/ssh/ssh_config*", "/etc/adduser.conf")


class SmartCards(Program):
    """OpenSC and pam_pkcs11, whose files have `key = value;` within blocks."""

    name = "smart cards"
    files = ("/etc/opensc*.conf", "/etc/pam_pkcs11/*.conf")
    decisions = (
        Decision("/etc/pam_pkcs11/*", "", "how smart cards are checked", is_site_value=False),
        Decision("/etc/opensc*", "", "which smart cards are used", is_site_value=False),
    )

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        if sample.has_placeholder:
            return sample
        statement = re.sub(r" ?= ?", " = ", sample.text.rstrip(",;")) + ";"
        return first_accepted(matcher, statement) or sample


class SiteSettings(Program):
    name = "site settings"
    decisions = (
        Decision("/etc/security/access.*", "", "who may log in"),
        Decision("/etc/securetty", "", "on which terminals root may log in"),
        Decision("/etc/hosts.[ad]*", "", "which hosts may connect"),
        Decision("/etc/ntp*", r"server|pool", "which time servers to use"),
        Decision("/etc/resolv.conf", "", "which name servers to use"),
        Decision("/etc/aliases", r"root", "who gets root's mail"),
        Decision("/etc/postfix/*", "relayhost", "which server relays mail", names_server=True),
        Decision("/etc/crypttab", "", "which partitions to encrypt"),
    )
