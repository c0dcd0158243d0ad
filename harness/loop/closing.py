"""The end of a run: a reboot, health and a full scan, and taking out any fix that fails them."""

from collections.abc import Collection

from msgspec import Struct

from harness.core import events
from harness.core.events import Phase
from harness.core.names import short_name
from harness.core.text import listed
from harness.errors import HarnessError
from harness.loop import recovery, trial
from harness.loop.keeper import complaint_of
from harness.loop.night import Night

_UNEXPLAINED_LIMIT = 2
"""How often the closing check may fail in a way that does not repeat."""


class BootFails(HarnessError):
    """The host fails a reboot, and no fix of this run is to blame."""

    def __init__(self, target: str, how: str) -> None:
        super().__init__(
            "boot_fails",
            f"{target} fails a reboot {how}. It was put back as it ran before, healthy and with the accepted "
            "fixes, which no reboot has confirmed",
        )


class Trouble(Struct, frozen=True):
    """What went wrong after a reboot: health, or else rules that should have passed."""

    unhealthy: str | None = None
    lost: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.unhealthy or self.lost)

    def __str__(self) -> str:
        if self.unhealthy:
            return f"the host was not healthy ({self.unhealthy})"
        return f"{listed(sorted(map(short_name, self.lost)))} no longer passed"


def close(night: Night) -> None:
    """Return once the host has come back from a reboot healthy, with no rule lost through a fix."""
    log, unexplained = night.log, 0
    excused: set[str] = set()
    while trouble := _check(night, excused):
        log.add(
            events.Warned("closing_check_failed", f"after the reboot {trouble}; looking for the fix to blame")
        )
        fixes, trouble = _bisect(night, trouble)
        if not trouble:
            unexplained += 1
            if unexplained == _UNEXPLAINED_LIMIT:
                raise BootFails(log.target, "now and then, with the same fixes")
        elif fixes:
            log.withdraw(log.state.accepted[fixes - 1], f"With this fix, after a reboot {trouble}.")
            recovery.rebuild(night)
        elif trouble.unhealthy:
            raise BootFails(log.target, f"even without this run's fixes ({trouble.unhealthy})")
        else:
            excused |= trouble.lost


def _check(night: Night, excused: Collection[str]) -> Trouble:
    log = night.log
    night.keeper.diverge(events.Diverging("the closing reboot"))
    if unhealthy := complaint_of(trial.reboot(night)):
        return Trouble(unhealthy)
    try:
        scanned = night.survey.as_event(night.survey.scan_profile(), final=True)
    except HarnessError as error:
        return Trouble(error.message)
    guarded = _must_pass(night, len(log.state.accepted)).difference(excused)
    lost = frozenset(rule for rule, result in scanned.results.items() if result.failing and rule in guarded)
    if not lost:
        log.add(scanned)
    return Trouble(lost=lost)


def _bisect(night: Night, first_seen: Trouble) -> tuple[int, Trouble]:
    """The fewest of the accepted fixes with which a reboot goes wrong, and how it does.

    Where the last of those is to blame, the host is left just before it. Where it takes no fix to go wrong,
    or the trouble does not repeat, the host is left with all of them.
    """
    log, keeper = night.log, night.keeper
    everything = log.state.good
    keeper.revert(log.state.base)
    # A reboot goes well with `good` fixes and badly with `bad`. Both start one step outside what can be
    # tried, so that a fix is blamed only once a reboot has been seen to work without it and to fail with it.
    good, bad, trouble = -1, len(log.state.accepted) + 1, Trouble()
    while bad - good > 1:
        middle = (good + bad + 1) // 2
        if found := _probe(night, middle, first_seen.lost):
            bad, trouble = middle, found
            keeper.revert()
        else:
            good = middle
            keeper.save(good, keeping=everything)
    if bad == 0:
        keeper.revert(everything)
    keeper.drop_all_but(log.state.base, log.state.good)
    return bad, trouble


def _probe(night: Night, fixes: int, watched: Collection[str]) -> Trouble:
    """Reboot with the first `fixes` fixes."""
    log = night.log
    assert log.state.good and log.state.before
    log.working(Phase.BLAME, f"trying a reboot with {fixes} of {len(log.state.accepted)} fixes")
    night.keeper.diverge(events.Diverging("looking for the fix to blame"))
    for accepted in log.state.accepted[log.state.good.fixes : fixes]:
        recovery.apply_again(night, log.attempt(accepted))
    if unhealthy := complaint_of(trial.reboot(night)):
        return Trouble(unhealthy)
    rules = sorted(_must_pass(night, fixes).intersection(watched))
    try:  # With no rule to watch, any one shows whether the scanner still works.
        outcomes = night.survey.scan(rules or list(log.state.before.results)[:1]).outcomes
    except HarnessError as error:
        return Trouble(error.message)
    return Trouble(lost=frozenset(rule for rule in rules if outcomes[rule].failing))


def _must_pass(night: Night, fixes: int) -> set[str]:
    """The rules that the first `fixes` fixes are for, and those that passed before the run."""
    state = night.log.state
    before = state.before.results if state.before and night.config.policy.on_regression == "revert" else {}
    return {rule for rule, result in before.items() if result.passing} | {
        kept.rule for kept in state.accepted[:fixes]
    }
