"""Summarise what the scanner saw, which stands for the approach of an attempt that came with no script."""

from collections.abc import Sequence

from harness.explain.words import (
    SHORT,
    TINY,
    join_phrases,
    masked_text,
    masked_values,
    noun_of,
    quote,
    sanitize,
)
from harness.oval.blame import blame, tests_in
from harness.oval.paths import path_of
from harness.oval.resources import mode_of, type_of
from harness.oval.tree import ResultTree, tests_of, trees_of
from harness.scap.oval import Object, OvalItem, OvalResult, Test
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_MOST_ITEMS_PER_TEST = 3
_MOST_SHOWN = 2


def summarise_scan(results: Results, rule: RuleResult) -> str:
    """Describe the items that decided the rule's result."""
    trees = trees_of(results, rule)
    phrases = []
    for test in _blamed_tests(trees) or tests_of(trees):
        for item in _deciding_items(test)[:_MOST_ITEMS_PER_TEST]:
            if item.fields:
                phrases.append(_item_in_words(item, test.object))
    summary = join_phrases(phrases, _MOST_SHOWN) or "nothing where the check looks"
    return f"the scanner saw {summary}"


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
    path = sanitize(path_of(item), SHORT)
    if "text" in item.fields:
        return f"{quote(masked_text(item), SHORT)} in {path}"
    if "uread" in item.fields:
        owner = sanitize(f"{item.get('user_id')}:{item.get('group_id')}")
        return f"{path} with mode {mode_of(item):04o} and owner {owner}"
    if object_.kind == "variable":
        name = "a value"
    else:
        name = noun_of(object_).with_name(path or sanitize(item.get(type_of(object_).name_field), SHORT))
    values = masked_values(item, "value") or masked_values(item, "mount_options")
    if not values:
        return name
    return f"{name} at {quote(','.join(values), TINY)}"
