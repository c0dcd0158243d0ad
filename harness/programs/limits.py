"""pam_limits: the last line wins, one for a user or a group wins over `*`, and `-` sets both limits."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from harness.core.survey import Setting
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs import pam_stack, strictness
from harness.programs.base import Program, without_comments
from harness.programs.edits import literal
from harness.programs.formats import DROP_IN_NAME, if_scanned
from harness.programs.reader import HostReader

_AT_MOST = strictness.Order(lambda value: float(value) if value.isdecimal() else math.inf, "unlimited")


class _Limit(NamedTuple):
    domain: str
    type: str
    item: str
    value: str | None


class Limits(Program):
    name = "pam_limits"
    files = ("/etc/security/limits.conf", "/etc/security/limits.d/*.conf")
    editable_files = ("/etc/security/limits.*",)
    override_globs = files
    orders = dict.fromkeys(("hard core", "hard maxlogins", "hard maxsyslogins"), _AT_MOST)

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = _parse(query.last_line)
        if asked is None:
            return None
        type_ = "hard" if asked.type == "-" else asked.type
        by_domain = {asked.domain: Reading(None)}
        for path, limit in self._limits(host):
            if limit.type.lower() not in (type_, "-") or limit.item.lower() != asked.item:
                continue
            line = f"{asked.domain} {type_} {asked.item} {limit.value}"
            if limit.domain == asked.domain:
                by_domain[limit.domain] = Reading(limit.value, path, lines=[line])
            elif asked.domain == "*" and limit.domain != "root":  # `*` never covered root.
                by_domain[limit.domain] = Reading(
                    limit.value, path, f"for {limit.domain}", [line], is_exception=True
                )
        readings = list(by_domain.values())
        logins = [*pam_stack.stack("login", host), *pam_stack.stack("sshd", host)]
        if logins and not any(line.module == "pam_limits.so" for line in logins):
            readings = [Reading(None, when="in force, since no login uses the module")]
        return ProgramAnswer(self.name, f"{type_} {asked.item}", asked.value, readings)

    def settings(self, host: HostReader) -> list[Setting]:
        found = {}
        for _, limit in self._limits(host):
            if limit.value and limit.type in ("hard", "-"):
                scope = "" if limit.domain == "*" else f"for {limit.domain}"
                found[limit.item, scope] = Setting(f"hard {limit.item}", limit.value, scope)
        return [setting for setting in found.values() if setting.name in self.orders]

    def setting_in(self, path: str, line: str) -> Setting | None:
        limit = _parse(line)
        return Setting(f"hard {limit.item}", limit.value) if limit and limit.value else None

    def setting_pattern(self, line: str) -> str | None:
        limit = _parse(line)
        if limit is None or limit.value is None:
            return None
        return rf"^\s*{literal(limit.domain)}\s+({literal(limit.type)}|-)\s+{literal(limit.item)}\s"

    def file_for(self, matcher: LineMatcher, line: str) -> str | None:
        return if_scanned(f"/etc/security/limits.d/{DROP_IN_NAME}.conf", matcher)

    def _limits(self, host: HostReader) -> Iterator[tuple[str, _Limit]]:
        for path, text in host.files(*self.files).items():
            for limit in map(_parse, without_comments(text)):
                if limit and limit.value is not None:
                    yield path, limit


def _parse(line: str) -> _Limit | None:
    """Parse a line. The value may be missing, since a check's pattern may stop before it."""
    match line.split():
        case [domain, type_, item]:
            return _Limit(domain, type_, item, None)
        case [domain, type_, item, value, *_]:
            return _Limit(domain, type_, item, value)
    return None
