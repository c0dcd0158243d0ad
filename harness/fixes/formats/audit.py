"""Audit rules. augenrules joins the files of rules.d, and auditctl stops at a rule that it cannot load."""

import re
from posixpath import basename, dirname

from harness.fixes.edits import Edit, Stage, command
from harness.fixes.formats.base import Format, WantedLine, first_accepted, first_word, fragment, preferring
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import STAND_IN, Sample

_KEY = re.compile(rf"(-k |key=)(?:{STAND_IN})?$", re.IGNORECASE)
_WATCHED = re.compile(r"(?:-w |path=|dir=)(/\S*)")
_CALL = re.compile(r"-S (\w+)")
_SETTINGS = ("-b", "-e", "-f", "-r", "--backlog_wait_time")
_GO_ON = ("-c", "-i")


class AuditRules(Format):
    files = ("/etc/audit/*.rules",)
    rivals = ("/etc/audit/rules.d/*.rules",)

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """A key only names the records, so any will do."""
        if not sample.text.startswith("-"):
            return fragment(sample)
        subject = _WATCHED.search(sample.text) or _CALL.search(sample.text)
        name = re.sub(r"\W", "_", basename(subject[1].rstrip("/"))) if subject else "hardening"
        line = _KEY.sub(rf"\g<1>{name}", sample.shown)
        if STAND_IN in line:
            return sample
        return first_accepted(matcher, line) or sample

    def key(self, line: str) -> str | None:
        return first_word(line) if line.split()[0] in _SETTINGS else None

    def home(self, matcher: LineMatcher, line: str) -> str | None:
        name = "01-go-on" if line in _GO_ON else "50-hardening"  # Those count only for the rules after them.
        return preferring(f"/etc/audit/rules.d/{name}.rules", matcher)

    def add(self, wanted: WantedLine) -> list[str]:
        commands = [command("make_file", wanted.path, "600"), *super().add(wanted)]
        watched = _WATCHED.search(wanted.text)
        folder = dirname(watched[1].rstrip("/")) if watched else "/"
        if folder.count("/") > 2:
            refusal = command(
                "stop", f"{folder} is absent, so that this rule would keep later ones from loading"
            )
            commands.insert(0, f"! booted || {command('test', '-d', folder)} || {refusal}")
        return commands

    def load(self, line: str) -> list[Edit]:
        load = "! booted || augenrules --load || echo 'The rules will be loaded at the next boot.'"
        return [Edit("Load the audit rules, unless they are locked.", (load,), Stage.LOAD)]
