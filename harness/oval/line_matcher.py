"""Try lines against a text test, and find an example line that passes."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from harness.core.secrets import mask
from harness.oval.compare import is_true
from harness.oval.failing_tests import FailingTest, as_line_test
from harness.oval.paths import Files, FoundLine
from harness.oval.patterns import Match, compiled
from harness.oval.samples import PLACEHOLDER, Sample, samples
from harness.oval.variables import queries_of, sources_of, values_of
from harness.scap.oval import Object, OvalItem, OvalResult

VALUE_FIELDS = ("subexpression", "value")
"""Where states find a line's value: in what the pattern captured, or in a variable made from that."""
_FLAGS = (  # The inline flag for each behaviour of a text object, and the behaviour's default.
    ("m", "multiline", "true"),
    ("s", "singleline", "false"),
    ("i", "ignore_case", "false"),
)
_NEVER_MATCHES = "(?!)"
_WORD = re.compile(r"""[^\s"',]+""")
_INCOMPLETE_ENDINGS = ("@", "/", ":", "=", "*")
_MOST_WORDS = 100
_MOST_GUESSES = 400
_MOST_SAMPLES_PER_VALUE = 80

_MOST_SIBLINGS = 40
_POSSIBLE_PLACEHOLDER = re.compile(rf"\d+|{PLACEHOLDER}", re.IGNORECASE)


class LineMatcher:
    """Evaluates a line as the scanner would if it stood in a file that the test reads."""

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
        """Whether one match covers the whole file, which the states then check."""
        takes_anything = self.pattern.replace("(", "").replace(")", "") == "^.*$"
        behaviors = queries_of(self.failing.object)[0].behaviors
        return (
            takes_anything and is_true(behaviors.get("singleline", "")) and bool(self.failing.expected.states)
        )

    def read(self, line: str) -> OvalItem | None:
        """Return the item that the scanner would collect from the line, or None if it does not match."""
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
        """Return whether the line matches and its value is certain to pass."""
        item = self.read(line)
        return item is not None and self.failing.accepts(item)

    def needs_preceding_line(self, line: str) -> bool:
        return self._compiled.search(f"{line}\n") is None

    def example(self, found: FoundLine | None = None) -> Sample | None:
        """Return a line that is verified to pass: `found` with its value corrected, or else a new one."""
        if found and self._is_record(found):
            return None
        example = self._first_accepted(self._guesses(found))
        if example is None or not example.has_placeholder:
            return example
        for hint in self.failing.suggested_values:
            filled = self._first_accepted(
                guess for guess in self._from_pattern(hint) if not guess.has_placeholder
            )
            if filled:
                return filled
        return example

    def value_span(self, line: str) -> tuple[int, int] | None:
        """Return the start and end of the first captured value in the line."""
        found, offset = self._search(line)
        if found is None or not found.groups() or found[1] is None:
            return None
        return found.start(1) - offset, found.end(1) - offset

    def with_accepted_value(self, line: str) -> str | None:
        """Return the line with its value replaced by one that passes, if there is one."""
        span = self.value_span(line)
        if span is None:
            return None
        corrected = (line[: span[0]] + value + line[span[1] :] for value in self._values)
        return next(filter(self.accepts, corrected), None)

    def required_words(self, line: str) -> list[str]:
        """Return the words without which the line would not pass or, if it is forbidden, would not match."""
        qualifies = self.accepts if self.accepts(line) else self.matches
        needed = []
        for word in islice(_WORD.finditer(line), _MOST_WORDS):
            if not qualifies(line[: word.start()] + line[word.end() :]):
                needed.append(word[0])
        return needed

    def expected_value_in(self, line: str) -> str | None:
        """Return the expected value that an accepted line contains."""
        for value in self._values:
            if value in line:
                return value
        return None

    def _search(self, line: str) -> tuple["Match | None", int]:
        """Return the match, and the line's offset in the text that was searched.

        Some patterns start with a newline, and so match only with a line before theirs.
        """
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
        """Return whether the line is one record of many, such as an account, which no example can replace."""
        failing = self.failing
        if not failing.test.states:
            return True
        if len(failing.test.items) > 1 and not found.key and not failing.variable:
            return True
        return any(sources_of(entity.variable) for entity in failing.expected.entities)

    def _guesses(self, found: FoundLine | None) -> Iterator[Sample]:
        """Yield lines that may pass, best first."""
        if found:
            for value in self._values:
                for line in self._with_value(found, value):
                    yield Sample(" ".join(line.split()))
                    yield Sample(line)
        for value in self._values:
            yield from self._from_pattern(value)
        yield from self._from_pattern(None)
        for text in self.failing.expected.candidates("text"):  # A state may spell out the whole line.
            yield Sample(text.removesuffix("\n"))

    def _with_value(self, found: FoundLine, value: str) -> Iterator[str]:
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
        """Return whether a state allows other text around the value, as for an option on a command line."""
        for entity in self.failing.expected.entities:
            if any(".*" in text for text in values_of(entity)):
                return True
        return False

    def _from_pattern(self, value: str | None) -> Iterator[Sample]:
        for sample in islice(samples(self.pattern, value), _MOST_SAMPLES_PER_VALUE):
            filled = _with_placeholders(sample.text)
            if filled != sample.text:
                yield Sample(filled, has_placeholder=True)
            is_template = sample.has_placeholder or (
                value is None and _is_fragment(sample.text, self.pattern)
            )
            form = sample.template
            if is_template and form is None and sample.text.endswith(_INCOMPLETE_ENDINGS):
                form = sample.text + PLACEHOLDER
            yield Sample(_with_spaced_equals(sample.text), is_template, form and _with_spaced_equals(form))
            yield Sample(sample.text, is_template, form)


def pattern_of(object_: Object) -> str | None:
    """Return the pattern of a text object, or of the first in a set of them."""
    for query in queries_of(object_):
        if query.kind == "textfilecontent54" and "pattern" in query.entities:
            for pattern in values_of(query.entities["pattern"]):
                return pattern
    return None


def flagged_pattern(object_: Object) -> str:
    """Return the object's pattern with its behaviors as inline flags."""
    return with_flags(pattern_of(object_) or _NEVER_MATCHES, queries_of(object_)[0])


def with_flags(pattern: str, query: Object) -> str:
    behaviors = query.behaviors
    flags = "".join(flag for flag, name, default in _FLAGS if is_true(behaviors.get(name, default)))
    if not flags:
        return pattern
    return f"(?{flags}){pattern}"


def merged_example(matcher: LineMatcher, found: FoundLine | None = None) -> Sample | None:
    """Return one example for all tests that each check a part of a line, as of `MaxStartups 10:30:60`."""
    example = matcher.example(found)
    if example is None:
        return None
    others = _matchers_of_other_parts(matcher, example.text)
    if not others:
        return example

    line = example.text
    for other in others:
        # A placeholder may pass by chance, and is still not what the profile asks for.
        if example.has_placeholder or not other.accepts(line):
            corrected = other.with_accepted_value(line)
            line = corrected if corrected and matcher.accepts(corrected) else line
    tested_spans = {each.value_span(line) for each in (matcher, *others) if each.accepts(line)}
    is_template = example.has_placeholder and any(
        part.span() not in tested_spans for part in _POSSIBLE_PLACEHOLDER.finditer(line)
    )
    return Sample(line, is_template, example.template if is_template else None)


def tested_part(matcher: LineMatcher, line: str) -> int | None:
    """Return which of the line's values the test checks, from 1, or None if no other test checks the rest."""
    own = matcher.value_span(line)
    others = set(filter(None, (other.value_span(line) for other in _matchers_of_other_parts(matcher, line))))
    return 1 + sum(span < own for span in others) if own and others else None


def unmet_on_same_file(matcher: LineMatcher) -> Iterator[LineMatcher]:
    """Yield the rule's other tests that lack a line in the same file."""
    for other in on_same_file(matcher):
        test = other.failing.test
        if (
            test.result is OvalResult.FALSE
            and test.existence != "none_exist"
            and test is not matcher.failing.test
        ):
            yield other


def _with_placeholders(text: str) -> str:
    """Put a placeholder where a `.*` was left empty though a real line has a value, word or hash."""
    filled = re.sub(r'(?<=\w=)(?= |$)|(?<=\S )(?= \S)|(?<=[^=]")(?=")', PLACEHOLDER, text)
    if _ends_in_hash_prefix(text):
        return f"{filled}.{PLACEHOLDER}"
    return filled


def _ends_in_hash_prefix(text: str) -> bool:
    """Return whether the text ends like `grub.pbkdf2.sha512`. The masking code knows all such prefixes."""
    with_hash = f"{text}.1.0123456789"
    return mask(with_hash) != with_hash


def _is_fragment(text: str, pattern: str) -> bool:
    """Return whether the pattern describes only part of a line, like `*.* @` with no host."""
    line_may_go_on = not pattern.endswith("$") or pattern.rstrip("$)").endswith(".*")
    ends_early = text.endswith(_INCOMPLETE_ENDINGS)
    is_one_word = not re.search(r"[\s=]", text)
    return line_may_go_on and (ends_early or is_one_word)


def _with_spaced_equals(line: str) -> str:
    """Write a lower-case key as `key = value`, which some programs require.

    Shell variables stay as they are.
    """
    return re.sub(r"^([a-z][a-z0-9_.-]*)=", r"\1 = ", line)


def _matchers_of_other_parts(matcher: LineMatcher, line: str) -> list[LineMatcher]:
    own = matcher.value_span(line)
    with_states = [other for other in on_same_file(matcher) if other.failing.test.states]
    return [other for other in with_states if other.value_span(line) not in (None, own)]


def on_same_file(matcher: LineMatcher) -> Iterator[LineMatcher]:
    siblings = matcher.failing.siblings
    for test in siblings[:_MOST_SIBLINGS]:
        line_test = as_line_test(test, siblings)
        if line_test and (other := LineMatcher(line_test)).files.covers(matcher.path or ""):
            yield other
