"""The approach of an attempt that came with no script: what the scanner saw."""

from collections.abc import Sequence

from harness.core.fix import Approach, Basis
from harness.explain.masking import masked_text, masked_values
from harness.explain.nouns import noun_of
from harness.explain.words import SHORT, TINY, quote, series, visible
from harness.oval.blame import blame, tests_in
from harness.oval.digest import digest_of
from harness.oval.items import path_of
from harness.oval.modes import mode_of
from harness.oval.resources import type_of
from harness.oval.tree import ResultTree, tests_of, trees_of
from harness.scap.oval import Object, OvalItem, OvalResult, Test
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_MOST_ITEMS_PER_TEST = 3
_MOST_SHOWN = 2


def approach_of(results: Results, rule: RuleResult) -> Approach | None:
    """The fingerprint is of all that was seen. The summary is of the items that decided."""
    trees = trees_of(results, rule)
    tests = tests_of(trees)
    fingerprint = digest_of(tests)
    if fingerprint is None:
        return None
    phrases = []
    for test in _blamed_tests(trees) or tests:
        for item in _deciding_items(test)[:_MOST_ITEMS_PER_TEST]:
            if item.fields:
                phrases.append(_item_in_words(item, test.object))
    summary = series(phrases, _MOST_SHOWN) or "nothing where the check looks"
    return Approach(fingerprint, f"the scanner saw {summary}", Basis.SCAN)


def _blamed_tests(trees: Sequence[ResultTree]) -> list[Test]:
    tests = []
    for tree in trees:
        if ways := blame(tree):
            tests += tests_in(ways[0])
    return tests


def _deciding_items(test: Test) -> Sequence[OvalItem]:
    rejected = [item for item in test.items if item.result is not OvalResult.TRUE]
    return rejected or test.items


def _item_in_words(item: OvalItem, object_: Object) -> str:
    path = visible(path_of(item), SHORT)
    if "text" in item.fields:
        return f"{quote(masked_text(item), SHORT)} in {path}"
    if "uread" in item.fields:
        owner = visible(f"{item.get('user_id')}:{item.get('group_id')}")
        return f"{path} with mode {mode_of(item):04o} and owner {owner}"
    if object_.kind == "variable":
        name = "a value"
    else:
        name = noun_of(object_).called(path or visible(item.get(type_of(object_).name_field), SHORT))
    values = masked_values(item, "value") or masked_values(item, "mount_options")
    if not values:
        return name
    return f"{name} at {quote(','.join(values), TINY)}"
