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
from harness.errors import HarnessError
from harness.loop.log import Log
from harness.target.host import Baseline, Host
from harness.target.snapshots import Snapshots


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

    def health(self) -> list[Check]:
        started = self._log.state.started
        return self._host.check_health(Baseline(started.failed_units, started.scanner) if started else None)

    def diverge(self, intent: Event) -> None:
        """Commit the intent to change the host, and mark its disk as changed."""
        self._log.add(intent)
        self._host.write_token(f"{token_prefix(self._log.id)}changed")

    def save(self, fixes: int, *, keeping: Snapshot | None = None) -> None:
        """Make the host as it is the good state. The old one goes only once the new one is on record."""
        name = token_prefix(self._log.id) + secrets.token_hex(3)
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
        try:
            fault = self._restore(to.name)
        except HarnessError as error:
            fault = error.message
        if fault:
            raise HarnessError(
                "revert_failed",
                f"the revert of {self._log.target} failed ({fault}). The host may be broken: restore the "
                f"snapshot {to.name} yourself, or mend the cause and run again",
            )
        self._log.add(events.Reverted(to.name, to.fixes))

    def prove(self) -> None:
        """Show that a revert works, before there is a fix that needs one."""
        self._log.working(Phase.PROVE)
        self.diverge(events.Diverging("proving that a revert works"))
        self.revert()

    def is_missing(self, snapshot: Snapshot) -> bool | None:
        """None where the back end cannot list its snapshots."""
        names = self._snapshots.names()
        return None if names is None else snapshot.name not in names

    def drop_all_but(self, *kept: Snapshot | None) -> None:
        """A snapshot that will not go harms nothing but the disk space, and is tried again later."""
        for name in sorted(self._log.state.snapshots - {snapshot.name for snapshot in kept if snapshot}):
            try:
                self._snapshots.delete(name)
            except HarnessError as error:
                self._log.add(events.Warned("snapshot_left", f"{name} was not deleted: {error}"))
            else:
                self._log.add(events.Dropped(name))

    def _restore(self, name: str) -> str | None:
        self._host.disconnect()
        self._snapshots.restore(name)
        if not self._host.reconnect():
            return "the host does not answer"
        if self._host.read_token() != name:
            return "the disk did not go back"
        # A service may need a moment to notice that its clock and its peers have moved.
        unhealthy = complaint_of(self.health()) and complaint_of(self.health())
        return unhealthy and f"the host is still not healthy: {unhealthy}"
