"""The targets that the history knows."""

from harness.core.text import listed
from harness.errors import HarnessError
from harness.store.history import History

_MOST_LISTED = 20


def known(history: History) -> list[str]:
    """Those with an attempt, a scan or a run, sorted. A run may have had nothing to attempt."""
    return sorted({*history.runs.targets(), *history.targets(), *history.scans.targets()})


def not_found(target: str | None, known_targets: list[str]) -> HarnessError:
    if known_targets:
        return HarnessError("target_unknown", unknown_message(target, known_targets))
    message = "the history is empty; check --db, or start with harness run, scan, import or evaluate"
    return HarnessError("history_empty", message)


def unknown_message(target: str | None, known_targets: list[str]) -> str:
    return f"the history has no target {target}; it has {listed(known_targets, _MOST_LISTED)}"
