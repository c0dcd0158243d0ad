"""How each rule stands on a target now. The gate, the compliance figure and the checklist all draw on this.

Two things are known of a rule, and each holds until the same source is asked again:

- The scanner's result, from the latest scan that selected the rule, and from the attempts made since. A scan
  of other rules changes nothing. A fix that is undone takes its rule's pass with it.
- What its program has in force, from the latest scan or attempt that asked. An imported scan asks no program.

A rule passes only if the scanner is satisfied and the program has not said otherwise.
"""

from msgspec import Struct
from msgspec.structs import replace

from harness import clock, explain
from harness.core import judge
from harness.core.attempt import Attempt
from harness.core.effective import Effective, is_false_pass
from harness.core.evidence import AfterBoot, Result
from harness.core.names import key_of, short_name
from harness.core.scans import ScannedRule, ScanRecord, ScanSummary
from harness.core.verdict import Verdict
from harness.reports import scans
from harness.reports.lookup import AttemptsByRule, all_attempts
from harness.store import legacy
from harness.store.history import History


class RuleState(Struct, frozen=True, kw_only=True):
    """What is known of one rule now, and where that comes from."""

    rule: str
    scan: ScanSummary | None = None
    scanned: ScannedRule | None = None
    """The latest scan that selected the rule, and the rule as it has it."""

    time: str = ""
    scanner_result: Result | None = None
    after_boot: AfterBoot | None = None
    changed_by: Attempt | None = None
    """The attempt since that scan from which the result comes, be it the rule's own or another's."""
    cause: str | None = None
    """Why the rule fails, where no scan of it tells."""

    probed_at: str = ""
    effective: Effective | None = None
    is_unanswered: bool = False
    """Whether its program failed or timed out when the scan asked it."""

    @property
    def is_false_pass(self) -> bool:
        return is_false_pass(self.scanner_result, self.after_boot, self.effective)

    @property
    def result(self) -> Result | None:
        return Result.FAIL if self.is_false_pass else self.scanner_result

    @property
    def is_open(self) -> bool:
        return self.result is not None and self.result.is_open

    @property
    def explanation(self) -> str | None:
        """Why it fails, if that is for another reason than the scanner's."""
        if self.is_false_pass and (explanation := explain.not_in_force(self.effective)):
            return explanation.text
        return self.cause


class TargetState(Struct, frozen=True):
    whole_scan: ScanSummary | None
    """The latest scan of a whole profile. No rule of that profile is known from an earlier time."""
    rules: list[RuleState]
    """The rules of that scan, those that were scanned or tried since, and any that still fail from before."""


def state_of_target(history: History, target: str, attempts: AttemptsByRule) -> TargetState:
    """Return the current state of a target's rules, from its scans and the attempts made since."""
    tracker = _StateTracker(history)
    whole_scan = None
    for scan in _relevant_scans(history, target):
        tracker.add_scan(scan)
        if not scan.summary.is_partial:
            whole_scan = scan.summary
    tracker.add_attempts(attempts)

    def still_counts(state: RuleState) -> bool:
        if whole_scan is None or state.scan is whole_scan or state.time > whole_scan.time:
            return True
        return state.is_open

    return TargetState(whole_scan, list(filter(still_counts, tracker.states.values())))


def state_of_scan(history: History, scan: ScanRecord, attempts: AttemptsByRule) -> TargetState:
    """Return the rules of one scan, with the failures that the history knows and that it could not show."""
    tracker = _StateTracker(history)
    for earlier in _relevant_scans(history, scan.summary.target):
        tracker.add_scan(earlier)
    tracker.add_attempts(attempts)
    tracker.add_scan(scan, overrides_unchecked=True)
    tracker.add_undone_fixes(attempts)
    rules = [state for state in tracker.states.values() if state.scan is scan.summary]
    return TargetState(None if scan.summary.is_partial else scan.summary, rules)


class _StateTracker:
    """Tracks the state of each rule as scans and attempts are added."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.states: dict[str, RuleState] = {}

    def add_scan(self, scan: ScanRecord, *, overrides_unchecked: bool = False) -> None:
        """Add a scan. A rule that it does not check keeps its failure, unless `overrides_unchecked`."""
        summary = scan.summary
        for id_, scanned in scan.rules.items():
            earlier = self._state_of(id_)
            is_unchecked = (
                scanned.result in (Result.NOT_CHECKED, Result.INFORMATIONAL) and not scanned.after_boot
            )
            if is_unchecked and earlier.is_open and not overrides_unchecked:
                continue
            probed_at, effective = earlier.probed_at, earlier.effective
            if summary.probed and not scanned.is_unanswered and summary.time >= probed_at:
                probed_at, effective = summary.time, scanned.effective
            self._set(
                RuleState(
                    rule=id_,
                    scan=summary,
                    scanned=scanned,
                    time=summary.time,
                    scanner_result=scanned.result,
                    after_boot=scanned.after_boot,
                    probed_at=probed_at,
                    is_unanswered=scanned.is_unanswered,
                    effective=effective,
                )
            )

    def add_attempts(self, attempts: AttemptsByRule) -> None:
        for attempt in all_attempts(attempts):
            self._set(_after_attempt(self._state_of(attempt.rule), attempt))
            if attempt.accepted and attempt.regressions:  # A policy may let a fix break other rules.
                for rule in attempt.regressions.broken:
                    cause = f"The fix for {short_name(attempt.rule)} broke it."
                    self._fail(rule, attempt.time, attempt, cause)
        self.add_undone_fixes(attempts)

    def add_undone_fixes(self, attempts: AttemptsByRule) -> None:
        for attempt in all_attempts(attempts):
            undo = attempt.withdrawn
            state = self._state_of(attempt.rule)
            if undo is None or undo.time <= state.time:
                continue
            if not (undo.undone or legacy.predates_undo_events(state.scan)):
                continue
            cause = f"Its fix was taken back on {undo.time[:10]}: {undo.reason}"
            self._fail(attempt.rule, undo.time, attempt, cause)
            cause = f"It fails since the fix for {short_name(attempt.rule)} was undone, on {undo.time[:10]}."
            for rule in undo.broke:
                self._fail(rule, undo.time, attempt, cause)

    def _fail(self, rule: str, time: str, attempt: Attempt, cause: str) -> None:
        state = self._state_of(rule)
        is_open_already = state.scanner_result is not None and state.scanner_result.is_open
        if time > state.time and not is_open_already:
            self._set(
                replace(
                    state,
                    time=time,
                    scanner_result=Result.FAIL,
                    after_boot=None,
                    changed_by=attempt,
                    cause=cause,
                )
            )

    def _state_of(self, rule: str) -> RuleState:
        return self.states.get(self._key(rule)) or RuleState(rule=self._history.rules.lookup(rule).id)

    def _set(self, state: RuleState) -> None:
        self.states[self._key(state.rule)] = state

    def _key(self, rule: str) -> str:
        return key_of(self._history.rules.lookup(rule).id)


def _after_attempt(state: RuleState, attempt: Attempt) -> RuleState:
    """Return a rule's state after an attempt. A reverted fix takes its pass along; a failure counts."""
    scan = attempt.scan
    was_false_pass = is_false_pass(scan.result, scan.after_boot, attempt.effective)
    has_answer = attempt.effective is not None and not attempt.effective.no_answer
    if has_answer and attempt.time > state.probed_at and (attempt.accepted or was_false_pass):
        state = replace(state, probed_at=attempt.time, effective=attempt.effective, is_unanswered=False)
    if attempt.time <= state.time or _has_older_results(attempt, state):
        return state

    if attempt.accepted:
        result = scan.result
    elif was_false_pass:
        result = Result.FAIL
    elif scan.result and (scan.result.is_open or scan.after_boot is AfterBoot.UNSEEN):
        result = scan.result
    elif attempt.verdict is Verdict.ACCEPT and state.scan is None:  # It was withdrawn, and is all we knew.
        result = None
    else:
        return state
    return replace(
        state,
        time=attempt.time,
        scanner_result=result,
        after_boot=scan.after_boot,
        changed_by=attempt,
        cause=None,
    )


def _has_older_results(attempt: Attempt, state: RuleState) -> bool:
    """Return whether an imported scan has failed the rule since the scan that the attempt came with.

    Only the times in two files are by one clock.
    """
    if attempt.run or not (state.scan and state.scanned):
        return False
    return judge.predates_imported_failure(clock.to_utc(attempt.scan.time), state.scan, state.scanned.result)


def _relevant_scans(history: History, target: str) -> list[ScanRecord]:
    """Return the scans that may hold some rule's latest result or probe, oldest first."""
    summaries = scans.summaries_of(history, target)
    closed_runs = {summary.run for summary in summaries if summary.final}
    of_open_runs = [
        scans.from_events(history, target, run) for run in history.runs.ids(target) if run not in closed_runs
    ]
    # A host may have years of nightly scans, each of the same rules as the next.
    latest = {_coverage_of(summary): summary for summary in summaries if summary.run is None or summary.final}
    stored = [scans.load(history, summary) for summary in summaries if summary in latest.values()]
    return sorted([*of_open_runs, *stored], key=lambda scan: scan.summary.time)


def _coverage_of(scan: ScanSummary) -> tuple[object, ...]:
    """Return a key that two scans share if the later one tells all that the earlier did."""
    # Only an ARF always shows which rules were left out.
    if not scan.is_arf or scan.unanswered:
        return scan.digest, scan.time
    tailoring = scan.tailoring
    selection = (tailoring.deselected, tailoring.added) if tailoring else None
    unchecked = scan.counts.get(Result.NOT_CHECKED), scan.counts.get(Result.INFORMATIONAL)
    return scan.benchmark, scan.benchmark_version, scan.profile, selection, unchecked, scan.probed, scan.final
