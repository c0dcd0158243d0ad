"""`report changes`: what a run's fixes changed on its target, in the order in which they were made."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import indent

from msgspec import Struct

from harness.core.attempt import AttemptId, Withdrawal
from harness.core.delta import HostChange
from harness.core.effective import Effective, InForce
from harness.core.names import short_name
from harness.core.scans import Tailoring
from harness.core.text import escape_controls, join_items, one_line, pluralize
from harness.core.verdict import Verdict
from harness.reports.scans import tailoring_sentence
from harness.reports.target import TargetReport
from harness.reports.text import Table, markdown_block, markdown_text, to_minute, with_labels

_EMPTY_HISTORY = "The history has no run and no attempt."


class FixChanges(Struct, frozen=True, kw_only=True):
    """What one fix changed. The fields are its keys in `harness report changes --json`."""

    rule: str
    title: str
    severity: str
    references: tuple[str, ...]
    attempt: AttemptId | None
    time: str
    worker: str | None
    verdict: Verdict
    withdrawn: Withdrawal | None
    doubts: tuple[str, ...]
    effective: Effective | None
    changes: tuple[HostChange, ...] | None
    changes_omitted: int
    still_works: tuple[str, ...]
    """What was tried after the fix, and works."""


class TargetChanges(Struct, frozen=True):
    target: str
    run: str | None
    profile: str | None
    tailoring: Tailoring | None
    summary: str
    fixes: tuple[FixChanges, ...]


def changes_in(report: TargetReport, *, reverted: bool) -> TargetChanges:
    """Return the changes of a report's accepted fixes, and with `reverted` those of the others too."""
    fixes = []
    for rule in report.rules:
        for attempt in rule.attempts:
            is_accept = attempt.verdict is Verdict.ACCEPT
            if attempt.run != report.run or not (is_accept or (reverted and attempt.changes is not None)):
                continue
            fix = FixChanges(
                rule=rule.rule,
                title=rule.title,
                severity=rule.severity,
                references=rule.references,
                attempt=attempt.attempt,
                time=attempt.time,
                worker=attempt.worker,
                verdict=attempt.verdict,
                withdrawn=attempt.withdrawn,
                doubts=rule.doubts if attempt.accepted else (),
                effective=(attempt.accepted and rule.effective) or attempt.effective,
                changes=attempt.changes,
                changes_omitted=attempt.changes_omitted,
                still_works=attempt.still_works,
            )
            fixes.append(fix)
    fixes.sort(key=lambda fix: fix.time)
    return TargetChanges(
        report.target, report.run, report.profile, report.tailoring, report.summary, tuple(fixes)
    )


def as_text(targets: Sequence[TargetChanges]) -> str:
    blocks = []
    for target in targets:
        blocks.append(f"{one_line(_heading(target))}\n{one_line(_summary(target))}")
        if overview := _overview(target):
            blocks.append(overview.as_text())
        for fix in target.fixes:
            lines = list(map(one_line, _notes(fix)))
            for change in fix.changes or ():
                lines.append(one_line(change.in_words))
                if change.diff:
                    lines.append(indent(escape_controls(change.diff).rstrip("\n"), "    ", lambda _: True))
            blocks.append(one_line(_title(fix)) + "\n" + indent("\n".join(lines), "  "))
    return "\n\n".join(blocks) or _EMPTY_HISTORY


def as_markdown(targets: Sequence[TargetChanges]) -> str:
    blocks = []
    for target in targets:
        blocks += [f"# {markdown_text(_heading(target))}", markdown_text(_summary(target))]
        if overview := _overview(target):
            blocks.append(overview.as_markdown())
        for fix in target.fixes:
            blocks.append(f"## {markdown_text(_title(fix))}")
            blocks += map(markdown_text, _notes(fix))
            for change in fix.changes or ():
                blocks.append(f"- {markdown_text(change.in_words)}")
                if change.diff:
                    blocks.append(markdown_block(change.diff, "diff"))
    return "\n\n".join(blocks) or _EMPTY_HISTORY


def _heading(target: TargetChanges) -> str:
    kept = pluralize(sum(map(_is_kept, target.fixes)), "fix", "fixes")
    run = f" in run {target.run}" if target.run else ""
    return f"Changes to {target.target}{run}: {kept} kept"


def _summary(target: TargetChanges) -> str:
    sentences = [target.summary]
    if target.tailoring:
        sentences.append(tailoring_sentence(target.tailoring))
    if withdrawn := dict.fromkeys(short_name(fix.rule) for fix in target.fixes if fix.withdrawn):
        names = ", ".join(withdrawn)
        sentences.append(f"The overview leaves out withdrawn fixes, which may still be on the host: {names}.")
    return " ".join(sentences)


def _is_kept(fix: FixChanges) -> bool:
    return fix.verdict is Verdict.ACCEPT and not fix.withdrawn


def _overview(target: TargetChanges) -> Table | None:
    """Return a table that lists each changed file, package and so on once."""
    rules = defaultdict(list)
    for fix in filter(_is_kept, target.fixes):
        for change in fix.changes or ():
            rules[change.subject, change.path or change.name].append(short_name(fix.rule))
    if not rules:
        return None
    rows = [(subject, name, join_items(names, most=2)) for (subject, name), names in sorted(rules.items())]
    return Table(("Kind", "Changed", "For"), rows)


def _title(fix: FixChanges) -> str:
    return with_labels(": ".join(filter(None, (short_name(fix.rule), fix.title))), fix)


def _notes(fix: FixChanges) -> Iterator[str]:
    assert fix.attempt
    by = f" by {fix.worker}" if fix.worker else ""
    yield f"{fix.verdict}, {to_minute(fix.time)} UTC{by}, attempt {fix.attempt.id}"
    if fix.withdrawn:
        yield f"Withdrawn on {to_minute(fix.withdrawn.time)} UTC: {fix.withdrawn.reason}"
    if fix.effective and fix.effective.status is InForce.MET:
        yield f"In force: {fix.effective.in_words}"
    for doubt in fix.doubts:
        yield f"To review: {doubt}"
    if fix.changes is None:
        yield "What it changed was not recorded."
    elif not fix.changes:
        yield "It changed nothing."
    if fix.changes_omitted:
        yield f"Not listed: {pluralize(fix.changes_omitted, 'further change')}."
    if fix.still_works:
        yield f"Tried, and still works: {'; '.join(fix.still_works)}."
