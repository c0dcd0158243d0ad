"""How the rules of a target stood before a fix, from its mark and its history."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from harness.config import Config
from harness.core.attempt import Attempt
from harness.core.evidence import AfterBoot, Result
from harness.core.names import key_of
from harness.core.regressions import EarlierResult
from harness.core.scans import WholeScan
from harness.errors import HarnessError
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult
from harness.store.database import Database
from harness.store.history import History
from harness.target.changes.marks import Mark

logger = logging.getLogger(__name__)

ByKey = dict[str, EarlierResult]
"""By the key of each rule's id, since an earlier scan may have had another release's ids."""


@dataclass(frozen=True)
class EarlierResults:
    """How the rules stood before a fix."""

    at_mark: ByKey
    """Just before it, so that any difference is the fix's doing."""
    recorded: ByKey
    """When they were last seen. The host may have drifted since."""


def read_baseline(
    settings: Config, target: str, rule: str, mark: Mark | None, *, is_fresh: bool, fix_began: float
) -> EarlierResults:
    """Return the latest result of each rule. `fix_began` is the earliest time at which it may have begun."""
    marked = {key_of(id_): result for id_, result in mark.results.items()} if mark else {}
    dated = [(mark.time, marked)] if mark else []
    try:
        with Database(settings.db, settings.history.timeout) as database, database.read() as history:
            scans = _stored_scans(history, target, rule, fix_began, with_imported=not is_fresh)
            dated += [*scans, *_stored_attempts(history.attempts(target), fix_began)]
    except HarnessError as error:
        logger.warning("the history cannot tell how the other rules stood: %s", error)
    recorded: ByKey = {}
    for _, results in sorted(dated, key=lambda pair: pair[0]):
        recorded |= results
    at_mark = {key: each for key, each in marked.items() if is_fresh and recorded[key] is each}
    return EarlierResults(at_mark, recorded)


def _stored_scans(
    history: History, target: str, rule: str, fix_began: float, *, with_imported: bool
) -> list[tuple[float, ByKey]]:
    """Return the target's scans, back to the last whole one that is from before the fix.

    An imported one is dated by another clock, and so cannot be put in order with a recent mark.
    """
    dated = []
    for summary in reversed(history.scans.summaries(target)):
        if summary.file and not with_imported:
            continue
        time = _seconds(summary.time)
        results = _results_in(history.scans.whole(summary))
        own = results.get(key_of(rule))
        # A scan that was made after the fix would excuse all that the fix broke.
        is_earlier = time < fix_began or (own is not None and own.result.failing)
        if not is_earlier:
            results = {key: each for key, each in results.items() if each.result.passing}
        dated.append((time, results))
        if is_earlier and not summary.is_partial:
            break
    return dated[::-1]


def _results_in(scan: WholeScan) -> ByKey:
    results = {}
    for id_, rule in scan.rules.items():
        result = Result.PASS if rule.after_boot is AfterBoot.RIGHT_ON_DISK else rule.result
        if not rule.override:  # That is a person's word, and tells nothing of the host.
            results[key_of(id_)] = EarlierResult(result, rule.values)
    return results


def _stored_attempts(attempts: Sequence[Attempt], fix_began: float) -> Iterator[tuple[float, ByKey]]:
    for attempt in attempts:
        key, time = key_of(attempt.rule), _seconds(attempt.time)
        values = attempt.scan.profile_values or {}
        if attempt.withdrawn:
            yield _seconds(attempt.withdrawn.time), {key: EarlierResult(Result.FAIL, values)}
        elif attempt.accepted:
            yield time, {key: EarlierResult(Result.PASS, values)}
        elif attempt.mode.counts and time < fix_began:
            yield time, {key: EarlierResult(Result.FAIL, values)}


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def comparable(earlier: Mapping[str, EarlierResult], results: Results, rule: RuleResult) -> Result | None:
    """Return the rule's earlier result, unless the profile then asked for other values."""
    found = earlier.get(key_of(rule.rule))
    if found is None:
        return None
    values = EarlierResult.of(rule.result, results.profile_values(rule)).values
    if any(values.get(id_, value) != value for id_, value in found.values.items()):
        return None
    return found.result
