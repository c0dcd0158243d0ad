"""Waivers: which rules they cover, their status at one moment, and their text."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from harness.config import Config
from harness.core import names
from harness.core.annotations import Attestation, Waiver, WaiverStatus, deciding_waiver, latest_waiver
from harness.core.names import keys_of, short_name
from harness.reports import lookup, scans
from harness.reports.site import AliasesByRule, SiteDecisions, merged, rules_in_content
from harness.reports.text import Cell, Table, day
from harness.scap.results import Results
from harness.store.history import History

STORED = "history"
"""The `source` of a waiver that `harness waive` gave."""


class ListedWaiver(Struct, frozen=True):
    """A waiver, and how it stands today. The fields are its keys in JSON."""

    rule: str
    target: str | None
    status: WaiverStatus
    reason: str
    time: str | None
    """When it was given. A site file does not say."""
    until: str | None
    given_by: str | None
    approved_by: str | None
    source: str = STORED
    """`history`, or the name of the site file that holds it."""

    @property
    def in_force(self) -> bool:
        return self.status is WaiverStatus.IN_FORCE


class Waivers:
    """The waivers of the history and of `site.toml`, and that file's attestations, at one moment.

    `results` is a scan that is judged without being stored.
    """

    def __init__(self, history: History, config: Config, now: str, results: Results | None = None) -> None:
        self._history = history
        self._config = config
        self._now = now
        self._results = results
        self._stored = history.waivers.all()
        self._site = SiteDecisions(config, self._rules_seen, self._rules_of_benchmarks)
        self._scanned: dict[str, AliasesByRule] = {}

    def of(self, target: str, rule: str, aliases: Iterable[str] = ()) -> ListedWaiver | None:
        """Return a rule's waiver, in force or expired."""
        waivers = [*self._stored, *self._site.waivers(target)]
        # A report asks for every rule, and looking up a rule's names takes two queries.
        if not waivers:
            return None
        keys = self._keys(rule, aliases or self._aliases_in_scan(target, rule))
        waiver = deciding_waiver(waivers, target, keys)
        return self.with_status(waiver) if waiver else None

    def is_waived(self, target: str, rule: str) -> bool:
        waiver = self.of(target, rule)
        return waiver is not None and waiver.in_force

    def attestations(self, target: str) -> list[Attestation]:
        return self._site.attestations(target, self._now)

    def current(self, target: str | None = None, rule: str | None = None) -> list[ListedWaiver]:
        return self.stored(target, rule) + self.in_site(target, rule)

    def in_site(self, target: str | None, rule: str | None) -> list[ListedWaiver]:
        waivers = self._site.waivers(target) if target else self._site.all_waivers()
        if rule and waivers:
            known = lookup.known_rules(self._history).get(self._history.rules.lookup(rule).id, ())
            keys = self._keys(names.with_cis_prefix(rule), known)
            waivers = [waiver for waiver in waivers if waiver.covers(keys)]
        return [self.with_status(waiver) for waiver in waivers]

    def stored(self, target: str | None, rule: str | None) -> list[ListedWaiver]:
        """Return the waivers that no later one replaced. A lifted one appears as a target's exception."""
        found = []
        for waiver in self._stored:
            keys = self._keys(waiver.rule)
            if rule and keys.isdisjoint(self._keys(rule)):
                continue
            if target and waiver.target not in (None, target):
                continue
            # Seen from one target, a lifting leaves nothing to list.
            if waiver.lifted and (target or not self._has_general_waiver(keys)):
                continue
            if waiver is latest_waiver(self._stored, target or waiver.target, keys):
                found.append(self.with_status(waiver))
        return found

    def search(self, target: str | None, name: str) -> list[ListedWaiver]:
        """Return the current waivers of the rules that a name, a reference or a pattern stands for."""
        found = self.current(target, name)
        if name and not found:
            waived: AliasesByRule = {waiver.rule: () for waiver in self.current(target)}
            known = _by_short_name(lookup.known_rules(self._history))
            for rule in names.find_matching(name, {**waived, **known}):
                found += self.current(target, rule)
        return list(dict.fromkeys(found))

    def resolve_rules(self, name: str) -> list[str]:
        """Return the short names of the rules that a new waiver for `name` covers.

        A pattern is expanded now, so that no rule that is added later is waived unnoticed.
        """
        is_pattern = names.is_pattern(name)
        # A name that already has a waiver stays as it is, so that the new waiver replaces the old.
        if not is_pattern and self.stored(None, name):
            return [name]
        scanned = _by_short_name(lookup.known_rules(self._history))
        if is_pattern and (found := names.find_matching(name, scanned)):
            return found  # The content has many more rules than the profile.
        known = scanned | _by_short_name(rules_in_content(self._config))
        if is_pattern:
            return names.select(name, known, "the history or the content")
        return [names.resolve(name, known, "the history or the content")]

    def with_status(self, waiver: Waiver) -> ListedWaiver:
        return ListedWaiver(
            rule=waiver.rule,
            target=waiver.target,
            status=waiver.status_at(self._now),
            reason=waiver.reason,
            time=waiver.time or None,
            until=waiver.until,
            given_by=waiver.given_by,
            approved_by=waiver.approved_by,
            source=waiver.source or STORED,
        )

    def _has_general_waiver(self, keys: set[str]) -> bool:
        general = latest_waiver(self._stored, None, keys)
        return general is not None and not general.lifted

    def _aliases_in_scan(self, target: str, rule: str) -> tuple[str, ...]:
        """Return what the target's latest scan calls a rule. A CIS number holds only in one content."""
        if target not in self._scanned:
            scan = scans.latest(self._history, target)
            rules = scan.rules.items() if scan else ()
            self._scanned[target] = {id_: each.aliases + each.references for id_, each in rules}
        return self._scanned[target].get(self._history.rules.lookup(rule).id, ())

    def _rules_seen(self) -> AliasesByRule:
        found: list[AliasesByRule] = [lookup.known_rules(self._history)]
        if self._results:
            found += [dict.fromkeys(self._results.rules, ()), self._results.content.names_by_rule()]
        return merged(found)

    def _rules_of_benchmarks(self) -> AliasesByRule:
        """Return the rules of each benchmark that came with a scan, whether or not its profile has them."""
        latest = [self._history.scans.summaries(target)[-1] for target in self._history.scans.targets()]
        distinct = {(scan.benchmark, scan.benchmark_version): scan for scan in latest}
        found = [scans.read_file(self._history, scan).content.names_by_rule() for scan in distinct.values()]
        if self._results:
            found.append(self._results.content.names_by_rule())
        return merged(found)

    def _keys(self, rule: str, aliases: Iterable[str] = ()) -> set[str]:
        """Return the keys of the names that the caller knows, and of those that the history has learnt."""
        return keys_of(rule, aliases).union(self._history.rules.lookup(rule).keys)


def label(waiver: ListedWaiver) -> str:
    if waiver.in_force:
        return "waived"
    return f"waiver {waiver.status}"


def sentence(waiver: ListedWaiver) -> str:
    origin = []
    if waiver.given_by:
        origin.append(f"by {waiver.given_by}")
    if waiver.approved_by:
        origin.append(f"approved by {waiver.approved_by}")
    if waiver.source != STORED:
        origin.append(f"in {waiver.source}")
    if not origin:
        return _terms(waiver)
    return f"{_terms(waiver)} ({', '.join(origin)})"


def as_text(waivers: Sequence[ListedWaiver]) -> str:
    if not waivers:
        return "No waivers."
    return as_table(waivers).as_text()


def as_table(waivers: Sequence[ListedWaiver]) -> Table:
    columns = ("Rule", "Target", "Status", "Given", "By", "Approved by", "Until", "Reason", "Source")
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
        waiver.time and day(waiver.time),
        waiver.given_by,
        waiver.approved_by,
        _last_day(waiver),
        waiver.reason or None,
        waiver.source,
    ]


def _last_day(waiver: ListedWaiver) -> str | None:
    if waiver.until is None:
        return None
    return day(waiver.until)


def _by_short_name(rules: AliasesByRule) -> dict[str, tuple[str, ...]]:
    return {short_name(rule): aliases for rule, aliases in rules.items()}
