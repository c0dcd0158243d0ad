"""Put a rule's explanation together, whatever its result and however much evidence there is."""

import re
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from harness.core.evidence import Result
from harness.core.explanation import Cause, Explanation, Finding
from harness.core.fix import Change
from harness.core.secrets import mask
from harness.explain.layout import lay_out
from harness.explain.paragraph import Paragraph
from harness.explain.unscanned import paragraph_without_evidence
from harness.explain.ways import Wording, on_alternatives
from harness.explain.words import error_in_words, quote, shorten, visible
from harness.oval.ways import ways_to_pass
from harness.scap.oval import OvalResult, Test
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

MOST_FINDINGS = 50
_COLOUR = re.compile(r"\x1b?\[[\d;]*m")  # oscap drops the escape byte, and leaves the rest.
_LAST_OUTPUT_LINES = 3
_LONGEST_FIELD = 4000
_USELESS_IF_ALTERED = ("example", "pattern")  # A program acts on these.


def explanation_of(results: Results, rule: RuleResult, changes: Sequence[Change]) -> Explanation:
    ways = ways_to_pass(results, rule, changes)
    closing = _on_result(rule)
    if not ways:
        paragraph = paragraph_without_evidence(results, rule)
        return Explanation(lay_out([paragraph], closing), _findings([[paragraph]]))

    wording = Wording(ways[0], rule.rule, changes)
    paragraphs = [wording.paragraphs(way) for way in ways]
    nearest, *alternatives = paragraphs
    optional = []
    came_near = any(paragraph.finding.fix_line for paragraph in nearest)
    if not came_near:
        misplaced = wording.on_misplaced_fix()
        if misplaced:
            optional.append(misplaced)
    optional += on_alternatives(nearest, alternatives)
    closing += _on_missing_evidence(ways[0].tests)
    return Explanation(lay_out(nearest, closing, optional), _findings(paragraphs))


def explanation_of_crash(rule: RuleResult, error: Exception) -> Explanation:
    found = error_in_words(error)
    text = f"The result is {quote(rule.result)}, but its evidence could not be explained ({found})."
    return Explanation(text, (Finding(Cause.NO_EVIDENCE, "the rule's check", "a pass", found),))


def _on_result(rule: RuleResult) -> list[str]:
    lines = []
    if rule.override:
        lines.append(f"The result is an override: {visible(rule.override)}.")
    if rule.result is Result.INFORMATIONAL:
        lines.append("The rule is unscored, so its result is `informational` whatever the check finds.")
    if rule.fix_exit is not None:
        lines.append(
            f"This is from before oscap ran its fix (exit {rule.fix_exit}); scan again for the state now."
        )
    if printed := _COLOUR.sub("", rule.fix_output).strip().splitlines():
        lines.append(f"That fix ended with: {visible(' | '.join(printed[-_LAST_OUTPUT_LINES:]))}")
    return lines


def _on_missing_evidence(tests: Sequence[Test]) -> list[str]:
    if any(test.result is OvalResult.UNRECORDED for test in tests):
        return ["These are thin results: scan without --thin-results to see which test failed, and on what."]
    if tests and all(test.object.flag is None for test in tests):
        return ["The results leave out what was collected: scan without --without-syschar to see it."]
    return []


def _findings(ways: Sequence[Sequence[Paragraph]]) -> tuple[Finding, ...]:
    numbered = []
    for option, paragraphs in enumerate(ways):
        # Each test's first finding comes before any further ones, so that it stays where not all fit.
        findings = [paragraph.finding for paragraph in paragraphs]
        for paragraph in paragraphs:
            findings += paragraph.further
        for finding in findings:
            numbered.append(replace(finding, option=option))
    return tuple(_fit_to_publish(finding) for finding in numbered[:MOST_FINDINGS])


def _fit_to_publish(finding: Finding) -> Finding:
    """With every text masked and of bounded length."""
    altered: dict[str, str | None] = {}
    for name, value in asdict(finding).items():
        if type(value) is not str:  # The enums are strings too, and must stay what they are.
            continue
        safe = shorten(mask(value), _LONGEST_FIELD)
        if safe == value:
            continue
        altered[name] = None if name in _USELESS_IF_ALTERED else safe
    return replace(finding, **altered)
