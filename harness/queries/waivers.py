"""Waivers as they stand at one moment."""

from collections.abc import Iterable

from msgspec import Struct

from harness.core.annotations import Waiver, WaiverStatus, latest_waiver
from harness.core.names import keys_of
from harness.store.history import History


class ListedWaiver(Struct, frozen=True):
    """A waiver, and how it stands today. The fields are its keys in JSON."""

    rule: str
    target: str | None
    status: WaiverStatus
    reason: str
    time: str
    until: str | None
    given_by: str | None
    approved_by: str | None

    @property
    def in_force(self) -> bool:
        return self.status is WaiverStatus.IN_FORCE


class Waivers:
    """The history's waivers at one moment."""

    def __init__(self, history: History, now: str) -> None:
        self._rules = history.rules
        self._all = history.waivers.all()
        self._now = now

    def of(self, target: str, rule: str, aliases: Iterable[str] = ()) -> ListedWaiver | None:
        """A rule's waiver, in force or expired."""
        # A report asks for every rule, and looking up a rule's names takes two queries.
        if not self._all:
            return None
        waiver = latest_waiver(self._all, target, self._keys(rule, aliases))
        if waiver is None or waiver.lifted:
            return None
        return self.with_status(waiver)

    def current(self, target: str | None = None, rule: str | None = None) -> list[ListedWaiver]:
        """Those that no later one has replaced. A lifting is among them only as one target's exception."""
        found = []
        for waiver in self._all:
            keys = self._keys(waiver.rule)
            if rule and keys.isdisjoint(self._keys(rule)):
                continue
            if target and waiver.target not in (None, target):
                continue
            # Seen from one target, a lifting leaves nothing to list.
            if waiver.lifted and (target or not self._has_general_waiver(keys)):
                continue
            if waiver is latest_waiver(self._all, target or waiver.target, keys):
                found.append(self.with_status(waiver))
        return found

    def with_status(self, waiver: Waiver) -> ListedWaiver:
        return ListedWaiver(
            rule=waiver.rule,
            target=waiver.target,
            status=waiver.status_at(self._now),
            reason=waiver.reason,
            time=waiver.time,
            until=waiver.until,
            given_by=waiver.given_by,
            approved_by=waiver.approved_by,
        )

    def _has_general_waiver(self, keys: set[str]) -> bool:
        general = latest_waiver(self._all, None, keys)
        return general is not None and not general.lifted

    def _keys(self, rule: str, aliases: Iterable[str] = ()) -> set[str]:
        """The names that the caller knows, and those that the history has learnt."""
        return keys_of(rule, aliases).union(self._rules.lookup(rule).keys)
