"""Give a verdict its place in the history, and send what that raises to the architect."""

import time
import uuid
from collections.abc import Sequence

from msgspec.structs import replace

from harness.clock import now
from harness.config.workers import ArchitectSettings
from harness.core import judge
from harness.core.attempt import Attempt, AttemptId, Reengagement, Reply, Withdrawal, overruled
from harness.core.evidence import Notice
from harness.core.names import short_name
from harness.errors import AttemptConflict, HarnessError
from harness.store.database import Database
from harness.store.history import History
from harness.tuning.advice import advise_on

_CLAIM_MARGIN_SECONDS = 5


def record(
    database: Database,
    evaluation: Attempt,
    *,
    aliases: Sequence[str] = (),
    attempt_id: str | None = None,
    dry_run: bool = False,
) -> Attempt:
    """Store an attempt. Trouble with the history is a warning; only `attempt_conflict` is an error."""
    try:
        with database.read() if dry_run else database.write() as history:
            return enter(history, evaluation, aliases=aliases, attempt_id=attempt_id, dry_run=dry_run)
    except HarnessError as error:
        if error.code == "attempt_conflict":
            raise
        return judge.warned(evaluation, Notice("not_recorded", error.message))


def enter(
    history: History,
    evaluation: Attempt,
    *,
    aliases: Sequence[str] = (),
    attempt_id: str | None = None,
    dry_run: bool = False,
) -> Attempt:
    """`record`, within a transaction that the caller holds."""
    scanned = evaluation.scan.result is not None
    if not dry_run and (scanned or short_name(evaluation.rule) != evaluation.rule):
        history.rules.learn(evaluation.rule, aliases)
    target, rule = evaluation.target, history.rules.lookup(evaluation.rule)
    if not scanned:
        evaluation = replace(evaluation, rule=rule.id)
    if attempt_id and (stored := history.find(target, rule, attempt_id)):
        return _repeat(history, stored, evaluation, dry_run=dry_run)
    attempt = AttemptId(attempt_id or str(uuid.uuid4()), history.count(target, rule) + 1)
    placed = judge.place(evaluation, attempt, history.recent(target, rule), str(uuid.uuid4()), advise_on)
    if dry_run:
        return replace(placed, attempt=None)
    placed = replace(placed, recorded=True)
    history.append(placed)
    return placed


def _repeat(history: History, stored: Attempt, repeat: Attempt, *, dry_run: bool) -> Attempt:
    """Answer a call whose attempt id is already stored."""
    assert stored.attempt
    if not repeat.health.failed:
        if difference := judge.conflict(stored, repeat):
            raise AttemptConflict(
                f"attempt id {stored.attempt.id} is stored with {difference}; give each attempt its own id",
            )
        return overruled(stored, stored.withdrawn.reason) if stored.withdrawn else stored
    if stored.accepted and not dry_run:
        withdrawal = Withdrawal(repeat.time, repeat.reason)
        history.withdraw(stored, withdrawal)
        stored = replace(stored, withdrawn=withdrawal)
    if stored.health.failed:
        return stored
    return replace(overruled(stored, repeat.reason), health=repeat.health, recorded=not dry_run)


def deliver(database: Database, settings: ArchitectSettings, evaluation: Attempt) -> Attempt:
    """Send every waiting payload, within one timeout for all. Adds this attempt's reply, or warnings."""
    deadline, tried = time.monotonic() + settings.timeout, set[int]()
    try:
        while (left := round(deadline - time.monotonic(), 1)) > 0 or not tried:
            with database.write() as history:
                seq = history.outbox.claim(settings.timeout + _CLAIM_MARGIN_SECONDS, skip=tried)
                raised_by = None if seq is None else history.at(seq)
            if seq is None or raised_by is None or (payload := raised_by.reengagement) is None:
                break
            tried.add(seq)
            try:
                reply = _send(database, settings, payload, raised_by.run, max(left, 0.1))
            except HarnessError as error:
                evaluation = _undelivered(evaluation, error)
                with database.write() as history:
                    history.outbox.release(seq)
                continue
            if evaluation.reengagement and evaluation.reengagement.id == payload.id:
                evaluation = replace(evaluation, reengagement=replace(payload, reply=reply))
            with database.write() as history:
                history.outbox.delivered(seq, now(), reply)
    except HarnessError as error:
        return _undelivered(evaluation, error)
    return evaluation


def _send(
    database: Database, settings: ArchitectSettings, payload: Reengagement, run: str | None, timeout: float
) -> Reply | None:
    from harness.workers import architect, chat, chat_architect  # Most calls have nothing to send.

    if settings.chat:
        return chat_architect.consult(chat.Chat(settings.chat, database), payload, run, timeout)
    return architect.send(settings, payload, timeout)


def _undelivered(evaluation: Attempt, error: HarnessError) -> Attempt:
    notice = Notice("delivery_failed", f"the architect was not reached ({error}); the next call tries again")
    return evaluation if notice in evaluation.warnings else judge.warned(evaluation, notice)
