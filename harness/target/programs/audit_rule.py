"""One audit rule, without its spelling. `auditctl -l` prints a rule otherwise than it was written."""

import re
from collections.abc import Sequence

from msgspec import Struct

_LISTS = {"exit", "task", "user", "exclude", "filesystem", "io_uring"}
_ACTIONS = {"always", "never"}
_OPTIONS = {"-a", "-A", "-w", "-p", "-S", "-F", "-C", "-k"}
_CONTROLS = {
    *("-b", "-c", "-D", "-d", "-e", "-f", "-i", "-q", "-r", "-t", "-W"),
    *("--backlog_wait_time", "--loginuid-immutable", "--reset-lost"),
}
_FIELD = re.compile(
    r"(a[0-3]|arch|auid|loginuid|dev(?:major|minor)|dir|(?:e|s|fs|obj_)?[gu]id|exe|exit|fstype|filetype|inode"
    r"|key|msgtype|(?:obj|subj)_\w+|path|perm|pers|p?pid|saddr_fam|sessionid|success)(!=|<=|>=|&=|[=<>&])(.+)"
)
_NO_USER = ("unset", "-1", "4294967295")
_ALL_PERMISSIONS = "rwxa"


class BadAuditRule(Exception):
    pass


class AuditRule(Struct, frozen=True):
    action: str
    list: str
    arch: str | None
    calls: frozenset[str]
    path: str | None
    permissions: frozenset[str]
    filters: frozenset[str]
    """All others but the key, which changes nothing about what is recorded."""

    def covers(self, other: "AuditRule") -> bool:
        """Whether it does at least what the other does."""
        if (self.action, self.list, self.path) != (other.action, other.list, other.path):
            return False
        return self._applies_to(other)

    def silences(self, other: "AuditRule") -> bool:
        """Whether nothing is left for the other to record, if this comes first."""
        if self.action != "never" or other.action == "never":
            return False
        if self.list == "task":
            return not self.filters and other.list == "exit"
        return self.list == other.list and self.path in (None, other.path) and self._applies_to(other)

    def _applies_to(self, other: "AuditRule") -> bool:
        any_call = not self.calls or "all" in self.calls
        # Without an architecture, the calls' names stand for their numbers on the host's own.
        any_arch = self.arch is None and (any_call or other.arch != "b32")
        return (
            (any_arch or self.arch == other.arch)
            and (any_call or bool(other.calls and other.calls <= self.calls))
            and (not self.permissions or bool(other.permissions and other.permissions <= self.permissions))
            and self.filters <= other.filters
        )


def parse(line: str) -> AuditRule | None:
    """None for a line that sets an option."""
    words = line.split()
    if not words or words[0] in _CONTROLS:
        return None
    if len(words) % 2:
        raise BadAuditRule("an option has no value")
    options = list(zip(words[::2], words[1::2], strict=True))
    if unknown := {option for option, _ in options} - _OPTIONS:
        raise BadAuditRule(f"unknown option {min(unknown)}")
    last = dict(options)
    parts = set((last.get("-a") or last.get("-A") or "").split(","))
    calls = {call for option, value in options if option == "-S" for call in value.split(",")}
    fields, filters = _fields(options)
    if "-w" in last:
        parts = {"always", "exit"}
        fields |= {"path": last["-w"], "perm": _ALL_PERMISSIONS}
    if "-p" in last:
        fields["perm"] = last["-p"]

    if len(parts & _LISTS) != 1 or len(parts & _ACTIONS) != 1:
        raise BadAuditRule("bad list or action")
    if not set(fields.get("perm", "")) <= set(_ALL_PERMISSIONS):
        raise BadAuditRule(f"permission {fields['perm']} isn't supported")
    path = fields.get("path")
    return AuditRule(
        min(parts & _ACTIONS),
        min(parts & _LISTS),
        fields.get("arch"),
        frozenset(calls),
        path and (path.rstrip("/") or "/"),
        frozenset(fields.get("perm", "")),
        frozenset(filters),
    )


def _fields(options: Sequence[tuple[str, str]]) -> tuple[dict[str, str], set[str]]:
    """Those that say what is watched, and the other filters."""
    fields = {}
    filters = set()
    for option, value in options:
        if option not in ("-F", "-C"):
            continue
        name, operator, operand = _field(value)
        if operator == "=" and name in ("arch", "path", "dir", "perm"):
            fields["path" if name == "dir" else name] = operand
        elif option == "-C":  # Either side may come first.
            filters.add(operator.join(sorted((name, operand))))
        elif name != "key":
            filters.add(name + operator + operand)
    return fields, filters


def _field(text: str) -> tuple[str, str, str]:
    field = _FIELD.fullmatch(text)
    if field is None:
        raise BadAuditRule(f"-F unknown field: {text}")
    name, operator, operand = field.groups()
    if name.endswith("uid") and operand in _NO_USER:
        operand = "unset"
    elif re.fullmatch(r"0x[0-9A-Fa-f]{1,16}", operand):
        operand = str(int(operand, 16))
    elif re.fullmatch(r"0[0-7]{1,20}", operand):
        operand = str(int(operand, 8))
    return name.replace("loginuid", "auid"), operator, operand
