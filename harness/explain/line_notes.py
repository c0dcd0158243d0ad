"""Notes on why the scanner rejects a line that looks right."""

import re

from harness.core.explanation import Cause, Finding
from harness.explain.masking import masked_text
from harness.explain.words import MEDIUM, TINY, files_in_words, quote, series, visible
from harness.oval.failing_tests import FailingTest
from harness.oval.items import FoundLine
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import Files
from harness.oval.requirements import LineValue
from harness.oval.variables import functions_of, values_of
from harness.scap.oval import OvalItem

_BACKUP = re.compile(r"(~|\.(bak|backup|old|orig|save|swp|tmp|disabled|rpm\w+|dpkg-\w+|ucf-\w+)[\d._-]*)$")
_UNANCHORED_WORDS = re.compile(r"\w[^$]*")  # A pattern that may match anywhere in a value.
_MOST_PIECES = 4
_SHORTEST_SETTING = 2  # In words: a key and its value.


def located(line: FoundLine, width: int) -> str:
    return f"{quote(masked_text(line.item), width)} in {visible(line.path)}"


def on_wrong_value(requirement: LineValue, *, has_example: bool) -> list[str | None]:
    failing = requirement.failing
    line = requirement.line
    notes: list[str | None] = []
    if line.runs_on:
        notes.append("The line ends before the value, so the pattern reads on.")
    if spelling := _on_spelling(failing, line.item):
        notes.append(spelling)
    elif not has_example:
        notes.append(_on_missing_words(failing, line.item))
    notes.append(_on_computing(failing, line.item))
    if requirement.rival:
        rival = located(requirement.rival, MEDIUM)
        notes.append(f"{rival} is right, but every matching line must be, whichever one takes effect.")
    notes.append(on_backup(line.path, requirement.files))
    return notes


def on_backup(path: str, files: Files) -> str | None:
    if not _BACKUP.search(path):
        return None
    return f"That file looks like a backup copy, but the scanner reads all of {files_in_words(files)}."


def on_forbidden_word(matcher: LineMatcher, line: FoundLine) -> str | None:
    """To delete a whole line of a PAM stack or of sudoers for one word would lock people out."""
    needed = matcher.needed_words(line.text)
    if len(needed) != 1 or len(line.text.split()) <= _SHORTEST_SETTING:
        return None
    return f"Only {quote(needed[0], TINY)} is forbidden. Keep the rest of the line."


def on_first_line(matcher: LineMatcher, finding: Finding) -> str | None:
    """A trap of some patterns, unless the fix shows that the cause is another."""
    may_be_why = finding.cause in (Cause.NO_MATCHING_LINE, Cause.NO_EFFECT)
    if may_be_why and finding.example and matcher.needs_line_before(finding.example):
        return "The pattern does not match on the first line of a file."
    return None


def _on_spelling(failing: FailingTest, item: OvalItem) -> str | None:
    """Say so if the value is the right one, written another way."""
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


def _on_missing_words(failing: FailingTest, item: OvalItem) -> str | None:
    """Name the words that may stand anywhere in the value, and do not."""
    if failing.expected.negated:
        return None
    for entity in failing.expected.unmet_by(item.fields):
        if entity.operation != "pattern match":
            continue
        for pattern in values_of(entity):
            if _UNANCHORED_WORDS.fullmatch(pattern):
                return f"That line lacks {quote(pattern, MEDIUM)}."
    return None


def _on_computing(failing: FailingTest, item: OvalItem) -> str | None:
    """Show what the check makes of a value before it compares, where that explains the failure."""
    functions = functions_of(failing.variable)
    if "split" in functions:
        return _on_rejected_pieces(failing, item)
    if "substring" in functions:
        return _on_length(failing, item)
    return None


def _on_rejected_pieces(failing: FailingTest, item: OvalItem) -> str | None:
    rejected = []
    for piece in failing.compared(item)["value"]:
        if failing.expected.met_by({"value": (piece,)}) is False:
            rejected.append(quote(piece, TINY))
    if not rejected:
        return None
    return f"Not accepted in the list: {series(rejected, _MOST_PIECES)}."


def _on_length(failing: FailingTest, item: OvalItem) -> str | None:
    candidates = failing.expected.candidates("value")
    if not candidates:
        return None
    length = len(candidates[0])
    if length in (0, len(item.get("subexpression"))):
        return None
    return f"The check cuts the value up by position, so it must be {length} characters long."
