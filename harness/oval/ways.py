"""The ways in which a failing rule could come to pass, each as typed requirements."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from msgspec.structs import replace

from harness.core.fix import Change
from harness.oval.blame import Criteria, Criterion, blame
from harness.oval.failing_tests import FailingTest, Problem, trace
from harness.oval.footprint import FILE_ACTIONS
from harness.oval.line_matcher import pattern_of
from harness.oval.of_lines import line_requirements
from harness.oval.of_resources import computed_value, resource_requirements
from harness.oval.paths import Files
from harness.oval.requirements import Requirement, SystemFact
from harness.oval.running import NotLoaded, find_stored, running_state
from harness.oval.tree import tests_of, trees_of
from harness.oval.variables import profile_variables
from harness.scap.oval import Test
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult


def ways_to_pass(
    results: Results, rule: RuleResult, changes: Sequence[Change] = (), *, longer_too: bool = False
) -> list["Way"]:
    """The nearest way, then a few others that are as good, or with `longer_too` that only ask for more.

    Empty if the rule passes, or the results hold no OVAL evidence. `changes` are what a fix did, if that
    is known: of two equal ways, the one that it aimed at is the nearer.
    """
    trees = trees_of(results, rule)
    is_touched = partial(_reads_any, _changed_paths(changes))
    ways_of_trees = []
    for tree in trees:
        if ways := blame(tree, is_touched, longer_too=longer_too):
            ways_of_trees.append(ways)
    if not ways_of_trees:
        return []
    tracer = _Tracer(results, rule, tests_of(trees))
    if len(ways_of_trees) == 1:
        return [Way(criteria, tracer, changes) for criteria in ways_of_trees[0]]
    # Several definitions fail, and all must pass. Only the nearest way of each is taken.
    criteria: Criteria = ()
    for ways in ways_of_trees:
        criteria += ways[0]
    return [Way(criteria, tracer, changes)]


class Way:
    """Requirements that, all met, make the rule pass. Iterate over it: each is made as it is reached."""

    def __init__(self, criteria: Criteria, tracer: "_Tracer", changes: Sequence[Change]) -> None:
        self.criteria = criteria
        self.tests = tracer.tests
        """All those of the rule, passing or not."""
        self._tracer = tracer
        self._changes = changes

    def __iter__(self) -> Iterator[Requirement]:
        for criterion in self.criteria:
            yield from self.requirements_of(criterion)

    def requirements_of(self, criterion: Criterion) -> Iterator[Requirement]:
        """Those of one of the `criteria`: at least one."""
        if criterion.test is None:
            return iter([SystemFact(criterion.definitions[-1], criterion.want)])
        return requirements_of(self._tracer.failing(criterion, criterion.test))

    def not_loaded(self, requirement: Requirement) -> NotLoaded | None:
        """Where the setting is stored, if a reboot would meet the requirement.

        That is known only if the way objects to nothing but running state. Otherwise a file is wrong too.
        """
        state = running_state(requirement)
        if state is None or not self._is_all_running_state:
            return None
        return find_stored(state, self._changes)

    @cached_property
    def _is_all_running_state(self) -> bool:
        for criterion in self.criteria:
            first = next(self.requirements_of(criterion))  # A test's items are all of one type.
            if running_state(first) is None:
                return False
        return True


def requirements_of(failing: FailingTest) -> Iterator[Requirement]:
    if failing.object.kind == "variable":
        return iter([computed_value(failing)])
    if failing.problem is Problem.UNTESTED or pattern_of(failing.object) is None:
        return resource_requirements(failing)
    return line_requirements(failing)


class _Tracer:
    """Traces each of a rule's tests once, though its ways share most of them."""

    def __init__(self, results: Results, rule: RuleResult, tests: Sequence[Test]) -> None:
        self.tests = tests
        self._results = results
        self._rule = rule
        self._traced: dict[Criterion, FailingTest] = {}

    def failing(self, criterion: Criterion, test: Test) -> FailingTest:
        if criterion not in self._traced:
            failing = trace(test, criterion.want, self.tests)
            profile_value = self._profile_value(failing)
            self._traced[criterion] = replace(
                failing,
                definition_id=criterion.definitions[-1].id,
                other_rule=self._other_rule(criterion),
                profile_value=profile_value,
                is_tailored=profile_value is not None and self._results.is_tailored(profile_value),
                hints=tuple(self._results.profile_values(self._rule).values()),
            )
        return self._traced[criterion]

    def _other_rule(self, criterion: Criterion) -> str | None:
        """The rule of the innermost extended definition that is a rule's whole check."""
        for definition in reversed(criterion.definitions[1:]):
            for rule in self._results.content.rules.values():
                if definition.id in rule.check_names and rule.id != self._rule.rule:
                    return rule.id
        return None

    def _profile_value(self, failing: FailingTest) -> str | None:
        exports: dict[str, str] = {}
        for check in self._rule.checks:
            exports.update(check.exports)
        for entity in failing.expected.entities:
            for variable in profile_variables(entity.variable):
                if variable.id in exports:
                    return exports[variable.id]
        return None


def _changed_paths(changes: Sequence[Change]) -> list[str]:
    return [change.subject for change in changes if change.action in FILE_ACTIONS and change.subject]


def _reads_any(paths: Sequence[str], test: Test) -> bool:
    if not paths:
        return False
    files = Files.of(test.object)
    return any(files.covers(path) for path in paths)
