"""All that is needed only for histories that earlier releases wrote (schema revisions 0003 and 0005).

A migration adds tables, and never rewrites a row. So old attempts are upgraded here each time they are read.
Where an old history lacks a fact that cannot be filled in, the reports ask this module what to assume.
`tests/store/released` has a history of each revision.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from harness import shell
from harness.core.attempt import Attempt, Fix
from harness.core.events import Scanned
from harness.core.evidence import Notice, Result
from harness.core.fix import Basis
from harness.core.scans import ScanSummary
from harness.core.verdict import Verdict
from harness.store.tables import Runs, Scans


def upgrade_attempt(attempt: Attempt) -> Attempt:
    """Return a stored attempt with the fingerprint and the warnings that this release would give it."""
    attempt = _upgrade_fingerprint(attempt)
    has_warnings_loaded = isinstance(attempt.warnings, tuple)
    if attempt.fix.warnings and attempt.verdict is Verdict.ACCEPT and has_warnings_loaded:
        return replace(attempt, warnings=upgrade_warnings(attempt.warnings, attempt.fix))
    return attempt


def upgrade_warnings(warnings: tuple[Notice, ...], fix: Fix) -> tuple[Notice, ...]:
    """Add the warning that a fix was killed, of which earlier releases stored only the exit code."""
    stored = {warning.code for warning in warnings}
    return (*warnings, *(warning for warning in fix.warnings if warning.code not in stored))


def had_profile_values(attempt: Attempt, values: Mapping[str, str] | None) -> bool:
    """Return whether an attempt was made for these profile values. Earlier releases recorded none."""
    return attempt.scan.profile_values in (None, values)


def lacks_effective_values(scan: ScanSummary) -> bool:
    """Return whether only the run's events have the values in force at this scan, as in revision 0005."""
    return bool(scan.run) and scan.final and not scan.probed


def predates_undo_events(scan: ScanSummary | None) -> bool:
    """Return whether a scan is of revision 0005, which stored an undo as a plain withdrawal."""
    return scan is not None and scan.without_kernel is None


def count_without_kernel(scans: Scans, scan: ScanSummary) -> int:
    """Return `scan.without_kernel`. Revision 0005 did not store it, so there it is counted in the file."""
    if scan.without_kernel is None and scan.digest and Result.NOT_APPLICABLE in scan.counts:
        from harness.oval.applicability import rules_without_kernel
        from harness.scap.results import read_results

        return len(rules_without_kernel(read_results(scans.packed_file(scan), scan.host or "")))
    return scan.without_kernel or 0


def rules_of_latest_runs(runs: Runs) -> list[str]:
    """Return the rules that each target's latest run scanned. Revision 0003 has them only in events."""
    rules: list[str] = []
    for target in runs.targets():
        for logged in runs.events(runs.ids(target)[-1], kinds=["scanned"])[:1]:
            assert isinstance(logged.event, Scanned)
            rules += logged.event.results
    return rules


def _upgrade_fingerprint(attempt: Attempt) -> Attempt:
    """Compute an old fingerprint again from its script, since those of two versions cannot be compared."""
    stored = attempt.approach
    if stored is None or stored.basis is not Basis.SCRIPT:
        return attempt
    if stored.fingerprint.startswith(f"{shell.VERSION}:"):
        return attempt
    current = shell.approach_of(attempt.fix.script or "")
    if current is None:
        return replace(attempt, approach=None)
    return replace(attempt, approach=replace(stored, fingerprint=current.fingerprint))
