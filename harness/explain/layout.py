"""Fit remarks into a few lines, giving up the least important detail first."""

from collections.abc import Iterator, Sequence
from itertools import product

from harness.core.explanation import Finding
from harness.explain.remark import Remark
from harness.explain.wording import clip, visible

MOST_LINES = 12
MOST_CHARACTERS = 1200
_PATTERN_WIDTHS = (400, 100)


def lay_out(remarks: Sequence[Remark], closing: Sequence[str] = (), optional: Sequence[str] = ()) -> str:
    """`closing` lines always end the text. `optional` ones come before them where there is room."""
    for lines in _drafts(remarks):
        if _fits([*lines, *closing]):
            for line in optional:
                if _fits([*lines, line, *closing]):
                    lines.append(line)
            return "\n".join([*lines, *closing])
    return _squeezed([*_in_full(remarks[:1], 1, min(_PATTERN_WIDTHS)), *_more(len(remarks) - 1), *closing])


def _drafts(remarks: Sequence[Remark]) -> Iterator[list[str]]:
    """From the fullest down: fewer patterns, then fewer remarks in full, then fewer named at all."""
    most = min(len(remarks), MOST_LINES)
    for named in range(most, -1 if not remarks else 0, -1):
        for full, width in product(range(named, -1 if not remarks else 0, -1), _PATTERN_WIDTHS):
            for patterns in dict.fromkeys((full, 1)):
                briefs = dict.fromkeys(_in_brief(remark) for remark in remarks[full:named])
                yield [*_in_full(remarks[:full], patterns, width), *briefs, *_more(len(remarks) - named)]


def _in_full(remarks: Sequence[Remark], patterns: int, width: int) -> list[str]:
    """Only the first `patterns` remarks show theirs, unless there is no example to stand for it."""
    lines: list[str] = []
    for index, remark in enumerate(remarks):
        finding = remark.finding
        if index == 0 or remark.headline != remarks[index - 1].headline:
            lines.append(remark.headline)
        shows_pattern = index < patterns or not finding.example
        if not remark.says_wanted:
            lines.append(f"  wanted:  {finding.wanted}{_pattern(finding, width) if shows_pattern else ''}")
        if finding.found and finding.found not in remark.headline:
            lines.append(f"  found:   {finding.found}")
        lines.extend(line for note in remark.notes if (line := f"  {note}") not in lines)
    return lines


def _pattern(finding: Finding, width: int) -> str:
    return f"   (pattern {visible(finding.pattern, width)})" if finding.pattern else ""


def _in_brief(remark: Remark) -> str:
    finding = remark.finding
    wanted = finding.wanted + ("" if finding.example else _pattern(finding, min(_PATTERN_WIDTHS)))
    return f"Also {clip(finding.place, 100)}: wanted {clip(wanted, 170)}; found {clip(finding.found, 90)}."


def _more(count: int) -> list[str]:
    return [f"And {count:,} more; --json lists the findings."] if count > 0 else []


def _fits(lines: Sequence[str]) -> bool:
    return len(lines) <= MOST_LINES and len("\n".join(lines)) <= MOST_CHARACTERS


def _squeezed(lines: list[str]) -> str:
    """The last resort: cut the longest lines short."""
    lines = lines[:MOST_LINES]
    widths = range(MOST_CHARACTERS, 0, -10)
    return "\n".join(next(cut for width in widths if _fits(cut := [clip(line, width) for line in lines])))
