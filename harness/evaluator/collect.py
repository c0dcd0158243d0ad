"""Collect the evidence from a target after a change, for a run, an undo and `evaluate --scan` alike.

The order is the verdict's: health, the scan, and last the journal, which so runs from the start of the fix
to the end of the scan.

Every check that follows a change is made in `_with_checks_and_scan`. A check gives `Check` values, and a
required one that fails is a health failure. One that compares with the host before the change gets that
side from `watch.Watch`.
"""

import logging
import math
import time
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from harness.core import names
from harness.core.delta import Delta
from harness.core.events import Phase
from harness.core.evidence import Entry, Health, Notice, Result, assess_journal
from harness.core.policy import Policy
from harness.core.text import pluralize
from harness.errors import HarnessError
from harness.evaluator.evidence import Evidence
from harness.evaluator.harm import with_losses
from harness.evaluator.watch import Watch
from harness.readers.journal import JournalFile
from harness.target import probes
from harness.target.health import is_locked_out
from harness.target.host import Baseline, Host
from harness.target.target import Target

logger = logging.getLogger(__name__)

RulesBefore = Callable[[Delta | None], Mapping[str, Result] | None]
"""Gives the results from before the fix, knowing what it changed. Those that passed are scanned again."""
Working = Callable[[Phase, str], None]
"""Is told of each step after the health checks."""


@dataclass(frozen=True)
class MarkedStart:
    """The start of a fix that we ran ourselves: a mark in the journal, and the noise from before it."""

    mark: str
    old_noise: Sequence[Entry]

    def split(self, entries: Sequence[Entry], _host: Host) -> tuple[Sequence[Entry], Sequence[Entry]]:
        """Return the entries from before the fix, and those since."""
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
    rule: str | None,
    start: FixStart | None,
    before: RulesBefore,
    policy: Policy,
    watch: Watch,
    baseline: Baseline | None = None,
    working: Working = lambda _phase, _detail: None,
) -> Evidence:
    """Collect whatever the host will give. A scan that fails is noted in `scan_error`, and raises nothing.

    `rule` is the one that the change was for, if any. With no `start`, the journal is left to the caller.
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
        with host.unchanged():
            evidence = _with_checks_and_scan(evidence, target, rule, before, watch, working)
        if evidence.health_failed:
            evidence = replace(evidence, diagnostics=host.diagnostics())
    if start is None or not host.boots:
        return evidence
    working(Phase.JOURNAL, "")
    return _with_journal(evidence, host, start, policy)


def journals_between(
    host: Host, mark: str, starts: Sequence[float], old_noise: Sequence[Entry], policy: Policy
) -> list[Evidence]:
    """Split the journal since a mark among fixes that began at these times, by the host's clock."""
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
        journal = assess_journal(share, known, policy)
        journals.append(Evidence(journal=journal, warnings=warnings))
        known += journal.noise
    return journals


def _with_checks_and_scan(
    evidence: Evidence, target: Target, rule: str | None, before: RulesBefore, watch: Watch, working: Working
) -> Evidence:
    """Add the checks of what the change touched, and the scan. Each is skipped once health has failed."""
    if evidence.health_failed:
        return evidence
    host = target.host
    paths = evidence.delta.touched.paths if evidence.delta else watch.likely_paths()

    working(Phase.PROBE, "")
    load_errors = host.load_errors(paths)
    checks = [*evidence.checks, *probes.load_checks(watch.load_errors, load_errors)]
    if watch.may_reload and not Health.of(checks).failed:
        # The first login was with the files that sshd had loaded before.
        checks += host.check_login_after_reload(paths or ())
    evidence = replace(evidence, checks=checks, load_errors=load_errors)
    if evidence.health_failed:
        return evidence

    scanned = _with_scan(evidence, target, rule, before(evidence.delta), working)
    # Asked after the scan, since a service needs a while to die twice.
    if dying := host.restart_checks(paths or ()):
        return replace(evidence, checks=[*checks, *dying])
    if (results := scanned.results) and (others := watch.rules[1:]):
        effective = host.effective(results, [results.rules[other] for other in others])
        scanned = replace(scanned, others_effective=effective)
    working(Phase.PROBE, "what worked before")
    return with_losses(scanned, host, watch)


def _with_scan(
    evidence: Evidence,
    target: Target,
    rule: str | None,
    before: Mapping[str, Result] | None,
    working: Working,
) -> Evidence:
    """Add a scan of the rule, and of the others that passed before."""
    scanner = target.scanner
    passed = [other for other, result in (before or {}).items() if result.passing]
    if rule is None and not passed:
        return evidence
    try:
        own = [] if rule is None else [names.resolve(rule, scanner.rule_ids, "the content")]
        others = [other for other in passed if other not in own and other in scanner.rule_ids]
        working(Phase.SCAN, _describe_scan(len(others)))
        results = scanner.scan([*own, *others])
        rule_result = results.find(own[0]) if own else None
    except HarnessError as error:
        logger.warning("no results for %s: %s", rule or "the other rules", error)
        return replace(evidence, scan_error=error)
    evidence = replace(evidence, results=results, before=before)
    if rule_result is None:
        return evidence
    working(Phase.PROBE, "")
    effective = target.host.effective(results, [rule_result])[rule_result.rule]
    return replace(evidence, rule_result=rule_result, effective=effective)


def _describe_scan(others: int) -> str:
    if others:
        return f"the rule and {pluralize(others, 'other')}"
    return "the rule"


def _with_journal(evidence: Evidence, host: Host, start: FixStart, policy: Policy) -> Evidence:
    """Add the new noise in the journal. That never decides, so trouble with it is only a warning."""
    entries, warnings = _entries_since(host, start.mark)
    if entries is None:
        return replace(evidence, warnings=[*evidence.warnings, *warnings])
    try:
        before, since = start.split(entries, host)
    except HarnessError as error:
        return replace(evidence, warnings=[*evidence.warnings, Notice("journal_unreadable", error.message)])
    return replace(
        evidence, journal=assess_journal(since, before, policy), warnings=[*evidence.warnings, *warnings]
    )


def _entries_since(host: Host, mark: str | None) -> tuple[list[Entry] | None, Sequence[Notice]]:
    journal = host.journal_since(mark)
    if journal is None:
        return None, [Notice("journal_unreadable", "the host's journal could not be read")]
    file = JournalFile(journal)
    try:
        return list(file), file.warnings
    except HarnessError as error:
        return None, [Notice(error.code, error.message)]
