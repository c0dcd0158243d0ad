"""A run's event log. Each step is committed here before anything relies on it."""

import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from harness.clock import now
from harness.core import events, run
from harness.core.attempt import Attempt, Withdrawal
from harness.core.delta import Delta
from harness.core.events import Event, Logged, Phase, RunStage
from harness.core.run import Accepted, RunState
from harness.core.scans import PackedFile, ScanRecord
from harness.errors import HistoryUnavailable
from harness.evaluator.record import record_in
from harness.retry import RETRY_ONCE
from harness.store.database import Database
from harness.store.history import History

logger = logging.getLogger(__name__)

T = TypeVar("T")
Listener = Callable[[Logged], None]


@dataclass(frozen=True)
class AttemptRecord:
    """An attempt, with all that is stored beside it."""

    attempt: Attempt
    id: str
    aliases: Sequence[str] = ()
    delta: Delta | None = None
    preceded_by: Sequence[Event] = ()
    """The events that a fix in a group still lacks, since a group is recorded only once it is accepted."""


class EventLog:
    """Commits events, shows them to a listener, and keeps `state` as a resumed run would find it."""

    def __init__(self, database: Database, target: str, listener: Listener, id_: str | None = None) -> None:
        self.database = database
        self.target = target
        self.id = id_ or secrets.token_hex(6)
        self.state = RunState()
        self.retry = RETRY_ONCE
        """Retry policy for database calls."""
        self._listener = listener
        self._deferred: list[Logged] = []
        self._stopwatch = _Stopwatch()

    @classmethod
    def latest(cls, database: Database, target: str, listener: Listener) -> Self | None:
        """Return the log of the target's last run, finished or not."""
        log = cls(database, target, listener)
        ids = log.read(lambda history: history.runs.ids(target))
        if not ids:
            return None
        log.id = ids[-1]
        log.reload()
        return log

    def reload(self) -> None:
        """Rebuild the state from the history, in case an interrupt came just after a commit."""
        committed = self.committed()
        self._deferred = [logged for logged in self._deferred if logged not in committed]
        self.state = run.fold(logged.event for logged in [*committed, *self._deferred])

    # Progress, which is shown and not stored.

    def show(self, event: Event) -> None:
        self._listener(self._stamp(event))

    def show_retry(self, error: BaseException) -> None:
        self.show(events.Warned("trying_again", str(error)))

    def working(self, phase: Phase, detail: str = "") -> None:
        """Announce the phase that the run enters, and start timing it."""
        logger.info("%s: %s %s", self.target, phase, detail)
        self._stopwatch.begin(phase)
        self.show(events.Working(phase, detail))

    # Writing.

    def add(self, *new_events: Event) -> None:
        """Commit events, all or none."""
        self._commit(lambda _: new_events)

    def defer(self, event: Event) -> None:
        """Act on an event now, and store it with the next commit. A broken host must not wait for that."""
        logged = self._stamp(event)
        self._deferred.append(logged)
        self._publish([logged])

    def defer_timings(self, stage: RunStage) -> None:
        self.defer(self._stopwatch.lap(stage))

    def add_scan(self, scan: ScanRecord, file: PackedFile, *new_events: Event) -> None:
        """Store a scan of the whole profile, and commit events in the same transaction."""

        def store(history: History) -> Sequence[Event]:
            history.scans.append(scan, file)
            return new_events

        self._commit(store)

    def add_attempt(
        self, attempt: Attempt, attempt_id: str, aliases: Sequence[str] = (), delta: Delta | None = None
    ) -> Attempt:
        return self.add_attempts([AttemptRecord(attempt, attempt_id, aliases, delta)])[0]

    def add_attempts(self, records: Sequence[AttemptRecord]) -> list[Attempt]:
        """Store attempts and their events in one transaction, and return the attempts as stored."""
        stored: list[Attempt] = []

        def store(history: History) -> list[Event]:
            stored.clear()
            new_events: list[Event] = []
            for record in records:
                attempt = record_in(
                    history, record.attempt, aliases=record.aliases, delta=record.delta, attempt_id=record.id
                )
                stored.append(attempt)
                new_events += [*record.preceded_by, judged_event(attempt, record.id)]
            return new_events

        self._commit(store)
        return stored

    def withdraw(
        self, accepted: Accepted, reason: str, *, harmless: bool = False, left_on_host: bool = False
    ) -> None:
        attempt = self.attempt_of(accepted)

        def store(history: History) -> list[Event]:
            if attempt.accepted:  # A repeated `evaluate --attempt-id` may have withdrawn it already.
                history.withdraw(attempt, Withdrawal(now(), reason))
            return [events.Withdrawn(accepted.attempt, accepted.rule, reason, harmless, left_on_host)]

        self._commit(store)

    # Reading.

    def read(self, query: Callable[[History], T]) -> T:
        """Run a query on the history, with retries."""

        def read_once() -> T:
            with self.database.read() as history:
                return query(history)

        return self.retry.call(HistoryUnavailable, read_once)

    def committed(self) -> Sequence[Logged]:
        return self.read(lambda history: history.runs.events(self.id))

    def attempt_of(self, accepted: Accepted) -> Attempt:
        attempt = self.read(
            lambda history: history.find(self.target, history.rules.lookup(accepted.rule), accepted.attempt)
        )
        assert attempt
        return attempt

    def delta_of(self, accepted: Accepted) -> Delta | None:
        attempt = self.attempt_of(accepted)
        return self.read(lambda history: history.delta_of(attempt))

    def recent_attempts(self, rule: str) -> list[Attempt]:
        """Return a rule's attempts on this target from its last ACCEPT on, including earlier runs."""
        return self.read(lambda history: history.since_last_accept(self.target, history.rules.lookup(rule)))

    def attempts_in_run(self, rule: str) -> list[Attempt]:
        attempts = self.read(lambda history: history.attempts(self.target, history.rules.lookup(rule)))
        return [attempt for attempt in attempts if attempt.run == self.id]

    def _commit(self, store: Callable[[History], Sequence[Event]]) -> None:
        """Commit one transaction. `store` writes what goes with the events, and returns the events."""
        stamped: list[Logged] = []
        count_before = None

        def commit_once() -> None:
            nonlocal stamped, count_before
            with self.database.write() as history:
                # A commit whose answer was lost may have gone through all the same.
                count = history.runs.count(self.id)
                if count_before not in (None, count):
                    return
                count_before = count
                stamped = [self._stamp(event) for event in store(history)]
                for logged in [*self._deferred, *stamped]:
                    history.runs.append(logged)

        self.retry.call(HistoryUnavailable, commit_once)
        self._deferred = []
        self._publish(stamped)

    def _stamp(self, event: Event) -> Logged:
        return Logged(self.target, self.id, now(), event)

    def _publish(self, stamped: Sequence[Logged]) -> None:
        # The state comes first, for all of them: an interrupt may come in the listener.
        for logged in stamped:
            logger.info("%s: %s", self.target, logged.event.kind)
            self.state = run.apply_event(self.state, logged.event)
        for logged in stamped:
            self._listener(logged)


class _Stopwatch:
    """Adds up the time spent in each phase. A phase lasts until the next begins."""

    def __init__(self) -> None:
        self._seconds = defaultdict[Phase, float](float)
        self._phase: Phase | None = None
        self._since = time.monotonic()

    def begin(self, phase: Phase | None) -> None:
        moment = time.monotonic()
        if self._phase:
            self._seconds[self._phase] += moment - self._since
        self._phase, self._since = phase, moment

    def lap(self, stage: RunStage) -> events.Timed:
        """Return the times since the last lap, and reset them."""
        self.begin(self._phase)
        seconds = {phase: round(spent, 3) for phase, spent in self._seconds.items()}
        self._seconds.clear()
        return events.Timed(stage, seconds)


def judged_event(attempt: Attempt, attempt_id: str) -> events.Judged:
    return events.Judged(
        attempt=attempt_id,
        rule=attempt.rule,
        number=attempt.number,
        worker=attempt.worker,
        verdict=attempt.verdict,
        mode=attempt.mode,
        reason=attempt.reason,
        scanner_gap_detected=attempt.scanner_gap_detected,
        seconds=attempt.duration,
        after_boot=attempt.scan.after_boot,
    )
