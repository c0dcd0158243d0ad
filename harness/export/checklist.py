"""`export checklist`: one entry for each STIG requirement, with its status and the grounds for it.

A rule may cite several requirements, and several rules may cite one. The texts are DISA's if we were given
them, and otherwise the content's.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import replace

from harness.core.attempt import Attempt
from harness.core.evidence import Notice, Result
from harness.core.names import key_of, short_name
from harness.core.text import join_items, pluralize
from harness.errors import HarnessError
from harness.reports import waivers
from harness.reports.rules import RuleReport
from harness.reports.text import to_minute
from harness.scap.checklist import (
    RULE_ID,
    STIG_ID,
    VULN_NUMBER,
    Checklist,
    ChecklistEntry,
    ChecklistStatus,
    RuleDetails,
    Stig,
    StigRelease,
    StigRequirement,
)

# XCCDF's severities as CKL's, the worst first. CKL has three, and its readers refuse any other.
_SEVERITIES = {"high": "high", "medium": "medium", "low": "low", "info": "low"}


class CitingRule(Struct, frozen=True):
    """A scanned rule, and what its content says of it."""

    report: RuleReport
    details: RuleDetails

    @property
    def name(self) -> str:
        return short_name(self.report.rule)

    @property
    def is_from_disa(self) -> bool:
        return RULE_ID.fullmatch(self.name) is not None

    def cited(self, form: re.Pattern[str]) -> list[str]:
        """Return the rule's ids of one form, its own first."""
        _, _, group = self.details.group.rpartition("_")
        names = dict.fromkeys([self.name, group, *self.details.aliases])
        return [name for name in names if form.fullmatch(name)]

    @property
    def disa_ids(self) -> list[str]:
        return self.cited(VULN_NUMBER) + self.cited(RULE_ID) + self.cited(STIG_ID)


RulesByRequirement = Mapping[StigRequirement, Sequence[CitingRule]]


class Assessment(Struct, frozen=True):
    """One target's scanned rules, from which a checklist is made."""

    host: str
    comment: str
    content: StigRelease
    rules: Sequence[CitingRule]
    left_out: Sequence[CitingRule]
    """The rules of the profile that a tailoring kept from the scan."""


def checklist_of(assessment: Assessment, stigs: Sequence[Stig]) -> tuple[Checklist, list[Notice]]:
    """Return the checklist, and any warnings. Of `stigs`, the one that the scan cites most is used."""
    if not assessment.rules:
        raise HarnessError("results_empty", "no rule was scanned, and a checklist must have one")
    if stigs:
        stig = _best_matching_stig(stigs, assessment.rules)
        release = stig.release
        rules = _rules_by_requirement(stig.requirements, assessment.rules)
        warnings = list(_mismatch_warnings(stig, rules, assessment.rules))
    else:
        release = assessment.content
        rules = _requirements_of_content(assessment.rules)
        warnings = list(_missing_text_warnings(list(rules), release.benchmark))

    # A requirement of which a part was not checked is not known to be met.
    left_out = _rules_by_requirement(list(rules), assessment.left_out)
    entries = [_entry(each, [*rules[each], *left_out[each]]) for each in rules]
    checklist = Checklist(host=assessment.host, comment=assessment.comment, stig=release, entries=entries)
    return checklist, warnings


def _best_matching_stig(stigs: Sequence[Stig], rules: Sequence[CitingRule]) -> Stig:
    def requirements_cited(stig: Stig) -> int:
        return sum(bool(citing) for citing in _rules_by_requirement(stig.requirements, rules).values())

    stig = max(stigs, key=requirements_cited)
    if not requirements_cited(stig):
        names = join_items([each.release.benchmark for each in stigs], last="or")
        message = f"no scanned rule cites a requirement of {names}; give the STIG that the profile is for"
        raise HarnessError("stig_mismatch", message)
    return stig


def _rules_by_requirement(
    requirements: Sequence[StigRequirement], rules: Sequence[CitingRule]
) -> RulesByRequirement:
    """Return the rules that check each requirement. One shared id is enough, in any revision."""
    by_key: dict[str, list[int]] = {}
    for position, rule in enumerate(rules):
        for key in _keys_of([rule.report.rule, *rule.disa_ids]):
            by_key.setdefault(key, []).append(position)

    found = {}
    for requirement in requirements:
        positions: set[int] = set()
        for key in _keys_of(requirement.ids):
            positions.update(by_key.get(key, ()))
        found[requirement] = [rules[position] for position in sorted(positions)]
    return found


def _keys_of(ids: Iterable[str]) -> set[str]:
    return {key_of(id_) for id_ in ids}


def _mismatch_warnings(
    stig: Stig, rules_of: RulesByRequirement, scanned: Sequence[CitingRule]
) -> Iterator[Notice]:
    """Warn where the content and the STIG differ. They are released apart, and seldom agree in full."""
    name = stig.release.benchmark
    placed: set[str] = set()
    revised = []
    for requirement, rules in rules_of.items():
        placed.update(rule.report.rule for rule in rules)
        if any(_cites_other_revision(rule, requirement) for rule in rules):
            revised.append(requirement.stig_id or requirement.number)

    left_out = []
    for rule in scanned:
        if rule.report.rule not in placed:
            left_out.append(f"{rule.name} ({rule.report.after or 'not scanned'})")
    if left_out:
        message = f"{name} has no requirement for {pluralize(len(left_out), 'scanned rule')}"
        yield Notice("not_in_stig", f"{message}, which the checklist leaves out: {join_items(left_out)}")
    if revised:
        message = f"the content was written for another revision of {pluralize(len(revised), 'requirement')}"
        yield Notice("stig_revised", f"{message} of {name}: {join_items(revised)}")
    if stig.is_answered:
        yield Notice(
            "answers_ignored", "the checklist in --stig is not blank; its statuses and comments are ignored"
        )


def _cites_other_revision(rule: CitingRule, requirement: StigRequirement) -> bool:
    cited = [id_ for id_ in rule.cited(RULE_ID) if key_of(id_) == key_of(requirement.rule_id)]
    with_revision = [id_ for id_ in cited if id_.endswith("_rule")]
    return bool(with_revision) and requirement.rule_id not in with_revision


def _requirements_of_content(rules: Sequence[CitingRule]) -> RulesByRequirement:
    requirements = _cited_requirements(rules)
    current: set[str] = set()
    for requirement in requirements:
        current |= _keys_of(requirement.ids)

    described = {}
    for requirement, citing in _rules_by_requirement(requirements, rules).items():
        # Where content cites SV- ids, an id that came with none is one that DISA has retired.
        retired = []
        for rule in citing:
            retired += [id_ for id_ in rule.disa_ids if key_of(id_) not in current]
        with_ids = replace(requirement, legacy_ids=tuple(dict.fromkeys(retired)))
        described[_with_content_texts(with_ids, citing)] = citing
    return described


def _cited_requirements(rules: Sequence[CitingRule]) -> list[StigRequirement]:
    """Return each cited requirement once, with ids alone. A rule that cites none stands for itself."""
    by_rule = {}
    taken: set[str] = set()
    for rule in sorted(rules, key=_ambiguity):
        by_rule[rule.report.rule] = _new_requirements(rule, taken)
        for requirement in by_rule[rule.report.rule]:
            taken |= _keys_of(requirement.ids)

    requirements = []
    for rule in rules:
        requirements += by_rule[rule.report.rule]
    return requirements


def _ambiguity(rule: CitingRule) -> tuple[bool, int]:
    """Return a sort key. A rule with one id of each form shows that they belong together, so is first."""
    return not rule.cited(RULE_ID), len(rule.disa_ids)


def _new_requirements(rule: CitingRule, taken: set[str]) -> list[StigRequirement]:
    rule_ids = _unused_ids(rule.cited(RULE_ID), taken)
    stig_ids = _unused_ids(rule.cited(STIG_ID), taken)
    if rule.is_from_disa:
        # The other SV- ids that it cites are its own of older releases.
        rule_ids = _unused_ids([rule.name], taken)
    if rule.cited(RULE_ID):
        # Nothing pairs the ids of a rule that cites several, but DISA numbers both kinds in one order.
        pairs = zip_longest(rule_ids, stig_ids[: len(rule_ids)], fillvalue=rule.name)
        return [_requirement_for(rule, rule_id, stig_id) for rule_id, stig_id in pairs]

    if not rule.disa_ids:
        return [StigRequirement(number=rule.name, rule_id=rule.report.rule, stig_id=rule.name)]
    numbers = _unused_ids(rule.cited(VULN_NUMBER), taken)
    requirements = []
    for number, stig_id in zip_longest(numbers, stig_ids):
        either = number or stig_id
        requirements.append(StigRequirement(number=either, rule_id=either, stig_id=stig_id or either))
    return requirements


def _unused_ids(ids: list[str], taken: set[str]) -> list[str]:
    by_key = {key_of(id_): id_ for id_ in reversed(ids)}  # The first spelling has the revision.
    return sorted(id_ for key, id_ in by_key.items() if key not in taken)


def _requirement_for(rule: CitingRule, rule_id: str, stig_id: str) -> StigRequirement:
    numbers = rule.cited(VULN_NUMBER)
    # Since 2020 a requirement's two numbers are alike. Before, only DISA's group tells its V- number.
    alike = key_of(rule_id).upper().removeprefix("S")
    number = rule_id
    if alike in numbers:
        number = alike
    elif numbers and rule.is_from_disa and rule.details.group:
        number = numbers[0]
    return StigRequirement(number=number, rule_id=rule_id, stig_id=stig_id)


def _with_content_texts(requirement: StigRequirement, rules: Sequence[CitingRule]) -> StigRequirement:
    """Fill in a requirement, for want of DISA's texts, with those of the rule that decides its status."""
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


def _worst(rules: Sequence[CitingRule]) -> CitingRule:
    statuses = list(ChecklistStatus)
    return min(rules, key=lambda rule: statuses.index(_status(rule.report)))


def _status(rule: RuleReport) -> ChecklistStatus:
    """Return a rule's status. A waiver does not change it."""
    if rule.after and rule.after.is_open:
        return ChecklistStatus.OPEN
    if rule.after is None or rule.doubts:
        return ChecklistStatus.NOT_REVIEWED
    if rule.after is Result.NOT_APPLICABLE:
        return ChecklistStatus.NOT_APPLICABLE
    if rule.after.passing:
        return ChecklistStatus.NOT_A_FINDING
    return ChecklistStatus.NOT_REVIEWED


def _missing_text_warnings(requirements: Sequence[StigRequirement], benchmark: str) -> Iterator[Notice]:
    without_cci = sum(not requirement.ccis for requirement in requirements)
    without_fix = sum(not requirement.fix_text for requirement in requirements)
    if without_cci or without_fix:
        yield Notice(
            "texts_missing",
            f"of {pluralize(len(requirements), 'entry', 'entries')}, a CCI is missing in {without_cci} and "
            f"a fix text in {without_fix}, and the stigid is the content's, {benchmark}; for DISA's, "
            "give --stig the STIG's XCCDF or a blank checklist",
        )


def _entry(requirement: StigRequirement, rules: Sequence[CitingRule]) -> ChecklistEntry:
    """Return a requirement's entry. If several rules each check a part, it is met only if all of them are."""
    comments = []
    for rule in rules:
        if rule.report.waiver:
            comments.append(_waiver_comment(rule, waivers.sentence(rule.report.waiver), among=rules))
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


def _waiver_comment(rule: CitingRule, sentence: str, *, among: Sequence[CitingRule]) -> str:
    """Name the rule if there are several, so that its waiver does not seem to cover them all."""
    if len(among) == 1:
        return sentence
    return f"{rule.name}: {sentence}"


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
