"""PAM modules that have a file of settings. An argument on the module's line wins over that."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from posixpath import basename

from msgspec.structs import replace

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs import pam
from harness.target.programs.base import Asker, Program, without_comments

_SET = "set"
_OPTION = re.compile(r"([a-z_]+)(?:\s*=\s*(\S*))?", re.IGNORECASE)
_IN_A_FILE = re.compile(r"([^\s=]*)\s*=?\s*(.*)")  # There the `=` may be left out.
_NUMBER = re.compile(r"[+-]?\d+")

_FileSetting = tuple[str, str, str]
"""A path, a name and a value."""


class PamModule(Program):
    def __init__(
        self,
        name: str,
        type_: str,
        services: Sequence[str],
        configs: Sequence[str],
        defaults: Mapping[str, str],
    ) -> None:
        """`configs` are in the order in which they are read, and the last value wins."""
        self.name = f"pam_{name}"
        self.files = (*configs, "*/pam.d/*")
        self._type = type_
        self._services = services
        self._configs = configs
        self._defaults = defaults

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        asked = self._asked(query)
        if asked is None or set(self._services).isdisjoint(pam.service_names(host)):
            return None
        key = asked[1].lower()
        readings = []
        for line in self._lines(key, query, host):
            value, source = self._in_force(key, line, host)
            # A flag has no value, and an option that is not set is left out.
            written = "" if value is None else key if value == _SET else f"{key}={value}"
            lines = query.respelt(asked[0], written, written.replace("=", " = "))
            readings.append(Reading(value, source, lines=lines))
        if not readings:
            readings.append(
                Reading(None, when=f"in force, since {self._services[0]} does not use the module")
            )
        return ProgramAnswer(self.name, key, asked[2] or "it set", readings)

    def _asked(self, query: SettingQuery) -> re.Match[str] | None:
        if "/pam.d/" not in query.path:
            return _OPTION.fullmatch(query.last_line.partition("#")[0].strip())
        if "\n" in query.line.strip():  # It is about the order of lines.
            return None
        before, module, arguments = query.last_line.partition(f"{self.name}.so")
        needed = []
        for option in _OPTION.finditer(arguments):
            if not query.accepts(before + module + arguments.replace(option[0], "")):
                needed.append(option)
        settings = [option for option in needed if option[1] in self._defaults]
        return settings[0] if len(settings) == 1 else None

    def _lines(self, key: str, query: SettingQuery, host: Asker) -> list[pam.PamLine]:
        """Return the module's lines in the file that the test reads, if a service includes it.

        Otherwise those of the usual services. The RHEL family has two shared stacks, and rules for each.
        """
        included = [
            line
            for service in pam.service_names(host)
            for line in self._calls(key, service, host)
            if basename(line.path) != service and query.files.covers(line.path)
        ]
        usual = [line for service in self._services for line in self._calls(key, service, host)]
        return list(dict.fromkeys(included or usual))

    def _calls(self, key: str, service: str, host: Asker) -> Iterator[pam.PamLine]:
        # faillock's last call only clears the count, and its first does the talking.
        idle = {"authsucc", "authfail"} if key in ("silent", "audit") else {"authsucc"}
        for line in pam.stack(service, host):
            if (line.type, line.module) == (self._type, f"{self.name}.so") and idle.isdisjoint(
                line.arguments
            ):
                yield line

    def _in_force(self, key: str, line: pam.PamLine, host: Asker) -> tuple[str | None, str | None]:
        named = [word.removeprefix("conf=") for word in line.arguments if word.startswith("conf=")]
        arguments = filter(None, map(_OPTION.fullmatch, line.arguments))
        settings = [
            *self._settings(named or self._configs, host),
            *((line.path, option[1], option[2]) for option in arguments),
        ]
        in_force: tuple[str | None, str | None] = (self._defaults.get(key) or None, None)
        for path, name, value in settings:
            if name.lower() == key:
                in_force = (value or _SET, path)
        return in_force

    def _settings(self, configs: Sequence[str], host: Asker) -> Iterator[_FileSetting]:
        """Those that the module takes."""
        for path, text in host.files(*configs).items():
            for setting in filter(None, map(_IN_A_FILE.match, without_comments(text))):
                yield path, setting[1], setting[2]


class Pwquality(PamModule):
    """libpwquality stops at the first line that it cannot take, and reads no further file either."""

    def complaints(self, host: Asker) -> list[str]:
        settings = super()._settings(self._configs, host)
        return [
            f"{each[0]}: pwquality stops reading at {each[1]}" for each in settings if not self._takes(each)
        ]

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        answer = super().answer(query, host)
        if answer is None or not (complaints := self.complaints(host)):
            return answer
        readings = [replace(each, when=each.when or f"({complaints[0]})") for each in answer.readings]
        return replace(answer, readings=readings)

    def _settings(self, configs: Sequence[str], host: Asker) -> Iterator[_FileSetting]:
        return takewhile(self._takes, super()._settings(configs, host))

    def _takes(self, setting: _FileSetting) -> bool:
        _, name, value = setting
        default = self._defaults.get(name.lower())
        return default == "" or (default is not None and bool(_NUMBER.fullmatch(value)))


class Pwhistory(PamModule):
    """pam_pwhistory takes the first line for a key."""

    def _settings(self, configs: Sequence[str], host: Asker) -> Iterator[_FileSetting]:
        return reversed(list(super()._settings(configs, host)))


PWQUALITY = Pwquality(
    "pwquality",
    "password",
    ["passwd"],
    ["/etc/security/pwquality.conf.d/*.conf", "/etc/security/pwquality.conf"],
    {
        **dict.fromkeys(("dcredit", "ucredit", "lcredit", "ocredit", "minclass", "gecoscheck"), "0"),
        **dict.fromkeys(("maxrepeat", "maxclassrepeat", "maxsequence", "usersubstr"), "0"),
        **dict.fromkeys(("difok", "dictcheck", "usercheck", "enforcing", "retry"), "1"),
        **dict.fromkeys(("enforce_for_root", "local_users_only", "badwords", "dictpath"), ""),
        "minlen": "8",
    },
)
FAILLOCK = PamModule(
    "faillock",
    "auth",
    ["login", "sshd"],
    ["/etc/security/faillock.conf"],
    {
        **{"deny": "3", "fail_interval": "900", "unlock_time": "600", "dir": "/var/run/faillock"},
        **dict.fromkeys(("even_deny_root", "root_unlock_time", "audit", "silent", "local_users_only"), ""),
    },
)
PWHISTORY = Pwhistory(
    "pwhistory",
    "password",
    ["passwd"],
    ["/etc/security/pwhistory.conf"],
    {"remember": "10", "retry": "1", "enforce_for_root": "", "use_authtok": ""},
)
