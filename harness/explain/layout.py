"""Fit paragraphs into a few lines, giving up the least important detail first."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from harness.core.explanation import Finding
from harness.explain.paragraph import Paragraph
from harness.explain.words import shorten, visible

MOST_LINES = 12
MOST_CHARACTERS = 1200
_WIDE_PATTERN = 400
_NARROW_PATTERN = 100
# The widths of the parts of a paragraph that is given in brief.
_BRIEF_PLACE = 100
_BRIEF_WANTED = 170
_BRIEF_FOUND = 90
_SQUEEZE_STEP = 10


class _Detail(Struct, frozen=True):
    """How much a draft shows. Each count is of paragraphs, from the first."""

    named: int
    in_full: int
    """The others that are named get one line each."""
    with_pattern: int
    pattern_width: int


def lay_out(
    paragraphs: Sequence[Paragraph], closing: Sequence[str] = (), optional: Sequence[str] = ()
) -> str:
    """`closing` lines always end the text. `optional` ones come before them where they fit."""
    for detail in _details(len(paragraphs)):
        lines = _draft(paragraphs, detail)
        if not _fits([*lines, *closing]):
            continue
        for line in optional:
            if _fits([*lines, line, *closing]):
                lines.append(line)
        return "\n".join([*lines, *closing])
    least = _Detail(named=1, in_full=1, with_pattern=1, pattern_width=_NARROW_PATTERN)
    return "\n".join(_squeezed([*_draft(paragraphs, least), *closing]))


def _details(paragraphs: int) -> Iterator[_Detail]:
    """From the fullest down: fewer patterns, shorter ones, fewer paragraphs in full, fewer named at all."""
    for named in range(min(paragraphs, MOST_LINES), 0, -1):
        for in_full in range(named, 0, -1):
            for width in (_WIDE_PATTERN, _NARROW_PATTERN):
                yield _Detail(named, in_full, with_pattern=in_full, pattern_width=width)
                if in_full > 1:
                    yield _Detail(named, in_full, with_pattern=1, pattern_width=width)


def _draft(paragraphs: Sequence[Paragraph], detail: _Detail) -> list[str]:
    lines = _in_full(paragraphs[: detail.in_full], detail)
    briefs = [_in_brief(paragraph.finding) for paragraph in paragraphs[detail.in_full : detail.named]]
    lines += dict.fromkeys(briefs)
    unnamed = len(paragraphs) - detail.named
    if unnamed > 0:
        lines.append(f"And {unnamed:,} more; --json lists the findings.")
    return lines


def _in_full(paragraphs: Sequence[Paragraph], detail: _Detail) -> list[str]:
    lines = []
    headline = None
    for index, paragraph in enumerate(paragraphs):
        finding = paragraph.finding
        if paragraph.headline != headline:  # Several lines that one file lacks share a headline.
            headline = paragraph.headline
            lines.append(headline)
        if not paragraph.says_wanted:
            wanted = finding.wanted
            if index < detail.with_pattern or not finding.example:  # An example can stand for the pattern.
                wanted += _pattern(finding, detail.pattern_width)
            lines.append(f"  wanted:  {wanted}")
        if finding.found and not paragraph.says_found:
            lines.append(f"  found:   {finding.found}")
        for note in paragraph.notes:
            if f"  {note}" not in lines:
                lines.append(f"  {note}")
    return lines


def _in_brief(finding: Finding) -> str:
    wanted = finding.wanted
    if not finding.example:
        wanted += _pattern(finding, _NARROW_PATTERN)
    place = shorten(finding.place, _BRIEF_PLACE)
    found = shorten(finding.found, _BRIEF_FOUND)
    return f"Also {place}: wanted {shorten(wanted, _BRIEF_WANTED)}; found {found}."


def _pattern(finding: Finding, width: int) -> str:
    if not finding.pattern:
        return ""
    return f"   (pattern {visible(finding.pattern, width)})"


def _fits(lines: Sequence[str]) -> bool:
    return len(lines) <= MOST_LINES and len("\n".join(lines)) <= MOST_CHARACTERS


def _squeezed(lines: Sequence[str]) -> list[str]:
    """The last resort: cut the longest lines short."""
    width = MOST_CHARACTERS
    while True:
        cut = [shorten(line, width) for line in lines[:MOST_LINES]]
        if _fits(cut):
            return cut
        width -= _SQUEEZE_STEP
