"""The end of a run: a reboot, health and a full scan, and taking out any fix that fails them."""

from collections.abc import Collection

from harness.core import events
from harness.core.events import Phase
from harness.core.names import short_name
from harness.core.run import Snapshot
from harness.core.text import listed
from harness.errors import HarnessError
from harness.loop import recovery, trial
from harness.loop.keeper import complaint_of
from harness.loop.night import Night


class BootFails(HarnessError):
    """The host fails a reboot even without any fix of this run."""


def close(night: Night) -> None:
    """Return once the host has come back from a reboot healthy, with no rule lost through a fix."""
    log = night.log
    excused: set[str] = set()
    while True:
        night.keeper.diverge(events.Diverging("the closing reboot"))
        unhealthy = complaint_of(trial.reboot(night))
        scanned = None if unhealthy else night.survey.as_event(night.survey.scan_profile(), final=True)
        failing = {rule for rule, result in scanned.results.items() if result.failing} if scanned else set()
        lost = (failing & _must_pass(night, len(log.state.accepted))) - excused
        if scanned and not lost:
            log.add(scanned)
            return
        trouble = f"the host was not healthy ({unhealthy})" if unhealthy else _lost(lost)
        log.add(
            events.Warned("closing_check_failed", f"after the reboot {trouble}; looking for the fix to blame")
        )
        excused |= _take_out_culprit(night, lost, trouble)


def _take_out_culprit(night: Night, lost: set[str], trouble: str) -> set[str]:
    """Bisect the accepted fixes. Returns the rules among `lost` that a reboot loses even with no fix."""
    log, keeper = night.log, night.keeper
    everything, accepted = log.state.good, log.state.accepted
    keeper.revert(log.state.base)
    # A reboot goes well with the first `good` fixes, and badly with the first `bad`.
    good, bad = 0, len(accepted)
    while bad - good > 1:
        middle = (good + bad) // 2
        if found := _probe(night, middle, lost):
            bad, trouble = middle, found
            keeper.revert()
        else:
            good = middle
            keeper.save(good, keeping=everything)
    if good == 0 and (excused := _lost_without_fixes(night, lost, everything)):
        return excused
    log.withdraw(accepted[good], f"With this fix, after a reboot {trouble}.")
    keeper.drop_all_but(log.state.base, log.state.good)
    recovery.rebuild(night)
    return set()


def _probe(night: Night, fixes: int, watched: Collection[str]) -> str | None:
    """What goes wrong in a reboot with the first `fixes` fixes, if anything."""
    log = night.log
    assert log.state.good
    log.working(Phase.BLAME, f"trying a reboot with {fixes} of {len(log.state.accepted)} fixes")
    night.keeper.diverge(events.Diverging("looking for the fix to blame"))
    for accepted in log.state.accepted[log.state.good.fixes : fixes]:
        recovery.apply_again(night, log.attempt(accepted))
    if unhealthy := complaint_of(trial.reboot(night)):
        return f"the host was not healthy ({unhealthy})"
    lost = _failing(night, _must_pass(night, fixes).intersection(watched))
    return _lost(lost) if lost else None


def _lost_without_fixes(night: Night, watched: set[str], everything: Snapshot | None) -> set[str]:
    """Before the first fix is blamed, make sure that the host would do any better without it."""
    night.log.working(Phase.BLAME, "trying a reboot with no fix")
    night.keeper.diverge(events.Diverging("looking for the fix to blame"))
    unhealthy = complaint_of(trial.reboot(night))
    lost = set() if unhealthy else _failing(night, _must_pass(night, 0) & watched)
    if not (unhealthy or lost or night.log.state.accepted):
        unhealthy = "it failed once, and came back the second time"
    night.keeper.revert(everything if unhealthy or lost else None)
    if unhealthy:
        raise BootFails(
            "boot_fails",
            f"{night.log.target} fails a reboot even without this run's fixes ({unhealthy}). It was put "
            "back as it ran before, healthy and with the accepted fixes, which no reboot has confirmed",
        )
    return lost


def _must_pass(night: Night, fixes: int) -> set[str]:
    """The rules that the first `fixes` fixes are for, and those that passed before the run."""
    state = night.log.state
    guarded = state.before.results if state.before and night.config.policy.on_regression == "revert" else {}
    return {rule for rule, result in guarded.items() if result.passing} | {
        kept.rule for kept in state.accepted[:fixes]
    }


def _failing(night: Night, rules: set[str]) -> set[str]:
    outcomes = night.survey.scan(sorted(rules)).outcomes if rules else {}
    return {rule for rule in rules if outcomes[rule].failing}


def _lost(rules: set[str]) -> str:
    return f"{listed(sorted(map(short_name, rules)))} no longer passed"
