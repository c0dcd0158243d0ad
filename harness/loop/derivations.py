"""The derived fixes for one turn of a rule, and what each rejection adds to them."""

from collections.abc import Collection, Iterator
from functools import cached_property

from harness.core.attempt import Attempt
from harness.core.brief import Decline
from harness.core.effective import Effective
from harness.core.explanation import Subject
from harness.core.host_change import ChangeKind
from harness.fixes.derive import Derivation, derive, derive_in_force
from harness.fixes.edits import Stage
from harness.scap.results import Results

_MOST_ROUNDS = 3


class Derivations:
    """A rejected fix is reverted. So the next round is that fix again, with what its own scan asked for."""

    def __init__(
        self, results: Results, rule: str, not_in_force: Effective | None = None, barred: Collection[str] = ()
    ) -> None:
        self._results = results
        self._rule = rule
        self._not_in_force = not_in_force
        self._barred = barred
        self._rounds: list[Derivation] = []

    def fixes(self) -> list[str | Decline]:
        """The latest round first, and then the other ways."""
        return [
            derivation.script or Decline(derivation.needs_person or "", needs_person=True)
            for derivation in self._all()
        ]

    def learn(self, attempt: Attempt, results: Results | None) -> None:
        """`results` are of the host as the rejected attempt left it."""
        tried = self._behind(attempt)
        if tried is None or results is None or attempt.harmed_host or len(self._rounds) >= _MOST_ROUNDS - 1:
            return
        further = list(self._next_round(attempt, results))
        added = [edit for each in further for edit in each.edits if edit not in tried.edits]
        installs = any(edit.stage is Stage.INSTALL for edit in added)
        if questions := [each for each in further if each.needs_person]:
            if not (attempt.broke_rules and attempt.rule_passed):  # Else the worker asks which gives way.
                self._rounds.append(questions[0])
        elif attempt.fix.exit_code and not installs:
            return  # The script would stop at the same step.
        elif installs and attempt.broke_rules and _removes_a_package(attempt):
            return  # The two packages would only displace each other.
        elif added:
            self._rounds.append(Derivation(tuple(dict.fromkeys([*tried.edits, *added]))))

    def _behind(self, attempt: Attempt) -> Derivation | None:
        """The derived fix that the attempt ran. A package does the same, whoever installs it."""
        kind = attempt.authorship and attempt.authorship.kind
        if kind == "derive":
            return next(each for each in self._all() if each.script == attempt.fix.script)
        if kind != "vendor" or not attempt.rule_passed or self._rounds:
            return None
        first = self._first_round[0]
        return first if {edit.stage for edit in first.edits} == {Stage.INSTALL} else None

    def _all(self) -> list[Derivation]:
        return [*reversed(self._rounds), *self._first_round]

    @cached_property
    def _first_round(self) -> list[Derivation]:
        rule = self._results.find(self._rule)
        if self._not_in_force:
            return [derive_in_force(self._results, rule, self._not_in_force)]
        return derive(self._results, rule, self._barred)

    def _next_round(self, attempt: Attempt, results: Results) -> Iterator[Derivation]:
        rule = results.find(self._rule)
        if rule.result.failing:
            yield derive(results, rule, self._barred)[0]
        elif attempt.effective and attempt.effective.doubt:
            yield derive_in_force(results, rule, attempt.effective)
        for broken in attempt.regressions.broken if attempt.regressions else ():
            yield derive(results, results.find(broken))[0]


def _removes_a_package(attempt: Attempt) -> bool:
    changes = attempt.changes or ()
    return any(each.subject is Subject.PACKAGE and each.kind is ChangeKind.DELETED for each in changes)
