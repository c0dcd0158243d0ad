"""login.defs, which has two readers.

The shadow tools take the last line for a key, want its name in upper case, and know of no comment after a
value. PAM's modules take the first line in any case, and drop a comment.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from harness.core.effective import Effective
from harness.core.survey import Setting
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs import pam, pam_stack, strictness
from harness.programs.base import Program, without_comments
from harness.programs.edits import Edit
from harness.programs.formats import (
    NameValueFormat,
)
from harness.programs.local_login import HASH_ORDER, new_password_hash
from harness.programs.profiles import session_value
from harness.programs.reader import HostReader

_PATH = "/etc/login.defs"
_SETTING = re.compile(r'\s*(\w+)[ \t]+"?([^"\n]*?)\s*(?:".*)?$')
_SETTING_FOR_PAM = re.compile(r"(\w+)[\s=]+(.*)")
_OCTAL = ("UMASK", "HOME_MODE", "TTYPERM")
_SERVICES = ("login", "sshd", "passwd")


class _PamReader(Struct, frozen=True):
    """A PAM module, and the arguments with which it does not look at login.defs."""

    module: str
    type: str
    overrides: tuple[str, ...]


_HASHES = ("md5", "bigcrypt", "sha256", "sha512", "blowfish", "yescrypt", "gost_yescrypt")
_READ_BY_PAM = {
    "UMASK": _PamReader("pam_umask", "session", ("umask",)),
    "ENCRYPT_METHOD": _PamReader("pam_unix", "password", _HASHES),
    "FAIL_DELAY": _PamReader("pam_faildelay", "auth", ("delay",)),
    "HOME_MODE": _PamReader("pam_mkhomedir", "session", ("umask",)),
}


class LoginDefs(NameValueFormat, Program):
    name = "login.defs"
    files = (_PATH,)
    orders = {  # noqa: RUF012
        "PASS_MAX_DAYS": strictness.LIMIT,
        "LOGIN_RETRIES": strictness.at_most(),
        "LOGIN_TIMEOUT": strictness.TIMEOUT,
        "UMASK": strictness.UMASK,
        "HOME_MODE": strictness.MODE,
        "ENCRYPT_METHOD": HASH_ORDER,
        **dict.fromkeys(
            ("PASS_MIN_*", "PASS_WARN_AGE", "FAIL_DELAY", "*_ROUNDS", "*_COST_FACTOR"),
            strictness.at_least("0"),
        ),
    }

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = _SETTING.match(query.last_line.partition("#")[0])
        if asked is None or not asked[2]:
            return None
        key, wanted = asked[1].upper(), asked[2]
        text = host.files(_PATH).get(_PATH, "")

        def reading(value: str | None, when: str | None = None) -> Reading:
            if value is None:
                return Reading(None, when=when)
            return Reading(value, _PATH, when, query.with_value(wanted, _as_decimal(key, value)))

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
        # pam_unix's arguments decide too, and so do user groups, for which pam_umask copies bits.
        if key == "UMASK" and _has_logins(host):
            umask = session_value(host, "command", "umask")
            readings.append(Reading(umask, None, "in a user's session", query.with_value(wanted, umask)))
        elif key == "ENCRYPT_METHOD" and _has_logins(host):
            method = new_password_hash(host)
            if method and HASH_ORDER.is_looser(method, wanted):
                sample = query.with_value(wanted, method.upper())
                readings.append(Reading(method, None, "for a new password", sample))
        return ProgramAnswer(self.name, key, wanted, readings)

    def enforce(self, effective: Effective) -> list[Edit] | None:
        if effective.source or effective.value is None or not effective.wanted:
            return None
        if effective.setting == "ENCRYPT_METHOD":
            return [pam.set_hash(effective.wanted.lower())]
        if effective.setting == "UMASK":
            return [pam.set_exact_umask()]
        return None

    def settings(self, host: HostReader) -> list[Setting]:
        lines = without_comments(host.files(_PATH).get(_PATH, ""))
        found = {each.name: each for line in lines if (each := self.setting_in(_PATH, line))}
        return [each for each in found.values() if self.order_of(each.name)]

    def setting_in(self, path: str, line: str) -> Setting | None:
        found = _SETTING.match(line)
        return Setting(found[1].upper(), found[2]) if found else None


def _has_logins(host: HostReader) -> bool:
    return "su" in pam_stack.service_names(host)


def _modules(key: str, host: HostReader) -> Iterator[str]:
    """Yield the PAM module that takes this key from login.defs on the host, if there is one."""
    reader = _READ_BY_PAM.get(key)
    if reader is None:
        return
    for line in (line for service in _SERVICES for line in pam_stack.stack(service, host)):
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


def _as_decimal(key: str, value: str) -> str:
    """Convert a number that has a leading zero, which makes it octal as in C. Modes stay as they are."""
    if key not in _OCTAL and re.fullmatch(r"0[0-7]{1,20}", value):
        return str(int(value, 8))
    return value
