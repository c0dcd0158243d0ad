"""A scan as the history keeps it, and why a rule's result differs between two scans."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from harness.core.effective import Effective, is_false_pass
from harness.core.evidence import AfterBoot, Result, is_satisfied
from harness.core.text import pluralize

KERNEL_ADVICE = "install a kernel package (on Debian, linux-base), or set `container = true` in [target]"


class Tailoring(Struct, frozen=True, kw_only=True):
    """How a scan departs from the benchmark's own profile."""

    id: str | None = None
    """The tailoring's id, or None if the results do not hold the tailoring file."""
    extends: str | None = None
    """The benchmark's profile that it starts from, if that is known."""
    deselected: tuple[str, ...] = ()
    """The rules of that profile, or else of the benchmark, that were not scanned."""
    added: tuple[str, ...] = ()
    values: Mapping[str, str] = {}
    """The values that it sets, by id."""
    refined: tuple[str, ...] = ()
    """The rules whose severity, role or check it changes."""


class ScanSummary(Struct, frozen=True, kw_only=True):
    """A scan without its rules, which is all that a chart of many scans needs."""

    target: str
    time: str
    """When it was made, in UTC and in the format of `clock.now`."""
    digest: str
    """The SHA-256 of its file, unpacked. Empty for a scan that is known only from a run's events."""
    file: str | None = None
    """Where it was imported from."""
    run: str | None = None
    final: bool = False
    """Whether it is the scan of a run's closing check."""
    is_arf: bool = True
    host: str | None = None
    scanner: str | None = None
    benchmark: str | None = None
    benchmark_version: str | None = None
    profile: str | None = None
    tailoring: Tailoring | None = None
    counts: Mapping[Result, int] = {}
    """The number of rules with each result. A pass that is not in force counts as `fail`."""
    probed: bool = False
    """Whether the programs were asked what they have in force."""
    unanswered: int = 0
    """For how many rules a program was asked, and failed or timed out."""
    by_rule: bool = False
    """Whether it was made with `oscap --rule`, where its tailoring does not show that."""
    without_kernel: int | None = None
    """How many rules do not apply because the target has no kernel. See `store.legacy` for None."""
    container: bool = False
    """Whether the config said that the target is meant to have no kernel."""
    mac_addresses: tuple[str, ...] = ()
    site: str | None = None
    """A digest of the values and answers of site.toml that it was made with. None if that is unknown."""
    completed_from: str | None = None
    """The time of the earlier scan from which a report takes the rules that this one left out. Not stored."""

    @property
    def is_partial(self) -> bool:
        """Whether it leaves out rules that no tailoring file deselects, as `oscap --rule` does."""
        if self.run or self.probed:  # We store only scans of a whole profile.
            return False
        if self.by_rule:
            return True
        tailoring = self.tailoring
        return tailoring is not None and tailoring.id is None and tailoring.extends == self.profile

    @property
    def extends(self) -> str | None:
        if self.tailoring is None:
            return None
        return self.tailoring.extends


class ScannedRule(Struct, frozen=True, kw_only=True, omit_defaults=True):
    rule: str
    result: Result
    title: str = ""
    severity: str = "unknown"
    references: tuple[str, ...] = ()
    """Its CIS numbers and STIG ids. Rules may share one."""
    aliases: tuple[str, ...] = ()
    """Its CCE and STIG ids, except those that another rule has too."""
    after_boot: AfterBoot | None = None
    override: str | None = None
    """Who changed the result and why, if a person did."""
    values: Mapping[str, str] = {}
    """The profile's values that its check or its own fix takes, by id."""
    check: str | None = None
    """A digest of its check, if the results hold that."""
    explanation: str | None = None
    """Why the rule fails, or why the scanner could not judge it."""
    hollow: str | None = None
    """Why its pass is due only to something being absent."""
    effective: Effective | None = None

    @property
    def is_false_pass(self) -> bool:
        return is_false_pass(self.result, self.after_boot, self.effective)

    @property
    def is_unanswered(self) -> bool:
        return self.effective is not None and self.effective.no_answer

    @property
    def result_in_force(self) -> Result:
        return Result.FAIL if self.is_false_pass else self.result


class ScanRecord(Struct, frozen=True):
    """A scan with its rules."""

    summary: ScanSummary
    rules: Mapping[str, ScannedRule]
    """The rules that the scan selected, by id."""


class PackedFile(Struct, frozen=True):
    """A results file packed with xz, and the SHA-256 of what it unpacks to."""

    digest: str
    packed: bytes


def without_kernel_message(target: str, rules: int) -> str:
    left_out = pluralize(rules, "rule")
    return f"the content takes {target} for a container, and so leaves out {left_out}; {KERNEL_ADVICE}"


class DriftCause(StrEnum):
    """Why a rule's result changed. Where it is not the host, the host may have changed as well."""

    HOST = "host"
    CONTENT = "content"
    PROFILE = "profile"
    TAILORING = "tailoring"
    OVERRIDE = "override"
    """A person changed the result in one of the files."""
    UNKNOWN = "unknown"
    """The content or the profile changed, and the results do not show whether this rule's check did."""


class Aspect(StrEnum):
    """What two scans must share for their figures to be compared."""

    CONTENT = "content"
    PROFILE = "profile"
    TAILORING = "tailoring"
    SCANNER = "scanner"
    HOSTNAME = "hostname"


class ValueChange(Struct, frozen=True):
    id: str
    before: str
    after: str


def aspects_changed(before: ScanSummary, after: ScanSummary) -> tuple[Aspect, ...]:
    changed = []
    if (before.benchmark, before.benchmark_version) != (after.benchmark, after.benchmark_version):
        changed.append(Aspect.CONTENT)
    if _profiles_differ(before, after):
        changed.append(Aspect.PROFILE)
    if _tailorings_differ(before, after):
        changed.append(Aspect.TAILORING)
    if _differ(before.scanner, after.scanner):
        changed.append(Aspect.SCANNER)
    if _differ(before.host, after.host):
        changed.append(Aspect.HOSTNAME)
    return tuple(changed)


def passes(rule: ScannedRule) -> bool:
    return is_satisfied(rule.result, rule.after_boot) and not rule.is_false_pass


def values_changed(before: ScannedRule, after: ScannedRule) -> tuple[ValueChange, ...]:
    changes = []
    for id_, value in after.values.items():
        if _differ(before.values.get(id_), value):
            changes.append(ValueChange(id_, before.values[id_], value))
    return tuple(changes)


def cause_of(before: ScannedRule, after: ScannedRule, old: ScanSummary, new: ScanSummary) -> DriftCause:
    """Return why a result changed between two scans. It is the host only if both asked the same of it."""
    if before.override != after.override:
        return DriftCause.OVERRIDE
    aspects = aspects_changed(old, new)
    if values := values_changed(before, after):
        if any(change.id in _tailored_values(old) | _tailored_values(new) for change in values):
            return DriftCause.TAILORING
        return cause_of_selection(aspects)

    # Another release of the scanner may write out the same check in another way.
    is_new_scanner = Aspect.SCANNER in aspects and Aspect.CONTENT not in aspects
    if before.check and after.check and not is_new_scanner:
        if before.check == after.check:
            return DriftCause.HOST
        if Aspect.CONTENT not in aspects and after.rule in _refined(old) | _refined(new):
            return DriftCause.TAILORING
        return DriftCause.CONTENT
    if Aspect.CONTENT in aspects or Aspect.PROFILE in aspects:
        return DriftCause.UNKNOWN
    return DriftCause.HOST


def cause_of_selection(aspects: tuple[Aspect, ...]) -> DriftCause:
    """Return why two scans have different rules or values."""
    if Aspect.PROFILE in aspects:
        return DriftCause.PROFILE
    if Aspect.TAILORING in aspects:
        return DriftCause.TAILORING
    return DriftCause.CONTENT


def _profiles_differ(before: ScanSummary, after: ScanSummary) -> bool:
    """Return whether the profile changed. The new name that a tailoring gives it does not count."""
    if before.profile == after.profile and not (before.extends and after.extends):
        return False
    return (before.extends or before.profile) != (after.extends or after.profile)


def _tailorings_differ(before: ScanSummary, after: ScanSummary) -> bool:
    if not (before.digest and after.digest):
        return False
    if before.tailoring and after.tailoring and before.is_arf != after.is_arf:
        # Only an ARF holds the tailoring file, so the two can be compared by their names alone.
        return before.profile != after.profile
    return before.tailoring != after.tailoring


def _differ(before: str | None, after: str | None) -> bool:
    """Return whether both values are known, and differ."""
    return before is not None and after is not None and before != after


def _tailored_values(scan: ScanSummary) -> set[str]:
    if scan.tailoring is None:
        return set()
    return set(scan.tailoring.values)


def _refined(scan: ScanSummary) -> set[str]:
    if scan.tailoring is None:
        return set()
    return set(scan.tailoring.refined)
