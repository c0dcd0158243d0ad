"""Look up attempts, runs, targets and rules in the history, by the names that users give."""

from harness.core import names
from harness.core.attempt import Attempt, Attempts
from harness.core.events import Logged
from harness.core.run import RunState, fold
from harness.core.text import join_items
from harness.core.verdict import Verdict
from harness.errors import HarnessError
from harness.reports import scans
from harness.store import legacy
from harness.store.history import History
from harness.store.tables import KnownRule

AttemptsByRule = dict[str, list[Attempt]]
"""One target's attempts, oldest first, under the fullest name of each rule."""


_MOST_LISTED = 20


def attempts_by_rule(history: History, target: str) -> AttemptsByRule:
    by_rule: AttemptsByRule = {}
    for attempt in history.attempts(target):
        # It may have been recorded under any name of its rule.
        by_rule.setdefault(history.rules.lookup(attempt.rule).id, []).append(attempt)
    return by_rule


def attempts_of_rule(history: History, by_rule: AttemptsByRule, name: str) -> list[Attempt]:
    """Return a rule's attempts, by any of its names."""
    return by_rule.get(history.rules.lookup(name).id, [])


def all_attempts(by_rule: AttemptsByRule) -> list[Attempt]:
    """Return the attempts of all rules, oldest first."""
    everything = []
    for attempts in by_rule.values():
        everything += attempts
    return sorted(everything, key=lambda attempt: attempt.time)


def targets_of(attempts: Attempts) -> list[str]:
    return sorted({attempt.target for attempt in attempts})


def latest_scanned(attempts: Attempts) -> Attempt | None:
    """Return the latest attempt that has a scan. One that broke the host has none, and names no content."""
    for attempt in reversed(attempts):
        if attempt.scan.result:
            return attempt
    return None


def find_run(history: History, name: str, target: str | None) -> str:
    """Return the id of the one run that `name` stands for: `last`, an id, or the start of one."""
    fitting = history.runs.named(name, target)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise HarnessError(
            "run_ambiguous", f"{name} matches several runs; pick one: {join_items(fitting[::-1])}"
        )

    message = f"no run {name} in the history"
    if target:
        message = f"no run {name} on target {target}"
    if ids := runs_latest_first(history, target):
        message += f"; latest first: {join_items(ids)}"
    raise HarnessError("run_not_found", message)


def runs_latest_first(history: History, target: str | None) -> list[str]:
    return history.runs.ids(target)[::-1]


def runs_with_fixes(history: History, target: str) -> list[str]:
    """Return the runs that accepted a fix, even one that was later withdrawn, oldest first."""
    fixed_in = {attempt.run for attempt in history.attempts(target) if attempt.verdict is Verdict.ACCEPT}
    return [run for run in history.runs.ids(target) if run in fixed_in]


def run_state(history: History, run: str) -> RunState:
    return fold_log(history.runs.events(run))


def fold_log(log: list[Logged]) -> RunState:
    return fold(logged.event for logged in log)


def latest_log(history: History, target: str) -> list[Logged]:
    """Return the events of the target's latest run, or none if it has had no run."""
    if ids := history.runs.ids(target):
        return history.runs.events(ids[-1])
    return []


def known_targets(history: History) -> list[str]:
    """Return the targets that have an attempt, a scan or a run, sorted."""
    return sorted({*history.runs.targets(), *history.targets(), *history.scans.targets()})


def target_not_found(target: str | None, targets: list[str]) -> HarnessError:
    """Return the error for a target that the history lacks."""
    if targets:
        return HarnessError("target_unknown", unknown_target_message(target, targets))
    message = "the history is empty; check --db, or start with harness run, scan, import or evaluate"
    return HarnessError("history_empty", message)


def unknown_target_message(target: str | None, targets: list[str]) -> str:
    return f"the history has no target {target}; it has {join_items(targets, _MOST_LISTED)}"


def known_rules(history: History) -> dict[str, tuple[str, ...]]:
    """Return the aliases and references of every rule that the history knows, by id."""
    found: dict[str, tuple[str, ...]] = dict.fromkeys(legacy.rules_of_latest_runs(history.runs), ())
    found |= {rule: history.rules.lookup(rule).keys for rule in history.rules.ids()}
    for target in history.scans.targets():
        if scan := scans.latest(history, target):
            for id_, rule in scan.rules.items():
                aliases = (*found.get(id_, ()), *rule.aliases, *rule.references)
                found[id_] = tuple(dict.fromkeys(aliases))
    return found


def merge_matching_rules(history: History, name: str) -> KnownRule:
    """Merge every rule that a name, reference or pattern stands for into one, to search attempts with."""
    rule = history.rules.lookup(name)
    if len(rule.keys) > 1:  # The history has learnt it as the name of one rule.
        return rule
    keys = list(rule.keys)
    for id_ in names.find_matching(name, known_rules(history)):
        keys += history.rules.lookup(id_).keys
    return KnownRule(name, tuple(keys))
