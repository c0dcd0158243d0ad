"""A target's rules in sections, for the terminal and the page.

Each rule is listed once, by its standing. Some sections share their name with a line of the run's summary,
which counts outcomes, and the two need not hold the same rules: a fix that is doubted is still fixed, but is
listed among the passes to check. Such a section then gives the summary's number beside its own.
"""

from collections.abc import Sequence

from msgspec import Struct

from harness.core.events import Outcome
from harness.queries.rules import RuleReport, Standing
from harness.queries.target_report import TargetReport
from harness.report.labels import worst_first

# By name, in the order of a report. The names are the standings, and two more.
HEADINGS = {
    "gap": "Scanner gaps",
    "escalated": "Escalated",
    "lost": "Passed before, failing now",
    "doubted": "Passes to check",
    "question": "Questions for a person",
    "open": "Still open",
    "after_boot": "To check after boot",
    "waived": "Waived",
    "fixed": "Fixed",
    "cured": "Cured",
    "other": "Other rules",
}


class RuleSection(Struct, frozen=True):
    name: str
    rules: list[RuleReport]
    remark: str
    """What follows the number of its rules where the summary has another, such as `of 3; see also Waived`."""

    @property
    def heading(self) -> str:
        return HEADINGS[self.name]

    @property
    def standing(self) -> Standing:
        return self.rules[0].standing


def sections_of(report: TargetReport) -> list[RuleSection]:
    """Those that have a rule, each with the worst first."""
    sections = []
    for name in HEADINGS:
        rules = worst_first(listed_under(name, report.rules))
        if rules:
            sections.append(RuleSection(name, rules, _remark(name, rules, report)))
    return sections


def section_name(rule: RuleReport) -> str:
    if rule.standing is Standing.FIXED and rule.outcome is Outcome.CURED:
        return "cured"
    if rule.standing is Standing.OPEN and rule.needs_person:
        return "question"
    return rule.standing.value


def listed_under(name: str, rules: Sequence[RuleReport]) -> list[RuleReport]:
    return [rule for rule in rules if section_name(rule) == name]


def counted_as(name: str, rules: Sequence[RuleReport]) -> list[RuleReport]:
    """The rules that a run's summary counts under this name, or the section's if it has no such line."""
    if name == "lost":
        return [rule for rule in rules if rule.is_lost]
    if name == "open":
        return [rule for rule in rules if rule.standing is Standing.OPEN]
    if name in list(Outcome):
        return [rule for rule in rules if rule.outcome == name]
    return listed_under(name, rules)


def _remark(name: str, listed: list[RuleReport], report: TargetReport) -> str:
    counted = counted_as(name, report.rules)
    if len(counted) == len(listed):
        return ""
    if name == "waived":
        # Waivers are given and expire after a run, so here neither number is a part of the other.
        if report.run is None:
            return ""
        return f"today, {len(counted)} in the run"
    elsewhere = {section_name(rule) for rule in counted} - {name}
    headings = [heading for other, heading in HEADINGS.items() if other in elsewhere]
    return f"of {len(counted)}; see also {' and '.join(headings)}"
