"""From a rule's OVAL result tree to what the scanner wanted, where it looked and what it found.

Nothing here raises for what a results file holds: a fault in explaining must never change a verdict.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from harness.core.evidence import Result
from harness.core.explanation import Explanation
from harness.core.fix import Approach, Change
from harness.core.names import short_name
from harness.explain import hollow
from harness.explain.checks import checks_of, objects_of, tests_of
from harness.explain.culprits import ways_to_pass
from harness.explain.reach import Footprint, footprint_of
from harness.explain.seen import approach_of
from harness.explain.telling import explanation_of, explanation_of_fault
from harness.explain.wording import listed, visible
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

__all__ = ["Footprint", "doubtful_pass", "explain", "footprint", "hollow_pass", "scan_approach"]

_T = TypeVar("_T")
_F = TypeVar("_F")


def explain(results: Results, rule: RuleResult, changes: Sequence[Change] = ()) -> Explanation | None:
    """Why the rule did not pass, or None if it did. `changes` are what the fix did, if that is known."""
    if rule.result.passing:
        return None
    try:
        return explanation_of(results, rule, changes)
    except Exception as error:
        return explanation_of_fault(rule, error)


def hollow_pass(results: Results, rule: RuleResult, changes: Sequence[Change] = ()) -> str | None:
    """A warning if the rule passes only because a package, file or mount is absent."""
    if rule.result is not Result.PASS:  # The evidence next to `fixed` is from before the fix.
        return None
    name = short_name(rule.rule)
    return _or_else(None, lambda: hollow.warning(hollow.absences(checks_of(results, rule), name, changes)))


def doubtful_pass(results: Results, rule: RuleResult) -> str | None:
    """A warning if a pass on a file's mode or owner would look just the same with the file deleted.

    That holds for honest passes too, so it is worth saying only where the fix is not known.
    """
    files = _or_else(None, lambda: hollow.unseen_files(checks_of(results, rule), kinds=["file"]))
    if rule.result is not Result.PASS or not files:
        return None
    return (
        f"the rule may pass only because {listed(map(visible, files))} is absent: "
        "the scanner records a correct file and a missing one alike; give --fix, or check that it exists"
    )


def scan_approach(results: Results, rule: RuleResult) -> Approach | None:
    """A digest of the rule's tested items, ids and times aside. None if it has no such items."""

    def read() -> Approach | None:
        checks = checks_of(results, rule)
        nearest = [way for check in checks for way in ways_to_pass(check, lambda _: False)[:1]]
        return approach_of(tests_of(checks), [item.test for way in nearest for item in way if item.test])

    return _or_else(None, read)


def footprint(results: Results, rule: RuleResult) -> Footprint:
    """What the rule's check reads."""
    return _or_else(
        Footprint(unknown=True), lambda: footprint_of(objects_of(tests_of(checks_of(results, rule))))
    )


def _or_else(fallback: _F, compute: Callable[[], _T]) -> _T | _F:
    try:
        return compute()
    except Exception:
        return fallback
