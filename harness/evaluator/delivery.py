"""Send the payloads that wait in the history's outbox to the architect."""

import logging
import time
from collections.abc import Collection

from msgspec.structs import replace

from harness.clock import now
from harness.config.workers import ArchitectSettings
from harness.core import judge
from harness.core.attempt import Attempt, Reengagement, Reply
from harness.core.evidence import Notice
from harness.core.masking import masked
from harness.errors import HarnessError
from harness.store.database import Database

logger = logging.getLogger(__name__)

# A claim outlasts the delivery a little, so that no other process sends the payload at the same time.
_CLAIM_MARGIN_SECONDS = 5
_SHORTEST_TIMEOUT = 0.1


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
                history.outbox.delivered(seq, now(), reply)
    except HarnessError as error:  # Of the history.
        return _undelivered(attempt, error)


def _claim(
    database: Database, timeout: float, *, skip: Collection[int]
) -> tuple[int, Reengagement, str | None] | None:
    """The next payload, with its place in the outbox and the run that raised it."""
    with database.write() as history:
        seq = history.outbox.claim(timeout + _CLAIM_MARGIN_SECONDS, skip=skip)
        if seq is None:
            return None
        raised_by = history.at(seq)
    assert raised_by.reengagement
    return seq, masked(raised_by.reengagement), raised_by.run


def _send(
    database: Database, settings: ArchitectSettings, payload: Reengagement, run: str | None, timeout: float
) -> Reply | None:
    from harness.workers import architect, chat_architect  # Most calls have nothing to send.

    logger.info("sending the payload for %s to the architect", payload.rule)
    if settings.chat:
        return chat_architect.consult(settings.chat, database, payload, run, timeout)
    return architect.send(settings, payload, timeout)


def _undelivered(attempt: Attempt, error: HarnessError) -> Attempt:
    logger.warning("the architect was not reached: %s", error)
    notice = Notice("delivery_failed", f"the architect was not reached ({error}); the next call tries again")
    if notice in attempt.warnings:
        return attempt
    return judge.warned(attempt, notice)
