"""auditd and its plugins: lines of `name = value`, of which the last wins.

The spaces are required, a tab is no space, and no comment may follow a value. One bad line keeps auditd from
starting, or has it skip that plugin.
"""

import re
from collections.abc import Iterator
from posixpath import dirname

from harness.core.survey import Ability, Setting
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import Sample
from harness.programs import strictness
from harness.programs.base import Decision, Program
from harness.programs.edits import Edit, Stage, command, require_file
from harness.programs.formats import WantedLine, first_accepted
from harness.programs.reader import HostReader

UNIT = "auditd.service"
RELOAD = f"! booted || ! systemctl is-active --quiet {UNIT} || systemctl kill --kill-who=main -s HUP {UNIT}"
"""RHEL's unit refuses a restart, and has no reload."""

_MAIN = "/etc/audit/auditd.conf"
_PLUGINS = "/etc/audit/plugins.d/*.conf"
_REMOTE = "/etc/audit/audisp-remote.conf"
# auditd has no checker, but aureport reads the file with the same code. It names the error before this note.
_CHECK = """
need aureport
aureport --input /dev/null --summary 2>&1 >/dev/null </dev/null | grep . | grep -B 1 -m 1 '^NOTE - using' |
    grep -v '^NOTE' || :
"""
_CHECK_REMOTE = 'timeout 10 "$1" </dev/null >/dev/null 2>&1; [ $? != 6 ] || echo refused'
_UNRESOLVED_NAME = 'getent ahosts "$(uname -n)" >/dev/null || uname -n'
_LIST_MISSING = 'for program; do [ -x "$program" ] || echo "$program"; done'
_DISK = 'df -P -m "$1" 2>/dev/null | tail -n +2'
_LONGEST_LINE = 158
_ASKED = re.compile(r"\s*(\w+)\s*=\s*([^\s#]+)")
_DEFAULTS = {
    **dict.fromkeys(("local_events", "write_logs", "verify_email"), "yes"),
    **dict.fromkeys(("disk_error_action", "overflow_action"), "syslog"),
    "log_file": "/var/log/audit/audit.log",
    "action_mail_acct": "root",
}
_PLUGIN_CHOICES = {
    "active": ("yes", "no"),
    "direction": ("in", "out"),
    "type": ("builtin", "always"),
    "format": ("binary", "string"),
    "path": None,
    "args": None,
}


def _room_permits(value: str) -> strictness.Permits | None:
    """More room is stricter. A share of the disk and a number of megabytes cannot be compared."""
    if re.fullmatch(r"\d\d?%", value):
        return frozenset(range(int(value[:-1]), 100))
    return strictness.at_least().permits(value)


class Auditd(Program):
    name = "auditd"
    files = (_MAIN, _PLUGINS, _REMOTE)
    services = (UNIT,)
    decisions = (
        Decision(
            "*/audisp-remote.conf",
            "remote_server",
            "which log server gets the audit records",
            names_server=True,
        ),
    )
    # Profiles disagree on which action is best, but none takes `ignore`.
    orders = {  # noqa: RUF012
        **dict.fromkeys(("local_events", "write_logs", "active"), strictness.YES_IS_STRICTER),
        **dict.fromkeys(("num_logs", "max_log_file"), strictness.at_least()),
        "*space_left": strictness.Order(_room_permits),
        "flush": strictness.ranked("sync|data", "incremental|incremental_async", "none"),
        "max_log_file_action": strictness.ranked("keep_logs", "rotate|syslog|suspend", "ignore"),
        "*_action": strictness.ranked("halt|single|suspend|stop|exec|email|rotate|syslog", "ignore"),
    }

    def load_errors(self, host: HostReader) -> list[str]:
        errors = {path: _error_in(path, host) for path in host.files(*self.files)}
        return [f"{path}: {error}" for path, error in errors.items() if error]

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = _ASKED.match(query.last_line)
        if not asked or asked[1] in ("log_file", "log_group"):  # These only tell a check what to look at.
            return None
        path, name, wanted = query.path, asked[1].lower(), asked[2]
        if error := _error_in(_MAIN, host) or _error_in(path, host):
            return ProgramAnswer(self.name, name, wanted, [Reading(None, path, f"that loads ({error})")])
        own = _settings_in(path, host).get(name)
        value = own or (_DEFAULTS.get(name) if path == _MAIN else None)
        # The words that auditd knows may be in either case, unlike a path or an address.
        is_word = value and name.endswith(("_action", "_format", "flush", "active", "_events", "_logs"))
        spellings = (value, value.lower(), value.upper()) if value and is_word else (value,)
        reading = Reading(value, path if own else None, lines=query.with_value(wanted, *spellings))
        return ProgramAnswer(self.name, name, wanted, [reading])

    def abilities(self, host: HostReader) -> list[Ability]:
        """A fix that only edits the file leaves the host to go down at its next boot."""
        if not host.boots or not (settings := _settings_in(_MAIN, host)):
            return []
        disk = host.output(_DISK, dirname(settings.get("log_file", _DEFAULTS["log_file"]))).split()
        causes = []
        for name in ("space_left", "admin_space_left") if disk else ():
            limit, action = settings.get(name, "0"), settings.get(f"{name}_action", "").lower()
            if action in ("halt", "single") and (number := re.fullmatch(r"(\d{1,18})(%?)", limit)):
                size, free = int(disk[-5]), int(disk[-3])
                if free < int(number[1]) * (size / 100 if number[2] else 1):
                    causes.append(f"{name} is {limit} with the action {action}, and {free} MB are free")
        loss = "have auditd take the host down for lack of room"
        return [Ability("auditd has room for its log", loss, not causes, "; ".join(causes), may_vanish=True)]

    def settings(self, host: HostReader) -> list[Setting]:
        return [
            Setting(name, value, "" if path == _MAIN else f"of {path}")
            for path in host.files(*self.files)
            for name, value in _settings_in(path, host).items()
            if self.order_of(name) and (path == _MAIN or name == "active")
        ]

    def setting_in(self, path: str, line: str) -> Setting | None:
        asked = _ASKED.match(line)
        return Setting(asked[1].lower(), asked[2]) if asked and path == _MAIN else None

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Put in the spaces, which patterns leave open."""
        if sample.has_placeholder:
            return sample
        return first_accepted(matcher, re.sub(r"\s*=\s*", " = ", sample.text.strip(), count=1))

    def add_missing(self, wanted: WantedLine) -> list[str]:
        return [require_file(wanted.path), *super().add_missing(wanted)]

    def replace_existing(self, wanted: WantedLine) -> list[str]:
        """Also end the last line, which auditd skips otherwise."""
        return [*super().replace_existing(wanted), command("edit", "$a\\", wanted.path)]

    def reload(self, line: str) -> list[Edit]:
        return [Edit("Have auditd read its files again.", (RELOAD,), Stage.LOAD)]


def _lines_in(path: str, host: HostReader) -> Iterator[list[str]]:
    """Yield the words of each line that is read. One that is long, or that has no end, is skipped."""
    for line in host.output('[ ! -f "$1" ] || cat "$1"', path).split("\n")[:-1]:
        words = [word for word in line.split(" ") if word]
        if words and not words[0].startswith("#") and len(line) <= _LONGEST_LINE:
            yield words


def _settings_in(path: str, host: HostReader) -> dict[str, str]:
    return {
        words[0].lower(): words[2] for words in _lines_in(path, host) if words[1:2] == ["="] and words[2:]
    }


def _error_in(path: str, host: HostReader) -> str | None:
    if path == _MAIN:
        return _main_error(host)
    if path == _REMOTE:
        return _remote_error(host)
    return _plugin_error(path, host)


def _main_error(host: HostReader) -> str | None:
    for error in host.lines(_CHECK):
        if host.boots or not error.startswith("Could not open dir /var/log/audit "):  # A boot may make it.
            return error
    settings = _settings_in(_MAIN, host)
    name_format = settings.get("name_format", "").lower()
    if name_format == "user" and "name" not in settings:
        return "User defined name missing"
    if name_format in ("fqd", "numeric") and host.boots and (name := host.lines(_UNRESOLVED_NAME)):
        return f"Cannot resolve hostname {name[0]}"
    return None


def _plugin_error(path: str, host: HostReader) -> str | None:
    for name, *rest in _lines_in(path, host):
        if rest[:1] != ["="] or not rest[1:] or (rest[2:] and name.lower() != "args"):
            return f"Wrong number of arguments for {name}"
        if name.lower() not in _PLUGIN_CHOICES:
            return f'Unknown keyword "{name}"'
        if (choices := _PLUGIN_CHOICES[name.lower()]) and rest[1].lower() not in choices:
            return f"Option {rest[1]} not found"
    program = _active_program(path, host)
    if program == "":
        return "the plugin is active, but no path is given"
    if program and not program.startswith("builtin_") and host.lines(_LIST_MISSING, program):
        return f"Unable to stat {program}"
    return None


def _active_program(path: str, host: HostReader) -> str | None:
    settings = _settings_in(path, host)
    return settings.get("path", "") if settings.get("active", "").lower() == "yes" else None


def _remote_error(host: HostReader) -> str | None:
    """The file comes with no server, and so with an error, which matters only once the plugin is active."""
    for path in host.files(_PLUGINS):
        program = _active_program(path, host) or ""
        if program.endswith("/audisp-remote") and host.output_in_a_copy(_CHECK_REMOTE, program):
            return "audisp-remote exits on a bad line, such as a remote_server with no value"
    return None
