"""The ways to make a failing rule pass, and whether loading a stored setting would be enough."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from msgspec import Struct
from msgspec.structs import replace

from harness.core.explanation import Subject
from harness.core.fix import CONTENT_ACTIONS, Change
from harness.oval import ssg_conventions
from harness.oval.blame import Criteria, Criterion, blame
from harness.oval.failing_tests import FailingTest, trace
from harness.oval.footprint import FILE_ACTIONS
from harness.oval.paths import Files, path_of
from harness.oval.requirements import AttributeValue, Present, Requirement, SystemFact, requirements_of
from harness.oval.tree import tests_of, trees_of
from harness.oval.variables import profile_variables
from harness.scap.oval import OvalItem, OvalResult, Test
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_FSTAB = "/etc/fstab"
_MOST_ITEMS_SEARCHED = 200  # Of each passing test.


class NotLoaded(Struct, frozen=True):
    """The setting is stored, so that loading it or a reboot would meet the requirement."""

    subject: Subject
    path: str | None
    """The file that has it. None for a unit that is enabled or masked."""


def ways_to_pass(
    results: Results, rule: RuleResult, changes: Sequence[Change] = (), *, include_longer: bool = False
) -> list["Way"]:
    """Return the best way to make the rule pass, and then a few others that are as good.

    There are none if the rule passes or the results have no OVAL evidence. `changes` are what a fix did, if
    that is known: of two equal ways, the one it aimed at comes first. `include_longer` adds the ways that
    are worse only in having more requirements.
    """
    trees = trees_of(results, rule)
    is_touched = partial(_reads_any, _changed_paths(changes))
    ways_of_trees = []
    for tree in trees:
        if ways := blame(tree, is_touched, include_longer=include_longer):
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
    """Requirements that together make the rule pass. Iterating builds them one at a time."""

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
        """Return the requirements of one of the `criteria`. There is at least one."""
        if criterion.test is None:
            return iter([SystemFact(criterion.definitions[-1], criterion.want)])
        return requirements_of(self._tracer.failing(criterion, criterion.test))

    def not_loaded(self, requirement: Requirement) -> NotLoaded | None:
        """Return where the setting is stored, if a reboot would meet the requirement.

        That is known only if the way objects to nothing but running state. Otherwise a file is wrong too.
        """
        state = _as_running_state(requirement)
        if state is None or not self._is_all_running_state:
            return None
        return _find_stored_setting(state, self._changes)

    @cached_property
    def _is_all_running_state(self) -> bool:
        for criterion in self.criteria:
            first = next(self.requirements_of(criterion))  # A test's items are all of one type.
            if _as_running_state(first) is None:
                return False
        return True


def _as_running_state(requirement: Requirement) -> AttributeValue | Present | None:
    """Return the requirement if it is about something that a reboot sets from the disk."""
    if isinstance(requirement, Present) and requirement.resource.subject is Subject.MOUNT:
        return requirement
    if not isinstance(requirement, AttributeValue):
        return None
    if requirement.resource.subject in (Subject.SYSCTL, Subject.MOUNT):
        return requirement
    is_active_state = requirement.resource.subject is Subject.UNIT and requirement.attribute == "ActiveState"
    # Such a unit was started, and would fail or hang again.
    if is_active_state and {"failed", "activating"}.isdisjoint(requirement.found):
        return requirement
    return None


def _find_stored_setting(
    requirement: AttributeValue | Present, changes: Sequence[Change]
) -> NotLoaded | None:
    """Return where the rule's passing tests, or else the fix, show the setting to be stored."""
    subject = requirement.resource.subject
    name = requirement.resource.name
    if not name:
        return None
    passed = _passed_items(requirement.failing.siblings)
    if subject is Subject.UNIT:
        if any(ssg_conventions.shows_enabled_or_masked(item, name) for item in passed):
            return NotLoaded(subject, path=None)
        return None
    lines = [(path_of(item), item.get("text")) for item in passed]
    if subject is Subject.MOUNT:
        lines += _written_lines(changes)  # Many mount checks read no file, so only the fix can tell.
        option = requirement.value or ""
        lines = [(path, line) for path, line in lines if path == _FSTAB and option in line]
    for path, line in lines:
        if _line_sets(line, name):
            return NotLoaded(subject, path)
    return None


def _passed_items(tests: Sequence[Test]) -> Iterator[OvalItem]:
    for test in tests:
        if test.result is OvalResult.TRUE:
            yield from test.items[:_MOST_ITEMS_SEARCHED]


def _written_lines(changes: Sequence[Change]) -> Iterator[tuple[str, str]]:
    for change in changes:
        if change.action in CONTENT_ACTIONS and change.subject:
            for line in change.lines:
                yield change.subject, line


def _line_sets(line: str, name: str) -> bool:
    is_comment = line.lstrip().startswith("#")
    return not is_comment and name in line.replace("=", " ").split()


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
                suggested_values=tuple(self._results.profile_values(self._rule).values()),
            )
        return self._traced[criterion]

    def _other_rule(self, criterion: Criterion) -> str | None:
        """Return the rule whose whole check is the innermost extended definition, if there is one."""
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
