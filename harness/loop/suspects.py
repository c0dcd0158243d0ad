"""Which accepted fix most likely caused a failure that showed only later. It says where to look first."""

from collections.abc import Collection

from harness import explain
from harness.core.delta import Delta
from harness.loop.failure import Failure
from harness.loop.log import EventLog
from harness.oval.footprint import footprint_of
from harness.scap.results import Results


def suspect_of(failure: Failure, results: Results | None, log: EventLog) -> int | None:
    """The suspect's place among the accepted fixes, from 1. `results` are those that showed the failure."""
    deltas = [(log.delta_of(accepted) or Delta()).with_touched() for accepted in log.state.accepted]
    latest_first = list(reversed(list(enumerate(deltas, start=1))))
    paths = _paths_at_fault(failure.rules, results)
    for place, delta in latest_first:
        if paths.intersection(delta.touched.paths) or failure.units & delta.touched.units:
            return place
    if results is None:
        return None
    footprints = [footprint_of(results, results.rules[rule]) for rule in failure.rules]
    telling = [footprint for footprint in footprints if not footprint.may_read_anything]
    for place, delta in latest_first:
        if any(footprint.is_disturbed_by(delta) for footprint in telling):
            return place
    return None


def _paths_at_fault(rules: Collection[str], results: Results | None) -> set[str | None]:
    paths: set[str | None] = set()
    for rule in rules:
        if results and (explanation := explain.explain(results, results.rules[rule])):
            paths.update(finding.path for finding in explanation.findings)
    return paths
