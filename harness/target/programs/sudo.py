"""sudo's `Defaults`: the last wins, and a drop-in with a dot in its name is never read."""

import logging
import re
from collections.abc import Iterator

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs.base import Asker, NoAnswer, Program

logger = logging.getLogger(__name__)

_PARSED = "need cvtsudoers; cvtsudoers --output-format=sudoers --suppress=aliases,privileges /etc/sudoers"
_FILES_READ = "need visudo; visudo --check --file=/etc/sudoers 2>&1 | sed -n 's/: parsed OK$//p'"
# Without --file, visudo also wants the mode 0440, which sudo does not. Only sudo tells what it skips.
_VERIFY = """
need visudo
visudo --check --file=/etc/sudoers 2>&1 | grep -vE ': parsed OK$|^Warning:.* unused ' || true
"""
_SKIPPED = "sudo --non-interactive --validate 2>&1 | grep -E 'writable|is owned by' || true"
_DEFAULTS = re.compile(r"\s*Defaults([:@>!]\S+)?\s+(.*)")
_OPTION = re.compile(r'(!?)\s*([a-z_]+)(?:\s*([+-]?=)\s*("[^"]*"|(?:\\.|[^,\s])*))?')
# How `sudo -V` tells of a flag that is on without being set.
_BUILT_IN = {"use_pty": "Always run commands in a pseudo-tty", "env_reset": "Reset the environment"}


class Sudo(Program):
    name = "sudo"
    files = ("/etc/sudoers", "/etc/sudoers.d/*")

    def complaints(self, host: Asker) -> list[str]:
        found = host.lines(_VERIFY)
        try:  # sudo writes to its log, and mails its complaints to root.
            return found + host.lines_in_a_copy(_SKIPPED)
        except NoAnswer as error:
            logger.warning("sudo did not say which files it skips: %s", error)
            return found

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        asked = _asked(query)
        if asked is None:
            return None
        name = asked[2]
        # One line for each group of users, hosts or commands. Those for all come first.
        by_scope: dict[str | None, re.Match[str] | None] = {None: None}
        said = []
        for line in host.lines(_PARSED):
            for scope, option in _options(line):
                if option[2] == name:
                    by_scope[scope] = option
                    said.append(line)
        if by_scope[None] is None and name in _BUILT_IN and _BUILT_IN[name] in host.output("sudo -V"):
            by_scope[None] = _OPTION.match(name)

        readings = []
        for scope, found in by_scope.items():
            if found is None:
                readings.append(Reading(None))
                continue
            source = _source(name, scope, host)
            lines = [f"Defaults {found[0]}", f"Defaults {found[0]}".replace('"', "")]
            if _value(found) == _value(asked):  # cvtsudoers has its own way with quotes and spaces.
                lines.append(query.line)
            readings.append(Reading(_value(found), source, scope and f"for Defaults{scope}", lines))
        return ProgramAnswer(self.name, name, _value(asked), readings, "cvtsudoers", "\n".join(said))


def _asked(query: SettingQuery) -> re.Match[str] | None:
    """Of the line's options, the one that the test needs."""
    options = [option for _, option in _options(query.last_line)]
    if len(options) > 1:
        options = [option for option in options if query.accepts(f"Defaults {option[0]}")]
    return options[0] if options and options[0][3] in (None, "=") else None


def _options(line: str) -> Iterator[tuple[str | None, re.Match[str]]]:
    if defaults := _DEFAULTS.match(line):
        for option in _OPTION.finditer(defaults[2].partition(" #")[0]):
            yield defaults[1], option


def _value(option: re.Match[str]) -> str:
    if option[4] is not None:
        return option[4].strip('"')
    return "off" if option[1] else "on"


def _source(name: str, scope: str | None, host: Asker) -> str | None:
    source = None
    for path, text in host.files(*host.lines(_FILES_READ)).items():
        for line in text.splitlines():
            if any((found_in, option[2]) == (scope, name) for found_in, option in _options(line)):
                source = path
    return source
