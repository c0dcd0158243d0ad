"""fapolicyd's rules: a decision, a subject and an object, separated by ` : `."""

import re

from harness.oval.line_matcher import LineMatcher
from harness.oval.samples import Sample
from harness.programs.base import Program
from harness.programs.edits import (
    NeedsPerson,
)
from harness.programs.formats import (
    first_accepted,
)

_DECISION = "which programs may still run. Rules go in /etc/fapolicyd/rules.d, for fagenrules to compile."


class Fapolicyd(Program):
    name = "fapolicyd"
    files = ("/etc/fapolicyd/*rules*",)

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        return first_accepted(matcher, re.sub(r" ?: ?", " : ", sample.text)) or sample

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        return f"Somebody has to decide {_DECISION}"

    def check_editable(self, matcher: LineMatcher, path: str, line: str) -> None:
        raise NeedsPerson(f"Decide {_DECISION}")
