"""Put accepted fixes back on a host that has gone back to a checkpoint without them."""

from collections.abc import Sequence

from harness.core import events
from harness.core.attempt import Attempt
from harness.core.events import Phase
from harness.core.host_state import HostState
from harness.core.names import short_name
from harness.core.run import Accepted
from harness.core.text import join_items
from harness.errors import TargetFailed
from harness.loop.guard import LONGEST_WATCH, RetryDelay, delay_after_failure, no_delay
from harness.loop.health import REBOOT_FAILED, Failure, FailureKind, failure_of
from harness.loop.state import Run
from harness.process import Completed

_FAILURES_TO_WITHDRAW = 3
"""More than an attempt gets, since the fix has been seen to work."""


def catch_up(run: Run) -> None:
    """Take a host from BEHIND to CLEAN. A fix that no longer works is withdrawn.

    The missing fixes are tried all at once, and if that fails, each is checked and saved in turn.
    """
    if len(run.state.unsaved_fixes) > 1:
        _reapply_and_save(run, run.state.unsaved_fixes, times=1)
    while run.guard.state is HostState.BEHIND:
        fix = run.state.unsaved_fixes[0]
        if failure := _reapply_and_save(run, [fix], _FAILURES_TO_WITHDRAW, _far_apart):
            # It may only have needed a fix that is gone, or a server that is down.
            is_harmless = failure.kind is FailureKind.RULES_LOST
            run.log.withdraw(fix, f"Each time that it was applied again, {failure}.", harmless=is_harmless)


def reapply(run: Run, fixes: Sequence[Accepted]) -> Failure | None:
    """Apply fixes again, each with its reboot if it had one. Call within `guard.changing`."""
    for fix in fixes:
        attempt = run.log.attempt_of(fix)
        _apply(run, attempt)
        if failure := _reboot_if_it_did(run, attempt):
            return failure
    return None


def reapply_for_bisection(run: Run, fix: Accepted) -> Failure | None:
    """Apply a fix again, and scan its rule only if the script ends otherwise than before.

    Raises TargetFailed if the fix did not work, since the bisection would then learn nothing of it.
    """
    attempt = run.log.attempt_of(fix)
    completed = _apply(run, attempt)
    failure = _reboot_if_it_did(run, attempt)
    ended_as_before = completed.code in (0, attempt.fix.exit_code)
    if failure or ended_as_before or not run.scans.check_passing([attempt.rule], strict=True):
        return failure
    raise TargetFailed(
        f"the fix for {short_name(attempt.rule)} did not take again: it {completed.error_summary}"
    )


def check_fixes(run: Run, fixes: Sequence[Accepted]) -> Failure | None:
    """Check that the host is healthy, and that the rules of these fixes pass."""
    run.log.working(Phase.CHECK, _rule_names(fixes))
    rules = run.state.rules_to_pass_with(fixes)
    return run.guard.health.check() or run.scans.check_passing(rules, strict=True)


def intent_to_reapply(fixes: Sequence[Accepted]) -> events.Diverging:
    return events.Diverging(f"applying the fix for {_rule_names(fixes)} again")


def _reapply_and_save(
    run: Run, fixes: Sequence[Accepted], times: int, delay: RetryDelay = no_delay
) -> Failure | None:
    """Apply the next of the missing fixes, and save the host unless that fails `times` times."""

    def trial() -> Failure | None:
        return reapply(run, fixes) or check_fixes(run, fixes)

    assert run.state.good
    fixes_before = run.state.good.fixes
    with run.guard.changing(intent_to_reapply(fixes)):
        failure = run.guard.confirm_failure(trial, times, delay)
        if failure is None:
            run.guard.checkpoints.save(fixes_before + len(fixes))
    return failure


def _apply(run: Run, attempt: Attempt) -> Completed:
    name = short_name(attempt.rule)
    run.log.working(Phase.APPLY, f"{name} again")
    completed = run.guard.apply(attempt.fix.script or "", run.settings.fix_timeout)
    if completed.cut_off:
        raise TargetFailed(f"the fix for {name} was not applied again: it {completed.error_summary}")
    return completed


def _reboot_if_it_did(run: Run, attempt: Attempt) -> Failure | None:
    if not attempt.fix.rebooted:
        return None
    run.log.working(Phase.REBOOT)
    if run.host.reboot():
        return None
    return failure_of([REBOOT_FAILED])


def _rule_names(fixes: Sequence[Accepted]) -> str:
    return join_items([short_name(fix.rule) for fix in fixes])


def _far_apart(failure: Failure, seconds: float, may_be_last: bool) -> float:
    if may_be_last:
        return delay_after_failure(failure, seconds, may_be_last)
    return LONGEST_WATCH / 2
