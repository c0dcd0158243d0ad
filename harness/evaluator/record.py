"""Give an attempt its place in the history."""

import logging
import uuid
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from harness import clock
from harness.core import judge, payload
from harness.core.attempt import Attempt, AttemptId, Withdrawal, overruled
from harness.core.delta import Delta
from harness.core.evidence import Notice
from harness.core.judge import Difference
from harness.core.names import short_name
from harness.errors import AttemptConflict, HarnessError, StaleResults
from harness.store.database import Database
from harness.store.history import History
from harness.tuning.advice import advise_on

logger = logging.getLogger(__name__)

_DIFFERENCES = {Difference.RESULTS: "other results", Difference.FIX: "another fix"}


def record(
    database: Database,
    attempt: Attempt,
    *,
    aliases: Sequence[str] = (),
    delta: Delta | None = None,
    attempt_id: str | None = None,
    dry_run: bool = False,
    results_given: bool = False,
) -> Attempt:
    """Store an attempt. Trouble with the history is a warning, since the verdict stands without it.

    With `results_given`, the scan is not our own, and may be an old one. That raises StaleResults.
    """
    transaction = database.read if dry_run else database.write
    try:
        with transaction() as history:
            if results_given:
                attempt = _unless_stale(history, attempt, attempt_id)
            return record_in(
                history, attempt, aliases=aliases, delta=delta, attempt_id=attempt_id, dry_run=dry_run
            )
    except (AttemptConflict, StaleResults):
        raise
    except HarnessError as error:
        logger.warning("the attempt was not recorded: %s", error)
        return judge.warned(attempt, Notice("not_recorded", error.message))


def record_in(
    history: History,
    attempt: Attempt,
    *,
    aliases: Sequence[str] = (),
    delta: Delta | None = None,
    attempt_id: str | None = None,
    dry_run: bool = False,
) -> Attempt:
    """`record`, within a transaction that the caller holds."""
    # With no scan, the rule's name is as the user typed it. Only a full id is then worth learning.
    was_scanned = attempt.scan.result is not None
    is_full_id = short_name(attempt.rule) != attempt.rule
    if (was_scanned or is_full_id) and not dry_run:
        history.rules.learn(attempt.rule, aliases)
    rule = history.rules.lookup(attempt.rule)
    if not was_scanned:
        attempt = replace(attempt, rule=rule.id)

    if attempt_id:
        stored = history.find(attempt.target, rule, attempt_id)
        if stored and attempt.health.failed:
            return _overrule(history, stored, attempt, dry_run=dry_run)
        if stored:
            return _repeat(stored, attempt)

    numbered = AttemptId(attempt_id or str(uuid.uuid4()), history.count(attempt.target, rule) + 1)
    earlier = history.recent(attempt.target, rule)
    build_payload = partial(payload.build, str(uuid.uuid4()), adviser=advise_on)
    attempt = judge.place(attempt, numbered, earlier, build_payload)
    if dry_run:
        return replace(attempt, attempt=None)
    attempt = replace(attempt, recorded=True)
    history.append(attempt, delta)
    logger.info("recorded attempt %d of %s: %s", attempt.number, attempt.rule, attempt.mode)
    return attempt


def refuse_stale(attempt: Attempt, why: str) -> Attempt:
    """Raise if an ACCEPT would rest on stale results. A REVERT is safe, and stands with a warning."""
    if attempt.accepted:
        raise StaleResults(why)
    return judge.warned(attempt, Notice(StaleResults.CODE, why))


def _unless_stale(history: History, attempt: Attempt, attempt_id: str | None) -> Attempt:
    if attempt.scan.digest is None:
        return attempt
    if attempt_id and history.find(attempt.target, history.rules.lookup(attempt.rule), attempt_id):
        return attempt  # A repeat is held against its own stored attempt.
    if attempt.accepted and (why := _why_outdated(history, attempt)):
        raise StaleResults(why)
    # One file may hold the scans of several hosts.
    earlier = [
        each for each in history.with_results(attempt.scan.digest) if each.scan.host == attempt.scan.host
    ]
    if why := judge.why_stale(attempt, earlier):
        return refuse_stale(attempt, why)
    why = judge.why_of_another_target(attempt, earlier)
    if why is None:
        return attempt
    # One host may go by two names, so it takes a scan of another host to show that this is not the target's.
    hosts = {scan.host for scan in history.scans.summaries(attempt.target)}
    hosts = hosts.union(each.scan.host for each in history.attempts(attempt.target)) - {None}
    if hosts and attempt.scan.host not in hosts:
        return refuse_stale(attempt, why)
    return judge.warned(attempt, Notice(StaleResults.CODE, why))


def _why_outdated(history: History, attempt: Attempt) -> str | None:
    """Return why a pass is older than a failure that the history holds, if it is."""
    scanned_at = clock.in_utc(attempt.scan.time)
    imported = [scan for scan in history.scans.summaries(attempt.target) if scan.file]
    if not imported or scanned_at is None or imported[-1].time <= scanned_at:
        return None
    rule = history.scans.whole(imported[-1]).rules.get(attempt.rule)
    if rule is None or not rule.result.is_open:
        return None
    return f"these results are older than {imported[-1].file}, in which the rule fails; scan again"


def _repeat(stored: Attempt, again: Attempt) -> Attempt:
    """A call whose attempt id is already stored gets the stored answer."""
    assert stored.attempt
    difference = judge.difference(stored, again)
    if difference:
        raise AttemptConflict(
            f"attempt id {stored.attempt.id} is stored with {_DIFFERENCES[difference]}; "
            "give each attempt its own id"
        )
    if stored.withdrawn:
        return overruled(stored, stored.withdrawn.reason)
    return stored


def _overrule(history: History, stored: Attempt, unhealthy: Attempt, *, dry_run: bool) -> Attempt:
    """A health failure always reverts, even under the id of an attempt that was accepted."""
    if stored.accepted and not dry_run:
        withdrawal = Withdrawal(unhealthy.time, unhealthy.reason)
        history.withdraw(stored, withdrawal)
        stored = replace(stored, withdrawn=withdrawal)
    if stored.health.failed:
        return stored
    return replace(overruled(stored, unhealthy.reason), health=unhealthy.health, recorded=not dry_run)
