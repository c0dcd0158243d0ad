"""Runs, by name or by target."""

from harness.core.events import Logged
from harness.core.run import RunState, fold
from harness.core.text import listed
from harness.errors import HarnessError
from harness.store.history import History


def find(history: History, name: str, target: str | None) -> str:
    """The id of the one run that `name` stands for: `last`, an id, or the start of one."""
    fitting = history.runs.named(name, target)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise HarnessError("run_ambiguous", f"{name} starts the ids of several runs: {listed(fitting[::-1])}")

    message = f"no run {name} in the history"
    if target:
        message = f"no run {name} on target {target}"
    if ids := latest_first(history, target):
        message += f"; latest first: {listed(ids)}"
    raise HarnessError("run_not_found", message)


def latest_first(history: History, target: str | None) -> list[str]:
    return history.runs.ids(target)[::-1]


def previous(history: History, target: str, run: str) -> str | None:
    """The id of the target's run before this one."""
    ids = history.runs.ids(target)
    position = ids.index(run)
    if position == 0:
        return None
    return ids[position - 1]


def state_of(history: History, run: str) -> RunState:
    return fold_log(history.runs.events(run))


def fold_log(log: list[Logged]) -> RunState:
    return fold(logged.event for logged in log)


def latest_logs(history: History, target: str | None = None) -> list[list[Logged]]:
    """The events of each target's latest run, the latest of those first."""
    logs = []
    # Only a run's events name its target. Skipping that target's other runs saves reading theirs.
    skipped: set[str] = set()
    for run in latest_first(history, target):
        if run not in skipped:
            log = history.runs.events(run)
            logs.append(log)
            skipped.update(history.runs.ids(log[0].target))
    return logs
