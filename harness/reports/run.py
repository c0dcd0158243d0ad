"""`report run`: each target's report as text for a terminal."""

from collections.abc import Mapping, Sequence
from textwrap import indent

from harness.core.attempt import Attempt
from harness.core.evidence import AfterBoot, Result
from harness.core.names import short_name
from harness.core.scans import Tailoring
from harness.core.text import clip, one_line, pluralize
from harness.reports import drift, fleet, waivers
from harness.reports.rules import RuleReport, Standing
from harness.reports.scans import tailoring_sentence, with_tailoring
from harness.reports.target import Progress, RuleSection, TargetReport, drifts_in, section_name
from harness.reports.text import Cell, Compliance, Table, counts, duration, to_minute, with_labels

_LONGEST_APPROACH = 160


def as_text(reports: Sequence[TargetReport]) -> str:
    if not reports:
        return "No runs or attempts are recorded."
    blocks = drift.regression_blocks(drifts_in(reports))
    blocks += [table.as_text() for table in fleet.overview(reports)]
    if fleet.open_rules(reports):
        blocks += [
            fleet.matrix_table(reports).as_text(),
            "Give --target for the explanations of an imported scan.",
        ]
    for report in reports:
        blocks.append(_header(report))
        if report.modes:
            blocks.append(indent(_time_by_mode(report).as_text(), "  "))
        for section in fleet.sections_in(report, reports):
            if text := _section(section):
                blocks.append(text)
    return "\n\n".join(blocks)


def _header(report: TargetReport) -> str:
    after_label = "after" if report.confirmed else "so far"
    if report.progress is Progress.SCANNED:
        after_label = "results"
    facts = [
        ("run", _run_line(report)),
        ("when", _time_line(report)),
        ("content", _join(" ", report.benchmark, report.benchmark_version)),
        ("profile", report.profile),
        ("tailoring", tailoring_sentence(report.tailoring) if report.tailoring else None),
        ("before", _compliance(report.before, None)),
        (after_label, _compliance(report.after, report.tailoring)),
    ]
    for warning in report.warnings:
        if warning.code == "group_split":  # Every night has some, and they ask nothing of the reader.
            continue
        facts.append(("warning", f"{warning.code}: {warning.message}"))

    lines = [one_line(f"{report.target}: {report.summary}")]
    for label, text in facts:
        if text:
            lines.append(f"  {label:<10}{one_line(text)}")
    return "\n".join(lines)


def _run_line(report: TargetReport) -> str | None:
    if report.previous_run and not report.run:
        return f"none since {report.previous_run}"
    if report.previous_run:
        return f"{report.run} (the one before: {report.previous_run})"
    return report.run


def _time_line(report: TargetReport) -> str:
    if report.progress is Progress.SCANNED:
        return f"{to_minute(report.ended)} UTC"
    text = f"{to_minute(report.began)} to {to_minute(report.ended)} UTC"
    if report.seconds:
        text += f", {duration(report.seconds)} of work"
    if report.resumed:
        text += f", resumed {pluralize(len(report.resumed), 'time')}"
    return text


def _compliance(results: Mapping[Result, int], tailoring: Tailoring | None) -> str:
    return _join(": ", with_tailoring(Compliance.of(results).percent, tailoring), counts(results))


def _time_by_mode(report: TargetReport) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for spent in report.modes:
        # `evaluate` records no time unless it is given one, and "0 s" would read as a measurement.
        time = duration(spent.seconds) if spent.seconds else None
        rows.append((spent.mode, spent.attempts, time))
    if report.seconds_between:
        rows.append(("between attempts", None, duration(report.seconds_between)))
    return Table(("Mode", "Attempts", "Time"), rows)


def _section(section: RuleSection) -> str | None:
    rules = section.rules
    if section.standing is Standing.OTHER:
        # Hundreds of rules need nothing. A waiver or an attestation on one may want renewing.
        rules = [rule for rule in rules if rule.waiver or rule.attestations]
    if not rules:
        return None
    if section.standing.urgent:
        body = "\n\n".join(_rule_in_full(rule) for rule in rules)
    else:
        body = _one_line_each(rules)
    number = _join(" ", str(len(rules)), section.remark)
    return f"{section.heading} ({number})\n{indent(body, '  ')}"


def _one_line_each(rules: Sequence[RuleReport]) -> str:
    rows = [(with_labels(short_name(rule.rule), rule), rule.after, _notes(rule)) for rule in rules]
    # A table only for its alignment, so its empty line of headings is cut off.
    aligned = Table(("", "", ""), rows).as_text().split("\n")[1:]
    listing = []
    for rule, line in zip(rules, aligned, strict=True):
        listing.append(line)
        if rule.explanation and rule.standing is Standing.OPEN:
            listing.append(indent(rule.explanation, "    "))
    lines = ["\n".join(listing)]
    for rule in rules:
        if rule.suggestion:
            lines.append(one_line(f"{short_name(rule.rule)}: {rule.suggestion}"))
    return "\n\n".join(lines)


def _notes(rule: RuleReport) -> str:
    if section_name(rule) == "question":
        return rule.needs_person or ""
    notes = []
    accepts = [attempt for attempt in rule.attempts if attempt.accepted]
    if accepts and rule.standing is Standing.FIXED:
        notes.append(f"{accepts[-1].worker or 'fix'}, attempt {accepts[-1].number}")
    elif rule.standing is Standing.AFTER_BOOT:
        notes.append(rule.reason)
    elif not rule.is_waived:  # The waiver's own sentence follows.
        notes.append(_outcome(rule))
    if rule.after_boot is AfterBoot.WRONG_ON_DISK:
        notes.append(rule.after_boot.in_words)
    if rule.gap:
        notes.append("in a scanner gap")
    notes += [*rule.doubts, *_open_rule_notes(rule)]
    if rule.waiver:
        notes.append(waivers.sentence(rule.waiver))
    return _join("; ", *notes)


def _rule_in_full(rule: RuleReport) -> str:
    heading = f"{short_name(rule.rule)}: {rule.after or 'not scanned'}"
    if rule.title:
        heading += f" ({rule.title})"

    facts = [_outcome(rule)]
    if rule.waiver:
        facts.append(waivers.sentence(rule.waiver))
    facts += [*rule.doubts, *_open_rule_notes(rule)]
    facts += [_attempt_line(attempt) for attempt in rule.attempts]
    facts.append(rule.suggestion or "")

    lines = [one_line(with_labels(heading, rule))]
    for fact in facts:
        if fact:
            lines.append(indent(one_line(fact), "  "))
    if rule.explanation:  # It has a layout of its own, which one_line would flatten.
        lines.append(indent(rule.explanation, "  "))
    return "\n".join(lines)


def _open_rule_notes(rule: RuleReport) -> list[str]:
    """Return why workers declined a rule that is not fixed, and whether only the scanner disagrees."""
    if rule.after and rule.after.passing and not rule.doubts:
        return []
    known = [f"{declined.worker} declined: {declined.reason}" for declined in rule.declines]
    if blind := rule.unseen_by_scanner:
        known.append(f"the scanner is blind: {blind.in_words}")
    return known


def _outcome(rule: RuleReport) -> str:
    note = rule.attestation_note
    return _join("; ", _join(": ", rule.outcome, rule.reason), None if note == rule.reason else note)


def _attempt_line(attempt: Attempt) -> str:
    text = f"attempt {attempt.number} ({_join(', ', attempt.worker, attempt.mode)})"
    if attempt.approach:
        text += f": {clip(attempt.approach.summary, _LONGEST_APPROACH)}"
    return text


def _join(separator: str, *parts: str | None) -> str:
    """Join the parts that are not empty."""
    return separator.join(part for part in parts if part)
