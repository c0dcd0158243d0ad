"""`evaluate --scan`: take the evidence from the target itself."""

from dataclasses import replace
from datetime import datetime

from harness.core import names, noise
from harness.core.evidence import Health
from harness.core.policy import Policy
from harness.evaluator.evidence import Seen
from harness.evaluator.sources import NO_JOURNAL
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
        return replace(seen, warnings=[NO_JOURNAL])
    timed = [
        (datetime.fromisoformat(entry.time).timestamp(), entry) for entry in read_entries(log) if entry.time
    ]
    began = max((time for time, _ in timed), default=0) - (seen.duration or _ASSUMED_SECONDS)
    since = [entry for time, entry in timed if time >= began]
    return replace(
        seen, journal=noise.assess(since, (entry for time, entry in timed if time < began), policy)
    )


def with_scan(seen: Seen, host: Host) -> Seen:
    """Scan the rule, and with `--before` every rule that passed then."""
    known = host.rule_ids()
    rule = names.resolve(seen.rule, known, "the content")
    passed = [other for other, result in (seen.before or {}).items() if result.passing and other in known]
    results = read_results(host.scan(list(dict.fromkeys([rule, *passed]))))
    return replace(seen, results=results, found=results.find(rule))
