"""`evaluate --scan`: take the evidence from the target itself."""

from dataclasses import replace
from datetime import datetime, timedelta

from harness.core import names, noise
from harness.core.evidence import Entry, Health
from harness.core.policy import Policy
from harness.evaluator.evidence import Seen
from harness.evaluator.sources import assess_journal
from harness.readers.journal import read_entries
from harness.scap.results import read_results
from harness.target.host import Host

_ASSUMED_SECONDS = 300.0


def with_health(seen: Seen, host: Host) -> Seen:
    seen = replace(seen, checks=[*seen.checks, *host.check_health(None)])
    return replace(seen, diagnostics=host.diagnostics()) if Health.of(seen.checks).failed else seen


def with_journal(seen: Seen, host: Host, policy: Policy) -> Seen:
    """The fix is taken to have begun `duration` before this boot's last entry, which our own login made."""
    log = host.journal_since(None)
    if not log:
        return replace(seen, warnings=assess_journal(None, (), policy)[1])
    timed = [(datetime.fromisoformat(entry.time), entry) for entry in read_entries(log) if entry.time]
    split: dict[bool, list[Entry]] = {True: [], False: []}
    for time, entry in timed:
        split[timed[-1][0] - time <= timedelta(seconds=min(seen.duration or _ASSUMED_SECONDS, 1e9))].append(
            entry
        )
    return replace(seen, journal=noise.assess(split[True], split[False], policy))


def with_scan(seen: Seen, host: Host) -> Seen:
    """Scan the rule, and with `--before` every rule that passed then."""
    known = host.rule_ids()
    rule = names.resolve(seen.rule, known, "the content")
    passed = [other for other, result in (seen.before or {}).items() if result.passing and other in known]
    results = read_results(host.scan(list(dict.fromkeys([rule, *passed]))))
    return replace(seen, results=results, found=results.find(rule))
