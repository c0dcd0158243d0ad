"""The targets that the history knows."""

from harness.core.text import listed
from harness.queries import runs
from harness.store.history import History

_MOST_LISTED = 20


def known(history: History) -> list[str]:
    """Those with an attempt, a scan or a run, sorted. A run may have had nothing to attempt."""
    with_runs = {log[0].target for log in runs.latest_logs(history)}
    return sorted(with_runs.union(history.targets(), history.scans.targets()))


def unknown_message(target: str | None, known_targets: list[str]) -> str:
    return f"the history has no target {target}; it has {listed(known_targets, _MOST_LISTED)}"
