"""Word the warnings on a pass that may rest on something being gone."""

from collections.abc import Sequence

from harness.core.fix import Change
from harness.core.names import short_name
from harness.explain.nouns import noun_of, object_in_words
from harness.explain.words import error_in_words, series, visible
from harness.oval.absences import absent_objects, dead_probes, deleted_files, lists_no_file, unseen_files
from harness.oval.resources import names_of
from harness.oval.tree import trees_of
from harness.oval.variables import objects_behind
from harness.scap.oval import Object
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult


def on_absences(results: Results, rule: RuleResult, changes: Sequence[Change]) -> str | None:
    trees = trees_of(results, rule)
    reasons = []
    for object_ in absent_objects(trees, short_name(rule.rule)):
        reasons.append(_absence(object_))
    for object_ in dead_probes(trees):
        reasons.append(f"the scanner could not ask about {object_in_words(object_)}")
    for path in deleted_files(trees, changes):
        reasons.append(f"the fix deleted {visible(path)}")
    if not reasons:
        return None
    return f"the rule passes only because {series(reasons)}; the setting that it is about was never tested"


def _absence(object_: Object) -> str:
    if not lists_no_file(object_):
        return f"{object_in_words(object_)} is {noun_of(object_).absent}"
    sources = [object_in_words(each) for each in objects_behind(object_) if any(names_of(each))]
    return f"its list of files, from {series(sources) or 'the host'}, is empty"


def on_unseen_files(results: Results, rule: RuleResult) -> str | None:
    paths = unseen_files(trees_of(results, rule), kinds=["file"])
    if not paths:
        return None
    return (
        f"the rule may pass only because {series(visible(path) for path in paths)} is absent: "
        "the scanner records a correct file and a missing one alike; give --fix, or check that it exists"
    )


def on_crash(error: Exception) -> str:
    return (
        "whether the rule passes only because something is absent could not be checked "
        f"({error_in_words(error)}); check by hand that the setting is in place"
    )
