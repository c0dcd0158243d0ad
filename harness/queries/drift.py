"""What has changed on a target since the scan before its latest, or since the scan before a run."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.core import drift
from harness.core.attempt import Withdrawal
from harness.core.drift import Aspect, DriftCause, ValueChange
from harness.core.evidence import Result
from harness.core.masking import masked
from harness.core.names import key_of
from harness.core.scans import ScannedRule, ScanSummary, WholeScan
from harness.core.verdict import Verdict
from harness.queries.waivers import ListedWaiver, Waivers
from harness.store.history import History


class UndoneFix(Struct, frozen=True, kw_only=True):
    """The ACCEPT that had made a rule pass."""

    attempt: str
    number: int
    run: str | None
    time: str
    worker: str | None
    approach: str | None
    withdrawn: Withdrawal | None
    """Set if a person took it back."""


class DriftedRule(Struct, frozen=True, kw_only=True):
    """The fields are a rule's keys in `harness report drift --json`."""

    rule: str
    title: str
    severity: str
    references: tuple[str, ...]
    before: Result | None
    after: Result | None
    """Each is None if that scan did not select the rule."""
    cause: DriftCause
    values: tuple[ValueChange, ...] = ()
    explanation: str | None = None
    undone_fix: UndoneFix | None = None
    fixed_again: bool = False
    """The run found it failing, and left it passing."""
    waiver: ListedWaiver | None = None


class TrendPoint(Struct, frozen=True):
    time: str
    counts: Mapping[Result, int]
    changed: tuple[Aspect, ...]
    """Since the point before."""


class Drift(Struct, frozen=True, kw_only=True):
    """The fields are a target's keys in `harness report drift --json`."""

    target: str
    previous: ScanSummary | None = None
    latest: ScanSummary | None = None
    changed: tuple[Aspect, ...] = ()
    regressed: tuple[DriftedRule, ...] = ()
    """They passed, and now fail or cannot be judged."""
    improved: tuple[DriftedRule, ...] = ()
    newly_checked: tuple[DriftedRule, ...] = ()
    """They fail, and were not checked before."""
    no_longer_checked: tuple[DriftedRule, ...] = ()
    trend: tuple[TrendPoint, ...] = ()


def between(
    history: History, previous: WholeScan, first: WholeScan, last: WholeScan, waivers: Waivers
) -> Drift:
    """`first` and `last` are a run's scans, or twice the same imported one.

    A run may fix again what it finds broken. That is drift all the same, and only its first scan shows it.
    """
    comparison = _ScanPair(history, previous, last, waivers)
    found_by_run = _by_key(first)
    old_rules = _by_key(previous)
    new_rules = _by_key(last)
    regressed, improved, newly_checked, no_longer_checked = [], [], [], []
    for key in new_rules | old_rules:
        old, found, new = old_rules.get(key), found_by_run.get(key), new_rules.get(key)
        if _passes(old) and _is_open(new):
            regressed.append(comparison.regression(old, new))
        elif _passes(old) and _is_open(found):
            regressed.append(replace(comparison.regression(old, found), fixed_again=_passes(new)))
        elif _is_open(old) and _passes(new):
            assert old and new
            # Of a false pass, only the program's answer is news.
            if not old.is_false_pass or (last.summary.probed and not new.is_unanswered):
                improved.append(comparison.entry(old, new))
        elif _is_open(new) and not _is_checked(old):
            newly_checked.append(comparison.entry(old, new))
        elif _is_checked(old) and not _is_checked(new):
            no_longer_checked.append(comparison.entry(old, new))
    return Drift(
        target=last.summary.target,
        previous=previous.summary,
        latest=last.summary,
        changed=comparison.changed,
        regressed=tuple(regressed),
        improved=tuple(improved),
        newly_checked=tuple(newly_checked),
        no_longer_checked=tuple(no_longer_checked),
    )


def trend_of(summaries: Sequence[ScanSummary]) -> tuple[TrendPoint, ...]:
    points = []
    for before, scan in zip([*summaries[:1], *summaries], summaries, strict=False):
        points.append(TrendPoint(scan.time, scan.counts, drift.aspects_changed(before, scan)))
    return tuple(points)


class _ScanPair:
    def __init__(self, history: History, previous: WholeScan, latest: WholeScan, waivers: Waivers) -> None:
        self._history = history
        self._old = previous.summary
        self._new = latest.summary
        self._waivers = waivers
        self.changed = drift.aspects_changed(self._old, self._new)

    def entry(self, old: ScannedRule | None, new: ScannedRule | None) -> DriftedRule:
        rule = new or old
        assert rule
        cause = drift.cause_of_selection(self.changed)
        values: tuple[ValueChange, ...] = ()
        if old and new:
            cause = drift.cause_of(old, new, self._old, self._new)
            values = drift.values_changed(old, new)
        return DriftedRule(
            rule=rule.rule,
            title=rule.title,
            severity=rule.severity,
            references=rule.references,
            before=old.result_in_force if old else None,
            after=new.result_in_force if new else None,
            cause=cause,
            values=values,
            explanation=new.explanation if new else None,
            waiver=self._waivers.of(self._new.target, rule.rule, rule.aliases + rule.references),
        )

    def regression(self, old: ScannedRule | None, new: ScannedRule | None) -> DriftedRule:
        entry = self.entry(old, new)
        if entry.cause is not DriftCause.HOST:  # The fix may well be in place, and no longer enough.
            return entry
        return replace(entry, undone_fix=self._fix_behind_pass(entry.rule))

    def _fix_behind_pass(self, rule: str) -> UndoneFix | None:
        """The rule's last ACCEPT that stood when the previous scan was made."""
        for attempt in reversed(self._history.attempts(self._new.target, self._history.rules.lookup(rule))):
            was_withdrawn = attempt.withdrawn is not None and attempt.withdrawn.time <= self._old.time
            if attempt.verdict is not Verdict.ACCEPT or attempt.time > self._old.time or was_withdrawn:
                continue
            attempt = masked(attempt)
            assert attempt.attempt
            return UndoneFix(
                attempt=attempt.attempt.id,
                number=attempt.number,
                run=attempt.run,
                time=attempt.time,
                worker=attempt.worker,
                approach=attempt.approach.summary if attempt.approach else None,
                withdrawn=attempt.withdrawn,
            )
        return None


def _by_key(scan: WholeScan) -> dict[str, ScannedRule]:
    """DISA gives a rule a new id with each revision."""
    return {key_of(id_): rule for id_, rule in scan.rules.items()}


def _passes(rule: ScannedRule | None) -> bool:
    return rule is not None and drift.passes(rule)


def _is_open(rule: ScannedRule | None) -> bool:
    return rule is not None and rule.result_in_force.is_open


def _is_checked(rule: ScannedRule | None) -> bool:
    return _passes(rule) or _is_open(rule)
