"""Spot a rule that cannot pass beside one that does."""

from harness import explain
from harness.core.attempt import Attempt
from harness.core.events import Outcome, RuleEnded
from harness.explain.conflicts import conflict_in_words, displacement_in_words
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


def conflict_shown_by(attempt: Attempt, before: Results, after: Results | None) -> RuleEnded | None:
    """Which packages exclude each other, only the package manager knows. A model may remove one idly."""
    is_trusted = attempt.authorship is not None and attempt.authorship.kind in ("vendor", "derive")
    if not (is_trusted and attempt.rule_passed and attempt.regressions and after):
        return None
    installed = conflicts.needed_package(ways_to_pass(before, before.find(attempt.rule), longer_too=True))
    for other in attempt.regressions.broken if installed else ():
        removed = conflicts.needed_package(ways_to_pass(after, after.find(other), longer_too=True))
        if installed and removed:
            reason = displacement_in_words(attempt.rule, other, installed, removed)
            return _ended(attempt.rule, before, other, reason)
    return None


def _ended(rule: str, results: Results, other: str, reason: str) -> RuleEnded:
    explanation = explain.explain(results, results.find(rule))
    text = explanation.text if explanation else None
    return RuleEnded(rule, Outcome.UNFIXED, reason, text, conflicts_with=other)
