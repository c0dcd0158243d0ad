"""Which rules a run works on, in which order, and for how long."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from harness.core import events, names
from harness.core.events import Outcome, Phase, RuleBegun, RuleEnded, RunStage
from harness.core.evidence import Result
from harness.errors import HarnessError
from harness.loop.group import Splits, Turns, fix_together
from harness.loop.rule import fix_rule
from harness.loop.state import Run

_FINAL = (Outcome.ESCALATED, Outcome.WITHDRAWN)
"""The outcomes of rules that a resumed run does not take up again."""
_TRIED = (Outcome.UNFIXED, Outcome.EXHAUSTED, Outcome.PAUSED)


@dataclass
class _Progress:
    done: set[str]
    fixes_at_applicability_scan: int
    """How many fixes had been accepted when the rules that did not apply were last scanned."""
    paused: set[str] = field(default_factory=set)
    had_second_turn: set[str] = field(default_factory=set)


def fix_all_rules(run: Run) -> None:
    """Give each failing rule its turn, in a group where that is possible."""
    progress = _Progress({rule for rule in run.state.ended if _is_final(run, rule)}, len(run.state.accepted))
    splits = Splits()
    while pending := _refill(run, progress):
        rule = pending[0]
        endings = []
        # A root folder has little to gain, and its draft could not tell one fix's changes from another's.
        if run.host.boots:
            endings = fix_together(run, _coming_turns(run, pending, progress), splits)
        for ended in endings or [_take_turn(run, rule, progress)]:
            progress.done.add(ended.rule)
            run.log.add(ended)
            if ended.outcome is Outcome.PAUSED and rule not in progress.had_second_turn:
                progress.paused.add(rule)
        run.log.defer_timings(RunStage.RULES)
    for name, rules in run.named_rules.items():
        _warn_if_nothing_to_do(run, name, [rule for rule in rules if rule in run.scans.results])


def pending_rules(run: Run, done: Collection[str] = ()) -> list[str]:
    """Return the failing rules still to work on: the worst first if asked, and those of `run.last` last.

    Otherwise packages come first, since one may undo an earlier fix, or make it needless.
    """
    results = run.scans.results
    failing = [rule for rule in results if results[rule].is_open and _is_due(run, rule, done)]
    failing.sort(key=lambda rule: not run.scans.footprint(rule).reads_only_packages)
    if run.options.severity:
        failing.sort(key=lambda rule: -names.severity_rank(run.scans.severities[rule]))
    return sorted(failing, key=lambda rule: _place_among_last(run, rule))


def held_or_waived(run: Run, rule: str) -> RuleEnded | None:
    """Return how a rule ends if a person has told us to leave it alone."""
    aliases = run.scans.aliases[rule]
    if any(names.matches(pattern, rule, aliases) for pattern in run.settings.hold):
        return RuleEnded(rule, Outcome.HELD, "it is on the hold-back list, run.hold")
    if waiver := run.waiver_of(rule):
        return RuleEnded(rule, Outcome.WAIVED, waiver.reason)
    return None


def _refill(run: Run, progress: _Progress) -> list[str]:
    """Return the pending rules, after adding more if the ordinary ones have run out."""
    pending = pending_rules(run, progress.done)
    # Before the rules that come last, since one of those may bar any further change.
    if (pending and not _place_among_last(run, pending[0])) or run.limit_reached():
        return pending
    _scan_for_newly_applicable(run, progress)
    # A paused rule gets a second turn, since its worker may be back by now.
    progress.done -= progress.paused
    progress.had_second_turn |= progress.paused
    progress.paused.clear()
    return pending_rules(run, progress.done)


def _scan_for_newly_applicable(run: Run, progress: _Progress) -> None:
    """Scan the rules that did not apply, since a fix may have installed what they check."""
    fixes = len(run.state.accepted)
    if fixes <= progress.fixes_at_applicability_scan:
        return
    inapplicable = [rule for rule, result in run.scans.results.items() if result is Result.NOT_APPLICABLE]
    rules = [rule for rule in inapplicable if _is_due(run, rule, progress.done)]
    if not rules:
        return
    progress.fixes_at_applicability_scan = fixes
    run.log.working(Phase.SCAN, "the rules that did not apply")
    try:
        run.scans.rescan(rules)
    except HarnessError as error:
        message = f"could not scan for rules that apply since the fixes, so the next run has to: {error}"
        run.log.add(events.Warned("scan_failed", message))


def _coming_turns(run: Run, pending: Sequence[str], progress: _Progress) -> Turns:
    """Return the turns up to the first rule that is left alone, or that has its own place in the order."""
    done = len(progress.done)
    turns = {}
    for position, rule in enumerate(pending[: run.settings.group], start=done + 1):
        if _place_among_last(run, rule) or held_or_waived(run, rule):
            break
        turns[rule] = RuleBegun(rule, position, total=done + len(pending))
    return turns


def _take_turn(run: Run, rule: str, progress: _Progress) -> RuleEnded:
    progress.done.add(rule)
    if ended := held_or_waived(run, rule):
        return ended
    if limit := run.limit_reached():
        # In a resumed run it may have had a turn, whose outcome still holds.
        earlier = run.state.ending_of(rule)
        if earlier and earlier.outcome in _TRIED:
            return earlier
        return RuleEnded(rule, Outcome.NOT_REACHED, limit)
    position = len(progress.done)
    run.log.add(RuleBegun(rule, position, total=position + len(pending_rules(run, progress.done))))
    return fix_rule(run, rule)


def _warn_if_nothing_to_do(run: Run, name: str, rules: Sequence[str]) -> None:
    """Warn if none of the rules of one `--rule` had a turn."""
    if any(rule in run.state.ended or rule in run.scans.after_boot for rule in rules):
        return
    results = [run.scans.results[rule] for rule in rules]
    if any(result.is_open for result in results):
        message = f"what fails of {name} is below --severity {run.options.severity}"
    elif len(rules) == 1:
        message = f"{names.short_name(rules[0])} is {results[0]}, so needs no fix"
    else:
        message = f"no rule of {name} fails"
    run.log.add(events.Warned("nothing_to_do", message))


def _is_due(run: Run, rule: str, done: Collection[str]) -> bool:
    # A fix from before a resume may be withdrawn after it, which makes its rule final.
    return run.is_wanted(rule) and rule not in done and not _is_final(run, rule)


def _is_final(run: Run, rule: str) -> bool:
    ended = run.state.ended.get(rule)
    return ended is not None and ended.outcome in _FINAL


def _place_among_last(run: Run, rule: str) -> int:
    """Return the rule's place in `run.last`, from 1, or 0 if it is not there."""
    for place, pattern in enumerate(run.settings.last, start=1):
        if names.matches(pattern, rule, run.scans.aliases[rule]):
            return place
    return 0
