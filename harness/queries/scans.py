"""A target's whole scans."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.core.evidence import Result
from harness.core.run import count_results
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


def completed(history: History, summaries: Sequence[ScanSummary]) -> WholeScan:
    """The last of these. If it is of a few rules, the others are as the scans before it had them.

    Or a rescan of one rule would pass for a host on which nothing else fails.
    """
    last = history.scans.whole(summaries[-1])
    rules = dict(last.rules)
    oldest = last.summary
    for earlier in reversed(summaries[:-1]):
        if not (oldest.is_partial and _is_of_same_profile(earlier, oldest)):
            break
        rules = {**history.scans.whole(earlier).rules, **rules}
        oldest = earlier
    if oldest is last.summary:
        return last
    counts = count_results(rule.result for rule in rules.values())
    summary = replace(last.summary, tailoring=oldest.tailoring, counts=counts, completed_from=oldest.time)
    return WholeScan(summary, rules)


def _is_of_same_profile(one: ScanSummary, other: ScanSummary) -> bool:
    return (one.benchmark, one.profile) == (other.benchmark, other.profile)


def latest(history: History, target: str) -> WholeScan | None:
    """Imported, or of a run. Attempts that were made since are not in it."""
    summaries = of_target(history, target)
    if not summaries:
        return None
    return completed(history, summaries)


def of_run(history: History, target: str, run: str) -> list[ScanSummary]:
    """The run's first scan, and then that of its closing check if it got so far."""
    return [summary for summary in history.scans.summaries(target) if summary.run == run]


def _are_one_scan(history: History, first: ScanSummary, second: ScanSummary) -> bool:
    if first.time != second.time or first.run or second.run:
        return False
    return _results(history, first) == _results(history, second)


def _results(history: History, summary: ScanSummary) -> dict[str, Result]:
    return {id_: rule.result for id_, rule in history.scans.whole(summary).rules.items()}
