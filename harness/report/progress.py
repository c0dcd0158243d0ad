"""A run's events as lines for a person."""

from collections import defaultdict
from collections.abc import Mapping
from textwrap import indent

from harness.core import events
from harness.core.events import Event, Outcome
from harness.core.evidence import Result
from harness.core.names import short_name
from harness.core.run import tally
from harness.core.text import listed, one_line
from harness.core.verdict import Verdict


def line(event: Event) -> str | None:
    """None for the bookkeeping that nobody needs to read."""
    match event:
        case events.Resumed():
            return "resuming the last run, which did not finish"
        case events.Scanned():
            return f"{'after the closing reboot' if event.final else 'scanned'}: {counts(tally(event))}"
        case events.Warned(code, message):
            return one_line(f"warning ({code}): {message}")
        case events.Planned(rule, plan):
            return one_line(f"{short_name(rule)}: {plan}")
        case events.Judged():
            return _judged(event)
        case events.Decided():
            return one_line(
                f"{event.decision:<9} {short_name(event.rule)} ({event.by}): {event.plan or 'no plan'}"
            )
        case events.Withdrawn(_, rule, reason):
            return one_line(f"WITHDRAWN {short_name(rule)}: {reason}")
        case events.RuleEnded() if event.outcome not in (Outcome.FIXED, Outcome.NOT_REACHED):
            explanation = event.explanation if event.outcome is Outcome.ESCALATED else None
            heading = f"{event.outcome:<9} " + one_line(f"{short_name(event.rule)}: {event.reason}")
            return heading + (f"\n{indent(explanation, '    ')}" if explanation else "")
    return None


def summary(finished: events.Finished) -> str:
    rules = defaultdict(list)
    for rule, outcome in finished.outcomes.items():
        rules[outcome].append(short_name(rule))
    rows = [("before", counts(finished.before)), ("after", counts(finished.after))]
    rows += [
        (str(outcome), str(len(named)) + ("" if outcome is Outcome.FIXED else f": {listed(named, most=20)}"))
        for outcome in Outcome
        if (named := rules[outcome])
    ]
    rows.append(("lost", listed(list(map(short_name, finished.lost)), most=20)))
    return "\n".join(
        [one_line(finished.summary), *(f"  {name:<12}{one_line(text)}" for name, text in rows if text)]
    )


def counts(results: Mapping[Result, int]) -> str:
    return ", ".join(f"{count} {result}" for result, count in results.items())


def _judged(event: events.Judged) -> str:
    took = f", {event.seconds:.0f} s" if event.seconds else ""
    gap = " scanner_gap_detected" if event.scanner_gap_detected else ""
    why = "" if event.verdict is Verdict.ACCEPT else f": {event.mode}. {event.reason}{gap}"
    return f"{event.verdict:<9} " + one_line(
        f"{short_name(event.rule)} ({event.worker}, attempt {event.number}{took}){why}"
    )
