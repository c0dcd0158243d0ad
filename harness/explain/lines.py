"""Word the requirements on lines of text."""

from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from harness.core.explanation import Cause, Finding, Subject
from harness.explain import line_notes
from harness.explain.comparisons import comparisons
from harness.explain.masking import masked_line
from harness.explain.paragraph import Paragraph
from harness.explain.words import LONG, MEDIUM, SHORT, TINY, files_in_words, quote, series, visible
from harness.fixes.examples import Example, example_for
from harness.fixes.formats import format_of
from harness.fixes.formats.accounts import AccountFile
from harness.oval.compare import ExpectedStates, is_number
from harness.oval.failing_tests import Problem, skipped_matches
from harness.oval.items import FoundLine, line_of
from harness.oval.line_matcher import VALUE_FIELDS, LineMatcher
from harness.oval.merging import part_judged
from harness.oval.patterns.samples import Sample
from harness.oval.requirements import (
    LineAbsent,
    LineOnce,
    LinePresent,
    LineRequirement,
    LineUnrecorded,
    LineValue,
)
from harness.oval.variables import values_of
from harness.scap.oval import OvalResult

_NO_LINE = "no line that matches the pattern"
_MOST_LIKEWISE = 2
_MOST_REPEATS_SHOWN = 3
_CAUSES_WITHOUT_TEXT = {
    Problem.FORBIDDEN_ITEM: Cause.FORBIDDEN_LINE,
    Problem.TOO_MANY_ITEMS: Cause.WRONG_COUNT,
}


def paragraph_on_lines(requirements: Sequence[LineRequirement]) -> Paragraph:
    """The requirements are the first of one test's."""
    first, *others = requirements
    paragraph = _paragraph(first)
    if not others:
        return paragraph
    items = first.failing.items
    named = [line_notes.located(line_of(item), TINY) for item in items[1 : 1 + _MOST_LIKEWISE]]
    likewise = f"Likewise {series(named, _MOST_LIKEWISE, total=len(items) - 1)}."
    return paragraph.followed_by([_paragraph(other) for other in others]).noting(likewise)


def _paragraph(requirement: LineRequirement) -> Paragraph:
    match requirement:
        case LinePresent():
            return _on_missing_line(requirement)
        case LineValue():
            return _on_wrong_value(requirement)
        case LineAbsent():
            return _on_forbidden_line(requirement)
        case LineOnce():
            return _on_repeated_line(requirement)
        case LineUnrecorded():
            return _on_unrecorded_line(requirement)
    raise TypeError(f"no words for {type(requirement).__name__}")


def _on_missing_line(requirement: LinePresent) -> Paragraph:
    finding, advice = _wanting(requirement.matcher, Cause.NO_MATCHING_LINE, "no matching line")
    if skipped := skipped_matches(requirement.failing.object):
        headline = f"The scanner wants {skipped + 1} matching lines in {finding.place}, and found fewer."
        finding = replace(finding, found=f"fewer than {skipped + 1} matching lines")
    elif requirement.other_files.locations or len(requirement.files.locations) > 1:
        headline = f"The scanner found no matching line in {finding.place}."
    else:
        headline = f"The scanner reads only {finding.place} and found no matching line."
    paragraph = Paragraph(headline, replace(finding, path=requirement.path), says_found=True)
    if requirement.failing.starved:
        note = "The check takes from such lines what it goes on to test, so it could test nothing."
        paragraph = paragraph.noting(note)
    return paragraph.noting(advice)


def _on_wrong_value(requirement: LineValue) -> Paragraph:
    line = masked_line(requirement.line)
    found = quote(line.text)
    if line.values and line.values != (line.text,):
        found += f", read as {series(quote(value, MEDIUM) for value in line.values)}"
    cause = Cause.CONFLICT if requirement.rival else Cause.WRONG_VALUE
    finding, advice = _wanting(requirement.matcher, cause, found, line)
    headline = f"{finding.place} has {_what_is_wrong(line, requirement.failing.expected)}."
    if isinstance(format_of(line.path), AccountFile):
        headline = f"The entry of {visible(line.text.partition(':')[0])} in {finding.place} is rejected."
    notes = line_notes.on_wrong_value(requirement, has_example=bool(finding.example))
    return Paragraph(headline, finding).noting(*notes, advice)


def _what_is_wrong(line: FoundLine, expected: ExpectedStates) -> str:
    if line.item.result is not OvalResult.ERROR:
        return "a line with the wrong value"
    if _is_numeric(expected) and not all(is_number(value) for value in line.values):
        return "a value that the scanner cannot read as a number, which is an error"
    return "a value that the scanner cannot compare, which is an error"


def _on_forbidden_line(requirement: LineAbsent) -> Paragraph:
    line = masked_line(requirement.line)
    finding = Finding(
        Cause.FORBIDDEN_LINE,
        place=visible(line.path),
        wanted=_NO_LINE,
        found=quote(line.text),
        subject=Subject.LINE,
        path=line.path,
        pattern=requirement.pattern,
        line=line.text,
    )
    paragraph = Paragraph(f"{finding.place} has a line that must not be there.", finding)
    return paragraph.noting(
        line_notes.on_forbidden_word(requirement.matcher, line),
        line_notes.on_backup(line.path, requirement.files),
    )


def _on_repeated_line(requirement: LineOnce) -> Paragraph:
    items = requirement.failing.items
    shown = [line_notes.located(line, SHORT) for line in islice(requirement.lines(), _MOST_REPEATS_SHOWN)]
    if requirement.lists_only_repeats:
        files = files_in_words(requirement.files)
        found = f"after the first, {series(shown, total=len(items))}"
        wanted = "at most one line that matches the pattern"
        finding = Finding(Cause.WRONG_COUNT, files, wanted, found, Subject.LINE, path=line_of(items[0]).path)
        headline = f"{files} has more than one such line. One of them has to stay."
        return Paragraph(headline, replace(finding, pattern=requirement.pattern))
    found = f"{len(items):,} matching lines: {series(shown)}"
    finding, _ = _wanting(requirement.matcher, Cause.WRONG_COUNT, found, masked_line(line_of(items[-1])))
    headline = f"The setting must stand exactly once in {files_in_words(requirement.files)}."
    return Paragraph(headline, replace(finding, wanted=f"exactly one, {finding.wanted}"))


def _on_unrecorded_line(requirement: LineUnrecorded) -> Paragraph:
    files = files_in_words(requirement.files)
    problem = requirement.failing.problem
    if problem is Problem.UNRECORDED:
        headline = f"The check reads {files}."
        cause = Cause.NO_EVIDENCE
        found = "not recorded"
    else:
        headline = f"The scanner rejected a line in {files}."
        cause = _CAUSES_WITHOUT_TEXT.get(problem, Cause.WRONG_VALUE)
        found = "a matching line, whose text is not recorded"
    matcher = requirement.matcher
    if not requirement.forbidden:
        finding, advice = _wanting(matcher, cause, found)
        return Paragraph(headline, finding).noting(advice)
    finding = Finding(cause, files, _NO_LINE, found, Subject.LINE, path=matcher.path, pattern=matcher.pattern)
    return Paragraph(headline, finding)


def _wanting(
    matcher: LineMatcher, cause: Cause, found: str, line: FoundLine | None = None
) -> tuple[Finding, str | None]:
    """A finding that says which line is wanted, in the place of `line` if there is one, and advice on it.

    That line comes masked, since the example is made from it, and would else pass on its secrets.
    """
    example = example_for(matcher, line)
    sample = example.line
    on_value = "" if example.is_site_value else _on_value(matcher, sample)
    finding = Finding(
        cause,
        place=files_in_words(matcher.files),
        wanted=_example_in_words(sample) + on_value,
        found=found,
        subject=Subject.LINE,
        path=matcher.path,
        pattern=matcher.pattern,
    )
    if line:
        finding = replace(finding, place=visible(line.path), path=line.path, line=line.text)
    if sample:
        value = None if example.is_site_value else matcher.value_in(sample.text)
        finding = replace(
            finding, example=sample.text, example_has_placeholder=sample.has_stand_in, value=value
        )
    return finding, _advice(example, matcher)


def _advice(example: Example, matcher: LineMatcher) -> str | None:
    if example.decision is None:
        return example.format.advice(matcher, example.line.text if example.line else "")
    advice = f"Somebody has to decide {example.decision}."
    if example.is_site_value and (value := matcher.failing.profile_value):
        advice += f" The check takes only the profile's value, so set {visible(value)} in a tailoring too."
    return advice


def _example_in_words(example: Sample | None) -> str:
    if example is None:
        return "a line that matches the pattern"
    noun = "lines" if "\n" in example.text else "a line"
    if example.has_stand_in:
        return f"{noun} of the form {quote(example.shown, LONG)}"
    return f"{noun} like {quote(example.shown, LONG)}"


def _on_value(matcher: LineMatcher, example: Sample | None) -> str:
    """What the value must be, in brackets, unless the example shows all there is to it."""
    expected = matcher.failing.expected
    entities = [entity for entity in expected.entities if entity.name != "instance"]
    if not entities or (example and _shows_the_value(example, expected)):
        return ""
    if any(entity.name not in VALUE_FIELDS for entity in entities):
        return f" ({comparisons(expected, entities)})"
    value = comparisons(expected, entities, name_fields=False)
    # A reader would take a number in an example for a limit, and that a stricter one will do.
    if _is_exact(expected) and _is_numeric(expected):
        value = f"exactly {value}"
    part = example and part_judged(matcher, example.text)
    return f" (part {part}: {value})" if part else f" (value {value})"


def _shows_the_value(example: Sample, expected: ExpectedStates) -> bool:
    if not _is_exact(expected) or _is_numeric(expected):
        return False
    for entity in expected.entities:
        if not all(value.strip() in example.text for value in values_of(entity)):
            return False
    return True


def _is_exact(expected: ExpectedStates) -> bool:
    return not expected.negated and all(entity.operation == "equals" for entity in expected.entities)


def _is_numeric(expected: ExpectedStates) -> bool:
    return any(entity.datatype == "int" for entity in expected.entities)
