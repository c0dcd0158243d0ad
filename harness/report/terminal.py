"""`report run` in the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import indent

from harness.core.attempt import Attempt
from harness.core.events import Outcome
from harness.core.evidence import Result
from harness.core.names import short_name
from harness.core.text import clip, counted, one_line
from harness.report import gaps, progress
from harness.report.figures import duration
from harness.report.morning import RuleReport, Score, Standing, TargetReport, moment
from harness.report.tables import Table


def as_text(reports: Sequence[TargetReport]) -> str:
    if not reports:
        return "No runs or attempts are recorded."
    blocks = [table.as_text() for table in overview(reports)]
    return "\n\n".join([*blocks, *(block for report in reports for block in _blocks(report))])


def overview(reports: Sequence[TargetReport]) -> list[Table]:
    """For several targets: how each stands, and the gaps rolled up across them."""
    if len(reports) < 2:
        return []
    kinds = (Standing.FIXED, *(kind for kind in Standing if kind.urgent), Standing.OPEN, Standing.WAIVED)
    fleet = Table(
        ("Target", "Run", "Before", "After", *(kind.capitalize() for kind in kinds)),
        [
            (
                report.target,
                report.progress.replace("_", " "),
                *(Score.of(counts).percent for counts in (report.before, report.after)),
                *(len(report.sections.get(kind, ())) for kind in kinds),
            )
            for report in reports
        ],
    )
    rules = [(report.target, rule) for report in reports for rule in report.rules]
    fixed = [
        (target, rule.rule) for target, rule in rules if rule.outcome is Outcome.FIXED and not rule.doubts
    ]
    found = gaps.across_targets([(rule.gap, rule.waiver) for _, rule in rules if rule.gap], fixed)
    return [fleet, gaps.rolled_up(found)] if found else [fleet]


def _blocks(report: TargetReport) -> Iterator[str]:
    heading = one_line(f"{report.target}: {report.summary}")
    yield "\n".join([heading, *(f"  {name:<10}{one_line(text)}" for name, text in _facts(report) if text)])
    if report.modes:
        yield indent(_times(report).as_text(), "  ")
    for standing, rules in report.sections.items():
        if standing is Standing.OTHER:
            rules = [rule for rule in rules if rule.waiver]
        if rules:
            body = "\n\n".join(map(_in_full, rules)) if standing.urgent else _in_short(rules)
            yield f"{standing.heading} ({len(rules)})\n{indent(body, '  ')}"


def _facts(report: TargetReport) -> Iterator[tuple[str, str | None]]:
    previous = f" (the one before: {report.previous_run})" if report.previous_run else ""
    yield "run", report.run and report.run + previous
    worked = f", {duration(report.seconds)} of work" if report.seconds else ""
    resumed = f", resumed {counted(len(report.resumed), 'time')}" if report.resumed else ""
    yield "when", f"{moment(report.began)} to {moment(report.ended)} UTC{worked}{resumed}"
    yield "content", " ".join(filter(None, (report.benchmark, report.benchmark_version)))
    yield "profile", report.profile
    yield "before", _compliance(report.before)
    yield "after" if report.confirmed else "so far", _compliance(report.after)
    for warning in report.warnings:
        yield "warning", f"{warning.code}: {warning.message}"


def _compliance(counts: Mapping[Result, int]) -> str | None:
    return ": ".join(filter(None, (Score.of(counts).percent, progress.counts(counts)))) if counts else None


def _times(report: TargetReport) -> Table:
    rows = [
        (mode.mode, mode.attempts, duration(mode.seconds) if mode.seconds else None) for mode in report.modes
    ]
    between = [("between attempts", None, duration(report.seconds_between))] if report.seconds_between else []
    return Table(("Mode", "Attempts", "Time"), [*rows, *between])


def _in_short(rules: Sequence[RuleReport]) -> str:
    rows = [(short_name(rule.rule), rule.after, _notes(rule)) for rule in rules]
    return Table(("", "", ""), rows).as_text().lstrip("\n")


def _notes(rule: RuleReport) -> str:
    kept = [
        f"{attempt.worker or 'fix'}, attempt {attempt.number}"
        for attempt in rule.attempts
        if attempt.accepted
    ]
    waived = rule.waiver is not None and rule.waiver.in_force
    notes = [
        kept[-1] if kept and rule.standing is Standing.FIXED else None if waived else _ending(rule),
        "in a scanner gap" if rule.gap else None,
        *rule.doubts,
        rule.waiver.sentence if rule.waiver else None,
    ]
    return "; ".join(filter(None, notes))


def _in_full(rule: RuleReport) -> str:
    heading = f"{short_name(rule.rule)}: {rule.after or 'not scanned'}" + (
        f" ({rule.title})" if rule.title else ""
    )
    lines = [
        _ending(rule),
        rule.waiver.sentence if rule.waiver else "",
        *rule.doubts,
        *map(_tried, rule.attempts),
    ]
    body = [*map(one_line, filter(None, lines)), *filter(None, [rule.explanation])]
    return "\n".join([one_line(heading), *(indent(text, "  ") for text in body)])


def _ending(rule: RuleReport) -> str:
    return ": ".join(filter(None, (rule.outcome, rule.reason)))


def _tried(attempt: Attempt) -> str:
    approach = f": {clip(attempt.approach.summary, 160)}" if attempt.approach else ""
    return f"attempt {attempt.number} ({', '.join(filter(None, (attempt.worker, attempt.mode)))}){approach}"
