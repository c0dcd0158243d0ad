"""The files of PAM modules' settings. An argument on the module's line wins over them."""

import re

from harness.fixes.edits import WITH_NEXT_LINES, Glob, command, literal, replacement
from harness.fixes.formats.base import Format, WantedLine, first_word
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import Sample


class PamSettings(Format):
    def __init__(self, module: str) -> None:
        self._module = module
        self.files = (f"/etc/security/{module}.conf*",)
        self.rivals = (f"/etc/security/{module}.conf", f"/etc/security/{module}.conf.d/*.conf")

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """A flag is a whole line."""
        return Sample(sample.text) if re.fullmatch(r"[a-z_]+", sample.shown) else sample

    def key(self, line: str) -> str | None:
        """The `=` may be left out."""
        return first_word(line.replace("=", " ")) if "=" in line else None

    def mend(self, wanted: WantedLine) -> list[str]:
        name, _, value = map(str.strip, wanted.text.partition("="))
        on_argument = rf"s/(\s{literal(name)}=)\S*/\1{replacement(value)}/"
        script = rf"/^[^#]*pam_{self._module}\.so/ {{ {WITH_NEXT_LINES}; {on_argument} }}"
        on_lines = [command("edit", script, Glob("/etc/pam.d/*"))] if value else []
        return [*super().mend(wanted), *on_lines]
