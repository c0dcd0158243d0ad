"""Keep the history in step with a host that decides for itself.

Under the guard, only the host knows whether a change was kept. So what is to be recorded goes to the host
first, as the change's note. Whoever learns the verdict records it: we, or the next `apply` or `undo`.
"""

import json
import secrets
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness import signals
from harness.clock import now
from harness.core import events, judge
from harness.core.attempt import Attempt
from harness.core.delta import Changed, Delta
from harness.core.evidence import Notice
from harness.core.masking import masked
from harness.core.verdict import Mode
from harness.errors import HarnessError, TargetBusy
from harness.evaluator.record import record_in
from harness.loop.log import EventLog, Listener
from harness.store.database import Database
from harness.store.history import UNDO_LOG, History
from harness.target.guard import Ending, Guard
from harness.target.host import Host

_TAKEN_BACK = "The host took it back, since no confirmation reached it in time."


class NotedAttempt(Struct, frozen=True):
    attempt: Attempt
    id: str
    aliases: tuple[str, ...] = ()
    delta: Delta | None = None


class NotedUndo(Struct, frozen=True):
    rule: str
    attempt: str
    reason: str
    broke: tuple[str, ...] = ()


class Note(Struct, frozen=True):
    attempts: tuple[NotedAttempt, ...] = ()
    undos: tuple[NotedUndo, ...] = ()

    def encode(self) -> bytes:
        """By the standard library, whose JSON can hold a script that is not UTF-8."""
        attempts = [
            replace(each, delta=each.delta and replace(each.delta, touched=Changed()))
            for each in self.attempts
        ]
        return json.dumps(msgspec.to_builtins(replace(self, attempts=tuple(attempts)))).encode()


def open_log(database: Database, target: str, listener: Listener = lambda _: None) -> EventLog:
    """Return the one log of all that is done to a target under the guard."""
    with database.read() as history:
        return EventLog(
            database, target, listener, history.undo_log(target) or UNDO_LOG + secrets.token_hex(4)
        )


def require_no_run(log: EventLog, host: Host) -> None:
    """Raise if a run has yet to finish: its next revert would take our change away."""
    last_run = EventLog.latest(log.database, log.target, lambda _: None)
    if last_run and not last_run.state.finished:
        raise TargetBusy(
            f"the last run on {log.target} has not finished; `harness run` resumes it, and with --abandon "
            "gives it up"
        )
    if host.read_token() is not None:
        raise TargetBusy(
            f"a run of another history has not finished on {log.target}; finish that, or delete "
            f"{host.token_place}"
        )


def conclude(guard: Guard, log: EventLog, note: Note, *, keep: bool) -> tuple[Ending, list[Attempt]]:
    """Ask the host to keep its change or take it back. Record and return what it did, with the attempts."""
    with signals.ignored():
        ending = guard.keep(note.encode()) if keep else guard.roll_back(note.encode())
        return ending, _record(guard, log, ending, note, _TAKEN_BACK)


def record_earlier(
    guard: Guard, log: EventLog, reason: str = _TAKEN_BACK
) -> list[tuple[Ending, list[Attempt]]]:
    """Record the verdicts that the host has reached with nobody listening."""
    found = []
    for ending, data in guard.unrecorded():
        try:
            note = msgspec.convert(json.loads(data), Note, str_keys=True)
        except ValueError as error:
            message = f"cannot read the guard's note of change {ending.change} on {log.target}: {error}"
            raise HarnessError("state_unknown", message) from None
        attempts = _record(guard, log, ending, note, reason)
        if attempts or note.undos:
            found.append((ending, attempts))
    settle(log)
    return found


def settle(log: EventLog) -> None:
    """Record that the history agrees with the host again, if that was in doubt."""
    if log.read(lambda history: history.unsettled(log.target)):
        log.add(events.Settled())


def _record(guard: Guard, log: EventLog, ending: Ending, note: Note, reason: str) -> list[Attempt]:
    """This may be repeated, since the host is told only afterwards."""
    if ending.kept is None:
        return [each.attempt for each in note.attempts]
    with log.database.write() as history:
        attempts = [_record_attempt(history, log, each, ending, reason) for each in note.attempts]
        if ending.kept:
            record_undos(history, log, note.undos)
    guard.mark_recorded(ending)
    return attempts


def record_undos(history: History, log: EventLog, undos: Sequence[NotedUndo]) -> None:
    for undo in undos:
        if stored := history.find(log.target, history.rules.lookup(undo.rule), undo.attempt):
            history.mark_undone(stored, undo.reason, undo.broke, now(), log.id)


def _record_attempt(
    history: History, log: EventLog, noted: NotedAttempt, ending: Ending, reason: str
) -> Attempt:
    attempt = replace(noted.attempt, target=log.target)
    if stored := history.find(log.target, history.rules.lookup(attempt.rule), noted.id):
        if stored.accepted and not ending.kept:
            history.mark_undone(stored, reason, (), now(), log.id)
        return stored
    if attempt.accepted and not ending.kept:
        attempt = judge.unjudged(attempt, Mode.INTERRUPTED, reason)
    attempt = judge.with_warnings(attempt, *(Notice("leftover", what) for what in masked(ending.left)))
    return record_in(history, attempt, aliases=noted.aliases, delta=noted.delta, attempt_id=noted.id)
