"""The audit rules: those that are loaded, and those that a boot will load from rules.d.

augenrules joins the files of rules.d, and auditctl stops at a rule that it cannot load.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from posixpath import basename, dirname

from msgspec import Struct

from harness.core.effective import Effective
from harness.core.survey import Ability
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import PLACEHOLDER, Sample
from harness.programs.audit_rule import AuditRule, BadAuditRule, parse
from harness.programs.base import AFTER_BOOT, NOW, Program
from harness.programs.edits import (
    Edit,
    Stage,
    command,
)
from harness.programs.formats import (
    WantedLine,
    as_fragment,
    first_accepted,
    first_word_pattern,
    if_scanned,
)
from harness.programs.reader import HostReader

_GENERATED = "/etc/audit/audit.rules"
_SOURCES = "/etc/audit/rules.d/*.rules"
_USES_AUGENRULES = """
need auditctl
grep -rhs '^Exec.*augenrules' /lib/systemd/system/audit* /etc/systemd/system/audit* || true
"""
_LIST_SYSCALLS = """
need auditctl; command -v ausyscall >/dev/null || exit 0
ausyscall "$1" --dump
"""
_LIST_ABSENT = 'for folder; do [ -d "$folder" ] || echo "$folder"; done'
_POSITIONS = {"-b": -1, "-f": -1, "-e": 1}
"""augenrules puts these before and after all rules."""
_CONTINUE_FLAGS = ("-c", "-i")
"""Without one of these, auditctl stops at the first rule that it cannot load."""
_KEY = re.compile(rf"(-k |key=)(?:{PLACEHOLDER})?$", re.IGNORECASE)
_WATCHED = re.compile(r"(?:-w |path=|dir=)(/\S*)")
_COMMENT = re.compile(r"\s+#.*")
_AT_A_COMMENT = "after boot, since a comment after a rule ends the load"
_CALL = re.compile(r"-S (\w+)")
_SETTINGS = ("-b", "-e", "-f", "-r", "--backlog_wait_time")


class _LoadedLine(Struct, frozen=True):
    path: str
    text: str
    error: str | None
    is_fatal: bool


class Audit(Program):
    name = "audit"
    files = (_GENERATED, _SOURCES)
    editable_files = ("/etc/audit/*.rules",)
    override_globs = (_SOURCES,)

    def load_errors(self, host: HostReader) -> list[str]:
        return [f"{line.path}: {line.error}" for line in _simulate_loading(host) if line.is_fatal]

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        line = _COMMENT.sub("", query.last_line)
        if flag := re.fullmatch(r"(-[bef])\s+(\d+)", line):
            return self._flag_in_force(query, flag[1], flag[2], host)
        # A pattern may match only the start of a rule, and leave out the filters that follow.
        begins = f"{' '.join(line.split())} "
        whole = [text for _, text in _rules_on_disk(host) if f"{text} ".startswith(begins)]
        line = min(filter(query.accepts, whole), key=len, default=line)
        line = _COMMENT.sub("", line)
        wanted = _parse_if_valid(line)
        if wanted is None:
            return None

        def reading(lines: list[tuple[str, str]], when: str) -> Reading:
            for path, text in sorted(lines, key=lambda line: _evaluation_order(line[1])):
                rule = _parse_if_valid(text)
                if rule and rule.silences(wanted):
                    return Reading(f"cut off by {text}", path or None, when)
                if rule and rule.covers(wanted):
                    return Reading("loaded", path or None, when, [query.line])
            return Reading(None, when=when)

        readings = [reading(_loaded_at_boot(host), AFTER_BOOT)]
        if readings[0].value is None and (stopped := self._stopped(f"rule {line}", "it loaded", host)):
            return stopped
        # Only once a boot has read the files as they are, since a fix may not be able to load them.
        source = dirname(_SOURCES) if host.lines(_USES_AUGENRULES) else _GENERATED
        if not (wanted.is_listed_alike and host.has_booted_with(source)):
            return ProgramAnswer(self.name, f"rule {line}", "it loaded", readings)
        loaded = host.lines("auditctl -l")
        readings.append(reading([("", text) for text in loaded], NOW))
        said = "\n".join(text for text in loaded if (rule := _parse_if_valid(text)) and rule.covers(wanted))
        return ProgramAnswer(self.name, f"rule {line}", "it loaded", readings, "auditctl -l", said)

    def abilities(self, host: HostReader) -> list[Ability]:
        """Return each thing that is audited by itself, since a fix may well group the rules otherwise."""
        audited = []
        for rule in filter(None, (_parse_if_valid(text) for _, text in _loaded_at_boot(host))):
            if rule.action == "always" and rule.path:
                audited += [f"{rule.path} for {permission}" for permission in sorted(rule.permissions)]
            elif rule.action == "always":
                audited += [f"the system call {call}" for call in sorted(rule.calls)]
        return [Ability(f"{each} is audited", f"stop auditing {each}", is_reported=False) for each in audited]

    def _flag_in_force(self, query: SettingQuery, flag: str, wanted: str, host: HostReader) -> ProgramAnswer:
        reading = Reading(None, when=AFTER_BOOT)
        for line in _simulate_loading(host):
            if line.text.startswith(flag):  # It takes effect before auditctl sees what follows it.
                value = line.text.removeprefix(flag).strip().partition(" ")[0]
                reading = Reading(value, line.path, AFTER_BOOT, query.with_value(wanted, value))
            if line.is_fatal:
                break
        stopped = self._stopped(flag, wanted, host) if reading.value is None else None
        return stopped or ProgramAnswer(self.name, flag, wanted, [reading])

    def _stopped(self, setting: str, wanted: str, host: HostReader) -> ProgramAnswer | None:
        """Return the answer for what is not loaded, if a line with a comment ends the load."""
        fatal = next((line for line in _simulate_loading(host) if line.is_fatal), None)
        if fatal is None or not _COMMENT.search(fatal.text):
            return None
        return ProgramAnswer(self.name, setting, wanted, [Reading(None, fatal.path, _AT_A_COMMENT)])

    def enforce(self, effective: Effective) -> list[Edit] | None:
        if effective.when != _AT_A_COMMENT or not effective.source:
            return None
        move = command("edit", r"s/^(\s*-[^#]*\S)\s+(#.*)/\2\n\1/", effective.source)
        return [
            Edit(f"Give each comment in {effective.source} a line of its own.", (move,)),
            *self.reload(""),
        ]

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Fill in the rule's key. It only names the records, so any will do."""
        if not sample.text.startswith("-"):
            return as_fragment(sample)
        subject = _WATCHED.search(sample.text) or _CALL.search(sample.text)
        name = re.sub(r"\W", "_", basename(subject[1].rstrip("/"))) if subject else "hardening"
        line = _KEY.sub(rf"\g<1>{name}", sample.display_text)
        if PLACEHOLDER in line:
            return sample
        return first_accepted(matcher, line) or sample

    def setting_pattern(self, line: str) -> str | None:
        return first_word_pattern(line) if line.split()[0] in _SETTINGS else None

    def file_for(self, matcher: LineMatcher, line: str) -> str | None:
        name = (
            "01-go-on" if line in _CONTINUE_FLAGS else "50-hardening"
        )  # Those count only for the rules after them.
        return if_scanned(f"/etc/audit/rules.d/{name}.rules", matcher)

    def add_missing(self, wanted: WantedLine) -> list[str]:
        commands = [command("make_file", wanted.path, "600"), *super().add_missing(wanted)]
        watched = _WATCHED.search(wanted.text)
        folder = dirname(watched[1].rstrip("/")) if watched else "/"
        if folder.count("/") > 2:
            refusal = command(
                "stop", f"{folder} is absent, so that this rule would keep later ones from loading"
            )
            commands.insert(0, f"! booted || {command('test', '-d', folder)} || {refusal}")
        return commands

    def reload(self, line: str) -> list[Edit]:
        load = "! booted || augenrules --load || echo 'The rules will be loaded at the next boot.'"
        return [Edit("Load the audit rules, unless they are locked.", (load,), Stage.LOAD)]


def _rules_on_disk(host: HostReader) -> list[tuple[str, str]]:
    """Return each rule with its file. augenrules joins the files at each start, in their natural order."""
    generates = host.lines(_USES_AUGENRULES)
    files = host.files(_SOURCES if generates else _GENERATED)
    lines = []
    for path in sorted(files, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(12), path)):
        texts = (" ".join(line.split()) for line in files[path].splitlines())
        lines += [(path, text) for text in texts if text and not text.startswith("#")]
    if generates:
        lines.sort(key=lambda line: _POSITIONS.get(line[1][:2], 0))
    return lines


def _simulate_loading(host: HostReader) -> Iterator[_LoadedLine]:
    """Yield what auditctl would say of each line. It can check a rule only by loading it."""
    written = _rules_on_disk(host)
    watched = {dirname(rule.path) for _, text in written if (rule := _parse_if_valid(text)) and rule.path}
    # In a root folder, a boot may yet make them.
    absent = host.lines(_LIST_ABSENT, *sorted(watched)) if watched and host.boots else []
    earlier: set[str] = set()
    for path, text in written:
        error = _load_error(text, earlier, absent, host)
        yield _LoadedLine(path, text, error, is_fatal=bool(error) and earlier.isdisjoint(_CONTINUE_FLAGS))
        earlier.add(text)


def _loaded_at_boot(host: HostReader) -> list[tuple[str, str]]:
    reached = takewhile(lambda line: not line.is_fatal, _simulate_loading(host))
    return [(line.path, line.text) for line in reached if not line.error]


def _load_error(text: str, earlier: set[str], absent: list[str], host: HostReader) -> str | None:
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


def _evaluation_order(line: str) -> tuple[bool, bool]:
    """Return a sort key. The kernel tries the list `task` first, and `-A` puts a rule at a list's head."""
    rule = _parse_if_valid(line)
    return rule is None or rule.list != "task", not line.startswith("-A")


def _parse_if_valid(line: str) -> AuditRule | None:
    try:
        return parse(line)
    except BadAuditRule:
        return None


def _unknown_calls(rule: AuditRule, host: HostReader) -> set[str]:
    known = set(host.output(_LIST_SYSCALLS, rule.arch or "b64").split())
    if not known:
        return set()
    return set(rule.calls) - known - {"all"}
