"""The settings of systemd's own daemons: the last value wins, and drop-ins come after the main file."""

import re
from collections.abc import Iterator, Sequence

from harness.core.delta import DAEMON_SECTIONS
from harness.core.survey import Setting
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import last_line
from harness.programs import strictness
from harness.programs.base import Decision, Program
from harness.programs.edits import (
    Edit,
    Glob,
    command,
    grep,
    literal,
    reload_edit,
)
from harness.programs.formats import (
    DROP_IN_NAME,
    IniFormat,
    WantedLine,
)
from harness.programs.reader import HostReader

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


class SystemdConfig(IniFormat, Program):
    name = "systemd"
    files = tuple(f"*/systemd/{daemon}.conf*" for daemon in DAEMON_SECTIONS)
    orders = {  # noqa: RUF012
        "journald Storage": strictness.ranked("persistent", "auto", "volatile", "none", unset="auto"),
        "coredump Storage": strictness.ranked("none", "external|journal", unset="external"),
        "coredump ProcessSizeMax": strictness.at_most(),
        "logind StopIdleSessionSec": strictness.TIMEOUT,
    }
    decisions = (
        Decision("*/journal-upload.conf*", "url", "which log server gets the journal", names_server=True),
        Decision(
            "*/journal-upload.conf*", r"\w+file", "which key and certificates the log server is reached with"
        ),
        Decision("*/timesyncd.conf*", r"(?:fallback)?ntp", "which time servers to use"),
    )

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        key, _, wanted = map(str.strip, query.last_line.partition("="))
        if not (wanted and key.isalnum()):
            return None
        daemon = _daemon(query.path)
        section = DAEMON_SECTIONS[daemon]
        value, source = _last_set(key, section, host.output(_CAT, daemon))
        if source is None:
            if key not in _DEFAULTS.get(section, {}):
                return None
            value = _DEFAULTS[section][key]
        reading = Reading(value, source, lines=query.with_value(wanted, *_spellings(value, wanted)))
        command = f"systemd-analyze cat-config systemd/{daemon}.conf"
        said = f"# {source or 'the default'}\n{key}={value or ''}"
        return ProgramAnswer(self.name, key, wanted, [reading], command, said)

    def settings(self, host: HostReader) -> list[Setting]:
        settings = []
        for name, order in self.orders.items():
            daemon, key = name.split()
            if value := value_in_force(host, daemon, key) or order.unset:
                settings.append(Setting(name, value))
        return settings

    def setting_in(self, path: str, line: str) -> Setting | None:
        key, _, value = map(str.strip, last_line(line).partition("="))
        return Setting(f"{_daemon(path)} {key}", value) if self.reads(path) else None

    def heading(self, wanted: WantedLine) -> str:
        return f"[{DAEMON_SECTIONS[_daemon(wanted.path)]}]"

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        line = last_line(wanted.text)
        if self.setting_pattern(line) is None:
            return super().set_line(wanted)
        edits = [set_key(wanted.path, line)]
        if services := self.services_for(wanted.path):
            edits.append(reload_edit(services))
        return edits

    def services_for(self, path: str) -> Sequence[str]:
        """Name only the journal. The others read their files when used, or end sessions if restarted."""
        return ["systemd-journald.service"] if _daemon(path) == "journald" else []


def value_in_force(host: HostReader, daemon: str, key: str) -> str | None:
    return _last_set(key, DAEMON_SECTIONS[daemon], host.output(_CAT, daemon))[0]


def set_key(path: str, line: str) -> Edit:
    """Return the edit that puts `Key=value` in a file, and wherever another would override that."""
    daemon = _daemon(path)
    key, heading = rf"^\s*{literal(line.partition('=')[0].strip())}\s*=", f"[{DAEMON_SECTIONS[daemon]}]"
    main = f"/etc/systemd/{daemon}.conf"
    is_overridden = grep("-qsE", key, Glob(f"/usr/lib/systemd/{daemon}.conf.d/*.conf"))
    add_drop_in = command("add_to_section", f"{main}.d/{DROP_IN_NAME}.conf", heading, line)
    commands = (
        command("replace_lines", key, line, *dict.fromkeys([path, main]), Glob(f"{main}.d/*.conf")),
        command("add_to_section", path, heading, line),
        f"! {is_overridden} ||\n    {add_drop_in}",
    )
    return Edit(f"Set `{line}` in {path}, and where a drop-in would override that.", commands)


def parse_cat_config(output: str) -> Iterator[tuple[str, str]]:
    """Yield each line of systemd's `cat-config`, with its file. A blank line comes before a heading."""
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
    for path, line in parse_cat_config(output):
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


def _daemon(path: str) -> str:
    return str(re.findall(r"/systemd/([\w-]+)\.conf", path)[0])
