"""The rules that the history knows, and what each is called."""

from harness.core import names
from harness.queries import runs, scans
from harness.store.history import History
from harness.store.rules import KnownRule


def in_history(history: History) -> dict[str, tuple[str, ...]]:
    """By id, each rule's aliases and references."""
    found = {rule: history.rules.lookup(rule).keys for rule in history.rules.ids()}
    # A run of an earlier release kept no whole scan.
    for log in runs.latest_logs(history):
        if first_scan := runs.fold_log(log).before:
            found = dict.fromkeys(first_scan.results, ()) | found
    for target in history.scans.targets():
        if scan := scans.latest(history, target):
            for id_, rule in scan.rules.items():
                known = (*found.get(id_, ()), *rule.aliases, *rule.references)
                found[id_] = tuple(dict.fromkeys(known))
    return found


def all_named(history: History, name: str) -> KnownRule:
    """Every rule that a name, a reference or a pattern stands for, as one for a search of attempts."""
    rule = history.rules.lookup(name)
    if len(rule.keys) > 1:  # The history has learnt it as the name of one rule.
        return rule
    keys = list(rule.keys)
    for id_ in names.fitting(name, in_history(history)):
        keys += history.rules.lookup(id_).keys
    return KnownRule(name, tuple(keys))
