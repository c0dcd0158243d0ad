"""`report drift`: the rules whose results changed since the previous scan. The other reports open with it."""

from collections.abc import Mapping, Sequence
from textwrap import indent

from msgspec import Struct
from msgspec.structs import replace

from harness.core.attempt import Withdrawal
from harness.core.evidence import Result
from harness.core.masking import masked
from harness.core.names import key_of, short_name
from harness.core.scans import (
    Aspect,
    DriftCause,
    ScannedRule,
    ScanRecord,
    ScanSummary,
    ValueChange,
    aspects_changed,
    cause_of,
    cause_of_selection,
    passes,
    values_changed,
)
from harness.core.text import clip, join_items, one_line
from harness.core.verdict import Verdict
from harness.reports import scans, waivers
from harness.reports.text import (
    NOT_RECORDED,
    Cell,
    Compliance,
    FleetRule,
    RuleDetail,
    Table,
    cited,
    group_by_rule,
    to_minute,
    with_labels,
)
from harness.reports.waivers import ListedWaiver, Waivers
from harness.store.history import History

_LONGEST_APPROACH = 160
_CAUSES = {
    DriftCause.HOST: "The host changed.",
    DriftCause.CONTENT: "The content changed what this rule checks.",
    DriftCause.PROFILE: "The profile changed what this rule checks.",
    DriftCause.TAILORING: "The tailoring changed what this rule checks.",
    DriftCause.OVERRIDE: "A person had overridden the result in one of the scans.",
    DriftCause.UNKNOWN: "The content or profile changed. Only two ARFs can show whether this rule did.",
}


class UndoneFix(Struct, frozen=True, kw_only=True):
    """The ACCEPT that had made a rule pass."""

    attempt: str
    number: int
    run: str | None
    time: str
    worker: str | None
    approach: str | None
    withdrawn: Withdrawal | None
    """The withdrawal, if a person took the fix back."""


class DriftedRule(Struct, frozen=True, kw_only=True):
    """A rule whose result changed. The fields are its keys in `harness report drift --json`."""

    rule: str
    title: str
    severity: str
    references: tuple[str, ...]
    before: Result | None
    after: Result | None
    """`before` and `after` are None where that scan did not select the rule."""
    cause: DriftCause
    values: tuple[ValueChange, ...] = ()
    explanation: str | None = None
    undone_fix: UndoneFix | None = None
    fixed_again: bool = False
    """The run found it failing, and left it passing."""
    waiver: ListedWaiver | None = None


class TrendPoint(Struct, frozen=True):
    time: str
    counts: Mapping[Result, int]
    changed: tuple[Aspect, ...]
    """What differs in how the target was scanned, since the previous point."""


class Drift(Struct, frozen=True, kw_only=True):
    """The difference between two scans. The fields are a target's keys in `harness report drift --json`."""

    target: str
    previous: ScanSummary | None = None
    latest: ScanSummary | None = None
    changed: tuple[Aspect, ...] = ()
    regressed: tuple[DriftedRule, ...] = ()
    """The rules that passed, and now fail or cannot be judged."""
    improved: tuple[DriftedRule, ...] = ()
    newly_checked: tuple[DriftedRule, ...] = ()
    """The rules that fail, and were not checked before."""
    no_longer_checked: tuple[DriftedRule, ...] = ()
    trend: tuple[TrendPoint, ...] = ()


class DriftSection(Struct, frozen=True):
    name: str
    heading: str
    rules: list[FleetRule]

    def as_table(self) -> Table:
        rows: list[tuple[Cell, ...]] = []
        for rule in self.rules:
            for detail, targets in rule.details.items():
                name = short_name(rule.rule)
                rows.append((name, rule.severity, cited(rule) or None, *detail.notes, join_items(targets)))
        return Table(("Rule", "Severity", "References", "Change", "Cause", "On"), rows)


def compare(
    history: History, previous: ScanRecord, first: ScanRecord, last: ScanRecord, waivers: Waivers
) -> Drift:
    """Compare a run's `first` and `last` scans with the previous one. For a lone scan they are the same.

    A run may fix again what it finds broken. That is drift all the same, and only its first scan shows it.
    """
    comparison = _ScanComparison(history, previous, last, waivers)
    found_by_run = _by_key(first)
    old_rules = _by_key(previous)
    new_rules = _by_key(last)
    regressed, improved, newly_checked, no_longer_checked = [], [], [], []
    for key in new_rules | old_rules:
        old, found, new = old_rules.get(key), found_by_run.get(key), new_rules.get(key)
        if _passes(old) and _is_open(new):
            regressed.append(comparison.regression(old, new))
        elif _passes(old) and _is_open(found):
            regressed.append(replace(comparison.regression(old, found), fixed_again=_passes(new)))
        elif _is_open(old) and _passes(new):
            assert old and new
            # Of a false pass, only the program's answer is news.
            if not old.is_false_pass or (last.summary.probed and not new.is_unanswered):
                improved.append(comparison.entry(old, new))
        elif _is_open(new) and not _is_checked(old):
            newly_checked.append(comparison.entry(old, new))
        elif _is_checked(old) and not _is_checked(new):
            no_longer_checked.append(comparison.entry(old, new))
    return Drift(
        target=last.summary.target,
        previous=previous.summary,
        latest=last.summary,
        changed=comparison.changed,
        regressed=tuple(regressed),
        improved=tuple(improved),
        newly_checked=tuple(newly_checked),
        no_longer_checked=tuple(no_longer_checked),
    )


def trend_of(summaries: Sequence[ScanSummary]) -> tuple[TrendPoint, ...]:
    points = []
    for before, scan in zip([*summaries[:1], *summaries], summaries, strict=False):
        points.append(TrendPoint(scan.time, scan.counts, aspects_changed(before, scan)))
    return tuple(points)


def regressions(drifts: Sequence[Drift]) -> list[DriftSection]:
    """Return a section of the regressions that the host caused, and one of the rest."""
    by_host, by_check = [], []
    for drift in drifts:
        for rule in drift.regressed:
            result = Result.FIXED if rule.fixed_again else rule.after
            found = (drift.target, rule, RuleDetail(result, _notes(rule), rule.explanation))
            if rule.cause is DriftCause.HOST:
                by_host.append(found)
            else:
                by_check.append(found)
    sections = [
        DriftSection("drift", "Drift: passed last time, and failed since", group_by_rule(by_host)),
        DriftSection("rechecked", "Passed last time, and fails a changed check", group_by_rule(by_check)),
    ]
    return [section for section in sections if section.rules]


def other_changes(drifts: Sequence[Drift]) -> list[DriftSection]:
    """Return the sections that get one row a rule. After a run or a change of profile there are hundreds."""
    new, dropped, improved = [], [], []
    for drift in drifts:
        new += [_brief_entry(drift, rule) for rule in drift.newly_checked]
        dropped += [_brief_entry(drift, rule) for rule in drift.no_longer_checked]
        improved += [_brief_entry(drift, rule) for rule in drift.improved]
    sections = [
        DriftSection("new", "Newly checked, and failing", group_by_rule(new)),
        DriftSection("dropped", "No longer checked", group_by_rule(dropped)),
        DriftSection("improved", "Improved", group_by_rule(improved)),
    ]
    return [section for section in sections if section.rules]


def scan_changes(drifts: Sequence[Drift]) -> list[str]:
    """Return a sentence for each difference in how the targets were scanned."""
    targets: dict[str, list[str]] = {}
    for drift in drifts:
        for aspect in drift.changed:
            assert drift.previous and drift.latest
            before, after = _describe_aspect(aspect, drift.previous), _describe_aspect(aspect, drift.latest)
            sentence = f"The {aspect} changed from {before} to {after}"
            if before == after:
                sentence = f"The {aspect} changed"
            targets.setdefault(sentence, []).append(drift.target)
    if len(drifts) == 1:
        return [f"{sentence}." for sentence in targets]
    return [f"{sentence}, on {join_items(names)}." for sentence, names in targets.items()]


def as_text(drifts: Sequence[Drift]) -> str:
    if not drifts:
        return "No whole scan is recorded; start with harness run or import."
    blocks = [_overview(drifts).as_text(), *regression_blocks(drifts)]
    if not any(drift.previous for drift in drifts):
        blocks.append("There is no earlier scan to compare with.")
    elif not regressions(drifts):
        blocks.append("Nothing that passed last time has failed since.")
    for section in other_changes(drifts):
        blocks.append(_under_heading(section, section.as_table().as_text()))
    return "\n\n".join(blocks)


def regression_blocks(drifts: Sequence[Drift]) -> list[str]:
    """Return the blocks of text with which a report begins, if anything regressed or changed."""
    blocks = []
    for section in regressions(drifts):
        blocks.append(_under_heading(section, "\n\n".join(map(_rule_in_full, section.rules))))
    if sentences := scan_changes(drifts):
        blocks.append("\n".join(map(one_line, sentences)))
    return blocks


class _ScanComparison:
    """Describes the rules whose results differ between two scans."""

    def __init__(self, history: History, previous: ScanRecord, latest: ScanRecord, waivers: Waivers) -> None:
        self._history = history
        self._old = previous.summary
        self._new = latest.summary
        self._waivers = waivers
        self.changed = aspects_changed(self._old, self._new)

    def entry(self, old: ScannedRule | None, new: ScannedRule | None) -> DriftedRule:
        rule = new or old
        assert rule
        cause = cause_of_selection(self.changed)
        values: tuple[ValueChange, ...] = ()
        if old and new:
            cause = cause_of(old, new, self._old, self._new)
            values = values_changed(old, new)
        return DriftedRule(
            rule=rule.rule,
            title=rule.title,
            severity=rule.severity,
            references=rule.references,
            before=old.result_in_force if old else None,
            after=new.result_in_force if new else None,
            cause=cause,
            values=values,
            explanation=new.explanation if new else None,
            waiver=self._waivers.of(self._new.target, rule.rule, rule.aliases + rule.references),
        )

    def regression(self, old: ScannedRule | None, new: ScannedRule | None) -> DriftedRule:
        entry = self.entry(old, new)
        if entry.cause is not DriftCause.HOST:  # The fix may well be in place, and no longer enough.
            return entry
        return replace(entry, undone_fix=self._undone_fix(entry.rule))

    def _undone_fix(self, rule: str) -> UndoneFix | None:
        """Return the rule's last ACCEPT that stood when the previous scan was made."""
        for attempt in reversed(self._history.attempts(self._new.target, self._history.rules.lookup(rule))):
            was_withdrawn = attempt.withdrawn is not None and attempt.withdrawn.time <= self._old.time
            if attempt.verdict is not Verdict.ACCEPT or attempt.time > self._old.time or was_withdrawn:
                continue
            attempt = masked(attempt)
            assert attempt.attempt
            return UndoneFix(
                attempt=attempt.attempt.id,
                number=attempt.number,
                run=attempt.run,
                time=attempt.time,
                worker=attempt.worker,
                approach=attempt.approach.summary if attempt.approach else None,
                withdrawn=attempt.withdrawn,
            )
        return None


def _by_key(scan: ScanRecord) -> dict[str, ScannedRule]:
    """Index a scan's rules by key, since DISA gives a rule a new id with each revision."""
    return {key_of(id_): rule for id_, rule in scan.rules.items()}


def _passes(rule: ScannedRule | None) -> bool:
    return rule is not None and passes(rule)


def _is_open(rule: ScannedRule | None) -> bool:
    return rule is not None and rule.result_in_force.is_open


def _is_checked(rule: ScannedRule | None) -> bool:
    return _passes(rule) or _is_open(rule)


def _notes(rule: DriftedRule) -> tuple[str, ...]:
    notes = [_CAUSES[rule.cause]]
    for value in rule.values:
        notes.append(f"{scans.value_name(value.id)} was {value.before}, and is now {value.after}.")
    if rule.undone_fix:
        notes.append(_undone_fix_sentence(rule.undone_fix))
    if rule.fixed_again:
        notes.append("The run found it failing, and has fixed it again.")
    if rule.waiver:
        notes.append(waivers.sentence(rule.waiver))
    return tuple(notes)


def _undone_fix_sentence(fix: UndoneFix) -> str:
    by = f" by {fix.worker}" if fix.worker else ""
    text = f"An accepted fix was undone: attempt {fix.number}{by}, of {to_minute(fix.time)} UTC"
    if fix.approach:
        text += f" ({clip(fix.approach, _LONGEST_APPROACH)})"
    if fix.withdrawn:
        return f"{text}. It was withdrawn: {fix.withdrawn.reason}"
    return f"{text}."


def _brief_entry(drift: Drift, rule: DriftedRule) -> tuple[str, DriftedRule, RuleDetail]:
    change = f"{rule.before or 'notselected'} to {rule.after or 'notselected'}"
    return drift.target, rule, RuleDetail(rule.after, (change, rule.cause), None)


def _describe_aspect(aspect: Aspect, scan: ScanSummary) -> str:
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


def _overview(drifts: Sequence[Drift]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for drift in drifts:
        numbers = (len(drift.regressed), len(drift.improved))
        rows.append(
            (
                drift.target,
                *_time_and_compliance(drift.previous),
                *_time_and_compliance(drift.latest),
                *numbers,
            )
        )
    return Table(("Target", "Last time (UTC)", "Then", "Latest (UTC)", "Now", "Regressed", "Improved"), rows)


def _time_and_compliance(scan: ScanSummary | None) -> tuple[Cell, Cell]:
    if scan is None:
        return None, None
    return to_minute(scan.time), scans.with_tailoring(Compliance.of(scan.counts).percent, scan.tailoring)


def _under_heading(section: DriftSection, body: str) -> str:
    return f"{section.heading} ({len(section.rules)})\n{indent(body, '  ')}"


def _rule_in_full(rule: FleetRule) -> str:
    heading = short_name(rule.rule)
    if rule.title:
        heading += f" ({rule.title})"
    lines = [one_line(with_labels(heading, rule))]
    for detail, targets in rule.details.items():
        lines.append("  " + one_line(f"{detail.result} on {join_items(targets)}"))
        lines += ["    " + one_line(note) for note in detail.notes]
        if detail.explanation:
            lines.append(indent(detail.explanation, "    "))
    return "\n".join(lines)
