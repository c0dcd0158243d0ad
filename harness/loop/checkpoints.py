"""A run's checkpoints, and the proof that the disk went back to one.

A run keeps two: the base, from before any fix, and the good one, with the fixes accepted so far.

A token on the host's disk names the checkpoint that the disk is in. It is changed before anything else is,
so finding it back after a restore shows that the disk really went back. It also names the run, which keeps
out a second run that has another history.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from harness.core import events
from harness.core.events import Event, Phase
from harness.core.run import Checkpoint
from harness.errors import CheckpointFailed, TargetBusy, TargetFailed
from harness.loop.log import EventLog
from harness.retry import ONCE_MORE, Patience
from harness.target.checkpoints import CheckpointBackend
from harness.target.host import Host


def token_prefix(run_id: str) -> str:
    return f"harness-{run_id}-"


class Checkpoints:
    def __init__(self, host: Host, backend: CheckpointBackend, log: EventLog, patience: Patience) -> None:
        self._host = host
        self._backend = backend
        self._log = log
        self._patience = patience
        self._prefix = token_prefix(log.id)
        self._also_kept: Checkpoint | None = None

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
        self._log.working(Phase.REVERT)
        patience = patience or self._patience
        try:
            patience.despite((CheckpointFailed, TargetFailed), partial(self._restore_once, checkpoint.name))
        except (CheckpointFailed, TargetFailed) as error:
            return error.message
        return None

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
                "an undo. Let that finish, or resume the run with its own --db, or repeat `harness undo`; "
                f"if you have checked the host yourself, delete {self._host.token_place}"
            )

    def release_host(self) -> None:
        if not self._is_claimed_by_another(self._patience):
            self._patience.despite(TargetFailed, self._host.remove_token)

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
