"""One entry of a checklist: its status and the grounds for it, from the rules that check its requirement."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.core.annotations import AttestedStatus
from harness.core.attempt import Attempt
from harness.core.evidence import Result
from harness.core.names import is_cis_number, key_of, short_name
from harness.core.text import pluralize
from harness.reports import waivers
from harness.reports.rules import RuleReport
from harness.reports.text import to_minute
from harness.scap.checklist import Answer, ChecklistEntry, ChecklistStatus, StigRequirement, is_disa_id

SEVERITIES = {"high": "high", "medium": "medium", "low": "low", "info": "low"}
"""XCCDF's severities as CKL's, the worst first. CKL has three, and its readers refuse any other."""

_ATTESTED = {
    AttestedStatus.OPEN: ChecklistStatus.OPEN,
    AttestedStatus.NOT_A_FINDING: ChecklistStatus.NOT_A_FINDING,
    AttestedStatus.NOT_APPLICABLE: ChecklistStatus.NOT_APPLICABLE,
}


def entry_of(requirement: StigRequirement, rules: Sequence[RuleReport]) -> ChecklistEntry:
    """Return a requirement's entry. If several rules each check a part, it is met only if all of them are."""
    rules = _with_attestations_of(requirement, rules)
    comments = []
    for rule in rules:
        # Among several, a rule is named, so that its waiver does not seem to cover them all.
        prefix = f"{short_name(rule.rule)}: " if len(rules) > 1 else ""
        if rule.waiver:
            comments.append(prefix + waivers.sentence(rule.waiver))
        if rule.attestation_note:
            comments.append(prefix + rule.attestation_note)
    if requirement.severity not in SEVERITIES:
        comments.append("No severity is known for this rule. A checklist must have one, so it says medium.")

    status = min(map(status_of, rules), key=rank, default=ChecklistStatus.NOT_REVIEWED)
    details = "\n\n".join(
        "\n".join(_grounds(rule)) for rule in rules if rule.doubts or not rule.only_attested
    )
    return ChecklistEntry(
        requirement=replace(requirement, severity=SEVERITIES.get(requirement.severity, "medium")),
        answer=Answer(
            status=status,
            details=details or "No rule of the scan checks this requirement, so it is for a person to check.",
            comments="\n".join(comments),
        ),
    )


def status_of(rule: RuleReport) -> ChecklistStatus:
    """Return a rule's status. A waiver does not change it."""
    if rule.attested:
        return _ATTESTED[rule.attested]
    if rule.after and rule.after.is_open:
        return ChecklistStatus.OPEN
    if rule.after is None or rule.doubts:
        return ChecklistStatus.NOT_REVIEWED
    if rule.after is Result.NOT_APPLICABLE:
        return ChecklistStatus.NOT_APPLICABLE
    if rule.after.passing:
        return ChecklistStatus.NOT_A_FINDING
    return ChecklistStatus.NOT_REVIEWED


def rank(status: ChecklistStatus) -> int:
    """Return a number that is lower for a worse status."""
    return list(ChecklistStatus).index(status)


def is_manual(rules: Sequence[RuleReport]) -> bool:
    """Return whether all that is left unreviewed of a requirement is what no scanner checks."""
    return all(rule.is_manual for rule in rules if status_of(rule) is ChecklistStatus.NOT_REVIEWED)


def _with_attestations_of(requirement: StigRequirement, rules: Sequence[RuleReport]) -> list[RuleReport]:
    """Give this requirement's attestations to all its rules, and drop those of their other requirements."""
    keys = {key_of(id_) for id_ in (*requirement.ids, *requirement.legacy_ids) if is_disa_id(id_)}
    shared = [each for rule in rules for each in rule.attestations if key_of(each.requirement) in keys]
    found = []
    for rule in rules:
        own = [each for each in rule.attestations if not is_disa_id(each.requirement)]
        found.append(replace(rule, attestations=(*own, *shared)))
    # It was attested by an id that the scanned rules do not cite, and must not outvote them.
    if any(not rule.only_attested for rule in found):
        return [rule for rule in found if rule.doubts or rule.waiver or not _is_bare_id(rule)]
    return found


def _is_bare_id(rule: RuleReport) -> bool:
    return rule.only_attested and is_disa_id(rule.rule)


def _grounds(rule: RuleReport) -> Iterator[str]:
    result = f"Result of {short_name(rule.rule)}: {rule.after or 'not scanned as the host was left'}."
    if rule.before and rule.before is not rule.after:
        result += f" Before the run: {rule.before}."
    yield result
    if numbers := [reference for reference in rule.references if is_cis_number(reference)]:
        yield f"It checks {', '.join(numbers)}."
    for doubt in rule.doubts:
        yield f"To review: {doubt}"
    if rule.outcome and rule.reason:
        yield f"Outcome: {rule.outcome}: {rule.reason}"
    if rule.gap:
        approaches = pluralize(rule.gap.distinct_approaches, "distinct approach", "distinct approaches")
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
