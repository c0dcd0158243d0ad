"""Mask the secrets that only their place gives away. `visible` masks those that look like one."""

from collections.abc import Iterator

from msgspec.structs import replace

from harness.core.collected import Echoes, masked_field
from harness.core.explanation import Explanation, Finding
from harness.core.secrets import mask, mask_value
from harness.oval.items import FoundLine, line_of
from harness.oval.tree import objects_of, recorded_trees_of, tests_of
from harness.scap.oval import OvalItem
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_FIELDS_WITH_SECRETS = ("text", "subexpression", "password", "value", "value_of")
_SHOWN_OF_FINDING = ("place", "wanted", "found", "line", "value", "fix_line")


def without_echoes(explanation: Explanation, results: Results, rule: RuleResult) -> Explanation:
    """Mask the rule's secrets also where they stand bare, as when a variable makes one the wanted value."""
    echoes = Echoes()
    for value, shown in _evidence(results, rule):
        echoes.learn(value, shown)
    findings = tuple(_finding_without(echoes, finding) for finding in explanation.findings)
    return Explanation(echoes.masked(explanation.text), findings)


def _evidence(results: Results, rule: RuleResult) -> Iterator[tuple[str, str]]:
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


def _finding_without(echoes: Echoes, finding: Finding) -> Finding:
    texts = {name: echoes.masked(text) for name in _SHOWN_OF_FINDING if (text := getattr(finding, name))}
    if finding.example and echoes.masked(finding.example) != finding.example:
        finding = replace(finding, example=None)  # A program would write it to a file.
    return replace(finding, **texts)


def masked_line(line: FoundLine) -> FoundLine:
    values = masked_values(line.item, "subexpression")
    return replace(line, text=masked_field(line.item.fields, "text", line.text), values=values)


def masked_text(item: OvalItem) -> str:
    """The line that a text test matched."""
    return masked_field(item.fields, "text", line_of(item).text)


def masked_values(item: OvalItem, field: str) -> tuple[str, ...]:
    return tuple(masked_field(item.fields, field, value) for value in item.fields.get(field, ()))
