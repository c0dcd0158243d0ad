"""Put a rule's requirements into words: what the scanner wanted, where it looked and what it found.

`harness.oval` decides what is required. Here each requirement becomes a finding with a paragraph round
it (`lines`, `objects`), is compared with the fix (`near_misses`, `fix_notes`), and is masked and cut to
size last (`render`).

Nothing in this module raises: a bug in explaining must never change a verdict. It is logged, and the
answer is the one that claims least for the fix.
"""

import logging
from collections.abc import Sequence

from harness.core.evidence import AfterBoot, Result
from harness.core.explanation import Explanation
from harness.core.fix import Approach, Change
from harness.explain import approach, hollow_passes, render
from harness.explain.in_force import not_in_force
from harness.explain.masking import without_echoes
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

__all__ = ["doubtful_pass", "explain", "hollow_pass", "not_in_force", "scan_approach"]

logger = logging.getLogger(__name__)


def explain(results: Results, rule: RuleResult, changes: Sequence[Change] = ()) -> Explanation | None:
    """Why the rule did not pass, or None if it did. `changes` are what the fix did, if that is known."""
    if rule.result.passing:
        return None
    try:
        return without_echoes(render.explanation_of(results, rule, changes), results, rule)
    except Exception as error:
        logger.warning("could not explain the result of %s", rule.rule, exc_info=True)
        return render.explanation_of_crash(rule, error)


def hollow_pass(results: Results, rule: RuleResult, changes: Sequence[Change] = ()) -> str | None:
    """A warning if the rule passes only because a package, file or mount is absent, or if that is unknown."""
    # The evidence next to `fixed` is from before the fix.
    if rule.result is not Result.PASS and rule.after_boot is not AfterBoot.RIGHT_ON_DISK:
        return None
    try:
        return hollow_passes.on_absences(results, rule, changes)
    except Exception as error:
        logger.warning("could not check whether the pass of %s is hollow", rule.rule, exc_info=True)
        return hollow_passes.on_crash(error)


def doubtful_pass(results: Results, rule: RuleResult) -> str | None:
    """A warning if a pass on a file's mode or owner would look just the same with the file deleted.

    That holds for honest passes too, so it is worth saying only where the fix is not known.
    """
    if rule.result is not Result.PASS:
        return None
    try:
        return hollow_passes.on_unseen_files(results, rule)
    except Exception as error:
        logger.warning("could not check whether the pass of %s is doubtful", rule.rule, exc_info=True)
        return hollow_passes.on_crash(error)


def scan_approach(results: Results, rule: RuleResult) -> Approach | None:
    """A digest of the rule's tested items, ids and times aside. None if it has no such items."""
    try:
        return approach.approach_of(results, rule)
    except Exception:
        logger.warning("could not read an approach from the scan of %s", rule.rule, exc_info=True)
        return None
