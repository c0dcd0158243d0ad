"""Spot a rule that cannot pass beside one that does."""

from collections.abc import Iterable, Mapping

from harness import explain
from harness.core.attempt import Attempt
from harness.core.events import Outcome, RuleEnded
from harness.explain.conflicts import barring_in_words, conflict_in_words, displacement_in_words
from harness.loop.scan_state import ScanState
from harness.oval import conflicts
from harness.oval.tree import trees_of
from harness.oval.ways import ways_to_pass
from harness.scap.results import Results


def conflict_of(rule: str, results: Results, scan_state: ScanState) -> RuleEnded | None:
    """By what the two checks ask for, before any fix is tried."""
    ways = ways_to_pass(results, results.find(rule), longer_too=True)
    readers = scan_state.passing_readers_of(conflicts.at_stake(ways[0])) if ways else []
    for other in readers:
        theirs = scan_state.latest_scan(other)
        if disputed := conflicts.disputed(ways, trees_of(theirs, theirs.rules[other])):
            return _ended(rule, results, other, conflict_in_words(rule, other, disputed))
    return None


def barred_packages(endings: Iterable[RuleEnded], scan_state: ScanState) -> dict[str, str]:
    """The packages for want of which a rule has ended in a conflict, each with the rule that won."""
    barred: dict[str, str] = {}
    for ended in endings:
        if ended.conflicts_with and scan_state.results[ended.conflicts_with].passing:
            package = _needed_package(ended.rule, scan_state.latest_scan(ended.rule))
            if package:
                barred[package] = ended.conflicts_with
    return barred


def conflict_over(barred: Mapping[str, str], rule: str, results: Results) -> RuleEnded | None:
    package = _needed_package(rule, results) if barred else None
    if package is None or package not in barred:
        return None
    return _ended(rule, results, barred[package], barring_in_words(rule, barred[package], package))


def conflict_shown_by(attempt: Attempt, before: Results, after: Results | None) -> RuleEnded | None:
    """Which packages exclude each other, only the package manager knows. A model may remove one idly."""
    is_trusted = attempt.authorship is not None and attempt.authorship.kind in ("vendor", "derive")
    if not (is_trusted and attempt.rule_passed and attempt.regressions and after):
        return None
    installed = _needed_package(attempt.rule, before)
    for other in attempt.regressions.broken if installed else ():
        removed = _needed_package(other, after)
        if installed and removed:
            reason = displacement_in_words(attempt.rule, other, installed, removed)
            return _ended(attempt.rule, before, other, reason)
    return None


def _needed_package(rule: str, results: Results) -> str | None:
    return conflicts.needed_package(ways_to_pass(results, results.find(rule), longer_too=True))


def _ended(rule: str, results: Results, other: str, reason: str) -> RuleEnded:
    explanation = explain.explain(results, results.find(rule))
    text = explanation.text if explanation else None
    return RuleEnded(rule, Outcome.UNFIXED, reason, text, conflicts_with=other)
