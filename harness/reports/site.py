"""The waivers and attestations of `site.toml`: which hold for a target, and whether their rules exist."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from functools import cache, cached_property

from msgspec import Struct

from harness import clock
from harness.config import DEFAULT_TARGET, Config
from harness.config.site import DEFAULT_FILE, NO_DECISIONS, Site, SiteWaiver
from harness.config.target import TargetSettings
from harness.core import names
from harness.core.annotations import Attestation, AttestedStatus, Waiver, has_passed
from harness.core.scans import ScanSummary
from harness.core.text import escape_controls, one_line
from harness.errors import RuleNotFound
from harness.reports.text import day
from harness.scap.checklist import is_disa_id
from harness.scap.outline import read_outline

AliasesByRule = Mapping[str, tuple[str, ...]]

_STATUS_TEXT = {
    AttestedStatus.OPEN: "open",
    AttestedStatus.NOT_A_FINDING: "not a finding",
    AttestedStatus.NOT_APPLICABLE: "not applicable",
}


class _SiteFile(Struct, frozen=True):
    name: str
    site: Site


class SiteDecisions:
    """Reads each site file once, and raises for an entry that names a rule which no content has.

    `seen` returns rules that are at hand. The content takes seconds to read, so it is opened only for a name
    that is not among them. `benchmarks` returns the rules of content that the config does not name.
    """

    def __init__(
        self,
        config: Config,
        seen: Callable[[], AliasesByRule],
        benchmarks: Callable[[], AliasesByRule] = dict,
    ) -> None:
        self._config = config
        self._seen = cache(seen)
        self._benchmarks = benchmarks
        self._files: dict[object, _SiteFile] = {}
        self._checked: set[str] = set()
        self._waivers: dict[str, list[Waiver]] = {}

    def waivers(self, target: str) -> list[Waiver]:
        """Return the waivers that hold for a target, expired ones too."""
        if target not in self._waivers:
            file = self._file_of(target)
            entries = [entry for entry in file.site.waiver if entry.holds_for(target)]
            self._waivers[target] = [
                self._waiver(file, entry, target if entry.targets else None) for entry in entries
            ]
        return self._waivers[target]

    def all_waivers(self) -> list[Waiver]:
        """Return every waiver, once for each name or pattern in its `targets`."""
        shared = self._read(TargetSettings())
        found = []
        for entry in shared.site.waiver:
            patterns = [None] if entry.targets is None else entry.targets
            found += [self._waiver(shared, entry, pattern) for pattern in patterns]
        for target in self._config.targets:
            if (file := self._read(target)) is not shared:
                entries = [each for each in file.site.waiver if each.holds_for(target.name or DEFAULT_TARGET)]
                found += [self._waiver(file, entry, target.name) for entry in entries]
        return found

    def attestations(self, target: str, now: str) -> list[Attestation]:
        """Return the attestations that hold for a target, expired ones too."""
        file = self._file_of(target)
        found = []
        for entry in file.site.attestation:
            if not entry.holds_for(target):
                continue
            requirement = _name(entry.requirement)
            # Content leaves out most manual requirements, so only a STIG could tell that one does not exist.
            if not (is_disa_id(requirement) or names.is_cis_number(requirement)):
                self._require_known(requirement, f"{file.name}: [[attestation]]")
            until = _last_moment(entry.until)
            found.append(
                Attestation(
                    requirement=requirement,
                    status=AttestedStatus(entry.status),
                    evidence=one_line(entry.evidence),
                    by=one_line(entry.by),
                    until=until,
                    expired=has_passed(until, now),
                    source=file.name,
                )
            )
        return found

    def _waiver(self, file: _SiteFile, entry: SiteWaiver, target: str | None) -> Waiver:
        rule = _name(entry.rule)
        attested = {names.key_of(_name(each.requirement)) for each in file.site.attestation}
        if names.key_of(rule) not in attested:  # A finding that a person made may have no rule.
            self._require_known(rule, f"{file.name}: [[waiver]]")
        return Waiver(
            time="",
            target=target,
            rule=rule,
            reason=one_line(entry.reason),
            until=_last_moment(entry.until),
            approved_by=entry.approved_by and one_line(entry.approved_by),
            source=file.name,
        )

    def _require_known(self, name: str, where: str) -> None:
        if name in self._checked:
            return
        # One file may serve several systems, so any content will do. With none, nothing can be known.
        is_seen = names.find_matching(name, self._seen())
        if not is_seen and self._content and not names.find_matching(name, self._content):
            hint = names.suggestions(name, {**self._seen(), **self._content})
            raise RuleNotFound(f"{where}: no rule {name} in the content{hint}")
        self._checked.add(name)

    @cached_property
    def _content(self) -> AliasesByRule:
        return merged([rules_in_content(self._config), self._benchmarks()])

    def _file_of(self, name: str) -> _SiteFile:
        return self._read(self._config.settings_for(name))

    def _read(self, target: TargetSettings) -> _SiteFile:
        path = (target.scan or self._config.scan).site
        if path not in self._files:
            self._files[path] = _SiteFile(path.name if path else DEFAULT_FILE, self._config.site_of(target))
        return self._files[path]


def predates_site(scan: ScanSummary | None, config: Config) -> bool:
    """Return whether site.toml has values or answers, and the harness made the scan with others."""
    if scan is None or scan.site is None:
        return False
    return config.site_of(config.settings_for(scan.target)).digest not in (scan.site, NO_DECISIONS.digest)


def rules_in_content(config: Config) -> AliasesByRule:
    # A fleet mostly shares one content, which is large, so each file is read once.
    files = {(target.scan or config.scan).content for target in config.targets}
    return merged(read_outline(file).content.names_by_rule() for file in files if file and file.exists())


def merged(contents: Iterable[AliasesByRule]) -> AliasesByRule:
    """Return the rules of several contents, which may each give one rule other names."""
    found: dict[str, tuple[str, ...]] = {}
    for rules in contents:
        for rule, aliases in rules.items():
            found[rule] = found.get(rule, ()) + aliases
    return found


def attestation_sentence(attestation: Attestation, *, counts: bool) -> str:
    """`counts` is false where the scanner has the last word."""
    status = _STATUS_TEXT[attestation.status]
    grounds = f"{attestation.evidence} (by {attestation.by}, in {attestation.source})"
    if attestation.until and attestation.expired:
        return f"Its attestation as {status} expired after {day(attestation.until)}: {grounds}"
    if not counts:
        return f"Attested as {status}, which does not overrule the scanner: {grounds}"
    if attestation.until:
        return f"Attested as {status} until {day(attestation.until)}: {grounds}"
    return f"Attested as {status}: {grounds}"


def _last_moment(until: date | None) -> str | None:
    return clock.end_of_day(until) if until else None


def _name(typed: str) -> str:
    return names.with_cis_prefix(names.short_name(escape_controls(typed.strip())))
