"""Bring a host that a run left in mid-step back to a saved state."""

from harness.core import events
from harness.core.attempt import Attempt
from harness.core.events import Phase
from harness.core.names import short_name
from harness.core.verdict import Mode
from harness.errors import HarnessError
from harness.loop import trial
from harness.loop.keeper import complaint_of
from harness.loop.night import Night


def resume(night: Night) -> None:
    """Settle, and restore a host that has fallen ill since: a power cut is a reboot."""
    was_in_mid_step = night.log.state.diverged
    settle(night)
    if night.log.state.good and not was_in_mid_step and (complaint := complaint_of(night.keeper.health())):
        night.log.add(events.Diverging(f"found not healthy ({complaint})"))
        night.keeper.revert()


def settle(night: Night) -> None:
    """Revert what has no verdict, and recheck an ACCEPT whose snapshot was not yet saved."""
    log, keeper = night.log, night.keeper
    unsaved = log.state.unsaved
    # A revert comes before its record, so that a history that cannot be written never holds it up.
    if unsaved and (fault := _fault_of(night, unsaved.rule)):
        keeper.revert()
        log.withdraw(unsaved, f"The run broke off before the fix was saved, and on a second look {fault}.")
    elif unsaved:
        keeper.save(len(log.state.accepted))
    elif log.state.diverged:
        keeper.revert()
    close_undecided(night)


def close_undecided(night: Night) -> None:
    if undecided := night.log.state.undecided:
        trial.close_unjudged(
            night, undecided, Mode.INTERRUPTED, "The run broke off before a verdict was reached."
        )


def rebuild(night: Night) -> None:
    """Put back the accepted fixes that the good snapshot lacks, as it does after a search for a culprit."""
    log, keeper = night.log, night.keeper
    while log.state.good and log.state.good.fixes < len(log.state.accepted):
        position = log.state.good.fixes
        accepted = log.state.accepted[position]
        keeper.diverge(events.Diverging(f"applying the fix for {short_name(accepted.rule)} again"))
        apply_again(night, log.attempt(accepted))
        if fault := _fault_of(night, accepted.rule):
            log.withdraw(accepted, f"When it was applied again, after another fix was taken out, {fault}.")
            keeper.revert()
        else:
            keeper.save(position + 1)


def apply_again(night: Night, attempt: Attempt) -> None:
    night.log.working(Phase.APPLY, f"{short_name(attempt.rule)} again")
    night.host.apply(attempt.fix.script or "", night.config.run.fix_timeout)
    if attempt.fix.rebooted:
        night.log.working(Phase.REBOOT)
        night.host.reboot()


def _fault_of(night: Night, rule: str) -> str | None:
    night.log.working(Phase.CHECK, short_name(rule))
    if complaint := complaint_of(night.keeper.health()):
        return f"the host was not healthy ({complaint})"
    try:
        result = night.survey.scan([rule]).find(rule).result
    except HarnessError as error:
        return f"the rule could not be scanned ({error})"
    return None if result.passing else f"the rule's result was {result}"
