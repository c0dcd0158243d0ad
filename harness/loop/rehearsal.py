"""`run --dry-run`."""

from collections import Counter
from collections.abc import Sequence

from harness.core import events
from harness.core.run import tally
from harness.core.text import counted
from harness.fixes import shell
from harness.loop import episode, preflight
from harness.loop.agenda import Agenda
from harness.loop.log import Log
from harness.loop.night import Night


def rehearse(night: Night, rules: Sequence[str], previous: Log | None) -> None:
    """Scan, and say what would be tried first for each rule. Changes and records nothing."""
    log = night.log
    if previous and previous.state.finished is None:
        log.show(
            events.Warned("run_unfinished", "the last run did not finish, and a real run would resume it")
        )
    preflight.require_healthy(night)
    results = preflight.survey(night, rules)
    log.show(night.survey.as_event(results))
    agenda, ready = Agenda(night, rules, None), Counter[bool]()
    for rule in agenda.pending():
        barred = agenda.barred(rule)
        offer = (
            None
            if barred
            else night.ladder.offer(episode.situation_of(night, results, rule), ready_only=True)
        )
        if offer:
            approach = shell.approach_of(offer.proposal.script)
            plan = f"{offer.worker}: {approach.summary if approach else 'changes nothing'}"
        else:
            plan = (
                barred.reason
                if barred
                else next((f"ask {worker}" for worker in night.ladder.adaptive), "no worker has a fix")
            )
        log.show(events.Planned(rule, plan, offer.proposal.script if offer else None))
        ready[offer is not None] += 1
    failing = counted(ready.total(), "failing rule")
    summary = f"Dry run: a fix is ready for {ready[True]} of {failing}. Nothing was changed."
    log.show(events.Finished(summary, tally(night.survey.as_event(results)), {}, {}))
