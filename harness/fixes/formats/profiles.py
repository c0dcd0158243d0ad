"""The files that a shell reads at login. A line may stand in a block, which must not become empty."""

import re

from msgspec.structs import replace

from harness.fixes.edits import Glob, command, grep, literal
from harness.fixes.formats.base import OWN_NAME, Format, WantedLine, first_accepted, preferring
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import Sample

_DECLARING = r"((typeset|declare|readonly|export)\s+(-\w+\s+)*)?"
_VARIABLE = re.compile(rf"\s*{_DECLARING}(?P<name>\w+)=")
_NUMBER_SET = re.compile(r"(^umask |\b\w+=)(\d+)\b")
_WORD = r"[^ \t;&|]*"
_END = r"\s*;?(\s+#.*)?\s*$"
_ON_NEW_LINE = r"\n%s\n"


class ShellProfile(Format):
    files = ("/etc/profile*", "/etc/*bashrc", "/etc/csh.*", "/root/.*", "/etc/skel/.*")
    comment = ": # "

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """A pattern may ignore case, and may take a space where one command ends and the next begins."""
        text = re.sub(r"(?i)^umask\b", "umask", sample.text)
        text = re.sub(r"(?<=\w) (?=(readonly|export) \w+( |$))", "\n", text)
        if re.fullmatch(r"(typeset|declare) .*=\w+", text):
            text += " 2>/dev/null"  # dash reads these files too, and has no such command.
        mended = first_accepted(matcher, text) if text != sample.text and not sample.has_stand_in else None
        return mended or super().whole(sample, matcher)

    def key(self, line: str) -> str | None:
        """Not for a line that has other commands too."""
        if variable := _VARIABLE.match(line):
            name = variable["name"]
            return rf"^\s*{_DECLARING}{name}={_WORD}(\s*;\s*(readonly|export)\s+{name})*{_END}"
        return rf"^\s*umask\s+{_WORD}{_END}" if line.startswith("umask") else None

    def home(self, matcher: LineMatcher, line: str) -> str | None:
        return preferring(f"/etc/profile.d/{OWN_NAME}.sh", matcher)

    def mend(self, wanted: WantedLine) -> list[str]:
        first, *marks = wanted.text.split("\n")
        setting = _NUMBER_SET.search(first)
        if setting is None:
            return super().mend(wanted)
        is_replaced = wanted.found or not marks
        alone = super().mend(replace(wanted, text=first, found=None)) if is_replaced else []
        # Beside other commands, only the number changes. A stricter one that stands alone is spared.
        number = rf"s/(^|[ \t;&|()])({literal(setting[1])})[0-9]+/\1\2{setting[2]}/g"
        script = rf"/^\s*(: )?#|{self.key(first)}/! {number}"
        return [*alone, command("edit", script, *self.files_with(wanted))]

    def add(self, wanted: WantedLine) -> list[str]:
        """Not beside a line that has just been mended: a read-only variable can be set only once."""
        if "\n" in wanted.text:
            return [self._add_together(wanted)]
        read = [Glob(glob) for glob in wanted.matcher.files.globs()]
        is_there = grep("-qsxF", "--", wanted.text, *read)
        return [f"{is_there} ||\n    {command('add_line', wanted.path, wanted.text)}"]

    def _add_together(self, wanted: WantedLine) -> str:
        """A variable with the lines that mark it. Whatever else sets or marks it is commented out."""
        old = "|".join(self.key(line) or rf"^\s*{literal(line)}\s*$" for line in wanted.text.split("\n"))
        steps = [
            command("edit", f"/{old}/ s/^/{self.comment}/", *self.files_with(wanted)),
            command("make_file", wanted.path),
            f"{command('printf', _ON_NEW_LINE, wanted.text)} >>{command(wanted.path)}",
        ]
        is_there = f"[[ $({grep('-s', '', wanted.path)}) == *$'\\n'{command(wanted.text)}* ]]"
        return "\n".join([f"{is_there} || {{", *(f"    {step}" for step in steps), "}"])
