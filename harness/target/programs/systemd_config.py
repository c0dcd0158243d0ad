"""The settings of systemd's own daemons: the last value wins, and drop-ins come after the main file."""

import re
from collections.abc import Iterator

from harness.core.units import DAEMON_SECTIONS
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs.base import Asker, Program

# Only those that every build has alike. The comments in a main file tell them too, until somebody edits one.
_DEFAULTS: dict[str, dict[str, str | None]] = {
    "Coredump": {"Storage": "external", "ProcessSizeMax": None},
    "Journal": {"Storage": "auto", "Compress": "yes"},
    "Login": {"StopIdleSessionSec": "infinity"},
    "Manager": {"CtrlAltDelBurstAction": "reboot-force"},
    "Time": {"NTP": None},
    "Upload": {"URL": None},
}
_CAT = 'need systemd-analyze; systemd-analyze cat-config "systemd/$1.conf"'
_HEADING = re.compile(r"# (/\S+\.conf)(?: -> .*)?$")
_BOOLEANS = (("yes", "true", "on", "1"), ("no", "false", "off", "0"))
_BOOLEAN_WORDS = ("yes", "no", "true", "false")


class SystemdConfig(Program):
    name = "systemd"
    files = tuple(f"*/systemd/{daemon}.conf*" for daemon in DAEMON_SECTIONS)

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        key, _, wanted = map(str.strip, query.last_line.partition("="))
        daemon = re.search(r"/systemd/([\w-]+)\.conf", query.path)
        if not (daemon and wanted and key.isalnum()):
            return None
        section = DAEMON_SECTIONS[daemon[1]]
        value, source = _last_set(key, section, host.output(_CAT, daemon[1]))
        if source is None:
            if key not in _DEFAULTS.get(section, {}):
                return None
            value = _DEFAULTS[section][key]
        reading = Reading(value, source, lines=query.respelt(wanted, *_spellings(value, wanted)))
        command = f"systemd-analyze cat-config systemd/{daemon[1]}.conf"
        said = f"# {source or 'the default'}\n{key}={value or ''}"
        return ProgramAnswer(self.name, key, wanted, [reading], command, said)


def catted(output: str) -> Iterator[tuple[str, str]]:
    """Each line of what systemd's `cat-config` prints, with its file. A blank line comes before a heading."""
    path = ""
    may_be_heading = True
    for line in map(str.strip, output.splitlines()):
        heading = _HEADING.match(line)
        if heading and may_be_heading:
            path = heading[1]
        elif line:
            yield path, line
        may_be_heading = not line or line.startswith("# Main configuration file")


def _last_set(key: str, section: str, output: str) -> tuple[str | None, str | None]:
    found: tuple[str | None, str | None] = (None, None)
    section_of: dict[str, str] = {}
    for path, line in catted(output):
        if line.startswith("["):
            section_of[path] = line.strip("[]")
        name, _, value = map(str.strip, line.partition("="))
        # What follows ` #` is no comment, but makes a value that will not parse.
        if (section_of.get(path), name) == (section, key) and " #" not in value:
            found = (value or None, path)
    return found


def _spellings(value: str | None, wanted: str) -> tuple[str | None, ...]:
    for spellings in _BOOLEANS:
        if wanted.lower() in _BOOLEAN_WORDS and (value or "").lower() in spellings:
            return spellings
    return (value,)
