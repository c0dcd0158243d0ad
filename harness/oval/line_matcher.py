"""Try lines against a failing text test, and find one that passes."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from harness.core.secrets import mask
from harness.oval.compare import is_true
from harness.oval.failing_tests import FailingTest
from harness.oval.items import FoundLine
from harness.oval.paths import Files
from harness.oval.patterns.matching import compiled
from harness.oval.patterns.samples import STAND_IN, Sample, samples
from harness.oval.variables import queries_of, sources_of, values_of
from harness.scap.oval import Object, OvalItem

if TYPE_CHECKING:
    import regex

VALUE_FIELDS = ("subexpression", "value")
"""Where states find a line's value: in what the pattern captured, or in a variable made from that."""
_FLAGS = (  # The inline flag for each behaviour of a text object, and the behaviour's default.
    ("m", "multiline", "true"),
    ("s", "singleline", "false"),
    ("i", "ignore_case", "false"),
)
_NEVER_MATCHES = "(?!)"
_WORD = re.compile(r"""[^\s"',]+""")
_BREAKS_OFF = ("@", "/", ":", "=", "*")
_MOST_WORDS = 100
_MOST_GUESSES = 400
_MOST_SAMPLES_PER_VALUE = 80


def pattern_of(object_: Object) -> str | None:
    """The pattern of a text object, or of the first in a set of them."""
    for query in queries_of(object_):
        if query.kind == "textfilecontent54" and "pattern" in query.entities:
            for pattern in values_of(query.entities["pattern"]):
                return pattern
    return None


def flagged_pattern(object_: Object) -> str:
    """The pattern with the object's behaviours as inline flags."""
    return flagged(pattern_of(object_) or _NEVER_MATCHES, queries_of(object_)[0])


def flagged(pattern: str, query: Object) -> str:
    behaviors = query.behaviors
    flags = "".join(flag for flag, name, default in _FLAGS if is_true(behaviors.get(name, default)))
    if not flags:
        return pattern
    return f"(?{flags}){pattern}"


class LineMatcher:
    """Does to a line what the scanner would, if the line stood in a file that the test reads."""

    def __init__(self, failing: FailingTest) -> None:
        self.failing = failing
        self.pattern = pattern_of(failing.object) or ""
        self.files = Files.of(failing.object)
        self.path = self.files.example()
        """A file that the test reads, which need not exist."""
        self._compiled = compiled(flagged_pattern(failing.object))

    @property
    def usable(self) -> bool:
        """Whether the pattern can be run here. If not, it matches nothing."""
        return self._compiled.usable

    @property
    def reads_only_first_match(self) -> bool:
        instance = queries_of(self.failing.object)[0].entities.get("instance")
        return instance is not None and instance.operation == "equals" and instance.text == "1"

    @property
    def reads_whole_file(self) -> bool:
        """Whether one match takes in all of a file, for the states to judge."""
        takes_anything = self.pattern.replace("(", "").replace(")", "") == "^.*$"
        behaviors = queries_of(self.failing.object)[0].behaviors
        return (
            takes_anything and is_true(behaviors.get("singleline", "")) and bool(self.failing.expected.states)
        )

    def read(self, line: str) -> OvalItem | None:
        """What the scanner would collect from the line. None if it would skip it."""
        found, _ = self._search(line)
        if found is None:
            return None
        fields: dict[str, tuple[str, ...]] = {
            "text": (found[0],),
            "filepath": (self.path or "",),
            "instance": ("1",),
        }
        if captured := tuple(group for group in found.groups() if group is not None):
            fields["subexpression"] = captured
        return OvalItem(fields)

    def matches(self, line: str) -> bool:
        return self.read(line) is not None

    def accepts(self, line: str) -> bool:
        """Whether the line matches, and its value is sure to pass."""
        item = self.read(line)
        return item is not None and self.failing.accepts(item)

    def needs_line_before(self, line: str) -> bool:
        return self._compiled.search(f"{line}\n") is None

    def example(self, found: FoundLine | None = None) -> Sample | None:
        """A line that is verified to pass: the one `found` with its value mended, or else a new one."""
        if found and self._is_record(found):
            return None
        example = self._first_accepted(self._guesses(found))
        if example is None or not example.has_stand_in:
            return example
        for hint in self.failing.hints:
            filled = self._first_accepted(
                guess for guess in self._from_pattern(hint) if not guess.has_stand_in
            )
            if filled:
                return filled
        return example

    def value_span(self, line: str) -> tuple[int, int] | None:
        """Where in the line the first value stands that the pattern captures."""
        found, offset = self._search(line)
        if found is None or not found.groups() or found[1] is None:
            return None
        return found.start(1) - offset, found.end(1) - offset

    def with_right_value(self, line: str) -> str | None:
        span = self.value_span(line)
        if span is None:
            return None
        mended = (line[: span[0]] + value + line[span[1] :] for value in self._values)
        return next(filter(self.accepts, mended), None)

    def needed_words(self, line: str) -> list[str]:
        """Those without which the line would not pass, or for a forbidden line would not match."""
        counts = self.accepts if self.accepts(line) else self.matches
        needed = []
        for word in islice(_WORD.finditer(line), _MOST_WORDS):
            if not counts(line[: word.start()] + line[word.end() :]):
                needed.append(word[0])
        return needed

    def value_in(self, line: str) -> str | None:
        """The wanted value that an accepted line holds."""
        for value in self._values:
            if value in line:
                return value
        return None

    def _search(self, line: str) -> tuple["regex.Match[str] | None", int]:
        """Some patterns start with a newline, and so need a line before theirs. The number is its length."""
        if found := self._compiled.search(f"{line}\n"):
            return found, 0
        return self._compiled.search(f"#\n{line}\n"), 2

    def _first_accepted(self, guesses: Iterator[Sample]) -> Sample | None:
        for guess in islice(guesses, _MOST_GUESSES):
            if guess.text.strip() and self.accepts(guess.text):
                return guess
        return None

    @cached_property
    def _values(self) -> list[str]:
        return self.failing.expected.candidates(*VALUE_FIELDS)

    def _is_record(self, found: FoundLine) -> bool:
        """Whether lines are held against a list, like accounts. Another's value would be no cure for one."""
        failing = self.failing
        if not failing.test.states:
            return True
        if len(failing.test.items) > 1 and not found.key and not failing.variable:
            return True
        return any(sources_of(entity.variable) for entity in failing.expected.entities)

    def _guesses(self, found: FoundLine | None) -> Iterator[Sample]:
        """The best first."""
        if found:
            for value in self._values:
                for line in self._mended(found, value):
                    yield Sample(" ".join(line.split()))
                    yield Sample(line)
        for value in self._values:
            yield from self._from_pattern(value)
        yield from self._from_pattern(None)
        for text in self.failing.expected.candidates("text"):  # A state may spell out the whole line.
            yield Sample(text.removesuffix("\n"))

    def _mended(self, found: FoundLine, value: str) -> Iterator[str]:
        for old in found.values:
            if not old or old not in found.text:
                continue
            before, _, after = found.text.rpartition(old)
            span = self.value_span(found.text)
            if span and found.text[span[0] : span[1]] == old:  # The same text may stand elsewhere too.
                before, after = found.text[: span[0]], found.text[span[1] :]
            if self._value_is_one_of_several():  # Then the others must stay.
                yield f"{before}{old} {value}{after}"
                yield f"{before}{old},{value}{after}"
            yield before + value + after
            last_word = re.search(r"\S+$", old)
            if last_word:
                old = old[: last_word.start()] + value
            yield before + old + after

    def _value_is_one_of_several(self) -> bool:
        """Whether a state lets anything stand round the value, as for an option on a command line."""
        for entity in self.failing.expected.entities:
            if any(".*" in text for text in values_of(entity)):
                return True
        return False

    def _from_pattern(self, value: str | None) -> Iterator[Sample]:
        for sample in islice(samples(self.pattern, value), _MOST_SAMPLES_PER_VALUE):
            filled = _with_holes_filled(sample.text)
            if filled != sample.text:
                yield Sample(filled, has_stand_in=True)
            is_open = sample.has_stand_in or (value is None and _is_fragment(sample.text, self.pattern))
            form = sample.form
            if is_open and form is None and sample.text.endswith(_BREAKS_OFF):
                form = sample.text + STAND_IN
            yield Sample(_spaced(sample.text), is_open, form and _spaced(form))
            yield Sample(sample.text, is_open, form)


def _with_holes_filled(text: str) -> str:
    """Put a stand-in where a `.*` was left empty though a real line has something: a value, word or hash."""
    filled = re.sub(r'(?<=\w=)(?= |$)|(?<=\S )(?= \S)|(?<=[^=]")(?=")', STAND_IN, text)
    if _ends_before_a_hash(text):
        return f"{filled}.{STAND_IN}"
    return filled


def _ends_before_a_hash(text: str) -> bool:
    """Such as `grub.pbkdf2.sha512`. What masks hashes knows their prefixes, so it is asked about one."""
    with_hash = f"{text}.1.0123456789"
    return mask(with_hash) != with_hash


def _is_fragment(text: str, pattern: str) -> bool:
    """Whether the pattern asks only for the start or the middle of a line, like `*.* @` with no host."""
    line_may_go_on = not pattern.endswith("$") or pattern.rstrip("$)").endswith(".*")
    breaks_off = text.endswith(_BREAKS_OFF)
    is_one_word = not re.search(r"[\s=]", text)
    return line_may_go_on and (breaks_off or is_one_word)


def _spaced(line: str) -> str:
    """Lower-case keys take `key = value`, and some programs insist. Shell variables must not."""
    return re.sub(r"^([a-z][a-z0-9_.-]*)=", r"\1 = ", line)
