"""A run's checkpoints, and the proof that each revert worked.

A run keeps two: the base, from before any fix, and the good one, with the fixes accepted so far.

A token on the host's disk names the checkpoint that the disk is in. It is changed before anything else is,
so finding it back after a restore shows that the disk really went back. It also names the run, which keeps
out a second run that has another history.
"""

import secrets

from harness.core import events
from harness.core.events import Event, Phase
from harness.core.run import Checkpoint
from harness.errors import CheckpointFailed, HarnessError, RevertFailed, TargetBusy
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog
from harness.target.checkpoints import CheckpointBackend
from harness.target.host import Host
from harness.target.token import TOKEN_PATH


def token_prefix(run_id: str) -> str:
    return f"harness-{run_id}-"


class Checkpoints:
    def __init__(self, host: Host, backend: CheckpointBackend, health: HealthMonitor, log: EventLog) -> None:
        self._host = host
        self._backend = backend
        self._health = health
        self._log = log
        self._prefix = token_prefix(log.id)

    def diverge(self, intent: Event) -> None:
        """Commit the intent to change the host, and mark its disk as changed."""
        self._log.add(intent)
        self._host.write_token(f"{self._prefix}changed")

    def save(self, fixes: int, *, keeping: Checkpoint | None = None) -> None:
        """Make the host as it is the good checkpoint. The old one goes only once the new one is on record."""
        name = self._prefix + secrets.token_hex(3)
        self._log.add(events.Saving(name))
        self._log.working(Phase.SAVE)
        self._host.write_token(name)
        self._host.disconnect()
        self._backend.save(name)
        self._log.add(events.Saved(name, fixes))
        self.drop_all_but(self._log.state.base, self._log.state.good, keeping)

    def revert(self, to: Checkpoint | None = None) -> None:
        """Go back to the good checkpoint, or to another, and confirm it. Raises RevertFailed otherwise."""
        to = to or self._log.state.good
        assert to
        self._log.working(Phase.REVERT)
        not_restored = self._restore(to.name)
        fault = not_restored or self._still_unhealthy()
        if fault:
            advice = self._fall_back_to_base(to, was_restored=not not_restored)
            raise RevertFailed(f"the revert of {self._log.target} failed ({fault}). {advice}")
        self._log.add(events.Reverted(to.name, to.fixes))

    def prove_revert(self) -> None:
        """Show that a revert works, before there is a fix that needs one."""
        self._log.working(Phase.PROVE)
        self.diverge(events.Diverging("proving that a revert works"))
        self.revert()

    def drop_all_but(self, *kept: Checkpoint | None) -> None:
        """One that will not go harms nothing but the disk space, and the next run tries again."""
        kept_names = {checkpoint.name for checkpoint in kept if checkpoint}
        for name in sorted(self._log.state.checkpoints - kept_names):
            try:
                self._backend.delete(name)
            except CheckpointFailed as error:
                self._log.add(events.Warned("snapshot_left", f"{name} was not deleted: {error}"))
            else:
                self._log.add(events.Dropped(name))

    def is_listed(self, checkpoint: Checkpoint) -> bool:
        """False also where the back end cannot list its checkpoints."""
        return checkpoint.name in (self._backend.names() or ())

    def require_unclaimed(self) -> None:
        """Raises TargetBusy if the host bears another run's token, and TargetFailed if it cannot be asked."""
        if self._is_claimed_by_another():
            raise TargetBusy(
                f"{self._log.target} is in the middle of a run that this history does not have open. Let "
                "that run finish, or resume it with its own --db; if you have checked the host yourself, "
                f"delete {TOKEN_PATH} on it"
            )

    def release_host(self) -> None:
        if not self._is_claimed_by_another():
            self._host.remove_token()

    def _is_claimed_by_another(self) -> bool:
        token = self._host.read_token()
        return token is not None and not token.startswith(self._prefix)

    def _fall_back_to_base(self, failed: Checkpoint, *, was_restored: bool) -> str:
        """Try the base in place of a checkpoint that will not do, and say how that leaves the host."""
        state = self._log.state
        assert state.base
        # With no fix in it, the failed checkpoint is the base over again.
        if failed.fixes == 0 or self._restore(state.base.name) or self._still_unhealthy():
            return (
                f"The host may be broken: restore the snapshot {failed.name}, or {state.base.name} from "
                "before the run, yourself; or mend the cause and run again"
            )
        self._log.add(events.Reverted(state.base.name, 0))
        if was_restored:
            # It came back whole and unhealthy, so its last fix did harm that took a while to show.
            last_fix = state.accepted[failed.fixes - 1]
            self._log.withdraw(last_fix, "The snapshot with this fix proved not healthy.")
        return "The host is healthy, as it was before the run; run again to put the accepted fixes back"

    def _restore(self, name: str) -> str | None:
        """What shows that the disk did not go back, if anything."""
        try:
            self._host.disconnect()
            self._backend.restore(name)
            if not self._host.reconnect():
                return "the host does not answer"
            if self._host.read_token() != name:
                return "the disk did not go back"
        except HarnessError as error:
            return error.message
        return None

    def _still_unhealthy(self) -> str | None:
        # Twice, as a service may need a moment to notice that its clock and its peers have moved.
        if self._health.complaint() is None:
            return None
        complaint = self._health.complaint()
        if complaint is None:
            return None
        return f"the host is still not healthy: {complaint}"
