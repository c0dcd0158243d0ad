"""systemd-tmpfiles. Its files are read in the order of their names, and the first line for a path wins."""

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs.base import AFTER_BOOT, Program
from harness.programs.edits import literal
from harness.programs.reader import HostReader
from harness.programs.systemd_config import parse_cat_config

_CAT = "need systemd-tmpfiles; systemd-tmpfiles --cat-config"
_MAKES_FILE = "fFdDvqQpLcbC"
"""The types of line that exclude each other. The others add up."""


class Tmpfiles(Program):
    name = "tmpfiles"
    files = ("*/tmpfiles.d/*.conf",)

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        path = _path_made(query.last_line)
        if path is None:
            return None
        lines = [
            (source, line) for source, line in parse_cat_config(host.output(_CAT)) if _path_made(line) == path
        ]
        readings = [Reading(line, source, AFTER_BOOT, [line]) for source, line in lines[:1]]
        return ProgramAnswer(
            self.name, path, query.last_line, readings or [Reading(None)], _CAT.partition("; ")[2]
        )

    def setting_pattern(self, line: str) -> str | None:
        path = _path_made(line)
        return path and rf"^\s*[{_MAKES_FILE}]\S*\s+{literal(path)}(\s|$)"


def _path_made(line: str) -> str | None:
    match line.split():
        case [type_, path, *_] if type_[0] in _MAKES_FILE and path.startswith("/"):
            return path
    return None
