"""rsyslog's files: a `$Directive` holds for the rules below it, and a statement may take several lines."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from harness.fixes.edits import Edit, Glob, Stage, command
from harness.fixes.formats.base import Format, WantedLine, as_pattern, first_word
from harness.oval.items import FoundLine
from harness.oval.line_matcher import LineMatcher

_MAIN = "/etc/rsyslog.conf"
_FIRST_RULE = r"^\s*(\$IncludeConfig|include\(|[a-z0-9*,]+\.)"
_LOADS_INPUT = re.compile(r'(?:\$ModLoad\s+|load=")im(\w+)', re.IGNORECASE)
_COMMENT_OUT = r":more; /^\s*\w+\([^)]*$/ { $! { N; b more } }; s/^/# /Mg"


class RsyslogConfig(Format):
    files = (_MAIN, "/etc/rsyslog.d/*")
    rivals = (_MAIN, "/etc/rsyslog.d/*.conf")

    def key(self, line: str) -> str | None:
        return first_word(line) if line.startswith("$") else None

    def set(self, wanted: WantedLine) -> list[Edit]:
        """Only in the main file does a directive come before every rule."""
        if self.key(wanted.text) and wanted.matcher.files.covers(_MAIN):
            wanted = replace(wanted, path=_MAIN, found=None)
        return super().set(wanted)

    def add(self, wanted: WantedLine) -> list[str]:
        if self.key(wanted.text):
            return [command("add_above", _FIRST_RULE, wanted.path, wanted.text)]
        return super().add(wanted)

    def keep_one(self, matcher: LineMatcher, lines: Sequence[FoundLine]) -> list[Edit]:
        return super().keep_one(matcher, sorted(lines, key=lambda line: (line.path != _MAIN, line.path)))

    def remove(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        """Without an input's module, rsyslog refuses whatever sets that input up."""
        pattern, paths = as_pattern(found), [found.path]
        if module := _LOADS_INPUT.search(found.text):
            pattern += rf'|^\s*(input\(.*"im{module[1]}"|\$(Input)?{module[1]})'
            paths = [Glob(glob) for glob in self.rivals]
        script = rf"/^\s*#/! {{ /{pattern}/I {{ {_COMMENT_OUT} }} }}"
        purpose = f"Comment out `{found.text.strip()}` in {found.path}."
        return [Edit(purpose, (command("edit", script, *paths),)), *self.load("")]

    def load(self, line: str) -> list[Edit]:
        return [Edit("Have rsyslog read its files again.", ("reload rsyslog.service",), Stage.LOAD)]
