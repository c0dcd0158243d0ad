"""What a text test wants of a line, as something that lines can be tried against."""

import re
from collections.abc import Iterator
from itertools import islice

from harness.explain.faults import Fault
from harness.explain.patterns import compiled, matches
from harness.explain.places import Places
from harness.explain.samples import Sample, is_fragment, samples, with_holes_marked
from harness.explain.variables import queries_of, sources_of, values_of
from harness.explain.wording import field_values, text_of
from harness.scap.oval import Item, Object

TEXT = "textfilecontent54"
_MOST_GUESSES = 400
VALUE_FIELDS = ("subexpression", "value")


def pattern_of(object_: Object) -> str | None:
    """The pattern of a text object, or of the first in a set of them."""
    entities = (query.entities.get("pattern") for query in queries_of(object_) if query.kind == TEXT)
    return next((value for entity in entities if entity for value in values_of(entity)), None)


def flagged_pattern(object_: Object) -> str:
    """The pattern with the object's behaviours as inline flags."""
    behaviors = queries_of(object_)[0].behaviors
    defaults = (("m", "multiline", "true"), ("s", "singleline", "false"), ("i", "ignore_case", "false"))
    flags = "".join(flag for flag, name, default in defaults if behaviors.get(name, default) in ("true", "1"))
    return (f"(?{flags})" if flags else "") + (pattern_of(object_) or "(?!)")


def line_of(item: Item) -> str:
    """The line that a match is about. A pattern may take in blank lines, or all of the file up to there."""
    lines = _lines_of(item)
    if runs_on(item):
        return lines[0]
    value = item.get("subexpression").strip("\n")
    with_value = [line for line in lines if value and value in line]
    return (with_value or lines or [""])[-1]


def runs_on(item: Item) -> bool:
    """Whether a `\\s` meant for a space took the line's end, so that the value is from the next line."""
    lines, pattern, value = _lines_of(item), item.get("pattern"), item.get("subexpression").strip()
    if len(lines) != 2 or not value or "\\n" in pattern:
        return False
    return lines[1].strip().startswith(value) and matches(pattern, lines[1]) is False


def _lines_of(item: Item) -> list[str]:
    return [line for line in text_of(item).split("\n") if line.strip()]


def key_of(item: Item) -> str:
    """What stands before the value, without regard to case and spacing."""
    value = item.get("subexpression").strip("\n")
    return "".join(line_of(item).rpartition(value)[0].lower().split()) if value else ""


class Goal:
    def __init__(self, fault: Fault) -> None:
        self.fault = fault
        self.pattern = pattern_of(fault.object) or ""
        self.places = Places.of(fault.object)
        self.path = self.places.instance()
        self._compiled = compiled(flagged_pattern(fault.object))

    def read(self, line: str) -> Item | None:
        """What the scanner would collect from a line in a file. None if it would skip the line."""
        found = self._compiled.search(f"{line}\n") or self._compiled.search(f"#\n{line}\n")
        if found is None:
            return None
        captured = tuple(group for group in found.groups() if group is not None)
        fields = {
            "text": (found[0],),
            "subexpression": captured,
            "filepath": (self.path or "",),
            "instance": ("1",),
        }
        return Item({name: values for name, values in fields.items() if values})

    def needs_line_before(self, line: str) -> bool:
        return self._compiled.search(f"{line}\n") is None

    def accepts(self, line: str) -> bool:
        item = self.read(line)
        return item is not None and self.fault.accepts(item)

    def example(self, found: Item | None = None) -> Sample | None:
        """A line that is verified to pass: the one `found` with its value mended, or else a new one."""
        if found and self._is_record(found):
            return None
        guesses = islice(self._guesses(found), _MOST_GUESSES)
        return next((guess for guess in guesses if guess.text.strip() and self.accepts(guess.text)), None)

    def value_in(self, line: str) -> str | None:
        """The wanted value that an accepted line holds."""
        return next((value for value in self._values() if value in line), None)

    def _is_record(self, found: Item) -> bool:
        """Whether lines are held against a list, like accounts. Another's value would be no cure for one."""
        variables = [entity.variable for entity in self.fault.demand.entities if entity.variable]
        one_of_many = len(self.fault.test.items) > 1 and not key_of(found)
        return (
            (one_of_many and not self.fault.via)
            or not self.fault.test.states
            or any(map(sources_of, variables))
        )

    def _values(self) -> list[str]:
        return self.fault.demand.suggestions(*VALUE_FIELDS)

    def _guesses(self, found: Item | None) -> Iterator[Sample]:
        values = self._values()
        if found:
            for line in (line for value in values for line in self._mended(found, value)):
                yield from (Sample(" ".join(line.split())), Sample(line))
        for value in (*values, None):
            for sample in islice(samples(self.pattern, value), _MOST_GUESSES // 5):
                if (marked := with_holes_marked(sample.text)) != sample.text:
                    yield Sample(marked, has_stand_in=True)
                is_open = sample.has_stand_in or (value is None and is_fragment(sample.text, self.pattern))
                yield from (Sample(_spaced(sample.text), is_open), Sample(sample.text, is_open))
        for whole in self.fault.demand.suggestions("text"):
            yield Sample(whole.removesuffix("\n"))

    def _mended(self, found: Item, value: str) -> Iterator[str]:
        line = line_of(found)
        for old in field_values(found, "subexpression"):
            before, present, after = line.rpartition(old) if old else (line, "", "")
            if not present:
                continue
            # A value that may stand among others is one option of several, and the others must stay.
            if any(".*" in text for entity in self.fault.demand.entities for text in values_of(entity)):
                yield from (f"{before}{old}{separator}{value}{after}" for separator in " ,")
            yield before + value + after
            yield before + re.sub(r"\S+$", lambda _: value, old) + after


def _spaced(line: str) -> str:
    """Lower-case keys take `key = value`, and some programs insist. Shell variables must not."""
    return re.sub(r"^([a-z][a-z0-9_.-]*)=", r"\1 = ", line)
