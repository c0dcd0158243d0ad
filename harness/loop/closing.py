"""The end of a run: a reboot, the health checks and a full scan, and taking out any fix that fails them.

A root folder has the same check without the reboot.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import NoReturn

from harness import explain, signals
from harness.core import events, survey
from harness.core.events import Phase, RunStage
from harness.core.evidence import AfterBoot
from harness.core.names import short_name
from harness.core.run import Accepted, Checkpoint, tally
from harness.core.text import join_items, one_line
from harness.errors import HarnessError, TargetFailed
from harness.loop.bisect import bisect, likeliest_suspect
from harness.loop.health import Failure, FailureKind, failure_of_abilities
from harness.loop.reapply import intent_to_reapply, reapply
from harness.loop.recovery import run_with_recovery
from harness.loop.state import Run
from harness.scap.results import Results

_FAILURES_TO_BISECT = 2
"""A second reboot costs far less than a bisection."""
_MOST_FRUITLESS_BISECTIONS = 2


@dataclass(frozen=True)
class _FullScan:
    """A scan of the whole profile after a reboot, with the host healthy to its end."""

    checkpoint: Checkpoint | None
    results: Results
    scanned: events.Scanned


@dataclass
class _Findings:
    """What the closing check has learnt so far."""

    # What fails with no fix to blame. The units that the attempts ignored are not among them, since an
    # earlier fix may have broken those.
    ignored_rules: set[str] = field(default_factory=set)
    ignored_units: set[str] = field(default_factory=set)
    ignored_abilities: set[str] = field(default_factory=set)
    ignores_all_units: bool = False

    full_scan: _FullScan | None = None
    seconds_to_failure: float | None = None
    """Set if the host failed only after the scan, so that a probe has to wait as long."""


def close_run(run: Run) -> None:
    """Finish the run once the host has come back from a reboot healthy, with no rule lost through a fix."""
    run_with_recovery(run, partial(_check_until_clean, run, _Findings()))


def finish(run: Run, summary: str) -> None:
    """Hand the host back, record the end of the run, and delete its checkpoints."""
    run.guard.checkpoints.release_host()
    run.log.defer_timings(RunStage.CLOSING)
    run.log.add(finished_event(run, summary))
    run.guard.checkpoints.delete_all()


def finished_event(run: Run, summary: str, *, given_up: bool = False) -> events.Finished:
    state = run.state
    before, after = tally(state.before), tally(state.after)
    return events.Finished(summary, before, after, state.outcomes, state.lost, given_up)


def _check_until_clean(run: Run, findings: _Findings) -> None:
    fruitless = 0
    while failure := _check_and_finish(run, findings):
        results = None
        if failure.rules and findings.full_scan:
            results = findings.full_scan.results
        if run.host.boots and results and _withdraw_non_persistent_fixes(run, failure.rules, results):
            continue
        probe = partial(_probe, run, findings, failure.rules)
        found = bisect(run, probe, _when(run), likeliest_suspect(run, failure, results))
        if found.withdrew_a_fix:
            continue

        if preexisting := found.preexisting:
            if preexisting.rules:
                findings.ignored_rules |= preexisting.rules
                continue
            if not (preexisting.units or preexisting.abilities):
                _finish_with_error(run, f"even without this run's fixes ({preexisting.detail})")
            findings.ignored_units |= preexisting.units
            findings.ignored_abilities |= preexisting.abilities
            _warn_of(run, preexisting, "with no fix too")
        fruitless += 1
        if fruitless >= _MOST_FRUITLESS_BISECTIONS:
            _stop_bisecting(run, findings, preexisting or failure)


def _check_and_finish(run: Run, findings: _Findings) -> Failure | None:
    """Reboot and scan. Finish the run if that goes well, and otherwise revert and return the failure."""
    purpose = "the closing reboot"
    summary = "The host came back healthy from the closing reboot."
    if not run.host.boots:
        purpose = "the closing check"
        summary = "The folder is healthy, and holds the accepted fixes. It has not been booted."
    with run.guard.changing(events.Diverging(purpose)):
        failure = run.guard.confirm_failure(partial(_reboot_and_scan, run, findings), _FAILURES_TO_BISECT)
        if failure is None:
            finish(run, summary)
    return failure


def _stop_bisecting(run: Run, findings: _Findings, failure: Failure) -> None:
    if failure.abilities:
        if failure.abilities - findings.ignored_abilities:
            findings.ignored_abilities |= failure.abilities
            _warn_of(run, failure, "and no bisection found a cause")
        return
    if not failure.units:
        _finish_with_error(run, "now and then, with the same fixes")
    # Some units, such as those of core dumps, have another name each time.
    findings.ignores_all_units = True
    _warn_of(run, failure, "and no bisection found a cause; failed units no longer count")


def _finish_with_error(run: Run, how: str) -> NoReturn:
    """Finish a run whose host fails the check with no fix to blame."""
    message = f"{run.log.target} fails the closing check {how}. It has the accepted fixes"
    if run.host.boots:
        message = (
            f"{run.log.target} fails a reboot {how}. It was put back as it ran before, healthy and with "
            "the accepted fixes, which no reboot has confirmed"
        )
    finish(run, message)
    raise HarnessError("boot_fails", message)


def _warn_of(run: Run, failure: Failure, how: str) -> None:
    if failure.abilities:
        run.log.add(events.Warned("ability_lost", f"after a reboot {failure.detail}, {how}"))
    else:
        units = join_items(sorted(failure.units))
        run.log.add(events.Warned("unit_failed", f"{units} failed after a reboot, {how}"))


def _when(run: Run) -> str:
    if run.host.boots:
        return "after a reboot"
    return "in the closing check"


# The check itself.


def _reboot_and_scan(run: Run, findings: _Findings) -> Failure | None:
    findings.seconds_to_failure = None
    failure = _check_health(run, findings, reboot=True) or _scan(run, findings)
    if failure:
        run.log.defer(events.Warned("closing_check_failed", f"{_when(run)} {failure}"))
    return failure


def _scan(run: Run, findings: _Findings) -> Failure | None:
    # A full scan takes minutes. From the same checkpoint, only the rules that it lost get another.
    earlier = findings.full_scan
    if earlier is None or earlier.checkpoint != run.state.good:
        return _scan_profile(run, findings)
    if lost := _lost_rules(run, findings, earlier.scanned):
        return run.scans.check_passing(sorted(lost)) or _scan_profile(run, findings)
    run.scans.store(earlier.results, earlier.scanned)
    return None


def _scan_profile(run: Run, findings: _Findings) -> Failure | None:
    findings.full_scan = None
    began = time.monotonic()
    try:
        results, scanned = run.scans.scan_profile(final=True)
    except HarnessError as error:
        return Failure(FailureKind.NO_SCAN, error.message)

    # In those minutes, a service that started well may have died.
    if failure := _check_health(run, findings, reboot=False):
        findings.seconds_to_failure = time.monotonic() - began
        return failure
    findings.full_scan = _FullScan(run.state.good, results, scanned)
    if lost := _lost_rules(run, findings, scanned):
        return Failure(FailureKind.RULES_LOST, rules=frozenset(lost))
    run.scans.store(results, scanned)
    return None


def _probe(run: Run, findings: _Findings, watched: Collection[str], fixes: int) -> Failure | None:
    """Make the check for a bisection, on a host with this many fixes. Only `watched` rules are scanned."""
    rules = sorted(_must_pass(run, findings, fixes).intersection(watched))
    failure = _check_health(run, findings, reboot=True) or run.scans.check_passing(rules)
    if failure or findings.seconds_to_failure is None:
        return failure
    signals.pause(findings.seconds_to_failure)
    return _check_health(run, findings, reboot=False)


def _check_health(run: Run, findings: _Findings, *, reboot: bool) -> Failure | None:
    if reboot:
        failure = run.guard.health.reboot_and_check(findings.ignored_units)
    else:
        failure = run.guard.health.check(findings.ignored_units)
    if failure and failure.units and findings.ignores_all_units:
        failure = None
    if reboot and failure is None:
        return _check_abilities(run, findings)
    return failure


def _check_abilities(run: Run, findings: _Findings) -> Failure | None:
    """Try what worked all through the run. A service may take up a harmful fix only when it starts again."""
    if not run.host.boots:
        return None
    lost = survey.lost_in_reboot(run.first_survey, run.survey, run.host.survey(None))
    return failure_of_abilities(lost - findings.ignored_abilities)


def _lost_rules(run: Run, findings: _Findings, scanned: events.Scanned) -> set[str]:
    failing = {rule for rule, result in scanned.results.items() if result.failing}
    return failing & _must_pass(run, findings, len(run.state.accepted))


def _must_pass(run: Run, findings: _Findings, fixes: int) -> set[str]:
    """Return the rules that the first `fixes` fixes are for, and those that passed before the run."""
    state = run.state
    rules = set(state.rules_to_pass_with(state.accepted[:fixes]))
    if run.policy.on_regression == "revert" and state.before:
        rules |= {rule for rule, result in state.before.results.items() if result.passing}
        after_boot = state.before.after_boot or {}
        rules |= {rule for rule in after_boot if after_boot[rule] is AfterBoot.RIGHT_ON_DISK}
    if allowed := next((fix.rule for fix in state.accepted if fix.rule in run.allowed), None):
        rules = {rule for rule in rules if not run.may_break(allowed, rule)}
    return rules - findings.ignored_rules


# Fixes that do not survive a reboot: the likeliest cause when a fixed rule fails after one.


def _withdraw_non_persistent_fixes(run: Run, lost: Collection[str], results: Results) -> bool:
    """Try each lost rule's own fix with no other, and return whether a reboot undid any of them.

    Such a fix does no harm. So it is left on the host, and the later ones need not be applied again.
    """
    state = run.state
    fixes_of: dict[str, list[Accepted]] = {}
    for fix in state.accepted:
        if fix.rule in lost and not state.is_withdrawn(fix.rule):
            fixes_of.setdefault(fix.rule, []).append(fix)
    if not fixes_of:
        return False
    assert state.good and state.base
    with run.guard.checkpoints.pinned(state.good):
        run.guard.go_to(state.base, "trying whether a fix outlasts a reboot")
        # The first that lasts points to some other fix, which may have cost us all the rest.
        undone = list(takewhile(lambda rule: _is_undone_by_reboot(run, fixes_of[rule]), fixes_of))
        run.guard.go_to(state.good, "putting the accepted fixes back")
    run.guard.checkpoints.delete_unused()

    for rule in undone:
        reason = "The fix does not outlast a reboot, even with no other fix on the host."
        if explanation := explain.explain(results, results.rules[rule]):
            reason += f" After the reboot: {one_line(explanation.text)}"
        for fix in fixes_of[rule]:
            run.log.withdraw(fix, reason, left_on_host=True)
    return bool(undone)


def _is_undone_by_reboot(run: Run, fixes: Sequence[Accepted]) -> bool:
    failure = _try_alone(run, fixes)
    if failure and failure.kind is not FailureKind.RULES_LOST:  # That may have come by chance.
        failure = _try_alone(run, fixes)
    return failure is not None and failure.kind is FailureKind.RULES_LOST


def _try_alone(run: Run, fixes: Sequence[Accepted]) -> Failure | None:
    """Apply one rule's fixes to the base, reboot, scan the rule, and revert."""
    rule = fixes[0].rule
    run.log.working(Phase.BLAME, f"trying the fix for {short_name(rule)} alone")
    with run.guard.changing(intent_to_reapply(fixes)):
        try:
            failure = reapply(run, fixes) or run.scans.check_passing([rule], strict=True)
        except TargetFailed:  # It has never been run without the earlier fixes, and may lock us out.
            return Failure(FailureKind.NO_EXIT_CODE)
        if failure and failure.kind is FailureKind.RULES_LOST:
            return None  # It needs another fix in order to pass, and is left to the bisection.
        return failure or run.guard.health.reboot_and_check() or run.scans.check_passing([rule])
