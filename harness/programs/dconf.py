"""GNOME's dconf: key files with sections, and lock files, from which its databases are generated.

A session reads only the generated databases, and of those only the ones that its profile names.
"""

import re
from posixpath import basename

from harness.core.effective import Effective
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs import key_files
from harness.programs.base import Program
from harness.programs.edits import Edit, Stage, command
from harness.programs.formats import Format, IniFormat, WantedLine
from harness.programs.reader import HostReader

_PROFILES = "/etc/dconf/profile"
_PACKAGED_PROFILES = "/usr/share/dconf/profile"
_DATABASE = re.compile(r"/etc/dconf/db/([\w-]+)\.d/")
_KEY = re.compile(r"\s*([\w-]+)[\s=]+(.+)")
_IN_SCRATCH = """
need dconf
scratch=$(mktemp -d) || exit; trap 'rm -rf "$scratch"' EXIT
"""
_COMPILE = f"""{_IN_SCRATCH}
for folder in /etc/dconf/db/*.d; do
    [ ! -d "$folder" ] || said=$(dconf compile "$scratch/db" "$folder" 2>&1) || echo "$folder: $said"
done
"""
# As for a user who has set nothing.
_AS_NEW_USER = f"""{_IN_SCRATCH}
XDG_CONFIG_HOME=$scratch XDG_RUNTIME_DIR=$scratch DCONF_PROFILE=$1 dconf "$2" /
"""


class Dconf(IniFormat, Program):
    name = "dconf"
    files = ("/etc/dconf/db/*.d/*",)
    depends_on = ("/etc/dconf/*",)
    load_script = _COMPILE

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        database = _DATABASE.match(query.path)
        if database is None:
            return None
        profile, text = _profile(database[1], query.line, host)
        entry = f"system-db:{database[1]}"
        if entry not in text.split():
            return ProgramAnswer(self.name, entry, None, [Reading(None, f"{_PROFILES}/{profile}")])
        if "/locks/" not in query.path:
            return self._value(query, key_files.parse({"": host.output(_AS_NEW_USER, profile, "dump")}))
        key = query.last_line.strip()
        is_locked = key in host.lines(_AS_NEW_USER, profile, "list-locks")
        reading = Reading("locked", lines=[key]) if is_locked else Reading("not locked")
        return ProgramAnswer(self.name, key, "locked", [reading], "dconf list-locks /")

    def enforce(self, effective: Effective) -> list[Edit] | None:
        path, entry = effective.source, effective.setting
        if not (path and entry and path.startswith(_PROFILES)):
            return None
        packaged = f"{_PACKAGED_PROFILES}/{basename(path)}"
        start = f"{{ {command('cat', packaged)} 2>/dev/null || echo user-db:user; }} >{command(path)}"
        commands = (
            command("install", "-d", _PROFILES),
            command("make_file", path),
            f"{command('test', '-s', path)} || {start}",
            command("add_above", "^(system|file)-db:", path, entry),
        )
        return [Edit(f"Name {entry} in {path}.", commands), *self.reload("")]

    def add_missing(self, wanted: WantedLine) -> list[str]:
        if "/locks/" in wanted.path:
            return [command("mkdir", "-p", wanted.path.rpartition("/")[0]), *Format.add_missing(self, wanted)]
        return super().add_missing(wanted)

    def reload(self, line: str) -> list[Edit]:
        return [Edit("Generate dconf's databases again.", ("(umask 022; dconf update)",), Stage.LOAD)]

    def _value(self, query: SettingQuery, sections: key_files.Sections) -> ProgramAnswer | None:
        asked = _KEY.match(query.last_line)
        if asked is None:
            return None
        key, heading = asked[1], key_files.heading_in(query.line)
        having = [name for name, keys in sections.items() if key in keys and heading in (None, name)]
        if len(having) > 1:  # The check does not say which it means.
            return None
        reading = Reading(None)
        for name in having:
            value = sections[name][key].text
            reading = Reading(value, lines=[f"[{name}]\n{key}={each}" for each in _spellings(value)])
        return ProgramAnswer(self.name, key, asked[2], [reading], "dconf dump /")


def _profile(database: str, line: str, host: HostReader) -> tuple[str, str]:
    """Return the name and the text of the profile that a key is read with. The login screen has its own."""
    files = host.files(f"{_PACKAGED_PROFILES}/*", f"{_PROFILES}/*")
    texts = {basename(path): text for path, text in files.items()}
    is_for_login = database == "gdm" or ("/login-screen" in line and "gdm" in texts)
    name = "gdm" if is_for_login else "user"
    return name, texts.get(name, "")


def _spellings(value: str) -> list[str]:
    """dconf prints no type for a string, and double quotes for one that has an apostrophe."""
    if not value.startswith(("'", '"')):
        return [value]
    return [value, f"string {value}", f"'{value[1:-1]}'", "'{}'".format(value[1:-1].replace("'", r"\'"))]
