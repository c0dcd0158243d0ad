"""Explain a result that has no OVAL evidence behind it."""

import re

from harness.core.evidence import Result
from harness.core.explanation import Cause, Finding
from harness.explain.nouns import noun_of, object_in_words
from harness.explain.paragraph import Paragraph
from harness.explain.words import MEDIUM, quote, scanner_said, series, visible
from harness.oval.applicability import PlatformResult, conditions_of
from harness.scap.content import SCRIPT_CHECK
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_OVAL_SYSTEM = "http://oval.mitre.org/XMLSchema/oval-definitions-5"
# All that oscap says of it. The cause goes to its own standard error.
_SCRIPT_NOT_STARTED = "Unexpected error when executing script"
# SCC leaves out the OVAL results, and spells out each test in a message.
_SCC_REQUIREMENT = re.compile(
    r"^(?:Object|State) Requirement *: +(?:check_existence = '\w+', )?(.+)",
    re.MULTILINE,
)
_MOST_REQUIREMENTS = 8
_DESCRIPTION_WIDTH = 500
_OUTPUT_WIDTH = 400
_LAST_OUTPUT_LINES = 5
_MOST_MESSAGES = 2
_MOST_PLATFORMS = 4


def paragraph_without_evidence(results: Results, rule: RuleResult) -> Paragraph:
    if rule.result is Result.NOT_APPLICABLE:
        return _on_not_applicable(results, rule)
    if rule.result is Result.NOT_CHECKED:
        return _on_not_checked(results, rule)
    if rule.result is Result.ERROR and any(_SCRIPT_NOT_STARTED in check.output for check in rule.checks):
        return _on_script_not_started()
    return _on_bare_result(results, rule)


def _on_script_not_started() -> Paragraph:
    finding = Finding(
        Cause.NO_EVIDENCE, "the scanner", "a check script that it can start", "it did not start"
    )
    headline = "The scanner could not start the rule's check script, so the result says nothing of the fix."
    note = "That happens where /tmp is mounted noexec. Install openscap-utils, for oscap-run-sce-script."
    return Paragraph(headline, finding, (note,), says_wanted=True, says_found=True)


def _on_not_applicable(results: Results, rule: RuleResult) -> Paragraph:
    conditions = conditions_of(results, rule)
    failed = [_platform_in_words(results, condition) for condition in conditions if condition.holds is False]
    if failed:
        wanted = series(failed)
        headline = f"The rule applies only where {wanted} holds. Here it does not hold, so no check ran."
        finding = Finding(Cause.NOT_APPLICABLE, "this system", wanted, "does not hold")
        return Paragraph(headline, finding, says_wanted=True, says_found=True)
    unknown = [_platform_in_words(results, condition) for condition in conditions if condition.holds is None]
    wanted = series(unknown) or "a platform that the rule is for"
    finding = Finding(Cause.NOT_APPLICABLE, "this system", wanted, "")
    paragraph = Paragraph("The scanner judged that the rule does not apply to this system.", finding)
    if results.oval:
        return paragraph
    return paragraph.noting("Scan with --results-arf to learn which condition failed.")


def _platform_in_words(results: Results, result: PlatformResult) -> str:
    platform = result.platform
    if not result.parts:
        return quote(platform.title or _what_is_tested(results, platform.definition or ""), MEDIUM)
    parts = [_platform_in_words(results, part) for part in result.deciding_parts()]
    words = series(parts, _MOST_PLATFORMS, "and" if platform.needs_all else "or")
    if platform.negate:
        return f"not ({words})"
    return words


def _what_is_tested(results: Results, definition: str) -> str:
    """For a platform that has no title."""
    phrases = []
    for report in results.oval.values():
        for root in report.trees(definition, {}):
            for test in root.tests():
                noun = noun_of(test.object)
                state = noun.absent if test.existence == "none_exist" else noun.present
                phrases.append(f"{object_in_words(test.object)} is {state}")
    return series(phrases, last="or") or definition


def _on_not_checked(results: Results, rule: RuleResult) -> Paragraph:
    source = results.content.rules.get(rule.rule)
    notes = _on_messages(rule)[:1]
    if source is None:
        why = "it found no check that it can run"
    elif source.role == "unchecked":
        why = "the content gives it the role `unchecked`"
    elif _OVAL_SYSTEM in source.check_systems:
        why = "its OVAL content could not be loaded"
        notes = ["If that content is remote, scan with --fetch-remote-resources or --local-files."]
    elif SCRIPT_CHECK in source.check_systems:
        why = "its check is a script, and this scanner has no script check engine (SCE)"
    else:
        why = "it has no automated check"
        notes = ["No fix can make it pass; a person has to check it."]
    finding = Finding(Cause.NOT_CHECKED, "the content", "a check that the scanner can run", why)
    headline = f"The scanner did not check this rule: {why}."
    return Paragraph(headline, finding, tuple(notes), says_wanted=True, says_found=True)


def _on_bare_result(results: Results, rule: RuleResult) -> Paragraph:
    """What the rule asks for in the content's words, with whatever the scanner printed."""
    described = visible(_described(results, rule), _DESCRIPTION_WIDTH)
    wanted = described or "what the rule's description says"
    printed = []
    for check in rule.checks:
        printed += [line for line in check.output.splitlines() if line.strip()]
    found = visible(" | ".join(printed[-_LAST_OUTPUT_LINES:]), _OUTPUT_WIDTH)
    finding = Finding(Cause.NO_EVIDENCE, "the rule's check", wanted, found)
    if printed:
        return Paragraph(f"The rule's check script gave the result {quote(rule.result)}.", finding)
    if requirements := _SCC_REQUIREMENT.findall("\n".join(rule.messages)):
        said = [
            f"It asks: {visible(line, MEDIUM)}" for line in requirements if not line.startswith("instance")
        ]
        return Paragraph(f"The result is {quote(rule.result)}.", finding, tuple(said[:_MOST_REQUIREMENTS]))
    notes = _on_messages(rule)
    if not results.oval:
        notes.append("Scan with `oscap xccdf eval --results-arf FILE` to get it.")
    headline = f"The result is {quote(rule.result)}, and the file holds no OVAL evidence of why."
    return Paragraph(headline, finding, tuple(notes), says_wanted=not described)


def _described(results: Results, rule: RuleResult) -> str:
    text = rule.title
    source = results.content.rules.get(rule.rule)
    # DISA's descriptions are discussion in escaped markup, and its titles state the requirement.
    if source and source.description and not source.description.startswith("<"):
        text = source.description
    return " ".join(text.split())


def _on_messages(rule: RuleResult) -> list[str]:
    messages = [" ".join(message.split()) for message in rule.messages if message.strip()]
    return [scanner_said(message) for message in messages[:_MOST_MESSAGES]]
