"""login.defs, which has two readers.

The shadow tools take the last line for a key, want its name in upper case, and know of no comment after a
value. PAM's modules take the first line in any case, and drop a comment.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs import pam
from harness.target.programs.base import Asker, Program, without_comments

_PATH = "/etc/login.defs"
_SETTING = re.compile(r'\s*(\w+)[ \t]+"?([^"\n]*?)\s*(?:".*)?$')
_SETTING_FOR_PAM = re.compile(r"(\w+)[\s=]+(.*)")
_OCTAL = ("UMASK", "HOME_MODE", "TTYPERM")
_SERVICES = ("login", "sshd", "passwd")


class _Reader(Struct, frozen=True):
    """A PAM module, and the arguments with which it does not look at login.defs."""

    module: str
    type: str
    overrides: tuple[str, ...]


_HASHES = ("md5", "bigcrypt", "sha256", "sha512", "blowfish", "yescrypt", "gost_yescrypt")
_READ_BY_PAM = {
    "UMASK": _Reader("pam_umask", "session", ("umask",)),
    "ENCRYPT_METHOD": _Reader("pam_unix", "password", _HASHES),
    "FAIL_DELAY": _Reader("pam_faildelay", "auth", ("delay",)),
    "HOME_MODE": _Reader("pam_mkhomedir", "session", ("umask",)),
}


class LoginDefs(Program):
    name = "login.defs"
    files = (_PATH,)

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        asked = _SETTING.match(query.last_line.partition("#")[0])
        if asked is None or not asked[2]:
            return None
        key, wanted = asked[1].upper(), asked[2]
        text = host.files(_PATH).get(_PATH, "")

        def reading(value: str | None, when: str | None = None) -> Reading:
            if value is None:
                return Reading(None, when=when)
            return Reading(value, _PATH, when, query.respelt(wanted, _meaning(key, value)))

        readings = [reading(_first_value(key, text), f"for {module}") for module in _modules(key, host)]
        # A session's umask is PAM's alone. To the shadow tools it is only a stand-in for HOME_MODE.
        if key != "UMASK" or not readings:
            value = _last_value(key, text)
            if "#" not in (value or ""):
                readings.insert(0, reading(value))
            elif key in _READ_BY_PAM:  # It depends on the program whether the comment does harm.
                return None
            else:
                readings.append(Reading(value, _PATH, "with the comment as a part of it"))
        return ProgramAnswer(self.name, key, wanted, readings)


def _modules(key: str, host: Asker) -> Iterator[str]:
    """Yield the PAM module that takes this key from login.defs on the host, if there is one."""
    reader = _READ_BY_PAM.get(key)
    if reader is None:
        return
    for line in (line for service in _SERVICES for line in pam.stack(service, host)):
        is_overridden = any(word.partition("=")[0] in reader.overrides for word in line.arguments)
        if (line.module, line.type) == (f"{reader.module}.so", reader.type) and not is_overridden:
            yield reader.module
            return


def _first_value(key: str, text: str) -> str | None:
    settings = filter(None, map(_SETTING_FOR_PAM.match, without_comments(text)))
    return next((setting[2] for setting in settings if setting[1].upper() == key), None)


def _last_value(key: str, text: str) -> str | None:
    settings = filter(None, map(_SETTING.match, reversed(text.splitlines())))
    return next((setting[2] for setting in settings if setting[1] == key), None)


def _meaning(key: str, value: str) -> str:
    """Numbers are read as in C, where a leading zero makes one octal."""
    if key not in _OCTAL and re.fullmatch(r"0[0-7]{1,20}", value):
        return str(int(value, 8))
    return value
