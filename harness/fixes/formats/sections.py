"""Files with `[sections]`, in which a key counts only under its own."""

import re
from collections.abc import Sequence

from harness.fixes.edits import Edit, NeedsPerson, Stage, command, literal, replacement
from harness.fixes.formats.base import Format, WantedLine
from harness.oval.patterns.samples import last_line

_HEADING = re.compile(r"^\s*(\[[^\]\n]+\])\s*$", re.MULTILINE)


class Sections(Format):
    files: Sequence[str] = (
        "/etc/sssd/*",
        "/etc/gdm*/*.conf",
        "/etc/dnf/*",
        "/etc/yum*",
        "/etc/NetworkManager/*",
    )

    def heading(self, wanted: WantedLine) -> str | None:
        found = _HEADING.search(wanted.text) or (
            wanted.found and _HEADING.search(wanted.found.item.get("text"))
        )
        return found[1] if found else None

    def mend(self, wanted: WantedLine) -> list[str]:
        heading, line = self.heading(wanted), last_line(wanted.text)
        key = self.key(line)
        if heading is None or key is None:
            return super().mend(wanted)
        script = rf"/^\s*{literal(heading)}/,/^\s*\[/ s/{key}.*/{replacement(line)}/"
        return [command("edit", script, *self.files_with(wanted))]

    def add(self, wanted: WantedLine) -> list[str]:
        heading = self.heading(wanted)
        if heading is None:
            raise NeedsPerson(f"Decide under which section of {wanted.path} `{wanted.text}` belongs.")
        return [command("add_to_section", wanted.path, heading, last_line(wanted.text))]


class Dconf(Sections):
    files = ("/etc/dconf/db/*.d/*",)

    def add(self, wanted: WantedLine) -> list[str]:
        if "/locks/" in wanted.path:
            return [command("mkdir", "-p", wanted.path.rpartition("/")[0]), *Format.add(self, wanted)]
        return super().add(wanted)

    def load(self, line: str) -> list[Edit]:
        return [Edit("Generate dconf's databases again.", ("(umask 022; dconf update)",), Stage.LOAD)]
