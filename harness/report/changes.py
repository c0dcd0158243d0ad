"""`report changes`, for a terminal and in Markdown."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import indent

from harness.core.effective import InForce
from harness.core.names import short_name
from harness.core.text import counted, inert, listed, one_line
from harness.core.verdict import Verdict
from harness.queries.changes import FixChanges, TargetChanges
from harness.report.figures import to_minute
from harness.report.labels import with_labels
from harness.report.scans import tailoring_sentence
from harness.report.tables import Table, markdown_block, markdown_text

_NOTHING = "The history has no run and no attempt."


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
                    lines.append(indent(inert(change.diff).rstrip("\n"), "    ", lambda _: True))
            blocks.append(one_line(_title(fix)) + "\n" + indent("\n".join(lines), "  "))
    return "\n\n".join(blocks) or _NOTHING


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
    return "\n\n".join(blocks) or _NOTHING


def _heading(target: TargetChanges) -> str:
    kept = counted(sum(map(_stands, target.fixes)), "fix", "fixes")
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


def _stands(fix: FixChanges) -> bool:
    return fix.verdict is Verdict.ACCEPT and not fix.withdrawn


def _overview(target: TargetChanges) -> Table | None:
    """Each file, package and so on once."""
    rules = defaultdict(list)
    for fix in filter(_stands, target.fixes):
        for change in fix.changes or ():
            rules[change.subject, change.path or change.name].append(short_name(fix.rule))
    if not rules:
        return None
    rows = [(subject, name, listed(names, most=2)) for (subject, name), names in sorted(rules.items())]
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
        yield f"Not listed: {counted(fix.changes_omitted, 'further change')}."
