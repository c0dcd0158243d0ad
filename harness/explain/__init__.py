"""Put a rule's requirements into words: what the scanner wanted, where it looked and what it found.

`harness.oval` decides what is required. Here each requirement becomes a paragraph (`lines`, `resources`),
is compared with the fix (`near_misses`, `ways`), and is masked and cut to size last (`render`).

Nothing in this module raises: a bug in explaining must never change a verdict. It is logged, and the
answer is the one that claims least for the fix.
"""

import logging
from collections.abc import Sequence

from harness.core.effective import Effective
from harness.core.evidence import AfterBoot, Result
from harness.core.explanation import Cause, Explanation, Finding
from harness.core.fix import Change
from harness.core.names import short_name
from harness.explain import render
from harness.explain.words import (
    describe_error,
    describe_object,
    join_phrases,
    mask_repeated_secrets,
    noun_of,
    sanitize,
)
from harness.oval.absences import (
    absent_objects,
    deleted_files,
    has_empty_file_list,
    unqueried_packages,
    unverified_files,
)
from harness.oval.resources import names_of
from harness.oval.tree import trees_of
from harness.oval.variables import referenced_objects
from harness.scap.oval import Object
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

__all__ = ["explain", "hollow_pass_warning", "not_in_force", "unverified_pass_warning"]

logger = logging.getLogger(__name__)


def explain(results: Results, rule: RuleResult, changes: Sequence[Change] = ()) -> Explanation | None:
    """Return why the rule did not pass, or None if it did.

    `changes` are what the fix did, if that is known.
    """
    if rule.result.passing:
        return None
    try:
        return mask_repeated_secrets(render.explanation_of(results, rule, changes), results, rule)
    except Exception as error:
        logger.warning("could not explain the result of %s", rule.rule, exc_info=True)
        return render.explanation_of_crash(rule, error)


def hollow_pass_warning(results: Results, rule: RuleResult, changes: Sequence[Change] = ()) -> str | None:
    """Return a warning if the rule passes only because a package, file or mount is absent, or may do so."""
    # The evidence next to `fixed` is from before the fix.
    if rule.result is not Result.PASS and rule.after_boot is not AfterBoot.RIGHT_ON_DISK:
        return None
    try:
        return _absence_warning(results, rule, changes)
    except Exception as error:
        logger.warning("could not check whether the pass of %s is hollow", rule.rule, exc_info=True)
        return _crash_warning(error)


def unverified_pass_warning(results: Results, rule: RuleResult) -> str | None:
    """Return a warning if a pass on a file's mode or owner would look the same with the file deleted.

    That holds for real passes too, so it is worth saying only where the fix is not known.
    """
    if rule.result is not Result.PASS:
        return None
    try:
        return _unverified_files_warning(results, rule)
    except Exception as error:
        logger.warning("could not check whether the pass of %s is doubtful", rule.rule, exc_info=True)
        return _crash_warning(error)


def not_in_force(effective: Effective | None) -> Explanation | None:
    """Explain a pass whose setting is not in force, so that a worker knows what is left to fix."""
    if effective is None or effective.doubt is None:
        return None
    text = f"The scanner is satisfied, but {effective.in_words}."
    if effective.source:
        text += f"\n  {effective.source} wins. Change that, and keep what the scanner reads."
    finding = Finding(
        Cause.NOT_IN_FORCE,
        place=effective.source or effective.program or "",
        wanted=effective.wanted or f"{effective.setting} in force",
        found=effective.value or "not set",
        name=effective.setting,
        path=effective.source,
    )
    return Explanation(text, (finding,))


def _absence_warning(results: Results, rule: RuleResult, changes: Sequence[Change]) -> str | None:
    trees = trees_of(results, rule)
    reasons = []
    for object_ in absent_objects(trees, short_name(rule.rule)):
        reasons.append(_describe_absence(object_))
    for object_ in unqueried_packages(trees):
        reasons.append(f"the scanner could not ask about {describe_object(object_)}")
    for path in deleted_files(trees, changes):
        reasons.append(f"the fix deleted {sanitize(path)}")
    if not reasons:
        return None
    return (
        f"the rule passes only because {join_phrases(reasons)}; the setting that it is about was never tested"
    )


def _describe_absence(object_: Object) -> str:
    if not has_empty_file_list(object_):
        return f"{describe_object(object_)} is {noun_of(object_).absent}"
    sources = [describe_object(each) for each in referenced_objects(object_) if any(names_of(each))]
    return f"its list of files, from {join_phrases(sources) or 'the host'}, is empty"


def _unverified_files_warning(results: Results, rule: RuleResult) -> str | None:
    paths = unverified_files(trees_of(results, rule), kinds=["file"])
    if not paths:
        return None
    return (
        f"the rule may pass only because {join_phrases(sanitize(path) for path in paths)} is absent: "
        "the scanner records a correct file and a missing one alike; give --fix, or check that it exists"
    )


def _crash_warning(error: Exception) -> str:
    return (
        "whether the rule passes only because something is absent could not be checked "
        f"({describe_error(error)}); check by hand that the setting is in place"
    )
