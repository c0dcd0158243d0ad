"""Describe requirements on lines of text, with notes on why the scanner rejects a line that looks right."""

import re
from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from harness.core.explanation import Cause, Finding, Subject
from harness.core.paths import is_backup
from harness.explain.words import (
    LONG,
    MEDIUM,
    SHORT,
    TINY,
    Paragraph,
    describe_comparisons,
    describe_files,
    join_phrases,
    masked_line,
    masked_text,
    quote,
    sanitize,
)
from harness.fixes.examples import Example, example_for
from harness.oval.compare import ExpectedStates, is_number
from harness.oval.failing_tests import FailingTest, Problem, skipped_matches
from harness.oval.line_matcher import VALUE_FIELDS, LineMatcher, tested_part
from harness.oval.paths import Files, FoundLine, line_of
from harness.oval.requirements import (
    LineAbsent,
    LineOnce,
    LinePresent,
    LineRequirement,
    LineUnrecorded,
    LineValue,
)
from harness.oval.samples import Sample
from harness.oval.variables import functions_of, values_of
from harness.programs import format_of
from harness.programs.accounts import Accounts
from harness.scap.oval import OvalItem, OvalResult

_NO_LINE = "no line that matches the pattern"
_MOST_LIKEWISE = 2
_MOST_REPEATS_SHOWN = 3
_CAUSES_WITHOUT_TEXT = {
    Problem.FORBIDDEN_ITEM: Cause.FORBIDDEN_LINE,
    Problem.TOO_MANY_ITEMS: Cause.WRONG_COUNT,
}

_UNANCHORED_WORDS = re.compile(r"\w[^$]*")  # A pattern that may match anywhere in a value.
_MOST_PIECES = 4
_SHORTEST_SETTING = 2  # In words: a key and its value.


def describe_lines(requirements: Sequence[LineRequirement]) -> Paragraph:
    """Describe the first few line requirements of one test."""
    first, *others = requirements
    paragraph = _describe(first)
    if not others:
        return paragraph
    items = first.failing.items
    named = [_quote_with_path(line_of(item), TINY) for item in items[1 : 1 + _MOST_LIKEWISE]]
    likewise = f"Likewise {join_phrases(named, _MOST_LIKEWISE, total=len(items) - 1)}."
    return paragraph.with_findings_of([_describe(other) for other in others]).with_notes(likewise)


def first_line_note(matcher: LineMatcher, finding: Finding) -> str | None:
    """Warn of a pattern that cannot match a file's first line, unless the fix shows another cause."""
    may_be_why = finding.cause in (Cause.NO_MATCHING_LINE, Cause.NO_EFFECT)
    if may_be_why and finding.example and matcher.needs_preceding_line(finding.example):
        return "The pattern does not match on the first line of a file."
    return None


def _describe(requirement: LineRequirement) -> Paragraph:
    match requirement:
        case LinePresent():
            return _describe_missing(requirement)
        case LineValue():
            return _describe_wrong_value(requirement)
        case LineAbsent():
            return _describe_forbidden(requirement)
        case LineOnce():
            return _describe_repeated(requirement)
        case LineUnrecorded():
            return _describe_unrecorded(requirement)
    raise TypeError(f"no words for {type(requirement).__name__}")


def _describe_missing(requirement: LinePresent) -> Paragraph:
    finding, advice = _finding_with_example(requirement.matcher, Cause.NO_MATCHING_LINE, "no matching line")
    if skipped := skipped_matches(requirement.failing.object):
        headline = f"The scanner wants {skipped + 1} matching lines in {finding.place}, and found fewer."
        finding = replace(finding, found=f"fewer than {skipped + 1} matching lines")
    elif requirement.other_files.locations or len(requirement.files.locations) > 1:
        headline = f"The scanner found no matching line in {finding.place}."
    else:
        headline = f"The scanner reads only {finding.place} and found no matching line."
    paragraph = Paragraph(headline, replace(finding, path=requirement.path), headline_has_found=True)
    if requirement.failing.lacks_input:
        note = "The check takes from such lines what it goes on to test, so it could test nothing."
        paragraph = paragraph.with_notes(note)
    return paragraph.with_notes(advice)


def _describe_wrong_value(requirement: LineValue) -> Paragraph:
    line = masked_line(requirement.line)
    found = quote(line.text)
    if line.values and line.values != (line.text,):
        found += f", read as {join_phrases(quote(value, MEDIUM) for value in line.values)}"
    cause = Cause.CONFLICT if requirement.accepted_duplicate else Cause.WRONG_VALUE
    finding, advice = _finding_with_example(requirement.matcher, cause, found, line)
    headline = f"{finding.place} has {_what_is_wrong(line, requirement.failing.expected)}."
    if isinstance(format_of(line.path), Accounts):
        headline = f"The entry of {sanitize(line.text.partition(':')[0])} in {finding.place} is rejected."
    notes = _wrong_value_notes(requirement, has_example=bool(finding.example))
    return Paragraph(headline, finding).with_notes(*notes, advice)


def _what_is_wrong(line: FoundLine, expected: ExpectedStates) -> str:
    if line.item.result is not OvalResult.ERROR:
        return "a line with the wrong value"
    if _is_numeric(expected) and not all(is_number(value) for value in line.values):
        return "a value that the scanner cannot read as a number, which is an error"
    return "a value that the scanner cannot compare, which is an error"


def _describe_forbidden(requirement: LineAbsent) -> Paragraph:
    line = masked_line(requirement.line)
    finding = Finding(
        Cause.FORBIDDEN_LINE,
        place=sanitize(line.path),
        wanted=_NO_LINE,
        found=quote(line.text),
        subject=Subject.LINE,
        path=line.path,
        pattern=requirement.pattern,
        line=line.text,
    )
    paragraph = Paragraph(f"{finding.place} has a line that must not be there.", finding)
    return paragraph.with_notes(
        _forbidden_word_note(requirement.matcher, line),
        _backup_note(line.path, requirement.files),
    )


def _describe_repeated(requirement: LineOnce) -> Paragraph:
    items = requirement.failing.items
    shown = [_quote_with_path(line, SHORT) for line in islice(requirement.lines(), _MOST_REPEATS_SHOWN)]
    if requirement.omits_first_line:
        files = describe_files(requirement.files)
        found = f"after the first, {join_phrases(shown, total=len(items))}"
        wanted = "at most one line that matches the pattern"
        finding = Finding(Cause.WRONG_COUNT, files, wanted, found, Subject.LINE, path=line_of(items[0]).path)
        headline = f"{files} has more than one such line. One of them has to stay."
        return Paragraph(headline, replace(finding, pattern=requirement.pattern))
    found = f"{len(items):,} matching lines: {join_phrases(shown)}"
    finding, _ = _finding_with_example(
        requirement.matcher, Cause.WRONG_COUNT, found, masked_line(line_of(items[-1]))
    )
    headline = f"The setting must stand exactly once in {describe_files(requirement.files)}."
    return Paragraph(headline, replace(finding, wanted=f"exactly one, {finding.wanted}"))


def _describe_unrecorded(requirement: LineUnrecorded) -> Paragraph:
    files = describe_files(requirement.files)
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
        finding, advice = _finding_with_example(matcher, cause, found)
        return Paragraph(headline, finding).with_notes(advice)
    finding = Finding(cause, files, _NO_LINE, found, Subject.LINE, path=matcher.path, pattern=matcher.pattern)
    return Paragraph(headline, finding)


def _finding_with_example(
    matcher: LineMatcher, cause: Cause, found: str, line: FoundLine | None = None
) -> tuple[Finding, str | None]:
    """Return a finding that shows the wanted line, and advice on it.

    `line` is the one to replace. It must be masked already, since the example is made from it.
    """
    example = example_for(matcher, line)
    sample = example.line
    value_hint = "" if example.is_site_value else _value_hint(matcher, sample)
    finding = Finding(
        cause,
        place=describe_files(matcher.files),
        wanted=_describe_example(sample) + value_hint,
        found=found,
        subject=Subject.LINE,
        path=matcher.path,
        pattern=matcher.pattern,
    )
    if line:
        finding = replace(finding, place=sanitize(line.path), path=line.path, line=line.text)
    if sample:
        value = None if example.is_site_value else matcher.expected_value_in(sample.text)
        finding = replace(
            finding, example=sample.text, example_has_placeholder=sample.has_placeholder, value=value
        )
    return finding, _advice(example, matcher)


def _advice(example: Example, matcher: LineMatcher) -> str | None:
    if example.decision is None:
        return example.format.advice(matcher, example.line.text if example.line else "")
    advice = f"Somebody has to decide {example.decision}."
    if example.is_site_value and (value := matcher.failing.profile_value):
        advice += f" The check takes only the profile's value, so set {sanitize(value)} in a tailoring too."
    return advice


def _describe_example(example: Sample | None) -> str:
    if example is None:
        return "a line that matches the pattern"
    noun = "lines" if "\n" in example.text else "a line"
    if example.has_placeholder:
        return f"{noun} of the form {quote(example.display_text, LONG)}"
    return f"{noun} like {quote(example.display_text, LONG)}"


def _value_hint(matcher: LineMatcher, example: Sample | None) -> str:
    """Return what the value must be, in brackets, unless the example already shows that."""
    expected = matcher.failing.expected
    entities = [entity for entity in expected.entities if entity.name != "instance"]
    if not entities or (example and _shows_the_value(example, expected)):
        return ""
    if any(entity.name not in VALUE_FIELDS for entity in entities):
        return f" ({describe_comparisons(expected, entities)})"
    value = describe_comparisons(expected, entities, name_fields=False)
    # A reader would take a number in an example for a limit, and that a stricter one will do.
    if _is_exact(expected) and _is_numeric(expected):
        value = f"exactly {value}"
    part = example and tested_part(matcher, example.text)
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


def _quote_with_path(line: FoundLine, width: int) -> str:
    return f"{quote(masked_text(line.item), width)} in {sanitize(line.path)}"


def _wrong_value_notes(requirement: LineValue, *, has_example: bool) -> list[str | None]:
    """Return notes on why the scanner rejects a line that may look right."""
    failing = requirement.failing
    line = requirement.line
    notes: list[str | None] = []
    if line.value_is_on_next_line:
        notes.append("The line ends before the value, so the pattern reads on.")
    if spelling := _spelling_note(failing, line.item):
        notes.append(spelling)
    elif not has_example:
        notes.append(_missing_words_note(failing, line.item))
    notes.append(_computation_note(failing, line.item))
    if requirement.accepted_duplicate:
        accepted_duplicate = _quote_with_path(requirement.accepted_duplicate, MEDIUM)
        notes.append(
            f"{accepted_duplicate} is right, but every matching line must be, whichever one takes effect."
        )
    notes.append(_backup_note(line.path, requirement.files))
    return notes


def _backup_note(path: str, files: Files) -> str | None:
    if not is_backup(path):
        return None
    return f"That file looks like a backup copy, but the scanner reads all of {describe_files(files)}."


def _forbidden_word_note(matcher: LineMatcher, line: FoundLine) -> str | None:
    """Name the one forbidden word. Deleting a whole line of a PAM stack or sudoers could lock people out."""
    needed = matcher.required_words(line.text)
    if len(needed) != 1 or len(line.text.split()) <= _SHORTEST_SETTING:
        return None
    return f"Only {quote(needed[0], TINY)} is forbidden. Keep the rest of the line."


def _spelling_note(failing: FailingTest, item: OvalItem) -> str | None:
    """Return a note if the value is the right one, written another way."""
    value = item.get("subexpression")

    def passes_as(*spellings: str) -> bool:
        for spelling in spellings:
            if spelling != value and failing.accepts(OvalItem({**item.fields, "subexpression": (spelling,)})):
                return True
        return False

    if passes_as(value.rstrip()):
        return "The trailing whitespace counts as part of the value."
    if passes_as(value.strip("\"'")):
        return "The quotes count as part of the value."
    if passes_as(value.partition("#")[0].rstrip()):
        return "The comment counts as part of the value."
    if passes_as(value.lower(), value.upper(), value.capitalize()):
        return "The value is compared with regard to case."
    return None


def _missing_words_note(failing: FailingTest, item: OvalItem) -> str | None:
    """Name the words that may stand anywhere in the value, and are missing."""
    if failing.expected.negated:
        return None
    for entity in failing.expected.unmet_by(item.fields):
        if entity.operation != "pattern match":
            continue
        for pattern in values_of(entity):
            if _UNANCHORED_WORDS.fullmatch(pattern):
                return f"That line lacks {quote(pattern, MEDIUM)}."
    return None


def _computation_note(failing: FailingTest, item: OvalItem) -> str | None:
    """Show how the check transforms a value before it compares, where that explains the failure."""
    functions = functions_of(failing.variable)
    if "split" in functions:
        return _rejected_pieces_note(failing, item)
    if "substring" in functions:
        return _length_note(failing, item)
    return None


def _rejected_pieces_note(failing: FailingTest, item: OvalItem) -> str | None:
    rejected = []
    for piece in failing.fields_to_compare(item)["value"]:
        if failing.expected.met_by({"value": (piece,)}) is False:
            rejected.append(quote(piece, TINY))
    if not rejected:
        return None
    return f"Not accepted in the list: {join_phrases(rejected, _MOST_PIECES)}."


def _length_note(failing: FailingTest, item: OvalItem) -> str | None:
    candidates = failing.expected.candidates("value")
    if not candidates:
        return None
    length = len(candidates[0])
    if length in (0, len(item.get("subexpression"))):
        return None
    return f"The check cuts the value up by position, so it must be {length} characters long."
