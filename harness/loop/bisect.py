"""Find the accepted fix that is to blame for a failure which showed only later, and withdraw it.

The accepted fixes are numbered from 1 in the order of their ACCEPTs. "With 3 fixes" means the first three.
"""

from collections.abc import Callable

from msgspec import Struct

from harness.core import events
from harness.core.delta import Delta
from harness.core.events import Phase
from harness.loop.health import Failure
from harness.loop.reapply import catch_up, reapply_for_bisection
from harness.loop.state import Run
from harness.oval.footprint import footprint_of
from harness.oval.nearest_way import paths_at_fault
from harness.scap.results import Results

Probe = Callable[[int], Failure | None]
"""Looks for the failure on a host that has this many fixes."""

_PURPOSE = "looking for the fix to blame"


class BisectResult(Struct, frozen=True):
    """What a bisection found. With neither field set, the failure did not repeat."""

    withdrew_a_fix: bool = False
    preexisting: Failure | None = None
    """The failure, if it comes with no fix at all."""


class _FirstBad(Struct, frozen=True):
    fixes: int
    """The fewest fixes with which the failure comes."""
    failure: Failure


def bisect(run: Run, probe: Probe, when: str, suspect: int | None = None) -> BisectResult:
    """Withdraw the fix to blame, if there is one, and leave the host with all the others.

    `when` says what the probe does, as in "after a reboot". `suspect` is the number of the fix to try first.
    """
    start = run.state.good
    assert start
    with run.guard.checkpoints.pinned(start):
        first_bad = _find_first_bad(run, probe, suspect)
        if first_bad and first_bad.fixes > 0:
            culprit = run.state.accepted[first_bad.fixes - 1]
            run.log.withdraw(culprit, f"With this fix, {when} {first_bad.failure}.")
            result = BisectResult(withdrew_a_fix=True)
        else:
            run.guard.go_to(start, "putting the accepted fixes back")
            result = BisectResult(preexisting=first_bad.failure if first_bad else None)
    run.guard.checkpoints.delete_unused()
    catch_up(run)
    return result


def probe_with(run: Run, fixes: int, probe: Probe) -> Failure | None:
    """Probe the host with this many fixes. It is saved if that goes well, and reverted if not."""

    def trial() -> Failure | None:
        for fix in run.state.accepted[:fixes][already_there:]:
            if failure := reapply_for_bisection(run, fix):
                return failure
        return probe(fixes)

    assert run.state.good
    already_there = run.state.good.fixes
    run.log.working(Phase.BLAME, f"trying {fixes} of {len(run.state.accepted)} fixes")
    with run.guard.changing(events.Diverging(_PURPOSE)):
        failure = run.guard.confirm_failure(trial, times=1)
        if failure is None:
            run.guard.checkpoints.save(fixes)  # So that the next step applies only the fixes after these.
    return failure


def likeliest_suspect(run: Run, failure: Failure, results: Results | None) -> int | None:
    """Return the number of the latest fix that touched what failed. `results` showed the failure."""
    deltas = [(run.log.delta_of(fix) or Delta()).with_touched() for fix in run.state.accepted]
    latest_first = list(enumerate(deltas, start=1))[::-1]
    paths: set[str] = set()
    footprints = []
    if results:
        for rule in failure.rules:
            paths |= paths_at_fault(results, results.rules[rule])
            footprints.append(footprint_of(results, results.rules[rule]))

    for number, delta in latest_first:
        if paths.intersection(delta.touched.paths) or failure.units & delta.touched.units:
            return number
    specific = [footprint for footprint in footprints if not footprint.may_read_anything]
    for number, delta in latest_first:
        if any(footprint.is_affected_by(delta) for footprint in specific):
            return number
    return None


def _find_first_bad(run: Run, probe: Probe, suspect: int | None) -> _FirstBad | None:
    """Search for the first fix with which the probe fails. If there is one, the host is left just before."""
    assert run.state.base
    run.guard.go_to(run.state.base, _PURPOSE)
    # The probe goes well with `good` fixes and badly with `bad`. Both start one step outside what can be
    # tried, so both are seen before a fix is blamed.
    good = -1
    bad = len(run.state.accepted) + 1
    likely = [] if suspect is None else [suspect - 1, suspect]
    failure_at_bad = None
    has_just_failed = False
    while bad - good > 1:
        middle = next((fixes for fixes in likely if good < fixes < bad), (good + bad + 1) // 2)
        failure = probe_with(run, middle, probe)
        has_just_failed = failure is not None
        if failure:
            bad = middle
            failure_at_bad = failure
        else:
            good = middle
    if failure_at_bad is None:
        return None

    # One failure by chance is enough to lead a bisection to an innocent fix. So the host has to fail
    # with the suspect once more, and that right after it has done well without it.
    if has_just_failed and bad > 0 and probe_with(run, good, probe):
        return None
    again = probe_with(run, bad, probe)
    if again is None or again.kind is not failure_at_bad.kind:
        return None
    return _FirstBad(bad, again)
