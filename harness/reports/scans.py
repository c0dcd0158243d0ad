"""A target's stored scans: loading them, and describing them and their tailorings."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness import explain
from harness.core import events
from harness.core.effective import Effective
from harness.core.evidence import Result
from harness.core.names import short_name
from harness.core.run import count_results, tally
from harness.core.scans import ScannedRule, ScanRecord, ScanSummary, Tailoring
from harness.core.text import join_items, pluralize
from harness.reports.text import NOT_RECORDED, Cell, Compliance, Table, to_minute
from harness.scap.results import Results, read_results
from harness.store import legacy
from harness.store.history import History


def summaries_of(history: History, target: str) -> list[ScanSummary]:
    """Return a target's scans, oldest first. One that was imported both as ARF and as XCCDF counts once."""
    found: list[ScanSummary] = []
    for summary in history.scans.summaries(target):
        has_same_time = bool(found) and found[-1].time == summary.time
        if not (has_same_time and is_same_scan(history, found[-1], history.scans.load(summary))):
            found.append(summary)
        elif summary.is_arf:  # It has the evidence.
            found[-1] = summary
    return found


def load(history: History, summary: ScanSummary) -> ScanRecord:
    """Load a stored scan with its rules."""
    if summary.run and legacy.lacks_effective_values(summary):
        return from_events(history, summary.target, summary.run)
    return history.scans.load(summary)


def read_file(history: History, summary: ScanSummary) -> Results:
    """Parse the file that a stored scan came in."""
    return read_results(history.scans.packed_file(summary), summary.host or "")


def from_events(history: History, target: str, run: str, *, first: bool = False) -> ScanRecord:
    """Rebuild a run's latest or first scan from its events, since not every one has a stored file."""
    log = history.runs.events(run, kinds=("started", "scanned"))
    if first:
        log = log[:2]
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
    stored = ScanRecord(summary, {})
    if with_file := of_run(history, target, run):
        stored = history.scans.load(with_file[-1])
        summary = replace(stored.summary, time=stored.summary.time if scanned.final else summary.time)

    rules = {}
    for id_, result in scanned.results.items():
        rule = stored.rules.get(id_) or ScannedRule(
            rule=id_, result=result, title=scanned.titles.get(id_, "")
        )
        rule = replace(rule, result=result, after_boot=(scanned.after_boot or {}).get(id_))
        rules[id_] = with_effective(rule, (scanned.effective or {}).get(id_))
    return ScanRecord(replace(summary, counts=tally(scanned), probed=scanned.effective is not None), rules)


def with_effective(rule: ScannedRule, effective: Effective | None) -> ScannedRule:
    """Add the value in force to a rule, and explain it if the rule's pass is false."""
    rule = replace(rule, effective=effective)
    if rule.is_false_pass and (explanation := explain.not_in_force(effective)):
        return replace(rule, explanation=explanation.text)
    return rule


def load_merged(history: History, summaries: Sequence[ScanSummary]) -> ScanRecord:
    """Load the last of these scans. If it is partial, take the other rules from the scans before it.

    Otherwise a rescan of one rule would pass for a host on which nothing else fails.
    """
    last = load(history, summaries[-1])
    rules = dict(last.rules)
    oldest = last.summary
    for earlier in reversed(summaries[:-1]):
        if not (oldest.is_partial and _is_of_same_profile(earlier, oldest)):
            break
        rules = {**load(history, earlier).rules, **rules}
        oldest = earlier
    if oldest is last.summary:
        return last
    counts = count_results(rule.result_in_force for rule in rules.values())
    summary = replace(last.summary, tailoring=oldest.tailoring, counts=counts, completed_from=oldest.time)
    return ScanRecord(summary, rules)


def latest(history: History, target: str) -> ScanRecord | None:
    """Return a target's latest scan, imported or of a run. It does not reflect attempts made since."""
    summaries = summaries_of(history, target)
    if not summaries:
        return None
    return load_merged(history, summaries)


def of_run(history: History, target: str, run: str) -> list[ScanSummary]:
    """Return a run's first scan, and then that of its closing check if it got so far."""
    return [summary for summary in history.scans.summaries(target) if summary.run == run]


def is_same_scan(history: History, stored: ScanSummary, scan: ScanRecord) -> bool:
    """Return whether a scan repeats a stored one, as the ARF and the XCCDF results of one oscap call do."""
    if stored.time != scan.summary.time or stored.run or scan.summary.run:
        return False
    return _results_of(history.scans.load(stored)) == _results_of(scan)


def as_table(summaries: Sequence[ScanSummary]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for scan in summaries:
        compliance = Compliance.of(scan.counts)
        percent = with_tailoring(compliance.percent, scan.tailoring)
        profile = scan.profile and profile_name(scan.profile)
        rows.append((scan.target, to_minute(scan.time), profile, percent, compliance.failing, scan.file))
    return Table(("Target", "Scanned (UTC)", "Profile", "Compliance", "Failing", "File"), rows)


def profile_name(profile: str) -> str:
    return profile.rpartition("_profile_")[2]


def with_tailoring(percent: str | None, tailoring: Tailoring | None) -> str | None:
    """Add what a tailoring left out to a compliance figure, which must never be shown without it."""
    if percent is None or tailoring is None:
        return percent
    return f"{percent} ({tailoring_label(tailoring)})"


def tailoring_label(tailoring: Tailoring) -> str:
    left_out = f"{pluralize(len(tailoring.deselected), 'rule')} left out"
    if tailoring.id is None and tailoring.extends:  # It may as well be a scan with --rule.
        return left_out
    if tailoring.deselected:
        return f"tailored, {left_out}"
    return "tailored"


def tailoring_sentence(tailoring: Tailoring) -> str:
    base = "the benchmark"
    if tailoring.extends:
        base = f"the profile {profile_name(tailoring.extends)}"
    left_out = pluralize(len(tailoring.deselected), "rule")
    if tailoring.id is None and tailoring.extends:
        return f"The scan left out {left_out} of {base}, by a tailoring or by --rule."
    if tailoring.id is None:
        return f"A tailoring, which the results do not hold, leaves out {left_out} of {base}."
    return f"A tailoring of {base} {tailoring_changes(tailoring)}."


def tailoring_changes(tailoring: Tailoring) -> str:
    changes = []
    if tailoring.deselected:
        changes.append(f"leaves out {pluralize(len(tailoring.deselected), 'rule')}")
    if tailoring.added:
        changes.append(f"adds {pluralize(len(tailoring.added), 'rule')}")
    if tailoring.refined:
        changes.append(f"refines {pluralize(len(tailoring.refined), 'rule')}")
    if tailoring.values:
        changes.append(f"sets {pluralize(len(tailoring.values), 'value')}")
    return join_items(changes, last="and") or "changes nothing"


def tailoring_details(tailoring: Tailoring) -> dict[str, list[str]]:
    """Return the names behind the numbers in `tailoring_sentence`, by heading."""
    details = {
        "Left out": [short_name(rule) for rule in tailoring.deselected],
        "Added": [short_name(rule) for rule in tailoring.added],
        "Refined": [short_name(rule) for rule in tailoring.refined],
        "Values": [f"{value_name(id_)} = {value}" for id_, value in tailoring.values.items()],
    }
    return {heading: names for heading, names in details.items() if names}


def value_name(value: str) -> str:
    return value.partition("_value_")[2] or value


def content_name(benchmark: str | None, version: str | None) -> str:
    name = (benchmark or "").rpartition("_benchmark_")[2]
    return f"{name} {version or ''}".strip() or NOT_RECORDED


def _is_of_same_profile(one: ScanSummary, other: ScanSummary) -> bool:
    return (one.benchmark, one.profile) == (other.benchmark, other.profile)


def _results_of(scan: ScanRecord) -> dict[str, Result]:
    return {id_: rule.result for id_, rule in scan.rules.items()}
