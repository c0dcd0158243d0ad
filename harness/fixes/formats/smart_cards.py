"""The files of OpenSC and pam_pkcs11: `key = value;` within blocks."""

import re

from harness.fixes.formats.base import Format, first_accepted
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import Sample


class SmartCardConfig(Format):
    files = ("/etc/opensc*.conf", "/etc/pam_pkcs11/*.conf")

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        if sample.has_stand_in:
            return sample
        statement = re.sub(r" ?= ?", " = ", sample.text.rstrip(",;")) + ";"
        return first_accepted(matcher, statement) or sample
