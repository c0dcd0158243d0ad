"""Drift in words, for `report drift` and for the top of the other reports."""

from collections.abc import Sequence
from textwrap import indent

from msgspec import Struct

from harness.core.drift import Aspect, DriftCause
from harness.core.evidence import Result
from harness.core.names import short_name
from harness.core.scans import ScanSummary
from harness.core.text import clip, listed, one_line
from harness.queries.drift import Drift, DriftedRule, UndoneFix
from harness.report import scans, waivers
from harness.report.across import Account, SharedRule, by_rule
from harness.report.compliance import Compliance
from harness.report.figures import NOT_RECORDED, to_minute
from harness.report.labels import cited, with_labels
from harness.report.tables import Cell, Table

_LONGEST_APPROACH = 160
_CAUSES = {
    DriftCause.HOST: "The host changed.",
    DriftCause.CONTENT: "The content changed what this rule checks.",
    DriftCause.PROFILE: "The profile changed what this rule checks.",
    DriftCause.TAILORING: "The tailoring changed what this rule checks.",
    DriftCause.OVERRIDE: "A person had overridden the result in one of the scans.",
    DriftCause.UNKNOWN: "The content or profile changed. Only two ARFs can show whether this rule did.",
}


class DriftSection(Struct, frozen=True):
    name: str
    heading: str
    rules: list[SharedRule]

    def as_table(self) -> Table:
        rows: list[tuple[Cell, ...]] = []
        for rule in self.rules:
            for account, targets in rule.accounts.items():
                name = short_name(rule.rule)
                rows.append((name, rule.severity, cited(rule) or None, *account.notes, listed(targets)))
        return Table(("Rule", "Severity", "References", "Change", "Cause", "On"), rows)


def regressions(drifts: Sequence[Drift]) -> list[DriftSection]:
    """Those of the host, and then the rest. Each rule is told in full."""
    of_host, of_check = [], []
    for drift in drifts:
        for rule in drift.regressed:
            result = Result.FIXED if rule.fixed_again else rule.after
            found = (drift.target, rule, Account(result, _notes(rule), rule.explanation))
            if rule.cause is DriftCause.HOST:
                of_host.append(found)
            else:
                of_check.append(found)
    sections = [
        DriftSection("drift", "Drift: passed last time, and failed since", by_rule(of_host)),
        DriftSection("rechecked", "Passed last time, and fails a changed check", by_rule(of_check)),
    ]
    return [section for section in sections if section.rules]


def other_changes(drifts: Sequence[Drift]) -> list[DriftSection]:
    """A row is enough for each of these. There may be hundreds, after a run or with another profile."""
    new, dropped, improved = [], [], []
    for drift in drifts:
        new += [_in_short(drift, rule) for rule in drift.newly_checked]
        dropped += [_in_short(drift, rule) for rule in drift.no_longer_checked]
        improved += [_in_short(drift, rule) for rule in drift.improved]
    sections = [
        DriftSection("new", "Newly checked, and failing", by_rule(new)),
        DriftSection("dropped", "No longer checked", by_rule(dropped)),
        DriftSection("improved", "Improved", by_rule(improved)),
    ]
    return [section for section in sections if section.rules]


def scan_changes(drifts: Sequence[Drift]) -> list[str]:
    """What differs in how the targets were scanned, a sentence each."""
    targets: dict[str, list[str]] = {}
    for drift in drifts:
        for aspect in drift.changed:
            assert drift.previous and drift.latest
            before, after = _stated(aspect, drift.previous), _stated(aspect, drift.latest)
            sentence = f"The {aspect} changed from {before} to {after}"
            if before == after:
                sentence = f"The {aspect} changed"
            targets.setdefault(sentence, []).append(drift.target)
    if len(drifts) == 1:
        return [f"{sentence}." for sentence in targets]
    return [f"{sentence}, on {listed(names)}." for sentence, names in targets.items()]


def as_text(drifts: Sequence[Drift]) -> str:
    if not drifts:
        return "No whole scan is recorded; start with harness run or import."
    blocks = [_overview(drifts).as_text(), *lead(drifts)]
    if not any(drift.previous for drift in drifts):
        blocks.append("There is no earlier scan to compare with.")
    elif not regressions(drifts):
        blocks.append("Nothing that passed last time has failed since.")
    for section in other_changes(drifts):
        blocks.append(_under_heading(section, section.as_table().as_text()))
    return "\n\n".join(blocks)


def lead(drifts: Sequence[Drift]) -> list[str]:
    """The blocks of text with which a report begins. None if nothing is amiss."""
    blocks = []
    for section in regressions(drifts):
        blocks.append(_under_heading(section, "\n\n".join(map(_rule_in_full, section.rules))))
    if sentences := scan_changes(drifts):
        blocks.append("\n".join(map(one_line, sentences)))
    return blocks


def _under_heading(section: DriftSection, body: str) -> str:
    return f"{section.heading} ({len(section.rules)})\n{indent(body, '  ')}"


def _overview(drifts: Sequence[Drift]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for drift in drifts:
        numbers = (len(drift.regressed), len(drift.improved))
        rows.append((drift.target, *_when_and_how(drift.previous), *_when_and_how(drift.latest), *numbers))
    return Table(("Target", "Last time (UTC)", "Then", "Latest (UTC)", "Now", "Regressed", "Improved"), rows)


def _when_and_how(scan: ScanSummary | None) -> tuple[Cell, Cell]:
    if scan is None:
        return None, None
    return to_minute(scan.time), scans.with_tailoring(Compliance.of(scan.counts).percent, scan.tailoring)


def _rule_in_full(rule: SharedRule) -> str:
    heading = short_name(rule.rule)
    if rule.title:
        heading += f" ({rule.title})"
    lines = [one_line(with_labels(heading, rule))]
    for account, targets in rule.accounts.items():
        lines.append("  " + one_line(f"{account.result} on {listed(targets)}"))
        lines += ["    " + one_line(note) for note in account.notes]
        if account.explanation:
            lines.append(indent(account.explanation, "    "))
    return "\n".join(lines)


def _notes(rule: DriftedRule) -> tuple[str, ...]:
    notes = [_CAUSES[rule.cause]]
    for value in rule.values:
        notes.append(f"{scans.value_name(value.id)} was {value.before}, and is now {value.after}.")
    if rule.undone_fix:
        notes.append(_undone(rule.undone_fix))
    if rule.fixed_again:
        notes.append("The run found it failing, and has fixed it again.")
    if rule.waiver:
        notes.append(waivers.sentence(rule.waiver))
    return tuple(notes)


def _undone(fix: UndoneFix) -> str:
    by = f" by {fix.worker}" if fix.worker else ""
    text = f"An accepted fix was undone: attempt {fix.number}{by}, of {to_minute(fix.time)} UTC"
    if fix.approach:
        text += f" ({clip(fix.approach, _LONGEST_APPROACH)})"
    if fix.withdrawn:
        return f"{text}. It was withdrawn: {fix.withdrawn.reason}"
    return f"{text}."


def _in_short(drift: Drift, rule: DriftedRule) -> tuple[str, DriftedRule, Account]:
    change = f"{rule.before or 'notselected'} to {rule.after or 'notselected'}"
    return drift.target, rule, Account(rule.after, (change, rule.cause), None)


def _stated(aspect: Aspect, scan: ScanSummary) -> str:
    match aspect:
        case Aspect.CONTENT:
            return scans.content_name(scan.benchmark, scan.benchmark_version)
        case Aspect.PROFILE:
            return scans.profile_name(scan.extends or scan.profile or "none")
        case Aspect.TAILORING if scan.tailoring:
            return f"one that {scans.tailoring_changes(scan.tailoring)}"
        case Aspect.TAILORING:
            return "none"
        case Aspect.SCANNER:
            return scan.scanner or NOT_RECORDED
    return scan.host or NOT_RECORDED
