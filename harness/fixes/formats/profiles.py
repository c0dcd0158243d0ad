"""The files that a shell reads at login. A line may stand in a block, which must not become empty."""

import re

from harness.fixes.edits import Glob, command
from harness.fixes.formats.base import OWN_NAME, Format, WantedLine, first_word, preferring
from harness.oval.line_matcher import LineMatcher

_DECLARING = r"((typeset|declare|readonly|export)\s+(-\w+\s+)*)?"
_VARIABLE = re.compile(rf"\s*{_DECLARING}(?P<name>\w+)=")


class ShellProfile(Format):
    files = ("/etc/profile*", "/etc/*bashrc", "/etc/csh.*", "/root/.*", "/etc/skel/.*")
    comment = ": # "

    def key(self, line: str) -> str | None:
        if variable := _VARIABLE.match(line):
            return rf"^\s*{_DECLARING}{variable['name']}="
        return first_word(line) if line.startswith("umask") else None

    def home(self, matcher: LineMatcher, line: str) -> str | None:
        return preferring(f"/etc/profile.d/{OWN_NAME}.sh", matcher)

    def add(self, wanted: WantedLine) -> list[str]:
        """Not beside a line that has just been mended: a read-only variable can be set only once."""
        read = [Glob(glob) for glob in wanted.matcher.files.globs()]
        is_there = command("grep", "-qsxF", "--", wanted.text, *read)
        return [f"{is_there} ||\n    {command('add_line', wanted.path, wanted.text)}"]
