"""Store an attempt in the history, and send the architect the payloads that wait in its outbox."""

import logging
import time
import uuid
from collections.abc import Collection, Sequence
from functools import partial

from msgspec.structs import replace

from harness import clock
from harness.config.workers import ArchitectSettings
from harness.core import judge, payload
from harness.core.attempt import Attempt, AttemptId, Reengagement, Reply, Withdrawal, as_health_failure
from harness.core.delta import Delta
from harness.core.evidence import Notice
from harness.core.judge import Difference
from harness.core.masking import masked
from harness.core.names import short_name
from harness.errors import AttemptConflict, HarnessError, StaleResults
from harness.store.database import Database
from harness.store.history import History
from harness.tuning.advice import advise_on

logger = logging.getLogger(__name__)

_DIFFERENCES = {Difference.RESULTS: "other results", Difference.FIX: "another fix"}
_CLAIM_MARGIN_SECONDS = 5
"""A claim outlasts the delivery a little, so that no other process sends the payload at the same time."""
_SHORTEST_TIMEOUT = 0.1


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
                attempt = _check_freshness(history, attempt, attempt_id)
            return record_in(
                history, attempt, aliases=aliases, delta=delta, attempt_id=attempt_id, dry_run=dry_run
            )
    except (AttemptConflict, StaleResults):
        raise
    except HarnessError as error:
        logger.warning("the attempt was not recorded: %s", error)
        return judge.with_warnings(attempt, Notice("not_recorded", error.message))


def record_in(
    history: History,
    attempt: Attempt,
    *,
    aliases: Sequence[str] = (),
    delta: Delta | None = None,
    attempt_id: str | None = None,
    dry_run: bool = False,
) -> Attempt:
    """Store an attempt within a transaction that the caller holds, and return it as stored."""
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
    earlier = history.since_last_accept(attempt.target, rule)
    build_payload = partial(payload.build, str(uuid.uuid4()), adviser=advise_on)
    attempt = judge.add_history(attempt, numbered, earlier, build_payload)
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
    return judge.with_warnings(attempt, Notice(StaleResults.CODE, why))


def _check_freshness(history: History, attempt: Attempt, attempt_id: str | None) -> Attempt:
    """Raise or warn if the history shows that the attempt's results are of an earlier scan."""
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
    return judge.with_warnings(attempt, Notice(StaleResults.CODE, why))


def _why_outdated(history: History, attempt: Attempt) -> str | None:
    """Return why a pass is older than a failure that the history holds, if it is."""
    imported = [scan for scan in history.scans.summaries(attempt.target) if scan.file]
    if not imported:
        return None
    latest = imported[-1]
    rule = history.scans.load(latest).rules.get(attempt.rule)
    if rule and judge.predates_imported_failure(clock.to_utc(attempt.scan.time), latest, rule.result):
        return f"these results are older than {latest.file}, in which the rule fails; scan again"
    return None


def _repeat(stored: Attempt, again: Attempt) -> Attempt:
    """Return the stored answer to a call whose attempt id is already stored."""
    assert stored.attempt
    difference = judge.difference(stored, again)
    if difference:
        raise AttemptConflict(
            f"attempt id {stored.attempt.id} is stored with {_DIFFERENCES[difference]}; "
            "give each attempt its own id"
        )
    if stored.withdrawn:
        return as_health_failure(stored, stored.withdrawn.reason)
    return stored


def _overrule(history: History, stored: Attempt, unhealthy: Attempt, *, dry_run: bool) -> Attempt:
    """Return a REVERT for a health failure, even under the id of an attempt that was accepted."""
    if stored.accepted and not dry_run:
        withdrawal = Withdrawal(unhealthy.time, unhealthy.reason)
        history.withdraw(stored, withdrawal)
        stored = replace(stored, withdrawn=withdrawal)
    if stored.health.failed:
        return stored
    return replace(as_health_failure(stored, unhealthy.reason), health=unhealthy.health, recorded=not dry_run)


# Delivery to the architect.


def deliver(database: Database, settings: ArchitectSettings, attempt: Attempt) -> Attempt:
    """Send every waiting payload, within one timeout for all. Adds this attempt's reply, or warnings."""
    deadline = time.monotonic() + settings.timeout
    claimed: set[int] = set()
    try:
        while True:
            seconds_left = round(deadline - time.monotonic(), 1)
            if claimed and seconds_left <= 0:  # The first gets its try, however short the timeout.
                return attempt
            waiting = _claim(database, settings.timeout, skip=claimed)
            if waiting is None:
                return attempt
            seq, payload, run = waiting
            claimed.add(seq)
            try:
                reply = _send(database, settings, payload, run, max(seconds_left, _SHORTEST_TIMEOUT))
            except HarnessError as error:
                attempt = _undelivered(attempt, error)
                with database.write() as history:
                    history.outbox.release(seq)
                continue
            if attempt.reengagement and attempt.reengagement.id == payload.id:
                attempt = replace(attempt, reengagement=replace(payload, reply=reply))
            with database.write() as history:
                history.outbox.delivered(seq, clock.now(), reply)
    except HarnessError as error:  # Of the history.
        return _undelivered(attempt, error)


def _claim(
    database: Database, timeout: float, *, skip: Collection[int]
) -> tuple[int, Reengagement, str | None] | None:
    """Claim the next payload, and return it with its place in the outbox and the run that raised it."""
    with database.write() as history:
        seq = history.outbox.claim(timeout + _CLAIM_MARGIN_SECONDS, skip=skip)
        if seq is None:
            return None
        raised_by = history.attempt_at(seq)
    assert raised_by.reengagement
    return seq, masked(raised_by.reengagement), raised_by.run


def _send(
    database: Database, settings: ArchitectSettings, payload: Reengagement, run: str | None, timeout: float
) -> Reply | None:
    from harness.workers import architect  # Most calls have nothing to send.

    logger.info("sending the payload for %s to the architect", payload.rule)
    if settings.chat:
        return architect.ask_model(settings.chat, database, payload, run, timeout)
    return architect.send(settings, payload, timeout)


def _undelivered(attempt: Attempt, error: HarnessError) -> Attempt:
    logger.warning("the architect was not reached: %s", error)
    notice = Notice("delivery_failed", f"the architect was not reached ({error}); the next call tries again")
    if notice in attempt.warnings:
        return attempt
    return judge.with_warnings(attempt, notice)
