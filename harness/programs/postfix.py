"""Postfix: main.cf, in which the last line wins, and the aliases, of which it reads only a built table."""

import re

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs import key_files
from harness.programs.base import Decision, Program
from harness.programs.edits import Edit, Stage, literal
from harness.programs.key_files import Value
from harness.programs.reader import HostReader, on_failure

_MAIN = "/etc/postfix/main.cf"
_ALIASES = "/etc/aliases"
_ALIAS = re.compile(r'"?([\w.+-]+)"?\s*:\s*(.+)')
_VALUE = 'need postconf; [ -f /etc/postfix/main.cf ] || exit 127; postconf -h -x -- "$1"'
_LOOK_UP = """
need postalias
[ -f /etc/postfix/main.cf ] || exit 127
for table in $(postconf -h -x alias_maps | tr , ' '); do
    case $table in *:/*) ! postalias -q "$1" "$table" 2>/dev/null || break ;; esac
done
"""


class Postfix(Program):
    name = "postfix"
    files = ("/etc/postfix/*.cf",)
    editable_files = (_MAIN,)
    services = ("postfix.service",)
    load_script = f"need postconf; [ -f {_MAIN} ] || exit 0\n{on_failure('postconf -h myorigin')}"
    decisions = (Decision("/etc/postfix/*", "relayhost", "which server relays mail", names_server=True),)

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = key_files.asked_in(query)
        if asked is None or query.path != _MAIN:
            return None
        return asked.answer(self.name, asked.reading(Value(host.output(_VALUE, asked.key).strip(), _MAIN)))


class Aliases(Program):
    name = "mail aliases"
    files = (_ALIASES,)
    decisions = (Decision(_ALIASES, r"root", "who gets root's mail"),)

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = _ALIAS.match(query.last_line)
        if asked is None:
            return None
        name, found = asked[1], host.output(_LOOK_UP, asked[1]).strip()
        reading = Reading(found, lines=[f"{name}: {found}"]) if found else Reading(None)
        return ProgramAnswer("postfix", name, asked[2], [reading], f"postalias -q {name}")

    def setting_pattern(self, line: str) -> str | None:
        found = _ALIAS.match(line)
        return rf'^"?{literal(found[1])}"?\s*:' if found else None

    def reload(self, line: str) -> list[Edit]:
        build = "! command -v newaliases >/dev/null || newaliases"
        return [Edit("Build the table of aliases again.", (build,), Stage.LOAD)]
