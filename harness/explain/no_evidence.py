"""Explain a result that has no OVAL evidence behind it."""

import re

from harness.core.evidence import Result
from harness.core.explanation import Cause, Finding
from harness.explain.words import (
    MEDIUM,
    Paragraph,
    describe_object,
    join_phrases,
    noun_of,
    quote,
    sanitize,
    scanner_message_note,
)
from harness.oval.applicability import PlatformResult, conditions_of
from harness.scap.content import SCRIPT_CHECK
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult
from harness.scap.xml import OVAL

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


def describe_without_evidence(results: Results, rule: RuleResult) -> Paragraph:
    if rule.result is Result.NOT_APPLICABLE:
        return _describe_not_applicable(results, rule)
    if rule.result is Result.NOT_CHECKED:
        return _describe_not_checked(results, rule)
    if rule.result is Result.ERROR and any(_SCRIPT_NOT_STARTED in check.output for check in rule.checks):
        return _describe_script_not_started()
    return _describe_bare_result(results, rule)


def _describe_script_not_started() -> Paragraph:
    finding = Finding(
        Cause.NO_EVIDENCE, "the scanner", "a check script that it can start", "it did not start"
    )
    headline = "The scanner could not start the rule's check script, so the result says nothing of the fix."
    note = "That happens where /tmp is mounted noexec. Install openscap-utils, for oscap-run-sce-script."
    return Paragraph(headline, finding, (note,), headline_has_wanted=True, headline_has_found=True)


def _describe_not_applicable(results: Results, rule: RuleResult) -> Paragraph:
    conditions = conditions_of(results, rule)
    failed = [_describe_platform(results, condition) for condition in conditions if condition.holds is False]
    if failed:
        wanted = join_phrases(failed)
        headline = f"The rule applies only where {wanted} holds. Here it does not hold, so no check ran."
        finding = Finding(Cause.NOT_APPLICABLE, "this system", wanted, "does not hold")
        return Paragraph(headline, finding, headline_has_wanted=True, headline_has_found=True)
    unknown = [_describe_platform(results, condition) for condition in conditions if condition.holds is None]
    wanted = join_phrases(unknown) or "a platform that the rule is for"
    finding = Finding(Cause.NOT_APPLICABLE, "this system", wanted, "")
    paragraph = Paragraph("The scanner judged that the rule does not apply to this system.", finding)
    if results.oval:
        return paragraph
    return paragraph.with_notes("Scan with --results-arf to learn which condition failed.")


def _describe_platform(results: Results, result: PlatformResult) -> str:
    platform = result.platform
    if not result.parts:
        return quote(platform.title or _describe_platform_tests(results, platform.definition or ""), MEDIUM)
    parts = [_describe_platform(results, part) for part in result.deciding_parts()]
    words = join_phrases(parts, _MOST_PLATFORMS, "and" if platform.needs_all else "or")
    if platform.negate:
        return f"not ({words})"
    return words


def _describe_platform_tests(results: Results, definition: str) -> str:
    """Describe a platform that has no title by what it tests."""
    phrases = []
    for report in results.oval.values():
        for root in report.trees(definition, {}):
            for test in root.tests():
                noun = noun_of(test.object)
                state = noun.absent if test.existence == "none_exist" else noun.present
                phrases.append(f"{describe_object(test.object)} is {state}")
    return join_phrases(phrases, last="or") or definition


def _describe_not_checked(results: Results, rule: RuleResult) -> Paragraph:
    source = results.content.rules.get(rule.rule)
    notes = _message_notes(rule)[:1]
    if source is None:
        reason = "it found no check that it can run"
    elif source.role == "unchecked":
        reason = "the content gives it the role `unchecked`"
    elif OVAL in source.check_systems:
        reason = "its OVAL content could not be loaded"
        notes = ["If that content is remote, scan with --fetch-remote-resources or --local-files."]
    elif SCRIPT_CHECK in source.check_systems:
        reason = "its check is a script, and this scanner has no script check engine (SCE)"
    else:
        reason = "it has no automated check"
        notes = ["No fix can make it pass; a person has to check it."]
    finding = Finding(Cause.NOT_CHECKED, "the content", "a check that the scanner can run", reason)
    headline = f"The scanner did not check this rule: {reason}."
    return Paragraph(headline, finding, tuple(notes), headline_has_wanted=True, headline_has_found=True)


def _describe_bare_result(results: Results, rule: RuleResult) -> Paragraph:
    """Quote the rule's own description, with whatever the scanner printed."""
    description = sanitize(_rule_description(results, rule), _DESCRIPTION_WIDTH)
    wanted = description or "what the rule's description says"
    printed = []
    for check in rule.checks:
        printed += [line for line in check.output.splitlines() if line.strip()]
    found = sanitize(" | ".join(printed[-_LAST_OUTPUT_LINES:]), _OUTPUT_WIDTH)
    finding = Finding(Cause.NO_EVIDENCE, "the rule's check", wanted, found)
    if printed:
        return Paragraph(f"The rule's check script gave the result {quote(rule.result)}.", finding)
    if requirements := _SCC_REQUIREMENT.findall("\n".join(rule.messages)):
        notes = [
            f"It asks: {sanitize(line, MEDIUM)}" for line in requirements if not line.startswith("instance")
        ]
        return Paragraph(f"The result is {quote(rule.result)}.", finding, tuple(notes[:_MOST_REQUIREMENTS]))
    notes = _message_notes(rule)
    if not results.oval:
        notes.append("Scan with `oscap xccdf eval --results-arf FILE` to get it.")
    headline = f"The result is {quote(rule.result)}, and the file holds no OVAL evidence of why."
    return Paragraph(headline, finding, tuple(notes), headline_has_wanted=not description)


def _rule_description(results: Results, rule: RuleResult) -> str:
    text = rule.title
    source = results.content.rules.get(rule.rule)
    # DISA's descriptions are discussion in escaped markup, and its titles state the requirement.
    if source and source.description and not source.description.startswith("<"):
        text = source.description
    return " ".join(text.split())


def _message_notes(rule: RuleResult) -> list[str]:
    messages = [" ".join(message.split()) for message in rule.messages if message.strip()]
    return [scanner_message_note(message) for message in messages[:_MOST_MESSAGES]]
