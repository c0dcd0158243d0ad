"""`export checklist`: one entry for each STIG requirement, with its status and the grounds for it.

A rule may cite several requirements, and several rules may cite one. The texts are DISA's if we were given
them, and otherwise the content's.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import replace

from harness.core.evidence import Notice
from harness.core.names import is_cis_number, key_of, short_name, suggestions
from harness.core.text import join_items, pluralize
from harness.errors import HarnessError
from harness.export.answers import is_overruled, own_answer, with_answer
from harness.export.entries import SEVERITIES, entry_of, is_manual, rank, status_of
from harness.reports.rules import RuleReport
from harness.scap.checklist import (
    RULE_ID,
    STIG_ID,
    VULN_NUMBER,
    Answer,
    Checklist,
    RuleDetails,
    Stig,
    StigRelease,
    StigRequirement,
    is_disa_id,
)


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
    is_cis: bool = False
    """Whether the profile is a CIS Benchmark."""


class FilledChecklist(Struct, frozen=True):
    checklist: Checklist
    rules: Sequence[Sequence[RuleReport]]
    """The rules behind each entry."""
    warnings: list[Notice]
    answer_warnings: list[Notice]


def checklist_of(assessment: Assessment, stigs: Sequence[Stig]) -> tuple[Checklist, list[Notice]]:
    filled = fill_in(assessment, stigs)
    return filled.checklist, filled.warnings + filled.answer_warnings


def fill_in(assessment: Assessment, stigs: Sequence[Stig]) -> FilledChecklist:
    """Make the checklist. Of `stigs`, the one that the scan cites most is used, with its answers."""
    scanned = [rule for rule in assessment.rules if not rule.report.only_attested]
    if not scanned:
        raise HarnessError("results_empty", "no rule was scanned, and a checklist must have one")
    if stigs:
        stig = _best_matching_stig(stigs, scanned)
        _require_attested_in(stigs, assessment.rules)
        rules = _rules_by_requirement(stig.requirements, assessment.rules)
        warnings = list(_mismatch_warnings(stig, rules, assessment.rules))
    else:
        rules = _requirements_of_content(assessment.rules)
        stig = Stig(assessment.content, list(rules))
        warnings = list(_missing_text_warnings(stig.requirements, stig.release.benchmark))

    # A requirement of which a part was not checked is not known to be met.
    left_out = _rules_by_requirement(list(rules), assessment.left_out)
    entries, behind, overruled = [], [], []
    is_answered = False
    for requirement, citing in rules.items():
        reports = [rule.report for rule in (*citing, *left_out[requirement])]
        own = own_answer(stig.answers.get(requirement, Answer()))
        is_answered |= not own.is_empty
        shown = requirement if stigs else _with_cis_numbers(requirement, citing, is_cis=assessment.is_cis)
        entry = entry_of(shown, reports)
        yields = is_overruled(entry.answer.status, own, is_manual=is_manual(reports))
        if yields:
            overruled.append(f"{requirement.number} ({own.answer.status}, now {entry.answer.status})")
        entries.append(with_answer(entry, own, overruled=yields))
        behind.append(reports)

    checklist = Checklist(
        host=assessment.host, comment=assessment.comment, stig=stig.release, entries=entries
    )
    answered_for = stig.host if is_answered else ""
    return FilledChecklist(
        checklist, behind, warnings, list(_answer_warnings(overruled, answered_for, assessment.host))
    )


def _answer_warnings(overruled: list[str], answered_for: str, host: str) -> Iterator[Notice]:
    if overruled:
        message = f"the scan or an attestation overrules {pluralize(len(overruled), 'status', 'statuses')}"
        yield Notice("answers_overruled", f"{message} in --stig: {join_items(overruled)}")
    if answered_for and answered_for.casefold() != host.casefold():
        message = (
            f"the answers in --stig were given for {answered_for}, and are now in the checklist of {host}"
        )
        yield Notice("answers_of_other_host", message)


def _require_attested_in(stigs: Sequence[Stig], rules: Sequence[CitingRule]) -> None:
    """Raise for an attested id that neither a scanned rule nor any of the STIGs has."""
    ids = [id_ for stig in stigs for each in stig.requirements for id_ in (*each.ids, *each.legacy_ids)]
    keys = _keys_of(ids)
    for rule in rules:
        if rule.report.only_attested and is_disa_id(rule.name) and key_of(rule.name) not in keys:
            where = f"{rule.report.attestations[0].source}: [[attestation]]"
            hint = suggestions(rule.name, dict.fromkeys(ids, ()))
            raise HarnessError(
                "requirement_not_found", f"{where}: no requirement {rule.name} in --stig{hint}"
            )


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
        for key in _keys_of([rule.report.rule, rule.name, *rule.disa_ids]):
            by_key.setdefault(key, []).append(position)

    found = {}
    for requirement in requirements:
        positions: set[int] = set()
        for key in _keys_of(requirement.ids):
            positions.update(by_key.get(key, ()))
        for key in _keys_of(requirement.legacy_ids):  # A person may still go by an id that DISA has retired.
            positions.update(each for each in by_key.get(key, ()) if rules[each].report.only_attested)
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
        severity=next((severity for severity in SEVERITIES if severity in severities), ""),
        weight=worst.details.weight,
        group_title=worst.details.group_title,
        discussion=worst.details.discussion,
        fix_text=worst.details.fix_text,
        ccis=tuple(dict.fromkeys(ccis)),
    )


def _worst(rules: Sequence[CitingRule]) -> CitingRule:
    return min(rules, key=lambda rule: rank(status_of(rule.report)))


def _with_cis_numbers(
    requirement: StigRequirement, rules: Sequence[CitingRule], *, is_cis: bool
) -> StigRequirement:
    """Put the CIS numbers where STIG Viewer shows a STIG id, if there is none or the profile is CIS's."""
    numbers = dict.fromkeys(name for rule in rules for name in rule.report.references if is_cis_number(name))
    has_stig_id = STIG_ID.fullmatch(requirement.stig_id) is not None
    if not numbers or (has_stig_id and not is_cis):
        return requirement
    displaced = (requirement.stig_id,) if has_stig_id else ()
    return replace(requirement, stig_id=", ".join(numbers), legacy_ids=(*displaced, *requirement.legacy_ids))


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
