"""The edits for a requirement on lines. The format of the file knows how to make them."""

import re
from itertools import islice

from harness.fixes.edits import Edit, NeedsPerson
from harness.fixes.examples import example_for
from harness.fixes.formats import format_of
from harness.fixes.formats.accounts import AccountFile, of_account_line
from harness.fixes.formats.base import WantedLine
from harness.oval.items import FoundLine
from harness.oval.line_matcher import LineMatcher
from harness.oval.requirements import LineAbsent, LineOnce, LineRequirement, LineUnrecorded, LineValue

_MOST_REPEATS = 100


def edits_of_lines(requirement: LineRequirement) -> list[Edit]:
    matcher = requirement.matcher
    found = requirement.line if isinstance(requirement, LineValue | LineAbsent) else None
    path = found.path if found else matcher.path or ""
    format_ = format_of(path)
    if isinstance(requirement, LineUnrecorded):
        raise NeedsPerson("Scan again with --results-arf alone, since these results leave out the lines.")
    if isinstance(format_, AccountFile):
        return of_account_line(matcher, found)
    if isinstance(requirement, LineAbsent):
        format_.check_editable(matcher, path, requirement.line.text)
        return format_.remove(matcher, requirement.line)
    if isinstance(requirement, LineOnce):
        lines = list(islice(requirement.lines(), _MOST_REPEATS))
        format_.check_editable(matcher, lines[0].path, lines[0].text)
        return format_.keep_one(matcher, lines)
    return setting(matcher, found)


def setting(matcher: LineMatcher, found: FoundLine | None, overriding: tuple[str, ...] = ()) -> list[Edit]:
    """Edits that mend the line found, or else add one."""
    example = example_for(matcher, found)
    format_, line = example.format, example.line
    place = found.path if found else matcher.path or ", ".join(matcher.files.globs()[:1])
    format_.check_editable(matcher, place, line.text if line else "")
    if example.decision:
        raise NeedsPerson(f"Decide {example.decision}, and set that in {place}.")
    if line is None:
        raise NeedsPerson(f"Write what the rule asks for into {place}. Its pattern does not spell that out.")
    if line.has_stand_in and not format_.edits_part_of_line:
        raise NeedsPerson(f"Fill in `{line.shown}` for {place}.")
    path = found.path if found else format_.home(matcher, line.text)
    if not (path and path.startswith("/")):
        raise NeedsPerson(f"Decide which file should have `{line.shown}`.")
    bare = re.sub(r"[ \t]+#.*", "", line.text)  # The comment is the old line's, which keeps it.
    text = bare if found and "\n" not in bare and matcher.accepts(bare) else line.text
    return format_.set(WantedLine(matcher, text, path, found, overriding))
