"""login.defs: the last value wins, names are upper case, and no comment may follow a value."""

import re

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs.base import Asker, Program

_PATH = "/etc/login.defs"
_SETTING = re.compile(r'\s*(\w+)[ \t]+"?([^"\n]*?)\s*(?:".*)?$')
_OCTAL = ("UMASK", "HOME_MODE", "TTYPERM")
_ALSO_READ_BY_PAM = ("UMASK", "ENCRYPT_METHOD", "FAIL_DELAY")
"""PAM does drop a comment, so that its reading and that of the shadow tools then differ."""


class LoginDefs(Program):
    name = "login.defs"
    files = (_PATH,)

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        asked = _SETTING.match(query.last_line.partition("#")[0])
        if asked is None or not asked[2]:
            return None
        key, wanted = asked[1].upper(), asked[2]
        value = None
        for setting in filter(None, map(_SETTING.match, host.files(_PATH).get(_PATH, "").splitlines())):
            if setting[1] == key:
                value = setting[2]
        if value is None:
            reading = Reading(None)
        elif "#" in value and key in _ALSO_READ_BY_PAM:
            return None
        elif "#" in value:
            reading = Reading(value, _PATH, "with the comment as a part of it")
        else:
            reading = Reading(value, _PATH, lines=query.respelt(wanted, _meaning(key, value)))
        return ProgramAnswer(self.name, key, wanted, [reading])


def _meaning(key: str, value: str) -> str:
    """Numbers are read as in C, where a leading zero makes one octal."""
    if key not in _OCTAL and re.fullmatch(r"0[0-7]{1,20}", value):
        return str(int(value, 8))
    return value
