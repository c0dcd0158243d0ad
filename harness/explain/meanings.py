"""Say in a program's own terms why a check rejects a line that the program takes."""

import re

from msgspec.structs import replace

from harness.explain.words import MEDIUM, TINY, quote
from harness.programs import audit_rule, format_of
from harness.programs.audit import Audit
from harness.programs.sshd import Sshd

_WITH_UNIT = re.compile(r"(?<=[\s=])(?:\d{1,9}[A-Za-z]{1,7})+(?=\s|$)")
_SSHD_TIME = re.compile(r"\s*\w+(time|interval|timeout)\b", re.IGNORECASE)
_SSHD_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def other_audit_syntax(line: str, example: str, path: str) -> str | None:
    """Return why an audit rule misses the pattern, if it says what the example does in other words."""
    if not isinstance(format_of(path), Audit):
        return None
    try:
        written, wanted = audit_rule.parse(line), audit_rule.parse(example)
    except audit_rule.BadAuditRule:
        return None
    if written is None or wanted is None:
        return None
    only = f"the check takes only the form {quote(example, MEDIUM)}"
    if written == wanted:
        return f"it is the same rule to auditd, in another syntax, and {only}"
    if written.covers(wanted):
        return f"it makes auditd record all that and more, but {only}"
    if replace(written, arch=wanted.arch) == wanted and wanted.arch is None:
        arch = quote(f"arch={written.arch}", TINY)
        return f"it is the same rule to auditd for {arch}, in another syntax, and {only}"
    if written.path and written.path == wanted.path and line.split()[0] != example.split()[0]:
        lacking = "".join(sorted(wanted.permissions - written.permissions)) if written.permissions else ""
        what = f"lacks the permission {quote(lacking, TINY)}" if lacking else "records less"
        return f"it watches that path in another syntax and {what}, and {only}"
    return None


def unit_mistake(line: str, path: str) -> tuple[str, str] | None:
    """Return what to say of a value that has a unit, and the line without that."""
    found = _WITH_UNIT.search(line)
    if found is None:
        return None

    def with_number(number: object) -> str:
        return f"{line[: found.start()]}{number}{line[found.end() :]}"

    parts = re.findall(r"(\d+)(\D+)", found[0].lower())
    reason = f"{quote(found[0], TINY)} has a unit, and the check takes only a bare number"
    is_time = isinstance(format_of(path), Sshd) and _SSHD_TIME.match(line)
    if is_time and all(unit in _SSHD_SECONDS for _, unit in parts):
        seconds = sum(int(number) * _SSHD_SECONDS[unit] for number, unit in parts)
        return f"{reason} (to sshd it means {seconds} seconds)", with_number(seconds)
    return reason, with_number(parts[0][0])
