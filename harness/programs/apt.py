"""apt's settings, as apt itself reads them. Names may be in any case, and the last value wins."""

import re

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs.base import Program
from harness.programs.key_files import spellings
from harness.programs.reader import HostReader, on_failure

_FILES = ("/etc/apt/apt.conf.d/*", "/etc/apt/apt.conf")
_STATEMENT = re.compile(r'\s*([\w:-]+)[\s=]+"(.*)"\s*;')
_BOOLEANS = {"with": "true", "enable": "true", "without": "false", "disable": "false"}


class Apt(Program):
    name = "apt"
    files = _FILES
    editable_files = ()
    load_script = f"need apt-config\n{on_failure('apt-config shell')}"

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        """A check may give only the last part of a name."""
        asked = _STATEMENT.match(query.last_line)
        if asked is None:
            return None
        name, wanted = asked.groups()
        readings = []
        for found in filter(None, map(_STATEMENT.match, host.lines("need apt-config; apt-config dump"))):
            if f"::{found[1]}".lower().endswith(f"::{name}".lower()):
                values = spellings(_BOOLEANS.get(found[2].lower(), found[2]))
                lines = [f'{name} "{value}";' for value in values]
                readings.append(Reading(found[2], _last_file_with(name, host), lines=lines))
        return ProgramAnswer(self.name, name, wanted, readings or [Reading(None)], "apt-config dump")


def _last_file_with(name: str, host: HostReader) -> str | None:
    last_part = re.compile(rf"^[^#/\n]*\b{re.escape(name.rpartition(':')[2])}\s", re.I | re.M)
    return next(
        (path for path, text in reversed([*host.files(*_FILES).items()]) if last_part.search(text)), None
    )
