"""PAM modules that have a file of settings. An argument on the module's line wins over that file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from posixpath import basename

from msgspec.structs import replace

from harness.core.survey import Setting
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import Sample
from harness.programs import authselect, pam_stack, strictness
from harness.programs.base import Program, without_comments
from harness.programs.edits import (
    WITH_NEXT_LINES,
    Edit,
    Glob,
    command,
    literal,
    replacement,
)
from harness.programs.formats import (
    WantedLine,
    first_word_pattern,
)
from harness.programs.pam import out_of_reach
from harness.programs.reader import HostReader
from harness.programs.strictness import Orders

_SET = "set"
_IN_USE = "the use of the module"
_OPTION = re.compile(r"([a-z_]+)(?:\s*=\s*(\S*))?", re.IGNORECASE)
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
        orders: Orders,
    ) -> None:
        """`configs` are in the order in which they are read, and the last value wins."""
        self.name = f"pam_{name}"
        self.files = (*configs, "*/pam.d/*")
        self.editable_files = (f"/etc/security/{name}.conf*",)
        self.override_globs = (f"/etc/security/{name}.conf", f"/etc/security/{name}.conf.d/*.conf")
        self.orders = {**orders, _IN_USE: strictness.YES_IS_STRICTER}
        self._type = type_
        self._services = services
        self._configs = configs
        self._defaults = defaults

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = self._asked(query)
        if asked is None or set(self._services).isdisjoint(pam_stack.service_names(host)):
            return None
        key = asked[1].lower()
        readings = []
        for line in self._lines(key, query, host):
            value, source = self._in_force(key, line, host)
            # A flag has no value, and an option that is not set is left out.
            written = "" if value is None else key if value == _SET else f"{key}={value}"
            lines = query.with_value(asked[0], written, written.replace("=", " = "))
            readings.append(Reading(value, source, lines=lines))
        if not readings and (late := self._line_out_of_reach(host)):
            return out_of_reach(late)
        if not readings:
            readings.append(
                Reading(None, when=f"in force, since {self._services[0]} does not use the module")
            )
        return ProgramAnswer(self.name, key, asked[2] or "it set", readings)

    def settings(self, host: HostReader) -> list[Setting]:
        settings = []
        for key in self.orders:
            calls = [line for service in self._services for line in self._calls(key, service, host)]
            if calls and key == _IN_USE:
                settings.append(Setting(key, "yes"))
            elif calls:
                value, source = self._in_force(key, calls[0], host)
                settings.append(Setting(key, value or "no", is_default=source is None))
        return settings

    def setting_in(self, path: str, line: str) -> Setting | None:
        if self.edits(path):
            name, value = _parse(line)
            return Setting(name.lower(), value)
        for option in _OPTION.finditer(line.partition(f"{self.name}.so")[2]):
            if option[2] and option[1] in self.orders:
                return Setting(option[1], option[2])
        return None

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Take a flag as a whole line."""
        return Sample(sample.text) if re.fullmatch(r"[a-z_]+", sample.display_text) else sample

    def setting_pattern(self, line: str) -> str | None:
        name, _ = _parse(line)
        return first_word_pattern(name) if name and "=" in line else None

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        return [replace(edit, functions=authselect.SHELL_FUNCTIONS) for edit in super().set_line(wanted)]

    def replace_existing(self, wanted: WantedLine) -> list[str]:
        """Also change the argument on the module's lines, which would win."""
        commands = super().replace_existing(wanted)
        name, value = _parse(wanted.text)
        if value:
            on_argument = rf"s/^([^#]*\s{literal(name)}=)[^#\\[:space:]]*/\1{replacement(value)}/"
            script = rf"/^[^#]*{self.name}\.so/ {{ {WITH_NEXT_LINES}; {on_argument} }}"
            stacks = Glob("/etc/pam.d/*")
            commands += authselect.through_profile([command("edit", script, stacks)], stacks)
        return commands

    def _line_out_of_reach(self, host: HostReader) -> pam_stack.PamLine | None:
        lines = [line for service in self._services for line in pam_stack.stack(service, host)]
        return next(
            (line for line in lines if (line.type, line.module) == (self._type, f"{self.name}.so")), None
        )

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

    def _lines(self, key: str, query: SettingQuery, host: HostReader) -> list[pam_stack.PamLine]:
        """Return the module's lines in the file that the test reads, if a service includes it.

        Otherwise those of the usual services. The RHEL family has two shared stacks, and rules for each.
        """
        included = [
            line
            for service in pam_stack.service_names(host)
            for line in self._calls(key, service, host)
            if basename(line.path) != service and query.files.covers(line.path)
        ]
        usual = [line for service in self._services for line in self._calls(key, service, host)]
        return list(dict.fromkeys(included or usual))

    def _calls(self, key: str, service: str, host: HostReader) -> Iterator[pam_stack.PamLine]:
        # faillock's last call only clears the count, and its first does the talking.
        idle = {"authsucc", "authfail"} if key in ("silent", "audit") else {"authsucc"}
        for line in pam_stack.lines_in_force(service, host):
            if (line.type, line.module) == (self._type, f"{self.name}.so") and idle.isdisjoint(
                line.arguments
            ):
                yield line

    def _in_force(self, key: str, line: pam_stack.PamLine, host: HostReader) -> tuple[str | None, str | None]:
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

    def _settings(self, configs: Sequence[str], host: HostReader) -> Iterator[_FileSetting]:
        """Yield the settings that the module takes from its files, the winning one last."""
        for path, text in host.files(*configs).items():
            for line in without_comments(text):
                yield path, *_parse(line)


class Pwquality(PamModule):
    """libpwquality stops at the first line that it cannot take, and reads no further file either."""

    def load_errors(self, host: HostReader) -> list[str]:
        settings = super()._settings(self._configs, host)
        return [
            f"{each[0]}: pwquality stops reading at {each[1]}" for each in settings if not self._takes(each)
        ]

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        answer = super().effective(query, host)
        if answer is None or not (errors := self.load_errors(host)):
            return answer
        readings = [replace(each, when=each.when or f"({errors[0]})") for each in answer.readings]
        return replace(answer, readings=readings)

    def _settings(self, configs: Sequence[str], host: HostReader) -> Iterator[_FileSetting]:
        return takewhile(self._takes, super()._settings(configs, host))

    def _takes(self, setting: _FileSetting) -> bool:
        _, name, value = setting
        default = self._defaults.get(name.lower())
        return default == "" or (default is not None and bool(_NUMBER.fullmatch(value)))


class Pwhistory(PamModule):
    """pam_pwhistory takes the first line for a key."""

    def _settings(self, configs: Sequence[str], host: HostReader) -> Iterator[_FileSetting]:
        return reversed(list(super()._settings(configs, host)))


def _parse(line: str) -> tuple[str, str]:
    """Return the name and the value in a line of a module's file. The `=` may be left out."""
    name, value = re.findall(r"([^\s=]*)\s*=?\s*(.*)", line.strip())[0]
    return name, value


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
    {
        **dict.fromkeys(
            ("minlen", "minclass", "difok", "dictcheck", "usercheck", "enforcing"), strictness.at_least()
        ),
        **dict.fromkeys(("dcredit", "ucredit", "lcredit", "ocredit", "retry"), strictness.at_most()),
        **dict.fromkeys(("maxrepeat", "maxclassrepeat", "maxsequence"), strictness.TIMEOUT),
        "enforce_for_root": strictness.YES_IS_STRICTER,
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
    {
        "deny": strictness.TIMEOUT,
        "fail_interval": strictness.at_least(),
        "unlock_time": strictness.at_least(forever="0"),
        "root_unlock_time": strictness.at_least(forever="0"),
        "even_deny_root": strictness.YES_IS_STRICTER,
    },
)
PWHISTORY = Pwhistory(
    "pwhistory",
    "password",
    ["passwd"],
    ["/etc/security/pwhistory.conf"],
    {"remember": "10", "retry": "1", "enforce_for_root": "", "use_authtok": ""},
    {"remember": strictness.at_least("0"), "enforce_for_root": strictness.YES_IS_STRICTER},
)
