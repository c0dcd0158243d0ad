"""`run --dry-run`: scan, and say what would be tried first for each rule. Changes and records nothing."""

from msgspec.structs import replace

from harness.config import RunSettings
from harness.core import events
from harness.core.brief import Situation
from harness.core.names import short_name
from harness.core.run import tally
from harness.core.text import counted
from harness.errors import TargetFailed
from harness.fixes import lockouts, shell
from harness.loop.choice import RuleChoice
from harness.loop.derivations import Derivations
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog
from harness.loop.refusals import Refusals
from harness.loop.rule import situation_of
from harness.loop.scan_state import ScanState
from harness.loop.scheduler import Scheduler
from harness.retry import Patience
from harness.target.target import Target
from harness.workers.ladder import Ladder


def dry_run(
    target: Target,
    ladder: Ladder,
    log: EventLog,
    settings: RunSettings,
    rules: RuleChoice,
    *,
    retry_harmful: bool,
) -> None:
    HealthMonitor(target.host, log).require_healthy()
    patience = Patience(settings.retry_timeout, log.show_retry)
    scan_state = ScanState(target, log, patience, rescan_sweeps=settings.rescan_sweeps)
    results = scan_state.scan_profile()
    scan_state.require_kernel(results)
    scan_state.require_selected(rules)
    scanned = scan_state.as_event(results)
    log.show(scanned)

    scheduler = Scheduler(scan_state, log, settings, rules)
    refusals = Refusals(log, retry_harmful=retry_harmful)
    login = patience.despite(TargetFailed, target.host.login) if target.host.boots else None
    pending = scheduler.pending()
    ready = 0
    for rule in pending:
        left_alone = scheduler.left_alone(rule)
        if left_alone:
            planned = events.Planned(rule, left_alone.reason)
        else:
            false_pass = scan_state.false_passes.get(rule)
            situation = situation_of(rule, results, log, settings, false_pass)
            situation = replace(situation, derived_fixes=Derivations(results, rule, false_pass).fixes)
            planned = _plan(situation, ladder, refusals)
            if login and (how := lockouts.lockout(planned.script, situation.explanation, login)):
                message = f"{short_name(rule)} would lock us out: it {how}; {lockouts.ADVICE}"
                log.show(events.Warned("lockout", message))
        log.show(planned)
        if planned.script is not None:
            ready += 1

    for rule, after_boot in scan_state.after_boot.items():
        if rule not in pending and rules.has(rule, scan_state.severities[rule]):
            log.show(events.Planned(rule, after_boot.in_words))

    failing = counted(len(pending), "failing rule")
    summary = f"Dry run: a fix is ready for {ready} of {failing}. Nothing was changed."
    log.show(events.Finished(summary, before=tally(scanned), after={}, outcomes={}))


def _plan(situation: Situation, ladder: Ladder, refusals: Refusals) -> events.Planned:
    # No model or program is asked, since that may cost money.
    offer = ladder.offer(situation, ready_only=True)
    if offer:
        script = offer.proposal.script
        refusal = refusals.reason(situation.rule, script)
        if refusal:
            return events.Planned(situation.rule, f"{offer.worker}: not to be applied, because {refusal}")
        approach = shell.approach_of(script)
        summary = approach.summary if approach else "changes nothing"
        return events.Planned(situation.rule, f"{offer.worker}: {summary}", script)
    if ladder.adaptive:
        return events.Planned(situation.rule, f"ask {ladder.adaptive[0]}")
    return events.Planned(situation.rule, "no worker has a fix")
