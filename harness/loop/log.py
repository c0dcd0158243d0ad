"""A run's events. Each step is committed here before anything relies on it."""

import logging
import secrets
from collections.abc import Callable, Sequence
from typing import Self

from harness.clock import now
from harness.core import events, run
from harness.core.attempt import Attempt, Withdrawal
from harness.core.events import Event, Logged, Phase
from harness.core.run import Accepted, RunState
from harness.evaluator.record import record_in
from harness.store.database import Database

logger = logging.getLogger(__name__)

Listener = Callable[[Logged], None]


class EventLog:
    """`state` is the fold of all that has been committed, and so is what a resumed run would find."""

    def __init__(self, database: Database, target: str, listener: Listener, id_: str | None = None) -> None:
        self.database = database
        self.target = target
        self.id = id_ or secrets.token_hex(6)
        self.state = RunState()
        self._listener = listener

    @classmethod
    def latest(cls, database: Database, target: str, listener: Listener) -> Self | None:
        """The target's last run, finished or not."""
        with database.read() as history:
            ids = history.runs.ids(target)
        if not ids:
            return None
        log = cls(database, target, listener, ids[-1])
        log.reload()
        return log

    def reload(self) -> None:
        """Take the state from the history, in case an interrupt fell between a commit and its fold."""
        with self.database.read() as history:
            self.state = run.fold(logged.event for logged in history.runs.events(self.id))

    def show(self, event: Event) -> None:
        """Tell the listener, and store nothing."""
        self._listener(self._stamped(event))

    def working(self, phase: Phase, detail: str = "") -> None:
        logger.info("%s: %s %s", self.target, phase, detail)
        self.show(events.Working(phase, detail))

    def add(self, *happened: Event) -> None:
        """Commit events, all or none."""
        stamped = [self._stamped(event) for event in happened]
        with self.database.write() as history:
            for logged in stamped:
                history.runs.append(logged)
        self._committed(stamped)

    def add_attempt(self, attempt: Attempt, attempt_id: str, aliases: Sequence[str] = ()) -> Attempt:
        """Store an attempt and its event together, so that no crash can leave one without the other."""
        with self.database.write() as history:
            attempt = record_in(history, attempt, aliases=aliases, attempt_id=attempt_id)
            judged = events.Judged(
                attempt=attempt_id,
                rule=attempt.rule,
                number=attempt.number,
                worker=attempt.worker,
                verdict=attempt.verdict,
                mode=attempt.mode,
                reason=attempt.reason,
                scanner_gap_detected=attempt.scanner_gap_detected,
                seconds=attempt.duration,
            )
            logged = self._stamped(judged)
            history.runs.append(logged)
        self._committed([logged])
        return attempt

    def withdraw(self, accepted: Accepted, reason: str) -> None:
        attempt = self.attempt(accepted)
        logged = self._stamped(events.Withdrawn(accepted.attempt, accepted.rule, reason))
        with self.database.write() as history:
            if attempt.accepted:  # A repeated `evaluate --attempt-id` may have withdrawn it already.
                history.withdraw(attempt, Withdrawal(logged.time, reason))
            history.runs.append(logged)
        self._committed([logged])

    def attempt(self, accepted: Accepted) -> Attempt:
        with self.database.read() as history:
            attempt = history.find(self.target, history.rules.lookup(accepted.rule), accepted.attempt)
        assert attempt
        return attempt

    def recent_attempts(self, rule: str) -> list[Attempt]:
        """A rule's attempts on this target from its last ACCEPT on, those of earlier runs included."""
        with self.database.read() as history:
            return history.recent(self.target, history.rules.lookup(rule))

    def _stamped(self, event: Event) -> Logged:
        return Logged(self.target, self.id, now(), event)

    def _committed(self, stamped: Sequence[Logged]) -> None:
        # The state comes first, for all of them: a listener may raise KeyboardInterrupt.
        for logged in stamped:
            logger.info("%s: committed %s", self.target, logged.event.kind)
            self.state = run.after(self.state, logged.event)
        for logged in stamped:
            self._listener(logged)
