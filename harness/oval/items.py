"""Read paths and lines out of the items that a scan collected."""

from posixpath import join

from msgspec import Struct

from harness.oval.patterns.matching import matches
from harness.scap.oval import OvalItem


class FoundLine(Struct, frozen=True):
    """A line of a file that a text test matched."""

    path: str
    text: str
    """As much of the line as the pattern took in."""
    values: tuple[str, ...]
    """What the pattern's groups captured."""
    item: OvalItem

    @property
    def key(self) -> str:
        """What stands before the value, without regard to case and spacing. sysctl takes `/` for `.`."""
        value = _captured(self.item)
        if not value:
            return ""
        before, _, _ = self.text.rpartition(value)
        return "".join(before.lower().replace("/", ".").split())

    @property
    def runs_on(self) -> bool:
        """Whether a `\\s` meant for a space took the line's end, so that the value is from the next line."""
        return _runs_on(self.item)


def path_of(item: OvalItem) -> str:
    if filepath := item.get("filepath"):
        return filepath
    # A folder has no filename, and of the root folder nothing is left once the slash is stripped.
    return join(item.get("path"), item.get("filename")).rstrip("/") or item.get("path")


def line_of(item: OvalItem) -> FoundLine:
    return FoundLine(path_of(item), _line_with_value(item), item.fields.get("subexpression", ()), item)


def _line_with_value(item: OvalItem) -> str:
    """The line that a match is about. A pattern may take in blank lines, or all of the file up to there."""
    lines = _matched_lines(item)
    if not lines:
        return ""
    if _runs_on(item):
        return lines[0]
    value = _captured(item)
    for line in reversed(lines):
        if value in line:
            return line
    return lines[-1]


def _runs_on(item: OvalItem) -> bool:
    lines = _matched_lines(item)
    pattern = item.get("pattern")
    value = item.get("subexpression").strip()
    if len(lines) != 2 or not value:
        return False
    if "\\n" in pattern:  # It is meant to span lines.
        return False
    next_line = lines[1]
    return next_line.strip().startswith(value) and matches(pattern, next_line) is False


def _matched_lines(item: OvalItem) -> list[str]:
    return [line for line in item.get("text").split("\n") if line.strip()]


def _captured(item: OvalItem) -> str:
    return item.get("subexpression").strip("\n")
