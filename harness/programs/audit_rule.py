"""Parse an audit rule into its meaning, since `auditctl -l` does not print a rule as it was written."""

import errno
import getopt
import re
from collections.abc import Sequence

from msgspec import Struct

_LISTS = {"exit", "task", "user", "exclude", "filesystem", "io_uring"}
_ACTIONS = {"always", "never"}
_OPTIONS = "a:A:w:p:S:F:C:k:"
_CONTROLS = ("-b", "-c", "-D", "-d", "-e", "-f", "-i", "-q", "-r", "-t", "-W", "--")
_FIELD = re.compile(
    r"(a[0-3]|arch|auid|loginuid|dev(?:major|minor)|dir|(?:e|s|fs|obj_)?[gu]id|exe|exit|fstype|filetype|inode"
    r"|key|msgtype|(?:obj|subj)_\w+|path|perm|pers|p?pid|saddr_fam|sessionid|success)(!=|<=|>=|&=|[=<>&])(.+)"
)
_STRAY_WORD = "parameter passed without an option given"
"""Also said of a comment, unless it is the whole line."""
_NO_USER = ("unset", "-1", "4294967295")
_ALL_PERMISSIONS = "rwxa"
# From version 3.1.3, libaudit gives a rule with `arch` and `perm` every system call that could use the
# permission. Its lists vary by version and architecture; all of them have these.
_CALLS_OF_PERMISSION = {
    "r": {"openat", "readlinkat", "getxattr", "listxattr"},
    "w": {"openat", "mkdirat", "unlinkat", "symlinkat", "truncate"},
    "x": {"execve"},
    "a": {"fchmod", "fchmodat", "fchownat", "setxattr", "removexattr"},
}
_ARCHITECTURES = {
    **dict.fromkeys(("x86_64", "aarch64", "ppc64", "ppc64le", "s390x"), "b64"),
    **dict.fromkeys(("i386", "i486", "i586", "i686", "arm", "ppc", "s390"), "b32"),
}
# Names that `auditctl -l` prints as numbers, and numbers that it prints as names.
_LISTED_DIFFERENTLY = re.compile(r"\w*[ug]id[!<>=&]+(?!unset$)[a-z_].*|filetype\W.*|(?:msgtype|fstype)\W+\d+")


class BadAuditRule(Exception):
    """auditctl would refuse the line. The message is in its words."""


class AuditRule(Struct, frozen=True):
    action: str
    list: str
    arch: str | None
    calls: frozenset[str]
    path: str | None
    permissions: frozenset[str]
    filters: frozenset[str]
    """All other fields but the key, which changes nothing about what is recorded."""

    @property
    def is_listed_alike(self) -> bool:
        """Whether it can be recognised in what `auditctl -l` prints."""
        return not any(map(_LISTED_DIFFERENTLY.fullmatch, self.filters)) and not any(
            map(str.isdecimal, self.calls)
        )

    def covers(self, other: "AuditRule") -> bool:
        """Return whether it does at least what the other does."""
        if (self.action, self.list, self.path) != (other.action, other.list, other.path):
            return False
        return self._applies_to(other)

    def silences(self, other: "AuditRule") -> bool:
        """Return whether nothing is left for the other to record, if this comes first."""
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
    """Parse a line of a rules file, or return None for one that sets an option. Raises BadAuditRule."""
    words = re.findall(r"(?:\\ |\S)+", line)
    if any(word.startswith("#") for word in words[1:]) and words[0].startswith(_CONTROLS):
        raise BadAuditRule(_STRAY_WORD)
    if not words or words[0].startswith(_CONTROLS):
        return None
    try:
        options, stray = getopt.gnu_getopt(words, _OPTIONS)
    except getopt.GetoptError as error:
        raise BadAuditRule(error.msg) from None
    if stray:
        raise BadAuditRule(_STRAY_WORD)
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
    permissions = frozenset(fields.get("perm", "").lower())
    if not permissions <= set(_ALL_PERMISSIONS):
        raise BadAuditRule(f"permission {fields['perm']} isn't supported")
    if permissions and all(_CALLS_OF_PERMISSION[each] <= calls for each in permissions):
        calls = set()
    path, arch = fields.get("path"), fields.get("arch")
    return AuditRule(
        min(parts & _ACTIONS),
        min(parts & _LISTS),
        arch and _ARCHITECTURES.get(arch, arch),
        frozenset(calls),
        path and (path.rstrip("/") or "/"),
        permissions,
        frozenset(filters),
    )


def _fields(options: Sequence[tuple[str, str]]) -> tuple[dict[str, str], set[str]]:
    """Return the fields that say what is watched, and the other filters."""
    fields = {}
    filters = set()
    for option, value in options:
        if option not in ("-F", "-C"):
            continue
        name, operator, operand = _field(value)
        if operator == "=" and name in ("arch", "path", "dir", "perm"):
            fields["path" if name == "dir" else name] = operand
        elif option == "-C":  # Either side may come first.
            filters.add(f" {operator} ".join(sorted((name, operand))))
        elif name != "key":
            filters.add(name + operator + operand)
    return fields, filters


def _field(text: str) -> tuple[str, str, str]:
    field = _FIELD.fullmatch(text)
    if field is None:
        raise BadAuditRule(f"-F unknown field: {text}")
    name, operator, operand = field.groups()
    if name.endswith("id") and operand in _NO_USER:
        operand = "unset"
    elif name == "exit" and re.fullmatch(r"-\d{1,4}", operand):
        operand = f"-{errno.errorcode.get(-int(operand), operand[1:])}"
    elif re.fullmatch(r"0x[0-9A-Fa-f]{1,16}", operand):
        operand = str(int(operand, 16))
    elif re.fullmatch(r"0[0-7]{1,20}", operand):
        operand = str(int(operand, 8))
    return name.replace("loginuid", "auid"), operator, operand
