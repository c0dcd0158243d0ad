"""Save and restore a run's checkpoints, and verify that the disk went back.

A run keeps two: the base, from before any fix, and the good one, with the fixes accepted so far. How a
checkpoint is taken is up to a `CheckpointBackend`, so a new kind of rollback is a new back end.

A token on the host's disk names the checkpoint that the disk is in. It is changed before anything else is,
so finding it back after a restore shows that the disk really went back. It also names the run, which keeps
out a second run that has another history.

A restore undoes all that has happened since the save, whoever did it. So a checkpoint goes stale once people
may have used the host: at once when a run stops in good order, and `STALE_AFTER` after a crash. A stale one
is restored only if the user allows it.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from enum import StrEnum
from functools import partial

from harness.clock import now
from harness.core import events
from harness.core.events import Phase
from harness.core.run import Checkpoint, last_in_control
from harness.core.text import pluralize
from harness.errors import CheckpointFailed, RevertFailed, TargetBusy, TargetFailed
from harness.loop.log import EventLog
from harness.retry import RETRY_ONCE, Retry
from harness.target.checkpoints import CheckpointBackend
from harness.target.host import Host

STALE_AFTER = timedelta(minutes=30)
"""How long after its last event a crashed run is taken to have the host to itself. A scan stores no event."""

_STALE_ADVICE = (
    "Run again with --restore to allow that; with --keep to keep the host as it is and, once it is healthy, "
    "begin a new run; or with --abandon to keep it and only give this run up"
)


class ResumeChoice(StrEnum):
    """What the user wants done about a run or an undo that was interrupted. Each value is a flag."""

    RESTORE = "restore"
    """Go on with it, and restore its checkpoints where that is needed, however old they are."""
    KEEP = "keep"
    """Give it up, and begin anew on the host as it is."""
    ABANDON = "abandon"
    """Only give it up."""


class CheckpointStale(RevertFailed):
    """Going on needs a checkpoint restored over a host that may have been in use since. The user decides."""

    CODE = "snapshot_stale"


def token_prefix(run_id: str) -> str:
    return f"harness-{run_id}-"


class Checkpoints:
    def __init__(self, host: Host, backend: CheckpointBackend, log: EventLog, retry: Retry) -> None:
        self._host = host
        self._backend = backend
        self._log = log
        self._retry = retry
        self._prefix = token_prefix(log.id)
        self._pinned: Checkpoint | None = None

    # Saving, restoring and deleting.

    def save(self, fixes: int, *, as_base: bool = False) -> None:
        """Make the host as it is, with the first `fixes` accepted fixes, the good checkpoint.

        The old one is deleted only once the new one is on record.
        """
        name = self._prefix + secrets.token_hex(3)
        self._log.add(events.Saving(name))
        self._log.working(Phase.SAVE)
        self._write_token(name)
        self._host.disconnect()
        self._retry.call(CheckpointFailed, partial(self._backend.save, name))
        self._host.note_save(name)
        self._log.add(events.Saved(name, fixes, as_base))
        self.delete_unused()

    def restore(self, checkpoint: Checkpoint, retry: Retry | None = None) -> str | None:
        """Restore a checkpoint, and return why the disk did not go back, or None if it did.

        This neither reads nor writes the history, which may be down.
        """
        self.require_restorable(checkpoint, "the host may hold a change that was never confirmed")
        self._log.working(Phase.REVERT)
        retry = retry or self._retry
        try:
            retry.call((CheckpointFailed, TargetFailed), partial(self._restore_once, checkpoint.name))
        except (CheckpointFailed, TargetFailed) as error:
            return error.message
        return None

    def discard_partial_write(self) -> None:
        """Take back a change that is half written to a root folder. A VM is left alone."""
        state = self._log.state
        if self._host.boots or not (state.good and state.diverged and self.exists(state.good)):
            return
        if fault := self.restore(state.good):
            raise RevertFailed(f"{self._log.target} may hold half of a change ({fault}); repair that first")
        self._log.add(events.Reverted(state.good.name, state.good.fixes))

    def exists(self, checkpoint: Checkpoint) -> bool:
        """Return whether the back end lists the checkpoint. One that cannot list any gives False."""
        names = self._retry.call(CheckpointFailed, self._backend.names)
        return checkpoint.name in (names or ())

    @contextmanager
    def pinned(self, checkpoint: Checkpoint) -> Iterator[None]:
        """Keep a checkpoint during the block, even if another becomes the good one."""
        self._pinned = checkpoint
        try:
            yield
        finally:
            self._pinned = None

    def delete_unused(self) -> None:
        state = self._log.state
        self._delete_all_but(state.base, state.good, self._pinned)

    def delete_all(self) -> None:
        self._delete_all_but()

    # Stale checkpoints.

    def resume(self, *, may_restore: bool) -> None:
        """Take over the checkpoints of an earlier process. Call before anything could restore one."""
        last_seen = last_in_control(self._log.committed())
        # A clock that has gone back leaves the pause unknown.
        is_late = last_seen is None or abs(_time_since(last_seen)) > STALE_AFTER
        self._log.defer(events.Resumed(late=is_late, may_restore=may_restore))

    def is_stale(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.name in self._log.state.stale

    @property
    def has_stale_draft(self) -> bool:
        """Whether saving the draft could overwrite newer files in the root folder."""
        good = self._log.state.good
        return not self._host.boots and good is not None and self.is_stale(good)

    def can_restore(self, checkpoint: Checkpoint) -> bool:
        # To go back to a root folder's good checkpoint only takes back what we ourselves were writing.
        is_our_own_write = not self._host.boots and checkpoint == self._log.state.good
        return is_our_own_write or not self.is_stale(checkpoint)

    def require_restorable(self, checkpoint: Checkpoint, need: str) -> None:
        if not self.can_restore(checkpoint):
            raise self.stale_error(checkpoint, need)

    def stale_error(self, checkpoint: Checkpoint, need: str) -> CheckpointStale:
        """Return the error that gives the checkpoint's age and the choices. `need` is why it is wanted."""
        saves = self._log.read(lambda history: history.runs.events(self._log.id, kinds=["saved"]))
        times = {each.event.snapshot: each.time for each in saves if isinstance(each.event, events.Saved)}
        age = _describe_age(_time_since(times[checkpoint.name]))
        return CheckpointStale(
            f"{need}. The snapshot {checkpoint.name} is {age} old and {self._log.target} may have been in "
            f"use since, so restoring it could lose data. {_STALE_ADVICE}"
        )

    # The token.

    def mark_changed(self) -> None:
        """Change the token, so that the disk no longer passes for any checkpoint."""
        self._write_token(f"{self._prefix}changed")

    def is_at(self, checkpoint: Checkpoint) -> bool:
        return self._host.read_token() == checkpoint.name

    def require_unclaimed(self, retry: Retry | None = None) -> None:
        """Raise TargetBusy if the host has another run's token, and TargetFailed if it cannot be asked."""
        if self._is_claimed_by_another(retry or self._retry):
            raise TargetBusy(
                f"{self._log.target} has an unfinished run or undo that is not open in this history. "
                "Let that finish, or repeat its `harness run` or `harness undo` with its own --db; "
                f"if you have checked the host yourself, delete {self._host.token_place}"
            )

    def release_host(self, retry: Retry | None = None) -> None:
        """Remove the token, unless it is another run's."""
        retry = retry or self._retry
        if not self._is_claimed_by_another(retry):
            retry.call(TargetFailed, self._host.remove_token)

    def _is_claimed_by_another(self, retry: Retry) -> bool:
        token = retry.call(TargetFailed, self._host.read_token)
        return token is not None and not token.startswith(self._prefix)

    def _write_token(self, token: str) -> None:
        self._retry.call(TargetFailed, partial(self._host.write_token, token))

    def _restore_once(self, name: str) -> None:
        self._host.disconnect()
        self._backend.restore(name)
        if not self._host.reconnect():
            raise TargetFailed("the host does not answer")
        if self._host.read_token() != name:
            raise CheckpointFailed("the disk did not go back")
        self._host.note_restore(name)

    def _delete_all_but(self, *kept: Checkpoint | None) -> None:
        kept_names = {checkpoint.name for checkpoint in kept if checkpoint}
        for name in sorted(self._log.state.checkpoints - kept_names):
            try:
                RETRY_ONCE.call(CheckpointFailed, partial(self._backend.delete, name))
            except CheckpointFailed as error:
                # It costs only disk space, and the next run tries again.
                self._log.add(events.Warned("snapshot_left", f"{name} was not deleted: {error}"))
            else:
                self._log.add(events.Dropped(name))


def _time_since(time: str) -> timedelta:
    return datetime.fromisoformat(now()) - datetime.fromisoformat(time)


def _describe_age(age: timedelta) -> str:
    for unit, seconds in (("day", 86400), ("hour", 3600)):
        if age.total_seconds() >= 2 * seconds:
            return pluralize(int(age.total_seconds() // seconds), unit)
    return pluralize(max(0, int(age.total_seconds() // 60)), "minute")
