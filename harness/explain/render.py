"""Assemble a rule's explanation, and fit it into a few lines."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from harness.core.evidence import Result
from harness.core.explanation import Cause, Explanation, Finding
from harness.core.fix import Change
from harness.core.secrets import mask
from harness.explain.no_evidence import describe_without_evidence
from harness.explain.ways import WayDescriber, describe_alternatives
from harness.explain.words import Paragraph, describe_error, quote, sanitize, shorten
from harness.oval.ways import ways_to_pass
from harness.scap.oval import OvalResult, Test
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

MOST_LINES = 12
MOST_CHARACTERS = 1200
_WIDE_PATTERN = 400
_NARROW_PATTERN = 100
# The widths of the parts of a paragraph that is given in brief.
_BRIEF_PLACE = 100
_BRIEF_WANTED = 170
_BRIEF_FOUND = 90
_TRUNCATION_STEP = 10

MOST_FINDINGS = 50
_COLOUR = re.compile(r"\x1b?\[[\d;]*m")  # oscap drops the escape byte, and leaves the rest.
_LAST_OUTPUT_LINES = 3
_LONGEST_FIELD = 4000
_EXACT_FIELDS = ("example", "pattern")  # A program acts on these.


class _Detail(Struct, frozen=True):
    """How much a draft shows. Each count is of paragraphs, from the first."""

    named: int
    in_full: int
    """The others that are named get one line each."""
    with_pattern: int
    pattern_width: int


def explanation_of(results: Results, rule: RuleResult, changes: Sequence[Change]) -> Explanation:
    """Explain a rule that did not pass, whatever its result and however much evidence there is."""
    ways = ways_to_pass(results, rule, changes)
    closing = _result_notes(rule)
    if not ways:
        paragraph = describe_without_evidence(results, rule)
        return Explanation(lay_out([paragraph], closing), _findings([[paragraph]]))

    describer = WayDescriber(ways[0], rule.rule, changes)
    paragraphs = [describer.paragraphs(way) for way in ways]
    nearest, *alternatives = paragraphs
    optional = []
    came_close = any(paragraph.finding.fix_line for paragraph in nearest)
    if not came_close:
        misplaced = describer.misplaced_fix_note()
        if misplaced:
            optional.append(misplaced)
    optional += describe_alternatives(nearest, alternatives)
    closing += _missing_evidence_notes(ways[0].tests)
    return Explanation(lay_out(nearest, closing, optional), _findings(paragraphs))


def explanation_of_crash(rule: RuleResult, error: Exception) -> Explanation:
    found = describe_error(error)
    text = f"The result is {quote(rule.result)}, but its evidence could not be explained ({found})."
    return Explanation(text, (Finding(Cause.NO_EVIDENCE, "the rule's check", "a pass", found),))


def lay_out(
    paragraphs: Sequence[Paragraph], closing: Sequence[str] = (), optional: Sequence[str] = ()
) -> str:
    """Fit paragraphs into a few lines, giving up the least important detail first.

    `closing` lines always end the text. `optional` ones come before them where they fit.
    """
    for detail in _detail_levels(len(paragraphs)):
        lines = _draft(paragraphs, detail)
        if not _fits([*lines, *closing]):
            continue
        for line in optional:
            if _fits([*lines, line, *closing]):
                lines.append(line)
        return "\n".join([*lines, *closing])
    least = _Detail(named=1, in_full=1, with_pattern=1, pattern_width=_NARROW_PATTERN)
    return "\n".join(_truncate([*_draft(paragraphs, least), *closing]))


def _detail_levels(paragraphs: int) -> Iterator[_Detail]:
    """Yield ever less detail: fewer patterns, shorter ones, fewer full paragraphs, fewer at all."""
    for named in range(min(paragraphs, MOST_LINES), 0, -1):
        for in_full in range(named, 0, -1):
            for width in (_WIDE_PATTERN, _NARROW_PATTERN):
                yield _Detail(named, in_full, with_pattern=in_full, pattern_width=width)
                if in_full > 1:
                    yield _Detail(named, in_full, with_pattern=1, pattern_width=width)


def _draft(paragraphs: Sequence[Paragraph], detail: _Detail) -> list[str]:
    lines = _full_lines(paragraphs[: detail.in_full], detail)
    briefs = [_brief_line(paragraph.finding) for paragraph in paragraphs[detail.in_full : detail.named]]
    lines += dict.fromkeys(briefs)
    unnamed = len(paragraphs) - detail.named
    if unnamed > 0:
        lines.append(f"And {unnamed:,} more; --json lists the findings.")
    return lines


def _full_lines(paragraphs: Sequence[Paragraph], detail: _Detail) -> list[str]:
    lines = []
    headline = None
    for index, paragraph in enumerate(paragraphs):
        finding = paragraph.finding
        if paragraph.headline != headline:  # Several lines that one file lacks share a headline.
            headline = paragraph.headline
            lines.append(headline)
        if not paragraph.headline_has_wanted:
            wanted = finding.wanted
            if index < detail.with_pattern or not finding.example:  # An example can stand for the pattern.
                wanted += _pattern_suffix(finding, detail.pattern_width)
            lines.append(f"  wanted:  {wanted}")
        if finding.found and not paragraph.headline_has_found:
            lines.append(f"  found:   {finding.found}")
        for note in paragraph.notes:
            if f"  {note}" not in lines:
                lines.append(f"  {note}")
    return lines


def _brief_line(finding: Finding) -> str:
    wanted = finding.wanted
    if not finding.example:
        wanted += _pattern_suffix(finding, _NARROW_PATTERN)
    place = shorten(finding.place, _BRIEF_PLACE)
    found = shorten(finding.found, _BRIEF_FOUND)
    return f"Also {place}: wanted {shorten(wanted, _BRIEF_WANTED)}; found {found}."


def _pattern_suffix(finding: Finding, width: int) -> str:
    if not finding.pattern:
        return ""
    return f"   (pattern {sanitize(finding.pattern, width)})"


def _fits(lines: Sequence[str]) -> bool:
    return len(lines) <= MOST_LINES and len("\n".join(lines)) <= MOST_CHARACTERS


def _truncate(lines: Sequence[str]) -> list[str]:
    """Cut the longest lines short, as a last resort."""
    width = MOST_CHARACTERS
    while True:
        cut = [shorten(line, width) for line in lines[:MOST_LINES]]
        if _fits(cut):
            return cut
        width -= _TRUNCATION_STEP


def _result_notes(rule: RuleResult) -> list[str]:
    lines = []
    if rule.override:
        lines.append(f"The result is an override: {sanitize(rule.override)}.")
    if rule.result is Result.INFORMATIONAL:
        lines.append("The rule is unscored, so its result is `informational` whatever the check finds.")
    if rule.fix_exit is not None:
        lines.append(
            f"This is from before oscap ran its fix (exit {rule.fix_exit}); scan again for the state now."
        )
    if printed := _COLOUR.sub("", rule.fix_output).strip().splitlines():
        lines.append(f"That fix ended with: {sanitize(' | '.join(printed[-_LAST_OUTPUT_LINES:]))}")
    return lines


def _missing_evidence_notes(tests: Sequence[Test]) -> list[str]:
    if any(test.result is OvalResult.UNRECORDED for test in tests):
        return ["These are thin results: scan without --thin-results to see which test failed, and on what."]
    if tests and all(test.object.flag is None for test in tests):
        return ["The results leave out what was collected: scan without --without-syschar to see it."]
    return []


def _findings(ways: Sequence[Sequence[Paragraph]]) -> tuple[Finding, ...]:
    numbered = []
    for option, paragraphs in enumerate(ways):
        # Each test's first finding comes before any further ones, so that it stays where not all fit.
        findings = [paragraph.finding for paragraph in paragraphs]
        for paragraph in paragraphs:
            findings += paragraph.extra_findings
        for finding in findings:
            numbered.append(replace(finding, option=option))
    return tuple(_sanitize_finding(finding) for finding in numbered[:MOST_FINDINGS])


def _sanitize_finding(finding: Finding) -> Finding:
    """Return the finding with every text masked and of bounded length."""
    altered: dict[str, str | None] = {}
    for name, value in asdict(finding).items():
        if type(value) is not str:  # The enums are strings too, and must stay what they are.
            continue
        safe = shorten(mask(value), _LONGEST_FIELD)
        if safe == value:
            continue
        altered[name] = None if name in _EXACT_FIELDS else safe
    return replace(finding, **altered)
