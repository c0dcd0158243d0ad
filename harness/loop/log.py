"""A run's record. Each step is committed here before anything relies on it."""

import secrets
from collections.abc import Callable, Sequence
from typing import Self

from harness.clock import now
from harness.core import events, run
from harness.core.attempt import Attempt, Withdrawal
from harness.core.events import Event, Logged, Phase
from harness.core.run import Accepted, RunState
from harness.evaluator.record import enter
from harness.store.database import Database

Listener = Callable[[Logged], None]


class Log:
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
        self.show(events.Working(phase, detail))

    def add(self, *happened: Event) -> None:
        stamped = [self._stamped(event) for event in happened]
        with self.database.write() as history:
            for logged in stamped:
                history.runs.append(logged)
        self._committed(stamped)

    def judged(self, evaluation: Attempt, attempt_id: str, aliases: Sequence[str] = ()) -> Attempt:
        """Store an attempt and its event together, so that no crash can leave one without the other."""
        with self.database.write() as history:
            stored = enter(history, evaluation, aliases=aliases, attempt_id=attempt_id)
            logged = self._stamped(
                events.Judged(
                    attempt=attempt_id,
                    rule=stored.rule,
                    number=stored.number,
                    worker=stored.worker,
                    verdict=stored.verdict,
                    mode=stored.mode,
                    reason=stored.reason,
                    scanner_gap_detected=stored.scanner_gap_detected,
                    seconds=stored.duration,
                )
            )
            history.runs.append(logged)
        self._committed([logged])
        return stored

    def withdraw(self, accepted: Accepted, reason: str) -> None:
        attempt, logged = (
            self.attempt(accepted),
            self._stamped(events.Withdrawn(accepted.attempt, accepted.rule, reason)),
        )
        with self.database.write() as history:
            if attempt.accepted:
                history.withdraw(attempt, Withdrawal(logged.time, reason))
            history.runs.append(logged)
        self._committed([logged])

    def attempt(self, accepted: Accepted) -> Attempt:
        with self.database.read() as history:
            attempt = history.find(self.target, history.rules.lookup(accepted.rule), accepted.attempt)
        assert attempt
        return attempt

    def _stamped(self, event: Event) -> Logged:
        return Logged(self.target, self.id, now(), event)

    def _committed(self, stamped: Sequence[Logged]) -> None:
        for logged in stamped:
            self.state = run.after(self.state, logged.event)
        for logged in stamped:
            self._listener(logged)
