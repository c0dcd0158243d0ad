"""Waivers: which rules they cover, their status at one moment, and their text."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from harness.config import Config
from harness.core import names
from harness.core.annotations import Waiver, WaiverStatus, latest_waiver
from harness.core.names import keys_of, short_name
from harness.reports import lookup
from harness.reports.text import Cell, Table, day
from harness.scap.outline import read_outline
from harness.store.history import History

_AliasesByRule = dict[str, tuple[str, ...]]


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
        self._history = history
        self._all = history.waivers.all()
        self._now = now

    def of(self, target: str, rule: str, aliases: Iterable[str] = ()) -> ListedWaiver | None:
        """Return a rule's waiver, in force or expired."""
        # A report asks for every rule, and looking up a rule's names takes two queries.
        if not self._all:
            return None
        waiver = latest_waiver(self._all, target, self._keys(rule, aliases))
        if waiver is None or waiver.lifted:
            return None
        return self.with_status(waiver)

    def is_waived(self, target: str, rule: str) -> bool:
        waiver = self.of(target, rule)
        return waiver is not None and waiver.in_force

    def current(self, target: str | None = None, rule: str | None = None) -> list[ListedWaiver]:
        """Return the waivers that no later one replaced. A lifted one appears as a target's exception."""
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

    def search(self, target: str | None, name: str) -> list[ListedWaiver]:
        """Return the current waivers of the rules that a name, a reference or a pattern stands for."""
        found = self.current(target, name)
        if name and not found:
            waived: _AliasesByRule = {waiver.rule: () for waiver in self.current(target)}
            for rule in names.find_matching(name, waived | _by_short_name(lookup.known_rules(self._history))):
                found += self.current(target, rule)
        return list(dict.fromkeys(found))

    def resolve_rules(self, name: str, config: Config) -> list[str]:
        """Return the short names of the rules that a new waiver for `name` covers.

        A pattern is expanded now, so that no rule that is added later is waived unnoticed.
        """
        is_pattern = names.is_pattern(name)
        # A name that already has a waiver stays as it is, so that the new waiver replaces the old.
        if not is_pattern and self.current(None, name):
            return [name]
        scanned = _by_short_name(lookup.known_rules(self._history))
        if is_pattern and (found := names.find_matching(name, scanned)):
            return found  # The content has many more rules than the profile.
        known = scanned | _by_short_name(_rules_in_content(config))
        if is_pattern:
            return names.select(name, known, "the history or the content")
        return [names.resolve(name, known, "the history or the content")]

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
        """Return the keys of the names that the caller knows, and of those that the history has learnt."""
        return keys_of(rule, aliases).union(self._history.rules.lookup(rule).keys)


def label(waiver: ListedWaiver) -> str:
    if waiver.in_force:
        return "waived"
    return f"waiver {waiver.status}"


def sentence(waiver: ListedWaiver) -> str:
    people = []
    if waiver.given_by:
        people.append(f"by {waiver.given_by}")
    if waiver.approved_by:
        people.append(f"approved by {waiver.approved_by}")
    if not people:
        return _terms(waiver)
    return f"{_terms(waiver)} ({', '.join(people)})"


def as_text(waivers: Sequence[ListedWaiver]) -> str:
    if not waivers:
        return "No waivers."
    return as_table(waivers).as_text()


def as_table(waivers: Sequence[ListedWaiver]) -> Table:
    columns = ("Rule", "Target", "Status", "Given", "By", "Approved by", "Until", "Reason")
    return Table(columns, [_row(waiver) for waiver in waivers])


def _terms(waiver: ListedWaiver) -> str:
    if waiver.status is WaiverStatus.LIFTED:
        if waiver.reason:
            return f"Its waiver is lifted: {waiver.reason}"
        return "Its waiver is lifted."
    if waiver.status is WaiverStatus.EXPIRED:
        return f"Its waiver expired after {_last_day(waiver)}: {waiver.reason}"
    if waiver.until:
        return f"Waived until {_last_day(waiver)}: {waiver.reason}"
    return f"Waived with no end date: {waiver.reason}"


def _row(waiver: ListedWaiver) -> list[Cell]:
    return [
        short_name(waiver.rule),
        waiver.target or "(all)",
        waiver.status.replace("_", " "),
        day(waiver.time),
        waiver.given_by,
        waiver.approved_by,
        _last_day(waiver),
        waiver.reason or None,
    ]


def _last_day(waiver: ListedWaiver) -> str | None:
    if waiver.until is None:
        return None
    return day(waiver.until)


def _by_short_name(rules: _AliasesByRule) -> _AliasesByRule:
    return {short_name(rule): aliases for rule, aliases in rules.items()}


def _rules_in_content(config: Config) -> _AliasesByRule:
    aliases: _AliasesByRule = {}
    # A fleet mostly shares one content, which is large, so each file is read once.
    for content in {(target.scan or config.scan).content for target in config.targets}:
        if content and content.exists():
            aliases |= read_outline(content).content.names_by_rule()
    return aliases
