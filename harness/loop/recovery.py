"""Bring a host back to a checkpoint with every accepted fix, whatever step a run was interrupted in.

There is one way back, for a run that is resumed after a kill and for one that lost its connection.
"""

from collections.abc import Callable
from typing import TypeVar, assert_never

from tenacity import RetryCallState, RetryError, Retrying, retry_if_exception_type, stop_after_attempt

from harness import signals
from harness.core import events
from harness.core.host_state import HostState
from harness.core.verdict import Mode
from harness.errors import CodedError, TargetFailed
from harness.loop.attempt import RebootFailsWithoutFix, record_unjudged
from harness.loop.bisect import bisect, probe_with
from harness.loop.guard import LONGEST_WATCH, CheckpointUnhealthy
from harness.loop.health import Failure
from harness.loop.reapply import catch_up, check_fixes
from harness.loop.state import Run

T = TypeVar("T")

_MOST_TRIES = 4
"""How often one step may be cut off, and how often one recovery."""


class RetriesExhausted(CodedError):
    """A step was cut off every time. The host is healthy, with every accepted fix."""

    CODE = TargetFailed.CODE


def recover(run: Run) -> None:
    """Bring the host back to a healthy checkpoint, whatever state it was left in.

    It may then be BEHIND, and need `catch_up`.
    """
    match run.guard.state:
        case HostState.UNGUARDED:
            pass  # Nothing has been changed.
        case HostState.ACCEPTED if _unsaved_fixes_hold(run):
            run.guard.save()
        case HostState.ACCEPTED | HostState.CHANGED:
            # An accepted fix need not be at fault. It stands, and is applied again later.
            run.guard.revert()
        case HostState.CLEAN | HostState.BEHIND:
            _restore_if_broken(run)
        case unhandled:
            assert_never(unhandled)


def run_with_recovery(run: Run, step: Callable[[], T]) -> T:
    """Take a step. Each time that the host cuts it off, recover and begin it again."""
    try:
        return _retrying(on_error=lambda error: _recover_from(run, error))(step)
    except RetryError as exhausted:
        raise RetriesExhausted(str(exhausted.last_attempt.exception())) from None


def close_undecided(run: Run, reason: str = "The run stopped before a verdict was reached.") -> None:
    """Record the attempt that has no verdict as interrupted.

    Call it after the revert, so that a history that cannot be written never holds that up.
    """
    if begun := run.state.undecided:
        record_unjudged(run, begun, Mode.INTERRUPTED, reason)


def _unsaved_fixes_hold(run: Run) -> bool:
    return not run.guard.checkpoints.has_stale_draft and check_fixes(run, run.state.unsaved_fixes) is None


def _restore_if_broken(run: Run) -> None:
    """Restore a host that was left at a checkpoint and has gone bad since: a power cut is a reboot."""
    checkpoints, base, good = run.guard.checkpoints, run.state.base, run.state.good
    assert base and good
    if failure := run.guard.health.wait_until_healthy():
        found = f"found not healthy ({failure.detail})"
    elif base != good and checkpoints.is_at(base):
        # A revert was killed while it tried the base, before it had written anything.
        found = "found without its fixes"
    else:
        return
    # Before the host counts as CHANGED, so that one which a person then repairs is simply taken up.
    if checkpoints.is_stale(good):
        need = f"{run.log.target} was {found}. Unless you repair that, the run needs a restore"
        raise checkpoints.stale_error(good, need)
    run.log.defer(events.Diverging(found))
    run.guard.revert()


def _recover_from(run: Run, error: BaseException) -> None:
    """Take the host to CLEAN after an error. A recovery that is cut off starts again from the new error."""
    accepted_before = run.state.accepted
    errors = [error]
    _retrying(on_error=errors.append, reraise=True)(lambda: _recover_once(run, errors[-1]))
    # A rule that passed through a withdrawn fix would seem to be broken by the next one.
    if run.state.accepted != accepted_before and run.scans.results:
        run.scans.scan_profile()


def _recover_once(run: Run, error: BaseException) -> None:
    run.log.defer(events.Warned("recovering", str(error)))
    recover(run)
    close_undecided(run, f"No verdict was reached, through no fault of the fix: {error}.")
    match error:
        case CheckpointUnhealthy():
            _bisect_delayed_failure(run)
        case RebootFailsWithoutFix():
            _bisect_reboot_failure(run)
    catch_up(run)


def _bisect_delayed_failure(run: Run) -> None:
    def wait_and_check(_fixes: int) -> Failure | None:
        signals.pause(min(LONGEST_WATCH, run.guard.outage_wait.seconds))
        return run.guard.health.check()

    # The checkpoint may just have caught a crash that no fix caused. Then a new one is healthy.
    if probe_with(run, len(run.state.accepted), wait_and_check):
        bisect(run, wait_and_check, "after a while")


def _bisect_reboot_failure(run: Run) -> None:
    health = run.guard.health
    if bisect(run, lambda _: health.reboot_and_check(), "after a reboot").preexisting:
        health.survives_reboot = False


def _retrying(*, on_error: Callable[[BaseException], None], reraise: bool = False) -> Retrying:
    """Return a policy that retries a call which the host cuts off. `on_error` follows each, even the last."""

    def after(call: RetryCallState) -> None:
        error = call.outcome and call.outcome.exception()
        assert error
        on_error(error)

    return Retrying(
        retry=retry_if_exception_type(TargetFailed),
        stop=stop_after_attempt(_MOST_TRIES),
        after=after,
        reraise=reraise,
    )
