"""A run's events as lines of progress, and its closing summary."""

from collections import defaultdict
from textwrap import indent

from harness.core import events
from harness.core.events import Event, Outcome
from harness.core.names import short_name
from harness.core.run import tally
from harness.core.text import join_items, one_line, pluralize
from harness.core.verdict import Verdict
from harness.reports.text import counts

_MOST_RULES_NAMED = 20


def line(event: Event) -> str | None:
    """Return the line for an event, or None for bookkeeping that nobody needs to read."""
    match event:
        case events.Resumed():
            return "resuming the last run, which did not finish"
        case events.Scanned():
            return _scanned(event)
        case events.Scanning():
            return f"scanning: {scan_progress(event)}"
        case events.Warned(code, message):
            return one_line(f"warning ({code}): {message}")
        case events.Planned(rule, plan):
            return one_line(f"{short_name(rule)}: {plan}")
        case events.Judged():
            return _judged(event)
        case events.Decided(rule, decision, plan, by):
            return one_line(f"{decision} {short_name(rule)} ({by}): {plan or 'no plan'}")
        case events.Declined(rule, worker, reason):
            return one_line(f"declined  {short_name(rule)} ({worker}): {reason}")
        case events.Withdrawn(rule=rule, reason=reason):
            return one_line(f"WITHDRAWN {short_name(rule)}: {reason}")
        case events.RuleEnded():
            return _rule_ended(event)
    return None


def scan_progress(scanning: events.Scanning) -> str:
    text = f"{pluralize(scanning.done, 'rule')} done"
    if scanning.total:
        text = f"{scanning.done} of {pluralize(scanning.total, 'rule')} done"
    if scanning.rule:
        text += f", now at {short_name(scanning.rule)}"
    return one_line(text)


def summary(finished: events.Finished) -> str:
    by_outcome = defaultdict(list)
    for rule, outcome in finished.outcomes.items():
        by_outcome[outcome].append(short_name(rule))

    rows = [("before", counts(finished.before)), ("after", counts(finished.after))]
    for outcome in Outcome:
        if outcome in by_outcome:
            rows.append((outcome, _rules_with(outcome, by_outcome[outcome])))
    lost = [short_name(rule) for rule in finished.lost]
    rows.append(("lost", join_items(lost, _MOST_RULES_NAMED)))

    lines = [one_line(finished.summary)]
    for label, text in rows:
        if text:
            lines.append(f"  {label:<12}{one_line(text)}")
    return "\n".join(lines)


def _scanned(scanned: events.Scanned) -> str:
    if not scanned.final:
        return f"scanned: {counts(tally(scanned))}{_not_in_force(scanned)}"
    when = "after the closing reboot" if scanned.after_boot is None else "closing scan"
    return f"{when}: {counts(tally(scanned))}{_not_in_force(scanned)}"


def _not_in_force(scanned: events.Scanned) -> str:
    """Return what the programs said against the scan, as the end of a line."""
    unanswered = [rule for rule, effective in (scanned.effective or {}).items() if effective.no_answer]
    remarks = {
        "not in force, though the scanner is satisfied": scanned.false_passes,
        "no answer from the program": unanswered,
    }
    text = ""
    for remark, rules in remarks.items():
        if rules:
            text += f"; {remark}: {join_items([short_name(rule) for rule in rules])}"
    return one_line(text)


def _rules_with(outcome: Outcome, rules: list[str]) -> str:
    if outcome is Outcome.FIXED:  # They are many, and need nothing of the reader.
        return str(len(rules))
    if outcome is Outcome.AFTER_BOOT:
        return f"{len(rules)} to check after boot: {join_items(rules, _MOST_RULES_NAMED)}"
    return f"{len(rules)}: {join_items(rules, _MOST_RULES_NAMED)}"


def _judged(event: events.Judged) -> str:
    about = f"{event.worker}, attempt {event.number}"
    if event.seconds:
        about += f", {event.seconds:.0f} s"
    text = f"{short_name(event.rule)} ({about})"
    if event.verdict is Verdict.ACCEPT and event.after_boot:
        text += ": right on disk, to check after boot"
    if event.verdict is not Verdict.ACCEPT:
        text += f": {event.mode}. {event.reason}"
        if event.scanner_gap_detected:
            text += " scanner_gap_detected"
    return _with_prefix(event.verdict, text)


def _rule_ended(event: events.RuleEnded) -> str | None:
    # A fix has had its ACCEPT line, and the rules that were not reached would come all at once.
    if event.outcome in (Outcome.FIXED, Outcome.AFTER_BOOT, Outcome.NOT_REACHED):
        return None
    text = _with_prefix(event.outcome, f"{short_name(event.rule)}: {event.reason}")
    if event.outcome is Outcome.ESCALATED and event.explanation:
        text += "\n" + indent(event.explanation, "    ")
    return text


def _with_prefix(word: str, text: str) -> str:
    """Put a word before the text. The live display colours a line by its first word."""
    return f"{word:<9} {one_line(text)}"
