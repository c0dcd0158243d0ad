"""A target's whole scans."""

from harness.core.evidence import Result
from harness.core.scans import ScanSummary, WholeScan
from harness.store.history import History


def of_target(history: History, target: str) -> list[ScanSummary]:
    """Oldest first. A scan that was imported in two forms, as oscap can write it, counts once."""
    found: list[ScanSummary] = []
    for summary in history.scans.summaries(target):
        if not found or not _are_one_scan(history, found[-1], summary):
            found.append(summary)
        elif summary.is_arf:  # It has the evidence.
            found[-1] = summary
    return found


def latest(history: History, target: str) -> WholeScan | None:
    """Imported, or of a run. Attempts that were made since are not in it."""
    summaries = of_target(history, target)
    if not summaries:
        return None
    return history.scans.whole(summaries[-1])


def of_run(history: History, target: str, run: str) -> list[ScanSummary]:
    """The run's first scan, and then that of its closing check if it got so far."""
    return [summary for summary in history.scans.summaries(target) if summary.run == run]


def _are_one_scan(history: History, first: ScanSummary, second: ScanSummary) -> bool:
    if first.time != second.time or first.run or second.run:
        return False
    return _results(history, first) == _results(history, second)


def _results(history: History, summary: ScanSummary) -> dict[str, Result]:
    return {id_: rule.result for id_, rule in history.scans.whole(summary).rules.items()}
