"""Collect the evidence from a target, for `evaluate --scan` and for a run alike.

The order is the verdict's: health, the scan, and last the journal, which so runs from the start of the fix
to the end of the scan.
"""

import logging
import math
import time
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from harness.core import names, noise
from harness.core.delta import Delta
from harness.core.events import Phase
from harness.core.evidence import Entry, Notice, Result
from harness.core.policy import Policy
from harness.core.text import counted
from harness.errors import HarnessError
from harness.evaluator.evidence import Evidence
from harness.evaluator.watch import Watch
from harness.readers.journal import JournalFile
from harness.target import probes
from harness.target.health import is_locked_out
from harness.target.host import Baseline, Host
from harness.target.target import Target

logger = logging.getLogger(__name__)

Before = Callable[[Delta | None], Mapping[str, Result] | None]
"""Gives the results from before the fix, knowing what it changed. Those that passed are scanned again."""
Working = Callable[[Phase, str], None]
"""Is told of each step after the health checks."""


@dataclass(frozen=True)
class MarkedStart:
    """The start of a fix that we ran ourselves: a mark in the journal, and the noise from before it."""

    mark: str
    old_noise: Sequence[Entry]

    def split(self, entries: Sequence[Entry], _host: Host) -> tuple[Sequence[Entry], Sequence[Entry]]:
        """The entries from before the fix, and those since."""
        return self.old_noise, entries


@dataclass(frozen=True)
class TimedStart:
    """The start of a fix that somebody else ran, by our `time.monotonic`. The whole boot is read."""

    began: float
    mark: None = None

    def split(self, entries: Sequence[Entry], host: Host) -> tuple[Sequence[Entry], Sequence[Entry]]:
        timed = [(datetime.fromisoformat(entry.time).timestamp(), entry) for entry in entries if entry.time]
        # The guest's clock need not agree with ours.
        guest_began = host.now() - (time.monotonic() - self.began)
        before = [entry for logged_at, entry in timed if logged_at < guest_began]
        since = [entry for logged_at, entry in timed if logged_at >= guest_began]
        return before, since


FixStart = MarkedStart | TimedStart


def collect(
    target: Target,
    rule: str,
    start: FixStart | None,
    before: Before,
    policy: Policy,
    watch: Watch,
    baseline: Baseline | None = None,
    working: Working = lambda _phase, _detail: None,
) -> Evidence:
    """Whatever the host will give. A scan that fails is noted in `scan_error`, and raises nothing.

    With no `start`, the journal is left to the caller.
    """
    host = target.host
    evidence = Evidence(checks=host.check_health(baseline))
    if is_locked_out(evidence.checks):
        # The revert must not wait for anything else that is out of reach.
        evidence = replace(evidence, diagnostics=host.diagnostics())
        if not evidence.checks[0].ok:
            return evidence
    else:
        working(Phase.CHANGES, "")
        evidence = replace(evidence, delta=watch.changed())
        evidence = _with_probes_and_scan(evidence, target, rule, before, watch, working)
        if evidence.health_failed:
            evidence = replace(evidence, diagnostics=host.diagnostics())
    if start is None or not host.boots:
        return evidence
    working(Phase.JOURNAL, "")
    return _with_journal(evidence, host, start, policy)


def journals_between(
    host: Host, mark: str, starts: Sequence[float], old_noise: Sequence[Entry], policy: Policy
) -> list[Evidence]:
    """For fixes that began at these times by the host's clock: each one's journal, up to the next one's."""
    entries, warnings = _entries_since(host, mark)
    if entries is None:
        return [Evidence(warnings=warnings) for _ in starts]
    shares: list[list[Entry]] = [[] for _ in starts]
    for entry in entries:
        logged_at = datetime.fromisoformat(entry.time).timestamp() if entry.time else math.inf
        shares[max(bisect_right(starts, logged_at) - 1, 0)].append(entry)
    journals = []
    known = list(old_noise)
    for share in shares:
        journal = noise.assess(share, known, policy)
        journals.append(Evidence(journal=journal, warnings=warnings))
        known += journal.noise
    return journals


def _with_probes_and_scan(
    evidence: Evidence, target: Target, rule: str, before: Before, watch: Watch, working: Working
) -> Evidence:
    """As far as the host proves healthy."""
    if evidence.health_failed:
        return evidence
    host = target.host
    working(Phase.PROBE, "")
    paths = evidence.delta.touched.paths if evidence.delta else watch.suspects()
    complaints = host.complaints(paths)
    checks = [*evidence.checks, *probes.load_checks(watch.complaints, complaints)]
    evidence = replace(evidence, checks=checks, complaints=complaints)
    if evidence.health_failed:
        return evidence
    scanned = _with_scan(evidence, target, rule, before(evidence.delta), working)
    # Asked last, since a service needs a while to die twice.
    if dying := host.restart_checks(paths or ()):
        return replace(evidence, checks=[*checks, *dying])
    return scanned


def _with_scan(
    evidence: Evidence, target: Target, rule: str, before: Mapping[str, Result] | None, working: Working
) -> Evidence:
    scanner = target.scanner
    try:
        rule = names.resolve(rule, scanner.rule_ids, "the content")
        rules = [rule]
        for other, result in (before or {}).items():
            if result.passing and other != rule and other in scanner.rule_ids:
                rules.append(other)
        working(Phase.SCAN, _rule_and(len(rules) - 1))
        results = scanner.scan(rules)
        rule_result = results.find(rule)
    except HarnessError as error:
        logger.warning("no results for %s: %s", rule, error)
        return replace(evidence, scan_error=error)
    working(Phase.PROBE, "")
    effective = target.host.effective(results, [rule_result])[rule_result.rule]
    return replace(evidence, results=results, rule_result=rule_result, before=before, effective=effective)


def _rule_and(others: int) -> str:
    if others:
        return f"the rule and {counted(others, 'other')}"
    return "the rule"


def _with_journal(evidence: Evidence, host: Host, start: FixStart, policy: Policy) -> Evidence:
    """The journal never decides, so trouble with it is only a warning."""
    entries, warnings = _entries_since(host, start.mark)
    if entries is None:
        return replace(evidence, warnings=warnings)
    try:
        before, since = start.split(entries, host)
    except HarnessError as error:
        return replace(evidence, warnings=[Notice("journal_unreadable", error.message)])
    return replace(evidence, journal=noise.assess(since, before, policy), warnings=warnings)


def _entries_since(host: Host, mark: str | None) -> tuple[list[Entry] | None, Sequence[Notice]]:
    journal = host.journal_since(mark)
    if journal is None:
        return None, [Notice("journal_unreadable", "the host's journal could not be read")]
    file = JournalFile(journal)
    try:
        return list(file), file.warnings
    except HarnessError as error:
        return None, [Notice(error.code, error.message)]
