"""A target's whole scans."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness import explain
from harness.core import events
from harness.core.effective import Effective
from harness.core.evidence import Result
from harness.core.run import count_results, tally
from harness.core.scans import ScannedRule, ScanSummary, WholeScan
from harness.scap.results import Results, read_results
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


def whole(history: History, summary: ScanSummary) -> WholeScan:
    """Load a stored scan. In revision 0005, only a run's events have what it found in force."""
    if summary.run and summary.final and not summary.probed:
        return from_events(history, summary.target, summary.run)
    return history.scans.whole(summary)


def read_file(history: History, summary: ScanSummary) -> Results:
    """Parse the file that a stored scan came in."""
    return read_results(history.scans.packed_file(summary), summary.host or "")


def from_events(history: History, target: str, run: str) -> WholeScan:
    """Return a run's latest scan. That of a resumed run, or of a run of revision 0003, has no stored file."""
    log = history.runs.events(run, kinds=("started", "scanned"))
    started, scanned = log[0].event, log[-1].event
    assert isinstance(started, events.Started) and isinstance(scanned, events.Scanned)
    summary = ScanSummary(
        target=target,
        time=log[-1].time,
        digest="",
        run=run,
        final=scanned.final,
        benchmark=started.benchmark,
        benchmark_version=started.benchmark_version,
        profile=started.profile,
    )
    stored = WholeScan(summary, {})
    if with_file := of_run(history, target, run):
        stored = history.scans.whole(with_file[-1])
        summary = replace(stored.summary, time=stored.summary.time if scanned.final else summary.time)

    rules = {}
    for id_, result in scanned.results.items():
        rule = stored.rules.get(id_) or ScannedRule(
            rule=id_, result=result, title=scanned.titles.get(id_, "")
        )
        rule = replace(rule, result=result, after_boot=(scanned.after_boot or {}).get(id_))
        rules[id_] = with_effective(rule, (scanned.effective or {}).get(id_))
    return WholeScan(replace(summary, counts=tally(scanned), probed=scanned.effective is not None), rules)


def with_effective(rule: ScannedRule, effective: Effective | None) -> ScannedRule:
    rule = replace(rule, effective=effective)
    if rule.is_false_pass and (explanation := explain.not_in_force(effective)):
        return replace(rule, explanation=explanation.text)
    return rule


def completed(history: History, summaries: Sequence[ScanSummary]) -> WholeScan:
    """The last of these. If it is of a few rules, the others are as the scans before it had them.

    Or a rescan of one rule would pass for a host on which nothing else fails.
    """
    last = whole(history, summaries[-1])
    rules = dict(last.rules)
    oldest = last.summary
    for earlier in reversed(summaries[:-1]):
        if not (oldest.is_partial and _is_of_same_profile(earlier, oldest)):
            break
        rules = {**whole(history, earlier).rules, **rules}
        oldest = earlier
    if oldest is last.summary:
        return last
    counts = count_results(rule.result_in_force for rule in rules.values())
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
    return results_of(history.scans.whole(first)) == results_of(history.scans.whole(second))


def results_of(scan: WholeScan) -> dict[str, Result]:
    return {id_: rule.result for id_, rule in scan.rules.items()}
