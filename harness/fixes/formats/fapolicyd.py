"""fapolicyd's rules: a decision, a subject and an object, parted by ` : `."""

import re

from harness.fixes.edits import NeedsPerson
from harness.fixes.formats.base import Format, first_accepted
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import Sample

_DECISION = "which programs may still run. Rules go in /etc/fapolicyd/rules.d, for fagenrules to compile."


class FapolicydRules(Format):
    files = ("/etc/fapolicyd/*rules*",)

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        return first_accepted(matcher, re.sub(r" ?: ?", " : ", sample.text)) or sample

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        return f"Somebody has to decide {_DECISION}"

    def check_editable(self, matcher: LineMatcher, path: str, line: str) -> None:
        raise NeedsPerson(f"Decide {_DECISION}")
