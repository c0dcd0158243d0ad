"""The parts that explanations are made of: paragraphs, quoted values, nouns and comparisons.

All text from a host or from the content passes through `sanitize`, which masks whatever looks like a secret.
The `masked_*` functions mask the secrets that only their position gives away.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from harness.core.explanation import Explanation, Finding, Subject
from harness.core.masking import KnownSecrets, masked_field
from harness.core.secrets import mask, mask_value
from harness.core.text import clip, join_items
from harness.oval.compare import ExpectedStates, is_number
from harness.oval.failing_tests import FailingTest
from harness.oval.line_matcher import pattern_of
from harness.oval.paths import Files, FoundLine, line_of
from harness.oval.resources import ModeBits, names_of, type_of
from harness.oval.tree import objects_of, recorded_trees_of, tests_of
from harness.oval.variables import field_of, profile_variables, sources_of, values_of
from harness.scap.oval import Entity, Object, OvalItem
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

# Widths in characters, by how much of a sentence the value may take up.
TINY = 60
SHORT = 80
MEDIUM = 100
USUAL = 200
LONG = 300
_PATH_WIDTH = 120
_MOST_PATHS = 6
# A secret may start before the cut and be known for one only by what follows, so more is masked than shown.
_MASKED_BEYOND = 4000
_FIELD_NAMES = {
    "subexpression": "value",
    "text": "line",
    "user_id": "uid",
    "group_id": "gid",
    "chg_allow": "minimum password age",
    "chg_req": "maximum password age",
    "chg_lst": "day of last password change",
    "exp_warn": "days of warning before expiry",
    "exp_inact": "days of inactivity allowed",
    "encrypt_method": "password hash",
    "evr": "version",
    "canonical_path": "link target",
    "value_of": "value",
}

_MOST_NAMES = 10

MOST_ITEMS = 25
"""How many items of one test get a finding each."""

_OPERATIONS = {  # How a comparison reads, and how its opposite does.
    "equals": ("", "other than "),
    "not equal": ("other than ", ""),
    "case insensitive equals": ("", "other than "),
    "case insensitive not equal": ("other than ", ""),
    "greater than": ("above ", "at most "),
    "greater than or equal": ("at least ", "below "),
    "less than": ("below ", "at least "),
    "less than or equal": ("at most ", "above "),
    "pattern match": ("matching ", "not matching "),
    "bitwise and": ("with every bit of ", "without some bit of "),
    "bitwise or": ("with no bit outside ", "with a bit outside "),
}
_MOST_COMPARISONS = 4
_MOST_VALUES = 8

_FIELDS_WITH_SECRETS = ("text", "subexpression", "password", "value", "value_of")
_FINDING_TEXT_FIELDS = ("place", "wanted", "found", "line", "value", "fix_line")


class Paragraph(Struct, frozen=True):
    """The finding for one failing test, with a headline and notes."""

    headline: str
    finding: Finding
    notes: tuple[str, ...] = ()
    extra_findings: tuple[Finding, ...] = ()
    """The findings for further items that fail the same test. The text only counts them."""
    headline_has_wanted: bool = False
    """The headline says what is wanted, so that needs no line of its own."""
    headline_has_found: bool = False

    def with_notes(self, *notes: str | None) -> Self:
        added = tuple(note for note in notes if note)
        return replace(self, notes=self.notes + added)

    def with_findings_of(self, others: Sequence[Self]) -> Self:
        return replace(self, extra_findings=tuple(other.finding for other in others))

    def with_finding(self, **fields: Any) -> Self:
        """Return a copy with these fields set in its first finding."""
        return replace(self, finding=replace(self.finding, **fields))

    def with_all_findings(self, **fields: Any) -> Self:
        extra_findings = tuple(replace(finding, **fields) for finding in self.extra_findings)
        return replace(self.with_finding(**fields), extra_findings=extra_findings)


class Noun(Struct, frozen=True):
    """The words for one type of OVAL object."""

    label: str
    """What stands before the name. A path needs nothing."""
    absent: str = "not found"
    present: str = "present"

    def with_name(self, name: str) -> str:
        if name == "*":
            return f"any {self.label}".strip()
        return f"{self.label} {name}".strip()


_PACKAGE = Noun("package", "not installed", "installed")
_UNIT = Noun("unit", "unknown to systemd")
_NOUNS = {
    "dpkginfo": _PACKAGE,
    "rpminfo": _PACKAGE,
    "password": Noun("account"),
    "shadow": Noun("account"),
    "systemdunitproperty": _UNIT,
    "systemdunitdependency": _UNIT,
    "file": Noun("", "absent"),
    "symlink": Noun("", "not a symbolic link", "a symbolic link"),
    "sysctl": Noun("the running kernel's"),
    "partition": Noun("", "not a mount of its own", "a mount of its own"),
    "selinuxboolean": Noun("SELinux boolean"),
    "environmentvariable58": Noun("environment variable"),
    "interface": Noun("network interface"),
    "process58": Noun("process", "not running", "running"),
}


@lru_cache(maxsize=256)
def sanitize(text: str, width: int = USUAL) -> str:
    """Return one line of bounded length, with secrets masked and control characters escaped."""
    masked = mask(text[: width + _MASKED_BEYOND])
    return shorten("".join(_printable(character) for character in masked), width)


def quote(text: str, width: int = USUAL) -> str:
    return f"`{sanitize(text, width)}`"


def shorten(text: str, width: int) -> str:
    """Cut the text to the width, marking the cut with three dots."""
    return clip(text, width, mark="...")


def join_phrases(phrases: Iterable[str], most: int = 3, last: str = "and", total: int | None = None) -> str:
    """Join distinct phrases as `a, b and c`. `total` also counts those that were not passed in."""
    return join_items(list(dict.fromkeys(phrases)), most, last=last, total=total)


def describe_files(files: Files) -> str:
    globs = files.globs()
    shown = [sanitize(glob, _PATH_WIDTH) for glob in globs[:_MOST_PATHS]]
    return join_phrases(shown, _MOST_PATHS, total=len(globs))


def field_name(name: str) -> str:
    return _FIELD_NAMES.get(name, name.replace("_", " "))


def scanner_message_note(message: str) -> str:
    return _sentence(f"The scanner said: {sanitize(message)}")


def undecodable_note(paths: Sequence[str]) -> str | None:
    if not paths:
        return None
    return (
        f"A byte in {join_phrases([sanitize(path) for path in paths])} is not UTF-8, "
        "as in a Latin-1 comment, and "
        "the scanner cannot search such a file. Rewrite the lines that "
        "`LC_ALL=C.UTF-8 grep -naxv '.*' FILE` shows."
    )


def content_comment_note(comment: str) -> str | None:
    if not comment:
        return None
    return _sentence(f"In the content's words: {sanitize(comment)}")


def describe_error(error: Exception) -> str:
    return sanitize(f"{type(error).__name__}: {error}")


def has_own_noun(object_: Object) -> bool:
    return object_.kind in _NOUNS


def noun_of(object_: Object) -> Noun:
    if has_own_noun(object_):
        return _NOUNS[object_.kind]
    if type_of(object_).subject is Subject.FILE:
        return Noun("", "missing, or lacks what the check looks for")
    return Noun(object_.kind)


def describe_names(object_: Object) -> str:
    """List what an object looks for, by name or by glob."""
    if type_of(object_).subject is Subject.FILE:
        return describe_files(Files.of(object_))
    names = [sanitize(name) for name in names_of(object_)[:_MOST_NAMES]]
    return join_phrases(names, last="or")


def describe_object(object_: Object) -> str:
    """Name an object, as in `package aide` or `/etc/shadow`."""
    return noun_of(object_).with_name(describe_names(object_))


def describe_comparisons(
    expected: ExpectedStates, entities: Sequence[Entity], *, name_fields: bool = True
) -> str:
    """Describe what these entities expect: `uid 0`, `at least 1 and at most 3`."""
    phrases = []
    previous_field = None
    for entity in entities:
        phrase = _describe_comparison(entity, expected.negated)
        if name_fields and entity.name != previous_field:
            phrase = f"{field_name(entity.name)} {phrase}"
        phrases.append(phrase)
        previous_field = entity.name
    return join_phrases(phrases, _MOST_COMPARISONS, _conjunction(either=expected.offers_choice))


def other_bounds_note(failing: FailingTest) -> str | None:
    bounds = failing.other_bounds()
    if bounds is None:
        return None
    return f"Another test of the check asks for {describe_comparisons(bounds, bounds.entities)}."


def describe_mode(bits: ModeBits, example: int | None = None) -> str:
    """Describe the accepted modes, adding `example` unless the text has that number anyway."""
    if bits.either or bits.forbidden.bit_count() < 2:
        words = _describe_bits(bits)
        numbers = {bits.required, bits.forbidden} - {0}
    elif bits.loosest in (0, bits.required):
        words = f"mode {bits.loosest:04o}"
        numbers = {bits.loosest}
    else:
        words = f"mode {bits.loosest:04o} or stricter"
        numbers = {bits.loosest}
        if bits.required:
            words += f", with {bits.required:04o} set"
            numbers.add(bits.required)
    if example is None or example in numbers:
        return words
    return f"{words}, such as {example:04o}"


def mask_repeated_secrets(explanation: Explanation, results: Results, rule: RuleResult) -> Explanation:
    """Mask the rule's secrets also where they appear alone, as when a variable makes one the wanted value."""
    echoes = KnownSecrets()
    for value, shown in _possible_secrets(results, rule):
        echoes.learn(value, shown)
    findings = tuple(_mask_finding(echoes, finding) for finding in explanation.findings)
    return Explanation(echoes.masked(explanation.text), findings)


def masked_line(line: FoundLine) -> FoundLine:
    """Return the line with the secrets masked that only their position gives away."""
    values = masked_values(line.item, "subexpression")
    return replace(line, text=masked_field(line.item.fields, "text", line.text), values=values)


def masked_text(item: OvalItem) -> str:
    """Return the line that a text test matched, masked."""
    return masked_field(item.fields, "text", line_of(item).text)


def masked_values(item: OvalItem, field: str) -> tuple[str, ...]:
    return tuple(masked_field(item.fields, field, value) for value in item.fields.get(field, ()))


def _printable(character: str) -> str:
    if character.isprintable():
        return character
    return ascii(character).strip("'")


def _sentence(text: str) -> str:
    """End the text with exactly one full stop."""
    return text.removesuffix(".") + "."


def _describe_bits(bits: ModeBits) -> str:
    parts = []
    if bits.required:
        parts.append(f"{bits.required:04o} set")
    if bits.forbidden:
        parts.append(f"{bits.forbidden:04o} clear")
    return f"a mode with {join_phrases(parts, last=_conjunction(either=bits.either))}"


def _conjunction(*, either: bool) -> str:
    return "or" if either else "and"


def _describe_comparison(entity: Entity, negated: bool) -> str:
    if "none satisfy" in (entity.var_check, entity.entity_check):
        negated = not negated
    operation = _describe_operation(entity, negated)
    values = _readable_values(entity)
    origin = describe_files(Files.of(*sources_of(entity.variable)))
    looked_up = re.match(r"\^([\w-]+):", next(filter(None, map(pattern_of, sources_of(entity.variable))), ""))
    if origin and looked_up and not values:
        return f"{operation}that of {sanitize(looked_up[1])} (which is not in {origin})"
    # A time in seconds since 1970 means nothing to a reader. The file that has it does.
    if origin and (not values or field_of(entity.variable) == "m_time"):
        return f"{operation}that of {origin}"
    if not values:
        return f"{operation}one that the results do not record"
    choices = _describe_values(entity, values)
    is_one_of_list = entity.operation == "equals" and entity.var_check == "at least one" and not negated
    if origin and is_one_of_list:
        return f"among those that the check takes from {origin}, which now gives {choices}"
    return operation + choices


def _describe_operation(entity: Entity, negated: bool) -> str:
    """Return the words that come before the value."""
    plain, opposite = _OPERATIONS.get(entity.operation, (f"{entity.operation} ", f"not {entity.operation} "))
    if entity.entity_check == "at least one" and entity.operation == "equals":  # A list, as of options.
        plain = "including "
        opposite = "without "
    if negated:
        return opposite
    return plain


def _readable_values(entity: Entity) -> tuple[str, ...]:
    if entity.operation.startswith("bitwise"):
        # The number compared is worked out from the profile's value, such as an octal umask.
        variables = profile_variables(entity.variable)
        if variables:
            return variables[0].values
        return tuple(f"{int(value):04o}" if is_number(value) else value for value in values_of(entity))
    return values_of(entity)


def _describe_values(entity: Entity, values: Sequence[str]) -> str:
    if entity.datatype in ("int", "boolean"):
        shown = [sanitize(value) for value in values[:_MOST_VALUES]]
    else:
        shown = [quote(value, LONG) for value in values[:_MOST_VALUES]]
    return join_phrases(shown, _MOST_VALUES, _conjunction(either=entity.var_check != "all"), len(set(values)))


def _possible_secrets(results: Results, rule: RuleResult) -> Iterator[tuple[str, str]]:
    """Yield each text that may hold a secret, and the same text masked."""
    for id_, value in results.profile_values(rule).items():
        yield value, mask_value(id_, value)
    for output in (*rule.messages, *(check.output for check in rule.checks)):
        yield output, mask(output)
    for object_ in objects_of(tests_of(recorded_trees_of(results, rule))):
        if object_.kind != "file":  # It may have a hundred thousand items, and none holds a file's text.
            for item in object_.items:
                for field in _FIELDS_WITH_SECRETS:
                    yield from zip(item.fields.get(field, ()), masked_values(item, field), strict=True)


def _mask_finding(echoes: KnownSecrets, finding: Finding) -> Finding:
    texts = {name: echoes.masked(text) for name in _FINDING_TEXT_FIELDS if (text := getattr(finding, name))}
    if finding.example and echoes.masked(finding.example) != finding.example:
        finding = replace(finding, example=None)  # A program would write it to a file.
    return replace(finding, **texts)
