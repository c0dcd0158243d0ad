"""GNOME's dconf: key files with sections, and lock files, from which its databases are generated."""

from harness.programs.base import Program
from harness.programs.edits import Edit, Stage, command
from harness.programs.formats import Format, IniFormat, WantedLine


class Dconf(IniFormat, Program):
    name = "dconf"
    files = ("/etc/dconf/db/*.d/*",)

    def add_missing(self, wanted: WantedLine) -> list[str]:
        if "/locks/" in wanted.path:
            return [command("mkdir", "-p", wanted.path.rpartition("/")[0]), *Format.add_missing(self, wanted)]
        return super().add_missing(wanted)

    def reload(self, line: str) -> list[Edit]:
        return [Edit("Generate dconf's databases again.", ("(umask 022; dconf update)",), Stage.LOAD)]
