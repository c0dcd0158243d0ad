"""A run's checkpoints, and the proof that the disk went back to one.

A run keeps two: the base, from before any fix, and the good one, with the fixes accepted so far.

A token on the host's disk names the checkpoint that the disk is in. It is changed before anything else is,
so finding it back after a restore shows that the disk really went back. It also names the run, which keeps
out a second run that has another history.

A restore undoes all that has happened since the save, whoever did it. So a checkpoint goes stale once people
may have used the host: at once when a run stops in good order, and `PROMPT` after a crash. A stale one is
restored only at the user's word.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import partial

from harness.clock import now
from harness.core import events
from harness.core.events import Event, Phase
from harness.core.run import Checkpoint, last_held
from harness.core.text import counted
from harness.errors import CheckpointFailed, RevertFailed, TargetBusy, TargetFailed
from harness.loop.log import EventLog
from harness.retry import ONCE_MORE, Patience
from harness.target.checkpoints import CheckpointBackend
from harness.target.host import Host

PROMPT = timedelta(minutes=30)
"""How long after its last event a crashed run is taken to hold its host still. A scan stores none."""

RUN_CHOICES = (
    "Run again with --restore to allow that; with --keep to keep the host as it is and, once it is healthy, "
    "begin a new run; or with --abandon to keep it and only give this run up"
)


class Leftover(Enum):
    """What the user wants done about a run or an undo that broke off."""

    RESTORE = auto()
    """Go on with it, and restore its checkpoints where that is needed, however old they are."""
    KEEP = auto()
    """Give it up, and begin anew on the host as it is."""
    ABANDON = auto()
    """Only give it up."""


class CheckpointStale(RevertFailed):
    """The way on is to restore a checkpoint since which the host may have been in use. The user decides."""

    CODE = "snapshot_stale"


def token_prefix(run_id: str) -> str:
    return f"harness-{run_id}-"


class Checkpoints:
    def __init__(
        self,
        host: Host,
        backend: CheckpointBackend,
        log: EventLog,
        patience: Patience,
        choices: str = RUN_CHOICES,
    ) -> None:
        """`choices` tells the user what can be done about a stale checkpoint."""
        self._choices = choices
        self._host = host
        self._backend = backend
        self._log = log
        self._patience = patience
        self._prefix = token_prefix(log.id)
        self._also_kept: Checkpoint | None = None

    def resume(self, *, may_restore: bool) -> None:
        """Take over the checkpoints of an earlier process. Call before anything could restore one."""
        held = last_held(self._log.read(lambda history: history.runs.events(self._log.id)))
        # A clock that has gone back leaves the pause unknown.
        is_late = held is None or abs(_since(held)) > PROMPT
        self._log.note(events.Resumed(late=is_late, may_restore=may_restore))

    def is_stale(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.name in self._log.state.stale

    @property
    def has_stale_draft(self) -> bool:
        """Whether a save would write files as a fix once left them over a root folder's newer ones."""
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
        return CheckpointStale(
            f"{need}. The snapshot {checkpoint.name} is {_in_words(_since(times[checkpoint.name]))} old and "
            f"{self._log.target} may have been in use since, so restoring it could lose data. {self._choices}"
        )

    def diverge(self, intent: Event) -> None:
        """Commit the intent to change the host, and mark its disk as changed."""
        self._log.add(intent)
        self._write_token(f"{self._prefix}changed")

    def save(self, fixes: int, *, as_base: bool = False) -> None:
        """Make the host as it is the good checkpoint. The old one goes only once the new one is on record."""
        name = self._prefix + secrets.token_hex(3)
        self._log.add(events.Saving(name))
        self._log.working(Phase.SAVE)
        self._write_token(name)
        self._host.disconnect()
        self._patience.despite(CheckpointFailed, partial(self._backend.save, name))
        self._host.note_save(name)
        self._log.add(events.Saved(name, fixes, as_base))
        self.drop_spare()

    def restore(self, checkpoint: Checkpoint, patience: Patience | None = None) -> str | None:
        """What shows that the disk did not go back, if anything. Needs no history, and writes none."""
        self.require_restorable(checkpoint, "the host may hold a change that was never confirmed")
        self._log.working(Phase.REVERT)
        patience = patience or self._patience
        try:
            patience.despite((CheckpointFailed, TargetFailed), partial(self._restore_once, checkpoint.name))
        except (CheckpointFailed, TargetFailed) as error:
            return error.message
        return None

    def drop_half_written(self) -> None:
        """Leave a root folder whole before it is kept as it is. A VM is left alone."""
        state = self._log.state
        if self._host.boots or not (state.good and state.diverged and self.is_listed(state.good)):
            return
        if fault := self.restore(state.good):
            raise RevertFailed(f"{self._log.target} may hold half of a change ({fault}); mend that first")
        self._log.add(events.Reverted(state.good.name, state.good.fixes))

    @contextmanager
    def keeping(self, checkpoint: Checkpoint) -> Iterator[None]:
        self._also_kept = checkpoint
        try:
            yield
        finally:
            self._also_kept = None

    def drop_spare(self) -> None:
        state = self._log.state
        self.drop_all_but(state.base, state.good, self._also_kept)

    def drop_all_but(self, *kept: Checkpoint | None) -> None:
        """One that will not go harms nothing but the disk space, and the next run tries again."""
        kept_names = {checkpoint.name for checkpoint in kept if checkpoint}
        for name in sorted(self._log.state.checkpoints - kept_names):
            try:
                ONCE_MORE.despite(CheckpointFailed, partial(self._backend.delete, name))
            except CheckpointFailed as error:
                self._log.add(events.Warned("snapshot_left", f"{name} was not deleted: {error}"))
            else:
                self._log.add(events.Dropped(name))

    def is_at(self, checkpoint: Checkpoint) -> bool:
        return self._host.read_token() == checkpoint.name

    def is_listed(self, checkpoint: Checkpoint) -> bool:
        """False also where the back end cannot list its checkpoints."""
        names = self._patience.despite(CheckpointFailed, self._backend.names)
        return checkpoint.name in (names or ())

    def require_unclaimed(self, patience: Patience | None = None) -> None:
        """Raises TargetBusy if the host bears another run's token, and TargetFailed if it cannot be asked."""
        if self._is_claimed_by_another(patience or self._patience):
            raise TargetBusy(
                f"{self._log.target} is in the middle of a run that this history does not have open, or of "
                "an undo. Let that finish, or repeat its `harness run` or `harness undo` with its own --db; "
                f"if you have checked the host yourself, delete {self._host.token_place}"
            )

    def release_host(self, patience: Patience | None = None) -> None:
        patience = patience or self._patience
        if not self._is_claimed_by_another(patience):
            patience.despite(TargetFailed, self._host.remove_token)

    def _is_claimed_by_another(self, patience: Patience) -> bool:
        token = patience.despite(TargetFailed, self._host.read_token)
        return token is not None and not token.startswith(self._prefix)

    def _write_token(self, token: str) -> None:
        self._patience.despite(TargetFailed, partial(self._host.write_token, token))

    def _restore_once(self, name: str) -> None:
        self._host.disconnect()
        self._backend.restore(name)
        if not self._host.reconnect():
            raise TargetFailed("the host does not answer")
        if self._host.read_token() != name:
            raise CheckpointFailed("the disk did not go back")
        self._host.note_restore(name)


def _since(time: str) -> timedelta:
    return datetime.fromisoformat(now()) - datetime.fromisoformat(time)


def _in_words(age: timedelta) -> str:
    for unit, seconds in (("day", 86400), ("hour", 3600)):
        if age.total_seconds() >= 2 * seconds:
            return counted(int(age.total_seconds() // seconds), unit)
    return counted(max(0, int(age.total_seconds() // 60)), "minute")
