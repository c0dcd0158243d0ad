"""Spot a rule that cannot pass beside one that does, before any fix is tried for it."""

from harness import explain
from harness.core.events import Outcome, RuleEnded
from harness.explain.conflicts import conflict_in_words
from harness.loop.scan_state import ScanState
from harness.oval import conflicts
from harness.oval.tree import trees_of
from harness.oval.ways import ways_to_pass
from harness.scap.results import Results


def conflict_of(rule: str, results: Results, scan_state: ScanState) -> RuleEnded | None:
    ways = ways_to_pass(results, results.find(rule), longer_too=True)
    readers = scan_state.passing_readers_of(conflicts.at_stake(ways[0])) if ways else []
    for other in readers:
        theirs = scan_state.latest_scan(other)
        if disputed := conflicts.disputed(ways, trees_of(theirs, theirs.rules[other])):
            explanation = explain.explain(results, results.find(rule))
            text = explanation.text if explanation else None
            reason = conflict_in_words(rule, other, disputed)
            return RuleEnded(rule, Outcome.UNFIXED, reason, text, conflicts_with=other)
    return None
