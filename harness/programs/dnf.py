"""dnf's settings, as its own library reads them. A key counts only under `[main]` or a repository's name."""

from collections.abc import Iterator

import msgspec

from harness.core.effective import Effective
from harness.core.survey import Setting
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs import strictness
from harness.programs.base import Program
from harness.programs.edits import Edit, command
from harness.programs.formats import IniFormat, WantedLine
from harness.programs.key_files import Asked, asked_in, spellings
from harness.programs.reader import HostReader, NoAnswer

_MAIN = "/etc/dnf/dnf.conf"
_MAIN_NAMES = (_MAIN, "/etc/yum.conf")
_SIGNATURE_CHECKS = ("gpgcheck", "localpkg_gpgcheck", "repo_gpgcheck")
# Only booleans are printed, since a repository's other settings may have a password. dnf's command would
# write logs. dnf 5 is no Python program.
_READ = rf"""
need dnf
python=$(sed -n '1s/^#! *\(\S*python\S*\).*/\1/p' "$(command -v dnf)"); need "$python"
"$python" -B -I - <<'END'
import json, logging, dnf.conf, dnf.conf.read, dnf.exceptions

errors, sections = [], []
handler = logging.Handler(logging.WARNING)
handler.emit = lambda record: errors.append(record.getMessage())
logging.getLogger("dnf").addHandler(handler)

def add(name, path, config, own):
    keys = [line.partition(" ")[0] for line in config.dump().splitlines()]
    values = {{key: getattr(config, key) for key in keys if isinstance(getattr(config, key, None), bool)}}
    sections.append(dict(name=name, path=path, values=values, own=[key for key in values if own(key)]))

conf = dnf.conf.Conf()
conf.substitutions["releasever"] = "0"
try:
    conf.read()
    add("main", "{_MAIN}", conf, lambda key: conf._get_priority(key) > dnf.conf.PRIO_DEFAULT)
    for repo in dnf.conf.read.RepoReader(conf, {{}}):
        add(repo.id, repo.repofile, repo, lambda key: repo._get_priority(key) >= dnf.conf.PRIO_REPOCONFIG)
except dnf.exceptions.Error as error:
    errors.append(str(error))
print(json.dumps(dict(errors=errors, sections=sections)))
END
"""


class _Section(msgspec.Struct, frozen=True):
    name: str
    path: str
    values: dict[str, bool]
    own: list[str]
    """The keys that it sets itself."""

    @property
    def scope(self) -> str:
        return "" if self.name == "main" else f"for the repository {self.name}"


class _Config(msgspec.Struct, frozen=True):
    errors: list[str]
    sections: list[_Section]
    """`main`, and then the repositories."""


class Dnf(IniFormat, Program):
    name = "dnf"
    files = ("/etc/dnf/*", "/etc/yum*")
    orders = dict.fromkeys(_SIGNATURE_CHECKS, strictness.ranked("1|true|yes|on", "0|false|no|off"))

    def load_errors(self, host: HostReader) -> list[str]:
        return _config(host).errors

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = asked_in(query)
        if asked is None or not (query.path in _MAIN_NAMES or query.path.startswith("/etc/yum.repos.d/")):
            return None
        config = _config(host)
        if not config.sections:
            raise NoAnswer(config.errors[0])
        sections = config.sections[:1] if query.path in _MAIN_NAMES else _meant(asked, config.sections[1:])
        readings = []
        for section in (each for each in sections if asked.key in each.values):
            value = str(int(section.values[asked.key]))
            source = section.path if asked.key in section.own else None
            lines = [asked.line(each, section.name) for each in spellings(value)]
            readings.append(Reading(value, source, section.scope or None, lines))
        return asked.answer(self.name, *readings) if readings else None

    def enforce(self, effective: Effective) -> list[Edit] | None:
        """Turn on a check that a repository turns off in words which the scanner does not know."""
        key, path = effective.setting, effective.source
        if key not in _SIGNATURE_CHECKS or path in (None, _MAIN):
            return None
        edit = command("replace_lines", rf"^\s*{key}\s*=", f"{key}=1", str(path))
        return [Edit(f"Set `{key}=1` in {path}.", (edit,))]

    def settings(self, host: HostReader) -> list[Setting]:
        return [
            Setting(key, str(int(section.values[key])), section.scope)
            for section in _config(host).sections
            for key in _SIGNATURE_CHECKS
            if key in section.values
        ]

    def heading(self, wanted: WantedLine) -> str | None:
        return "[main]" if wanted.path in _MAIN_NAMES else super().heading(wanted)


def _config(host: HostReader) -> _Config:
    return msgspec.json.decode(host.output(_READ), type=_Config)


def _meant(asked: Asked, repositories: list[_Section]) -> Iterator[_Section]:
    """Yield the repositories that a check names, or else those that set the key themselves."""
    for each in repositories:
        if (
            asked.query.accepts(asked.line(asked.value, each.name))
            if asked.section
            else asked.key in each.own
        ):
            yield each
