"""What a run's fixes changed on its target, in the order in which they were made."""

from msgspec import Struct

from harness.core.attempt import AttemptId, Withdrawal
from harness.core.effective import Effective
from harness.core.host_change import HostChange
from harness.core.scans import Tailoring
from harness.core.verdict import Verdict
from harness.queries.target_report import TargetReport


class FixChanges(Struct, frozen=True, kw_only=True):
    """The fields are a fix's keys in `harness report changes --json`."""

    rule: str
    title: str
    severity: str
    references: tuple[str, ...]
    attempt: AttemptId | None
    time: str
    worker: str | None
    verdict: Verdict
    withdrawn: Withdrawal | None
    doubts: tuple[str, ...]
    effective: Effective | None
    changes: tuple[HostChange, ...] | None
    changes_omitted: int


class TargetChanges(Struct, frozen=True):
    target: str
    run: str | None
    profile: str | None
    tailoring: Tailoring | None
    summary: str
    fixes: tuple[FixChanges, ...]


def changes_in(report: TargetReport, *, reverted: bool) -> TargetChanges:
    fixes = []
    for rule in report.rules:
        for attempt in rule.attempts:
            is_kept = attempt.verdict is Verdict.ACCEPT
            if attempt.run != report.run or not (is_kept or (reverted and attempt.changes is not None)):
                continue
            fix = FixChanges(
                rule=rule.rule,
                title=rule.title,
                severity=rule.severity,
                references=rule.references,
                attempt=attempt.attempt,
                time=attempt.time,
                worker=attempt.worker,
                verdict=attempt.verdict,
                withdrawn=attempt.withdrawn,
                doubts=rule.doubts if attempt.accepted else (),
                effective=(attempt.accepted and rule.effective) or attempt.effective,
                changes=attempt.changes,
                changes_omitted=attempt.changes_omitted,
            )
            fixes.append(fix)
    fixes.sort(key=lambda fix: fix.time)
    return TargetChanges(
        report.target, report.run, report.profile, report.tailoring, report.summary, tuple(fixes)
    )
