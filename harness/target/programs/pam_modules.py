"""PAM modules that have a file of settings. An argument on the module's line wins over that."""

import re
from collections.abc import Mapping, Sequence

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs import pam
from harness.target.programs.base import Asker, Program, without_comments

_SET = "set"
_OPTION = re.compile(r"([a-z_]+)(?:\s*=\s*(\S*))?", re.IGNORECASE)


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
        if asked is None:
            return None
        key = asked[1].lower()
        readings = []
        for line in self._lines(host):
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

    def _lines(self, host: Asker) -> list[pam.PamLine]:
        lines = []
        for service in self._services:
            for line in pam.stack(service, host):
                # faillock's last call only clears the count.
                if (line.type, line.module) == (
                    self._type,
                    f"{self.name}.so",
                ) and "authsucc" not in line.arguments:
                    lines.append(line)
        return lines

    def _in_force(self, key: str, line: pam.PamLine, host: Asker) -> tuple[str | None, str | None]:
        named = [
            argument.removeprefix("conf=") for argument in line.arguments if argument.startswith("conf=")
        ]
        texts = [(path, without_comments(text)) for path, text in host.files(*named or self._configs).items()]
        in_force: tuple[str | None, str | None] = (self._defaults.get(key) or None, None)
        for path, options in [*texts, (line.path, list(line.arguments))]:
            for option in filter(None, map(_OPTION.fullmatch, options)):
                if option[1].lower() == key:
                    in_force = (option[2] or _SET, path)
        return in_force


PWQUALITY = PamModule(
    "pwquality",
    "password",
    ["passwd"],
    ["/etc/security/pwquality.conf.d/*.conf", "/etc/security/pwquality.conf"],
    {
        **dict.fromkeys(("dcredit", "ucredit", "lcredit", "ocredit", "minclass", "gecoscheck"), "0"),
        **dict.fromkeys(("maxrepeat", "maxclassrepeat", "maxsequence"), "0"),
        **dict.fromkeys(("difok", "dictcheck", "usercheck", "enforcing", "retry"), "1"),
        **dict.fromkeys(("enforce_for_root", "local_users_only"), ""),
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
PWHISTORY = PamModule(
    "pwhistory",
    "password",
    ["passwd"],
    ["/etc/security/pwhistory.conf"],
    {"remember": "10", "retry": "1", "enforce_for_root": "", "use_authtok": ""},
)
