"""What differs between two scans of one target, and whether the host is the reason."""

from enum import StrEnum

from msgspec import Struct

from harness.core.evidence import is_satisfied
from harness.core.scans import ScannedRule, ScanSummary


class DriftCause(StrEnum):
    """Why a rule's result changed. Where it is not the host, the host may have changed as well."""

    HOST = "host"
    CONTENT = "content"
    PROFILE = "profile"
    TAILORING = "tailoring"
    OVERRIDE = "override"
    """A person changed the result in one of the files."""
    UNKNOWN = "unknown"
    """The content or profile is another, and the results do not show whether this rule's check is."""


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
    """For a rule that both scans checked. It is the host only if the same was asked of it both times."""
    if before.override != after.override:
        return DriftCause.OVERRIDE
    aspects = aspects_changed(old, new)
    if values := values_changed(before, after):
        if any(change.id in _tailored_values(old) | _tailored_values(new) for change in values):
            return DriftCause.TAILORING
        return cause_of_selection(aspects)

    # Another release of the scanner may write out the same check in another way.
    is_respelt = Aspect.SCANNER in aspects and Aspect.CONTENT not in aspects
    if before.check and after.check and not is_respelt:
        if before.check == after.check:
            return DriftCause.HOST
        if Aspect.CONTENT not in aspects and after.rule in _refined(old) | _refined(new):
            return DriftCause.TAILORING
        return DriftCause.CONTENT
    if Aspect.CONTENT in aspects or Aspect.PROFILE in aspects:
        return DriftCause.UNKNOWN
    return DriftCause.HOST


def cause_of_selection(aspects: tuple[Aspect, ...]) -> DriftCause:
    """Why two scans have other rules, or other values."""
    if Aspect.PROFILE in aspects:
        return DriftCause.PROFILE
    if Aspect.TAILORING in aspects:
        return DriftCause.TAILORING
    return DriftCause.CONTENT


def _profiles_differ(before: ScanSummary, after: ScanSummary) -> bool:
    """A tailoring gives the profile a new name, which alone makes it no other."""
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
    """What is not known has not changed."""
    return before is not None and after is not None and before != after


def _tailored_values(scan: ScanSummary) -> set[str]:
    if scan.tailoring is None:
        return set()
    return set(scan.tailoring.values)


def _refined(scan: ScanSummary) -> set[str]:
    if scan.tailoring is None:
        return set()
    return set(scan.tailoring.refined)
