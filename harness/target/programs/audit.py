"""The audit rules: those that are loaded, and those that a boot will load from rules.d."""

import re
from collections.abc import Iterator
from itertools import takewhile
from posixpath import dirname

from msgspec import Struct

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs.audit_rule import AuditRule, BadAuditRule, parse
from harness.target.programs.base import AFTER_BOOT, NOW, Asker, Program

_GENERATED = "/etc/audit/audit.rules"
_SOURCES = "/etc/audit/rules.d/*.rules"
_GENERATES = """
need auditctl
grep -rhs '^Exec.*augenrules' /lib/systemd/system/audit* /etc/systemd/system/audit* || true
"""
_UNKNOWN_CALLS = """
need auditctl; command -v ausyscall >/dev/null || exit 0
ausyscall "$1" --dump
"""
_ABSENT = 'for folder; do [ -d "$folder" ] || echo "$folder"; done'
_MOVED = {"-b": -1, "-f": -1, "-e": 1}
"""augenrules puts these before and after all rules."""
_GO_ON = ("-c", "-i")
"""Without one of these, auditctl stops at the first rule that it cannot load."""


class _RulesLine(Struct, frozen=True):
    path: str
    text: str
    fault: str | None
    is_fatal: bool


class Audit(Program):
    name = "audit"
    files = (_GENERATED, _SOURCES)

    def complaints(self, host: Asker) -> list[str]:
        return [f"{line.path}: {line.fault}" for line in _at_boot(host) if line.is_fatal]

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        line = query.last_line
        if flag := re.fullmatch(r"(-[bef])\s+(\d+)", line):
            return self._of_flag(query, flag[1], flag[2], host)
        # A pattern may match only the start of a rule, and leave out the filters that follow.
        begins = f"{' '.join(line.split())} "
        whole = [text for _, text in _written(host) if f"{text} ".startswith(begins)]
        line = min(filter(query.accepts, whole), key=len, default=line)
        wanted = _parsed(line)
        if wanted is None:
            return None

        def reading(lines: list[tuple[str, str]], when: str) -> Reading:
            for path, text in sorted(lines, key=lambda line: _rank(line[1])):
                rule = _parsed(text)
                if rule and rule.silences(wanted):
                    return Reading(f"cut off by {text}", path or None, when)
                if rule and rule.covers(wanted):
                    return Reading("loaded", path or None, when, [query.line])
            return Reading(None, when=when)

        readings = [reading(_loaded_at_boot(host), AFTER_BOOT)]
        # Only once a boot has read the files as they are, since a fix may not be able to load them.
        source = dirname(_SOURCES) if host.lines(_GENERATES) else _GENERATED
        if not (wanted.is_listed_alike and host.has_booted_with(source)):
            return ProgramAnswer(self.name, f"rule {line}", "it loaded", readings)
        loaded = host.lines("auditctl -l")
        readings.append(reading([("", text) for text in loaded], NOW))
        said = "\n".join(text for text in loaded if (rule := _parsed(text)) and rule.covers(wanted))
        return ProgramAnswer(self.name, f"rule {line}", "it loaded", readings, "auditctl -l", said)

    def _of_flag(self, query: SettingQuery, flag: str, wanted: str, host: Asker) -> ProgramAnswer:
        reading = Reading(None, when=AFTER_BOOT)
        for path, line in _loaded_at_boot(host):
            if line.startswith(flag):
                value = line.removeprefix(flag).strip().partition(" ")[0]
                reading = Reading(value, path, AFTER_BOOT, query.respelt(wanted, value))
        return ProgramAnswer(self.name, flag, wanted, [reading])


def _written(host: Asker) -> list[tuple[str, str]]:
    """augenrules writes audit.rules anew at each start, from the files in their natural order."""
    generates = host.lines(_GENERATES)
    files = host.files(_SOURCES if generates else _GENERATED)
    lines = []
    for path in sorted(files, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(12), path)):
        texts = (" ".join(line.split()) for line in files[path].splitlines())
        lines += [(path, text) for text in texts if text and not text.startswith("#")]
    if generates:
        lines.sort(key=lambda line: _MOVED.get(line[1][:2], 0))
    return lines


def _at_boot(host: Asker) -> Iterator[_RulesLine]:
    """auditctl can check a rule only by loading it, so this tells what it would say."""
    written = _written(host)
    watched = {dirname(rule.path) for _, text in written if (rule := _parsed(text)) and rule.path}
    # In a root folder, a boot may yet make them.
    absent = host.lines(_ABSENT, *sorted(watched)) if watched and host.boots else []
    earlier: set[str] = set()
    for path, text in written:
        fault = _fault(text, earlier, absent, host)
        yield _RulesLine(path, text, fault, is_fatal=bool(fault) and earlier.isdisjoint(_GO_ON))
        earlier.add(text)


def _loaded_at_boot(host: Asker) -> list[tuple[str, str]]:
    reached = takewhile(lambda line: not line.is_fatal, _at_boot(host))
    return [(line.path, line.text) for line in reached if not line.fault]


def _fault(text: str, earlier: set[str], absent: list[str], host: Asker) -> str | None:
    try:
        rule = parse(text)
    except BadAuditRule as error:
        return f"{error}: {text}"
    if rule is None:
        return None
    if rule.calls and (unknown := _unknown_calls(rule, host)):
        return f"Syscall name unknown: {min(unknown)}"
    if rule.path and dirname(rule.path) in absent:
        return f"No such file or directory: {text}"
    if text in earlier:
        return f"Rule exists: {text}"
    return None


def _rank(line: str) -> tuple[bool, bool]:
    """The list `task` is asked before any other, and `-A` puts a rule at the head of its list."""
    rule = _parsed(line)
    return rule is None or rule.list != "task", not line.startswith("-A")


def _parsed(line: str) -> AuditRule | None:
    try:
        return parse(line)
    except BadAuditRule:
        return None


def _unknown_calls(rule: AuditRule, host: Asker) -> set[str]:
    known = set(host.output(_UNKNOWN_CALLS, rule.arch or "b64").split())
    if not known:
        return set()
    return set(rule.calls) - known - {"all"}
