"""Explain a rule whose OVAL check did not pass."""

from collections.abc import Sequence

from harness.core.explanation import Cause, Finding, Subject
from harness.core.fix import Change
from harness.core.names import short_name
from harness.explain.checks import Check, tests_of
from harness.explain.culprits import Culprit, Way, ways_to_pass
from harness.explain.faults import Fault, Kind, fault_of
from harness.explain.goal import Goal, pattern_of
from harness.explain.lines import on_first_line, remark_on_lines
from harness.explain.near_actions import on_actions
from harness.explain.near_misses import NearMisses
from harness.explain.places import Places
from harness.explain.remark import Remark
from harness.explain.requirements import on_other_bounds
from harness.explain.running import with_lag
from harness.explain.strays import ON_FILES, on_unread_files, on_vain_writes
from harness.explain.things import remark_on_things
from harness.explain.variables import settings_of
from harness.explain.wording import clip, listed, quote, visible
from harness.scap.oval import Definition, Test
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_MOST_CULPRITS = 40


class Failure:
    """`remarks` are the nearest way to a pass, and each of `alternatives` is another."""

    def __init__(
        self, results: Results, rule: RuleResult, checks: list[Check], changes: Sequence[Change]
    ) -> None:
        self._results = results
        self._rule = rule
        self._changes = changes
        self._tests = tests_of(checks)
        self._remarked: dict[Culprit, Remark] = {}
        self._goals: dict[Culprit, Goal] = {}
        ways = [ways for check in checks if (ways := ways_to_pass(check, self._is_touched))]
        self._nearest = tuple(culprit for options in ways for culprit in options[0])
        unmet = [culprit.test for culprit in self._nearest[:_MOST_CULPRITS] if culprit.test]
        self._near_misses = NearMisses(changes, self._tests, unmet, short_name(rule.rule))
        self.remarks = self._remarks(self._nearest)
        self.alternatives = [self._remarks(way) for way in ways[0][1:]] if len(ways) == 1 else []

    def other_ways(self) -> list[str]:
        """A line on what each alternative asks that the nearest way does not."""
        lines = []
        for remarks in self.alternatives:
            fresh = [remark.finding for remark in remarks if remark not in self.remarks]
            if all((finding.name or "").endswith(".socket") for finding in fresh):
                continue  # Content offers this for every service, even those that have no socket.
            lead = "Also accepted" if len(fresh) == len(remarks) else "Also accepted for part of that"
            asked = listed(map(self._in_short, fresh), 2)
            lines.append(f"{lead}: {asked}.")
        return list(dict.fromkeys(lines))[:2]

    def stray_fix(self) -> list[str]:
        """A line on a fix in which no line came near to what is wanted."""
        if any(remark.finding.fix_line for remark in self.remarks):
            return []
        goals = [self._goals[culprit] for culprit in self._nearest if culprit in self._goals]
        line = on_unread_files(self._changes, self._tests) or on_vain_writes(self._changes, goals)
        return [line] if line else []

    def _in_short(self, finding: Finding) -> str:
        known = any(finding.wanted == remark.finding.wanted and finding.example for remark in self.remarks)
        wanted, place = "the same line" if known else clip(finding.wanted, 140), clip(finding.place, 100)
        return f"{wanted} in {place}" if finding.subject is Subject.LINE else f"{place} ({wanted})"

    def _is_touched(self, test: Test) -> bool:
        paths = [change.subject for change in self._changes if change.action in ON_FILES and change.subject]
        return bool(paths) and any(map(Places.of(test.object).covers, paths))

    def _remarks(self, way: Way) -> list[Remark]:
        for culprit in way[:_MOST_CULPRITS]:
            if culprit not in self._remarked:
                self._remarked[culprit] = self._remark(culprit)
        remarks = (self._remarked[culprit] for culprit in way[:_MOST_CULPRITS])
        unique = {(r.finding.place, r.finding.wanted, r.finding.pattern, r.finding.found): r for r in remarks}
        return sorted(with_lag(list(unique.values()), self._tests, self._changes), key=_urgency)

    def _remark(self, culprit: Culprit) -> Remark:
        definition = culprit.trail[-1]
        if culprit.test is None:
            return _on_condition(definition, culprit.want)
        fault = fault_of(culprit.test, culprit.want, self._tests)
        remark = self._worded(culprit, fault)
        other = self._other_rule(culprit)
        note = other and f"That belongs to another rule, {visible(other)}, which this check includes."
        return remark.noting(on_actions(remark.finding, self._changes), note).amended(
            other_rule=other,
            profile_value=self._profile_value(fault),
            definition_id=definition.id,
            test_id=fault.test.id,
            object_id=fault.object.id or None,
            state_ids=tuple(state.id for state in fault.demand.states),
        )

    def _worded(self, culprit: Culprit, fault: Fault) -> Remark:
        if fault.kind is Kind.UNREADABLE or pattern_of(fault.object) is None:
            return remark_on_things(fault).noting(on_other_bounds(fault, self._tests))
        goal = self._goals[culprit] = Goal(fault)
        remark = self._near_misses.add_to(remark_on_lines(goal, self._tests), goal)
        return remark.noting(on_first_line(goal, remark.finding))

    def _profile_value(self, fault: Fault) -> str | None:
        exports = {variable: value for ref in self._rule.checks for variable, value in ref.exports.items()}
        settings = (setting for entity in fault.demand.entities for setting in settings_of(entity.variable))
        return next((exports[setting.id] for setting in settings if setting.id in exports), None)

    def _other_rule(self, culprit: Culprit) -> str | None:
        owners = (
            rule.id
            for definition in reversed(culprit.trail[1:])
            for rule in self._results.content.rules.values()
            if definition.id in rule.check_names and rule.id != self._rule.rule
        )
        return next(map(short_name, owners), None)


def _on_condition(definition: Definition, want: bool) -> Remark:
    wanted = f"{quote(definition.title or definition.id)} to be {str(want).lower()}"
    found = str(not want).lower()
    finding = Finding(Cause.UNMET_CONDITION, "this system", wanted, found, definition_id=definition.id)
    note = "That is a fact of the system or of the profile, and nothing that a fix should change."
    return Remark(f"The check needs {wanted}, and here it is {found}.", finding, (note,), says_wanted=True)


def _urgency(remark: Remark) -> tuple[bool, bool, bool]:
    """First what no fix can mend, then what is nearly right, and last what could not be tested."""
    finding = remark.finding
    return (
        finding.cause is not Cause.UNMET_CONDITION,
        finding.cause is Cause.SCANNER_ERROR,
        not (finding.fix_line or finding.line),
    )
