"""A run's events. Each step is committed here before anything relies on it."""

import logging
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from harness.clock import now
from harness.core import events, run
from harness.core.attempt import Attempt, Withdrawal
from harness.core.delta import Delta
from harness.core.events import Event, Logged, Phase, RunStage
from harness.core.run import Accepted, RunState
from harness.errors import HistoryUnavailable
from harness.evaluator.record import record_in
from harness.loop.stopwatch import Stopwatch
from harness.report.scans import tailoring_sentence
from harness.retry import ONCE_MORE
from harness.scans import packing
from harness.scans.whole import whole_scan
from harness.scap.results import Results
from harness.store.database import Database
from harness.store.history import History

logger = logging.getLogger(__name__)

T = TypeVar("T")
Listener = Callable[[Logged], None]


@dataclass(frozen=True)
class GroupedAttempt:
    """All that is stored of one attempt in a group."""

    turn: events.RuleBegun
    begun: events.AttemptBegun
    attempt: Attempt
    aliases: Sequence[str]
    delta: Delta


class EventLog:
    """`state` is the fold of the events, and so is what a resumed run would find."""

    def __init__(self, database: Database, target: str, listener: Listener, id_: str | None = None) -> None:
        self.database = database
        self.target = target
        self.id = id_ or secrets.token_hex(6)
        self.state = RunState()
        self.patience = ONCE_MORE
        """With the history."""
        self._listener = listener
        self._noted: list[Logged] = []
        self._stopwatch = Stopwatch()

    @classmethod
    def latest(cls, database: Database, target: str, listener: Listener) -> Self | None:
        """The target's last run, finished or not."""
        log = cls(database, target, listener)
        ids = log.read(lambda history: history.runs.ids(target))
        if not ids:
            return None
        log.id = ids[-1]
        log.reload()
        return log

    def reload(self) -> None:
        """Take the state from the history, in case an interrupt fell between a commit and its fold."""
        committed = self.read(lambda history: history.runs.events(self.id))
        self._noted = [logged for logged in self._noted if logged not in committed]
        self.state = run.fold(logged.event for logged in [*committed, *self._noted])

    def read(self, query: Callable[[History], T]) -> T:
        def read_once() -> T:
            with self.database.read() as history:
                return query(history)

        return self.patience.despite(HistoryUnavailable, read_once)

    def show(self, event: Event) -> None:
        """Tell the listener, and store nothing."""
        self._listener(self._stamped(event))

    def working(self, phase: Phase, detail: str = "") -> None:
        logger.info("%s: %s %s", self.target, phase, detail)
        self._stopwatch.begin(phase)
        self.show(events.Working(phase, detail))

    def note_times(self, stage: RunStage) -> None:
        self.note(self._stopwatch.lap(stage))

    def show_retry(self, fault: BaseException) -> None:
        self.show(events.Warned("trying_again", str(fault)))

    def note(self, event: Event) -> None:
        """Tell the listener now, and store it with the next commit. For a host that may be broken."""
        logged = self._stamped(event)
        self._noted.append(logged)
        self._happened([logged])

    def add(self, *happened: Event) -> None:
        """Commit events, all or none."""
        self._commit(lambda _: happened)

    def add_with_scan(
        self, results: Results, scanned: events.Scanned, earlier: Sequence[Event], *, container: bool
    ) -> None:
        """Keep a scan of the whole profile, and commit its event with it, after the `earlier` ones."""
        file = packing.pack(results.source)
        scan = whole_scan(
            results,
            self.target,
            file.digest,
            time=now(),
            run=self.id,
            final=scanned.final,
            effective=scanned.effective,
            container=container,
        )

        def store(history: History) -> Sequence[Event]:
            history.scans.append(scan, file)
            return [*earlier, scanned]

        self._commit(store)
        if scan.summary.tailoring and not scanned.final:
            self.show(events.Warned("tailored", tailoring_sentence(scan.summary.tailoring)))

    def add_attempt(
        self, attempt: Attempt, attempt_id: str, aliases: Sequence[str] = (), delta: Delta | None = None
    ) -> Attempt:
        """Store an attempt and its event together, so that no crash can leave one without the other."""
        stored = attempt

        def store(history: History) -> list[Event]:
            nonlocal stored
            stored = record_in(history, attempt, aliases=aliases, delta=delta, attempt_id=attempt_id)
            return [_judged(stored, attempt_id)]

        self._commit(store)
        return stored

    def add_group(self, group: Sequence[GroupedAttempt]) -> None:
        """All or none, since the host has all of the fixes or none."""

        def store(history: History) -> list[Event]:
            happened: list[Event] = []
            for each in group:
                id_ = each.begun.attempt
                stored = record_in(
                    history, each.attempt, aliases=each.aliases, delta=each.delta, attempt_id=id_
                )
                happened += [each.turn, each.begun, _judged(stored, id_)]
            return happened

        self._commit(store)

    def withdraw(
        self, accepted: Accepted, reason: str, *, harmless: bool = False, left_on_host: bool = False
    ) -> None:
        attempt = self.attempt(accepted)

        def store(history: History) -> list[Event]:
            if attempt.accepted:  # A repeated `evaluate --attempt-id` may have withdrawn it already.
                history.withdraw(attempt, Withdrawal(now(), reason))
            return [events.Withdrawn(accepted.attempt, accepted.rule, reason, harmless, left_on_host)]

        self._commit(store)

    def attempt(self, accepted: Accepted) -> Attempt:
        attempt = self.read(
            lambda history: history.find(self.target, history.rules.lookup(accepted.rule), accepted.attempt)
        )
        assert attempt
        return attempt

    def delta_of(self, accepted: Accepted) -> Delta | None:
        attempt = self.attempt(accepted)
        return self.read(lambda history: history.delta_of(attempt))

    def recent_attempts(self, rule: str) -> list[Attempt]:
        """A rule's attempts on this target from its last ACCEPT on, those of earlier runs included."""
        return self.read(lambda history: history.recent(self.target, history.rules.lookup(rule)))

    def attempts_in_run(self, rule: str) -> list[Attempt]:
        attempts = self.read(lambda history: history.attempts(self.target, history.rules.lookup(rule)))
        return [attempt for attempt in attempts if attempt.run == self.id]

    def _commit(self, store: Callable[[History], Sequence[Event]]) -> None:
        """`store` writes what goes with the events, and returns them."""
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
                stamped = [self._stamped(event) for event in store(history)]
                for logged in [*self._noted, *stamped]:
                    history.runs.append(logged)

        self.patience.despite(HistoryUnavailable, commit_once)
        self._noted = []
        self._happened(stamped)

    def _stamped(self, event: Event) -> Logged:
        return Logged(self.target, self.id, now(), event)

    def _happened(self, stamped: Sequence[Logged]) -> None:
        # The state comes first, for all of them: an interrupt may come in the listener.
        for logged in stamped:
            logger.info("%s: %s", self.target, logged.event.kind)
            self.state = run.after(self.state, logged.event)
        for logged in stamped:
            self._listener(logged)


def _judged(attempt: Attempt, attempt_id: str) -> events.Judged:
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
