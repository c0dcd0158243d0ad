"""One requirement as a checklist has it: a status, and the grounds for that."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.core.attempt import Attempt
from harness.core.evidence import Result
from harness.core.names import short_name
from harness.core.text import counted
from harness.export.citations import CitingRule
from harness.queries.rules import RuleReport
from harness.report import waivers
from harness.report.figures import to_minute
from harness.scap.checklist import ChecklistEntry, ChecklistStatus, StigRequirement

# XCCDF's severities as CKL's, the worst first. CKL has three, and its readers refuse any other.
_SEVERITIES = {"high": "high", "medium": "medium", "low": "low", "info": "low"}


def entry_of(requirement: StigRequirement, rules: Sequence[CitingRule]) -> ChecklistEntry:
    """Several rules may each check a part of one requirement. It is met only if all of them are."""
    comments = []
    for rule in rules:
        if rule.report.waiver:
            comments.append(_about(rule, waivers.sentence(rule.report.waiver), among=rules))
    if requirement.severity not in _SEVERITIES:
        comments.append("No severity is known for this rule. A checklist must have one, so it says medium.")

    status = ChecklistStatus.NOT_REVIEWED
    details = "No rule of the scan checks this requirement. Check it by hand."
    if rules:
        status = _status(_worst(rules).report)
        details = "\n\n".join("\n".join(_grounds(rule.report)) for rule in rules)
    return ChecklistEntry(
        requirement=replace(requirement, severity=_SEVERITIES.get(requirement.severity, "medium")),
        status=status,
        details=details,
        comments="\n".join(comments),
    )


def in_words_of_content(requirement: StigRequirement, rules: Sequence[CitingRule]) -> StigRequirement:
    """For want of DISA's texts, those of the rule that decides the status."""
    worst = _worst(rules)
    ccis: list[str] = []
    for rule in rules:
        ccis += rule.details.ccis
    severities = {rule.details.severity for rule in rules}
    return replace(
        requirement,
        title=worst.report.title or worst.name,
        severity=next((severity for severity in _SEVERITIES if severity in severities), ""),
        weight=worst.details.weight,
        group_title=worst.details.group_title,
        discussion=worst.details.discussion,
        fix_text=worst.details.fix_text,
        ccis=tuple(dict.fromkeys(ccis)),
    )


def _about(rule: CitingRule, sentence: str, *, among: Sequence[CitingRule]) -> str:
    """The waiver of one rule must not read as one of the whole requirement."""
    if len(among) == 1:
        return sentence
    return f"{rule.name}: {sentence}"


def _worst(rules: Sequence[CitingRule]) -> CitingRule:
    statuses = list(ChecklistStatus)
    return min(rules, key=lambda rule: statuses.index(_status(rule.report)))


def _status(rule: RuleReport) -> ChecklistStatus:
    """A waiver has no say in it."""
    if rule.after and rule.after.is_open:
        return ChecklistStatus.OPEN
    if rule.after is None or rule.doubts:
        return ChecklistStatus.NOT_REVIEWED
    if rule.after is Result.NOT_APPLICABLE:
        return ChecklistStatus.NOT_APPLICABLE
    if rule.after.passing:
        return ChecklistStatus.NOT_A_FINDING
    return ChecklistStatus.NOT_REVIEWED


def _grounds(rule: RuleReport) -> Iterator[str]:
    result = f"Result of {short_name(rule.rule)}: {rule.after or 'not scanned as the host was left'}."
    if rule.before and rule.before is not rule.after:
        result += f" Before the run: {rule.before}."
    yield result
    for doubt in rule.doubts:
        yield f"To review: {doubt}"
    if rule.outcome and rule.reason:
        yield f"Outcome: {rule.outcome}: {rule.reason}"
    if rule.gap:
        approaches = counted(rule.gap.distinct_approaches, "distinct approach", "distinct approaches")
        yield f"Scanner gap: the scanner rejected {approaches} on a healthy host."
    if rule.explanation:
        yield rule.explanation
    for attempt in rule.attempts:
        yield _attempt(attempt)


def _attempt(attempt: Attempt) -> str:
    text = f"Attempt {attempt.number}, {to_minute(attempt.time)} UTC, {attempt.verdict}: {attempt.reason}"
    if attempt.withdrawn:
        text += f" Withdrawn: {attempt.withdrawn.reason}"
    if attempt.approach:
        text += f" Approach: {attempt.approach.summary}"
    return text
