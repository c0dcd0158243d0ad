"""Waivers as reports show them."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from harness.core.annotations import Waiver, WaiverStatus, latest_waiver
from harness.core.names import keys_of, short_name
from harness.report.tables import Table
from harness.store.history import History


class Waived(Struct, frozen=True):
    """A waiver, and how it stands today."""

    rule: str
    target: str | None
    status: WaiverStatus
    reason: str
    time: str
    until: str | None

    @property
    def in_force(self) -> bool:
        return self.status is WaiverStatus.IN_FORCE

    @property
    def last_day(self) -> str | None:
        return self.until and self.until[:10]

    @property
    def label(self) -> str:
        return "waived" if self.in_force else f"waiver {self.status}"

    @property
    def sentence(self) -> str:
        if self.in_force:
            return f"Waived {f'until {self.last_day}' if self.until else 'with no end date'}: {self.reason}"
        if self.status is WaiverStatus.LIFTED:
            return "Its waiver is lifted" + (f": {self.reason}" if self.reason else ".")
        return f"Its waiver expired after {self.last_day}: {self.reason}"


class Waivers:
    """The history's waivers at one moment."""

    def __init__(self, history: History, now: str) -> None:
        self._rules = history.rules
        self._all = history.waivers.all()
        self._now = now

    def of(self, target: str, rule: str, aliases: Iterable[str] = ()) -> Waived | None:
        """A rule's waiver, in force or expired."""
        waiver = latest_waiver(self._all, target, self._keys(rule, aliases)) if self._all else None
        return self.shown(waiver) if waiver and not waiver.lifted else None

    def current(self, target: str | None = None, rule: str | None = None) -> list[Waived]:
        """Those that no later one has replaced. A lifting is among them only as one target's exception."""
        found = []
        for waiver in self._all:
            keys = self._keys(waiver.rule)
            if (rule and keys.isdisjoint(self._keys(rule))) or (
                target and waiver.target not in (None, target)
            ):
                continue
            general = latest_waiver(self._all, None, keys)
            tells = not waiver.lifted or (general is not None and not general.lifted and not target)
            if tells and waiver is latest_waiver(self._all, target or waiver.target, keys):
                found.append(self.shown(waiver))
        return found

    def shown(self, waiver: Waiver) -> Waived:
        status = waiver.status_at(self._now)
        return Waived(waiver.rule, waiver.target, status, waiver.reason, waiver.time, waiver.until)

    def _keys(self, rule: str, aliases: Iterable[str] = ()) -> set[str]:
        return keys_of(rule, aliases).union(self._rules.lookup(rule).keys)


def table(waivers: Sequence[Waived]) -> Table:
    return Table(
        ("Rule", "Target", "Status", "Given", "Until", "Reason"),
        [
            (
                short_name(waiver.rule),
                waiver.target or "(all)",
                waiver.status.replace("_", " "),
                waiver.time[:10],
                waiver.last_day,
                waiver.reason or None,
            )
            for waiver in waivers
        ],
    )
