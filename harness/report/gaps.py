"""`report gaps` in its three forms for people."""

from collections.abc import Sequence
from textwrap import indent

from harness.core.names import short_name
from harness.core.streak import Gap, Rejected
from harness.core.text import one_line
from harness.report.tables import Table, markdown_block, markdown_text

_NONE = "No scanner gaps."


def as_text(gaps: Sequence[Gap]) -> str:
    if not gaps:
        return _NONE
    blocks = [_overview(gaps).as_text()]
    for gap in gaps:
        body = ["Rejected:", *(f"  {one_line(_rejected(approach))}" for approach in gap.approaches)]
        body += [gap.explanation.text] if gap.explanation else []
        blocks.append(one_line(_heading(gap)) + "\n" + indent("\n".join(body), "  "))
    return "\n\n".join(blocks)


def as_markdown(gaps: Sequence[Gap]) -> str:
    blocks = ["# Scanner gaps", _overview(gaps).as_markdown() if gaps else _NONE]
    for gap in gaps:
        blocks.append(f"## {markdown_text(_heading(gap))}")
        blocks.append("\n".join(f"- {markdown_text(_rejected(approach))}" for approach in gap.approaches))
        blocks += [markdown_block(gap.explanation.text)] if gap.explanation else []
    return "\n\n".join(blocks)


def as_csv(gaps: Sequence[Gap]) -> str:
    fields = (
        "target",
        "rule",
        "status",
        "attempts",
        "distinct_approaches",
        "title",
        "detected_at",
        "last_attempt_at",
    )
    rows = [
        [
            *(getattr(gap, name) for name in fields),
            "\n".join(map(_rejected, gap.approaches)),
            gap.explanation.text if gap.explanation else None,
        ]
        for gap in gaps
    ]
    return Table((*fields, "approaches", "explanation"), rows).as_csv()


def _overview(gaps: Sequence[Gap]) -> Table:
    return Table(
        ("Target", "Rule", "Status", "Attempts", "Approaches", "Since (UTC)"),
        [
            (
                gap.target,
                short_name(gap.rule),
                gap.status,
                gap.attempts,
                gap.distinct_approaches,
                gap.detected_at[:16].replace("T", " "),
            )
            for gap in gaps
        ],
    )


def _heading(gap: Gap) -> str:
    return f"{short_name(gap.rule)} on {gap.target}" + (f": {gap.title}" if gap.title else "")


def _rejected(approach: Rejected) -> str:
    return f"attempt {', '.join(map(str, approach.attempts))}: {approach.summary}"
