"""Programs of which little is known but the format of their files, or a setting that a person must decide.

Give one a file of its own as soon as there is more to say about it.
"""

import re

from harness.oval.line_matcher import LineMatcher
from harness.oval.samples import Sample
from harness.programs.base import Decision, Program
from harness.programs.formats import (
    NameValueFormat,
    first_accepted,
)
from harness.programs.key_files import KeyFiles, Sections, parse
from harness.programs.reader import HostReader, on_failure


class Gdm(KeyFiles):
    name = "gdm"
    files = ("/etc/gdm*/*.conf",)


class Libuser(KeyFiles):
    name = "libuser"
    files = ("/etc/libuser.conf",)
    default_section = "defaults"

    def sections(self, host: HostReader) -> Sections:
        return parse(host.files(*self.files), first_wins=True)


class NetworkManager(KeyFiles):
    name = "NetworkManager"
    files = ("/etc/NetworkManager/*",)
    override_globs = ("/etc/NetworkManager/NetworkManager.conf", "/etc/NetworkManager/conf.d/*.conf")
    load_script = f"need NetworkManager\n{on_failure('NetworkManager --print-config')}"

    def sections(self, host: HostReader) -> Sections:
        return parse({"": host.output("need NetworkManager; NetworkManager --print-config")})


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
        Decision("/etc/crypttab", "", "which partitions to encrypt"),
    )
