"""Which of DISA's requirements a rule checks. A rule may cite several, and several rules may cite one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from msgspec import Struct

from harness.core.names import key_of, short_name
from harness.queries.rules import RuleReport
from harness.scap.catalogue import RuleDetails
from harness.scap.checklist import RULE_ID, STIG_ID, VULN_NUMBER, StigRequirement


class CitingRule(Struct, frozen=True):
    """A scanned rule, and what its content says of it."""

    report: RuleReport
    details: RuleDetails

    @property
    def name(self) -> str:
        return short_name(self.report.rule)

    @property
    def is_disas(self) -> bool:
        return RULE_ID.fullmatch(self.name) is not None

    def cited(self, form: re.Pattern[str]) -> list[str]:
        """Its ids of one form. Its own come first."""
        _, _, group = self.details.group.rpartition("_")
        names = dict.fromkeys([self.name, group, *self.details.aliases])
        return [name for name in names if form.fullmatch(name)]

    @property
    def disa_ids(self) -> list[str]:
        return self.cited(VULN_NUMBER) + self.cited(RULE_ID) + self.cited(STIG_ID)


RulesOfEach = Mapping[StigRequirement, Sequence[CitingRule]]


def keys_of_ids(ids: Iterable[str]) -> set[str]:
    return {key_of(id_) for id_ in ids}


def rules_of_each(requirements: Sequence[StigRequirement], rules: Sequence[CitingRule]) -> RulesOfEach:
    """One shared id is enough, in any revision."""
    by_key: dict[str, list[int]] = {}
    for position, rule in enumerate(rules):
        for key in keys_of_ids([rule.report.rule, *rule.disa_ids]):
            by_key.setdefault(key, []).append(position)

    found = {}
    for requirement in requirements:
        positions: set[int] = set()
        for key in keys_of_ids(requirement.ids):
            positions.update(by_key.get(key, ()))
        found[requirement] = [rules[position] for position in sorted(positions)]
    return found


def cited_requirements(rules: Sequence[CitingRule]) -> list[StigRequirement]:
    """Each once, with ids alone, in the order of the rules. A rule that cites none stands for itself."""
    by_rule = {}
    taken: set[str] = set()
    for rule in sorted(rules, key=_vagueness):
        by_rule[rule.report.rule] = _new_requirements(rule, taken)
        for requirement in by_rule[rule.report.rule]:
            taken |= keys_of_ids(requirement.ids)

    requirements = []
    for rule in rules:
        requirements += by_rule[rule.report.rule]
    return requirements


def _vagueness(rule: CitingRule) -> tuple[bool, int]:
    """A rule that cites one id of each form shows that they belong together, so it is read first."""
    return not rule.cited(RULE_ID), len(rule.disa_ids)


def _new_requirements(rule: CitingRule, taken: set[str]) -> list[StigRequirement]:
    rule_ids = _not_taken(rule.cited(RULE_ID), taken)
    stig_ids = _not_taken(rule.cited(STIG_ID), taken)
    if rule.is_disas:
        # The other SV- ids that it cites are its own of older releases.
        rule_ids = _not_taken([rule.name], taken)
    if rule.cited(RULE_ID):
        # Nothing pairs the ids of a rule that cites several, but DISA numbers both kinds in one order.
        pairs = zip_longest(rule_ids, stig_ids[: len(rule_ids)], fillvalue=rule.name)
        return [_of_rule_id(rule, rule_id, stig_id) for rule_id, stig_id in pairs]

    if not rule.disa_ids:
        return [StigRequirement(number=rule.name, rule_id=rule.report.rule, stig_id=rule.name)]
    numbers = _not_taken(rule.cited(VULN_NUMBER), taken)
    requirements = []
    for number, stig_id in zip_longest(numbers, stig_ids):
        either = number or stig_id
        requirements.append(StigRequirement(number=either, rule_id=either, stig_id=stig_id or either))
    return requirements


def _not_taken(ids: list[str], taken: set[str]) -> list[str]:
    by_key = {key_of(id_): id_ for id_ in reversed(ids)}  # The first spelling has the revision.
    return sorted(id_ for key, id_ in by_key.items() if key not in taken)


def _of_rule_id(rule: CitingRule, rule_id: str, stig_id: str) -> StigRequirement:
    numbers = rule.cited(VULN_NUMBER)
    # Since 2020 a requirement's two numbers are alike. Before, only DISA's group tells its V- number.
    alike = key_of(rule_id).upper().removeprefix("S")
    number = rule_id
    if alike in numbers:
        number = alike
    elif numbers and rule.is_disas and rule.details.group:
        number = numbers[0]
    return StigRequirement(number=number, rule_id=rule_id, stig_id=stig_id)
