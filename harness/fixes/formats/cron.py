"""The system's crontabs: five fields for the time, a user, and a command."""

import re

from harness.fixes.formats.base import OWN_NAME, Format, first_accepted, fragment, preferring
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import STAND_IN, Sample

_JOB = re.compile(r"(?:(?:[\d*/,-]+\s+){5}|@\w+\s+)root\s+\S")


class Crontab(Format):
    files = ("/etc/crontab", "/etc/cron.d/*", "/var/spool/cron/*", "/etc/cron.*ly/*")

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Any time that the check takes will do. What is not a whole job is a part of somebody's script."""
        if _JOB.match(sample.text) and STAND_IN not in sample.text:
            return first_accepted(matcher, sample.text)
        return fragment(sample)

    def key(self, line: str) -> str | None:
        return None

    def home(self, matcher: LineMatcher, line: str) -> str | None:
        return preferring(f"/etc/cron.d/{OWN_NAME}", matcher)
