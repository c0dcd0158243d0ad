"""Snapshots, and the proof that each revert worked.

A token on the host's disk names the snapshot that the disk is in. It is changed before anything else is,
so finding it back after a restore shows that the disk really went back.
"""

import secrets

from harness.core import events
from harness.core.events import Event, Phase
from harness.core.evidence import Check, Health
from harness.core.run import Snapshot
from harness.core.text import listed
from harness.errors import HarnessError, RevertFailed
from harness.loop.log import Log
from harness.target.checkpoints import Snapshots
from harness.target.host import Baseline, Host


def token_prefix(run_id: str) -> str:
    return f"harness-{run_id}-"


def complaint_of(checks: list[Check]) -> str | None:
    """What is wrong with a host, or None if it is healthy."""
    return listed([f"{check.name}: {check.detail}" for check in Health.of(checks).failures], most=3) or None


class Keeper:
    def __init__(self, host: Host, snapshots: Snapshots, log: Log) -> None:
        self._host = host
        self._snapshots = snapshots
        self._log = log
        self._prefix = token_prefix(log.id)

    def health(self) -> list[Check]:
        started = self._log.state.started
        return self._host.check_health(Baseline(started.failed_units, started.scanner) if started else None)

    def diverge(self, intent: Event) -> None:
        """Commit the intent to change the host, and mark its disk as changed."""
        self._log.add(intent)
        self._host.write_token(f"{self._prefix}changed")

    def save(self, fixes: int, *, keeping: Snapshot | None = None) -> None:
        """Make the host as it is the good state. The old one goes only once the new one is on record."""
        name = self._prefix + secrets.token_hex(3)
        self._log.add(events.Saving(name))
        self._log.working(Phase.SAVE)
        self._host.write_token(name)
        self._host.disconnect()
        self._snapshots.save(name)
        self._log.add(events.Saved(name, fixes))
        self.drop_all_but(self._log.state.base, self._log.state.good, keeping)

    def revert(self, to: Snapshot | None = None) -> None:
        """Go back to the good state, or to another, and confirm it. Raises `revert_failed` otherwise."""
        to = to or self._log.state.good
        assert to
        self._log.working(Phase.REVERT)
        unrestored = self._restore(to.name)
        if fault := unrestored or self._complaint():
            advice = self._retreat(to, is_sick=not unrestored)
            raise RevertFailed(f"the revert of {self._log.target} failed ({fault}). {advice}")
        self._log.add(events.Reverted(to.name, to.fixes))

    def prove(self) -> None:
        """Show that a revert works, before there is a fix that needs one."""
        self._log.working(Phase.PROVE)
        self.diverge(events.Diverging("proving that a revert works"))
        self.revert()

    def is_claimed_by_another(self) -> bool:
        """Whether the host bears the token of another run. Raises if it cannot be asked."""
        token = self._host.read_token()
        return token is not None and not token.startswith(self._prefix)

    def is_missing(self, snapshot: Snapshot) -> bool | None:
        """None where the back end cannot list its snapshots."""
        names = self._snapshots.names()
        return None if names is None else snapshot.name not in names

    def drop_all_but(self, *kept: Snapshot | None) -> None:
        """A snapshot that will not go harms nothing but the disk space, and the next run tries again."""
        for name in sorted(self._log.state.snapshots - {snapshot.name for snapshot in kept if snapshot}):
            try:
                self._snapshots.delete(name)
            except HarnessError as error:
                self._log.add(events.Warned("snapshot_left", f"{name} was not deleted: {error}"))
            else:
                self._log.add(events.Dropped(name))

    def _retreat(self, failed: Snapshot, *, is_sick: bool) -> str:
        """Try the run's first snapshot in place of one that will not do, and say how that leaves the host."""
        state = self._log.state
        assert state.base
        if failed.fixes and not (self._restore(state.base.name) or self._complaint()):
            self._log.add(events.Reverted(state.base.name, 0))
            if is_sick:  # Its last fix did harm that took a while to show.
                self._log.withdraw(
                    state.accepted[failed.fixes - 1], "The snapshot with this fix proved not healthy."
                )
            return "The host is healthy, as it was before the run; run again to put the accepted fixes back"
        return (
            f"The host may be broken: restore the snapshot {failed.name}, or {state.base.name} from before "
            "the run, yourself; or mend the cause and run again"
        )

    def _restore(self, name: str) -> str | None:
        """What shows that the disk did not go back, if anything."""
        try:
            self._host.disconnect()
            self._snapshots.restore(name)
            if not self._host.reconnect():
                return "the host does not answer"
            return None if self._host.read_token() == name else "the disk did not go back"
        except HarnessError as error:
            return error.message

    def _complaint(self) -> str | None:
        # Twice, as a service may need a moment to notice that its clock and its peers have moved.
        unhealthy = complaint_of(self.health()) and complaint_of(self.health())
        return unhealthy and f"the host is still not healthy: {unhealthy}"
