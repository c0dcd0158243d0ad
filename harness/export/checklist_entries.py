"""One rule as a checklist has it: DISA's ids, a status, and the grounds for that."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.core.attempt import Attempt
from harness.core.evidence import Result
from harness.core.names import short_name
from harness.core.text import counted
from harness.queries.rules import RuleReport
from harness.report import waivers
from harness.report.figures import to_minute
from harness.scap.catalogue import RuleDetails
from harness.scap.checklist import ChecklistEntry, ChecklistStatus

# XCCDF's severities as CKL's, the worst first. CKL has three, and its readers refuse any other.
_SEVERITIES = {"high": "high", "medium": "medium", "low": "low", "info": "low"}
# DISA gives a rule three ids, such as SV-230221r743913_rule, V-230221 and RHEL-08-010000.
_RULE_ID = re.compile(r"SV-\d+r\d+_rule|SV-\d+")
_VULN_NUMBER = re.compile(r"V-\d+")
_STIG_ID = re.compile(r"(?!CCE-)[A-Z][A-Z0-9]+-[A-Z0-9]{2}-\d{6}")


def entry_of(rule: RuleReport, details: RuleDetails) -> ChecklistEntry:
    name = short_name(rule.rule)
    _, _, group = details.group.rpartition("_")
    # A rule's own ids outrank those that it cites, which in DISA's content are of older releases.
    names = list(dict.fromkeys([name, group, *details.aliases]))
    rule_ids = _matching(_RULE_ID, names)
    vuln_numbers = _matching(_VULN_NUMBER, names)
    if _RULE_ID.fullmatch(name) and not details.group:
        # Its own V- number is in its group's id, which we lack, so any that we have is an old one.
        rule_ids += vuln_numbers
        vuln_numbers = []

    return ChecklistEntry(
        number=_first(vuln_numbers + rule_ids, default=name),
        rule_id=_first(rule_ids, default=rule.rule),
        stig_id=_first(_matching(_STIG_ID, names), default=name),
        legacy_ids=tuple(vuln_numbers[1:] + rule_ids[1:]),
        title=rule.title or name,
        rule=replace(details, severity=_SEVERITIES.get(details.severity, "medium")),
        status=_status(rule),
        details="\n".join(_grounds(rule)),
        comments="\n".join(_comments(rule, details.severity)),
    )


def merged(entries: Sequence[ChecklistEntry]) -> ChecklistEntry:
    """Several rules may each check a part of one STIG requirement. It is met only if all of them are."""
    statuses = list(ChecklistStatus)  # They are declared from the worst to the best.
    worst = min(entries, key=lambda entry: statuses.index(entry.status))
    severities = []
    ccis: list[str] = []
    comments = []
    for entry in entries:
        severities.append(entry.rule.severity)
        ccis += entry.rule.ccis
        if entry.comments:
            comments.append(entry.comments)
    severity = min(severities, key=list(_SEVERITIES).index)
    return replace(
        worst,
        rule=replace(worst.rule, ccis=tuple(dict.fromkeys(ccis)), severity=severity),
        details="\n\n".join(entry.details for entry in entries),
        comments="\n".join(dict.fromkeys(comments)),
    )


def _matching(form: re.Pattern[str], names: list[str]) -> list[str]:
    return [name for name in names if form.fullmatch(name)]


def _first(names: list[str], *, default: str) -> str:
    if not names:
        return default
    return names[0]


def _status(rule: RuleReport) -> ChecklistStatus:
    """A waiver has no say in it."""
    if rule.after and rule.after.failing:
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


def _comments(rule: RuleReport, severity: str) -> Iterator[str]:
    if rule.waiver:
        yield waivers.sentence(rule.waiver)
    if severity not in _SEVERITIES:
        yield "No severity is known for this rule. A checklist must have one, so it says medium."
