"""`replay` for a person."""

from collections.abc import Sequence

from harness.core.document import to_json
from harness.core.names import short_name
from harness.core.text import counted
from harness.report.figures import NO_ATTEMPTS, duration
from harness.report.tables import Cell, Table
from harness.tuning.replay.caveats import Caveat
from harness.tuning.replay.compare import ChangedAttempt, Comparison, Judgement, ReplayTotals
from harness.tuning.replay.scenario import Scenario
from harness.tuning.replay.stops import GapStop

_ROWS_SHOWN = 30


def as_text(scenario: Scenario, comparison: Comparison) -> str:
    if not comparison.totals.attempts:
        return NO_ATTEMPTS
    blocks = [_overview(scenario, comparison.totals)]
    if comparison.changes:
        blocks.append(_changes(comparison.changes))
    blocks.append(_effect_of_stopping(comparison.totals))
    if comparison.stops:
        blocks.append(_stops(comparison.stops))
    if comparison.cannot_tell:
        blocks.append(_caveats(comparison.cannot_tell))
    return "\n\n".join(blocks)


def _overview(scenario: Scenario, totals: ReplayTotals) -> str:
    return (
        f"Replayed {counted(totals.attempts, 'attempt')} {_conditions(scenario)}\n"
        f"  verdicts changed  {totals.verdicts_changed:,}\n"
        f"  modes changed     {totals.modes_changed:,}\n"
        f"  good fixes lost   {totals.good_fixes_lost:,}\n"
        f"  accepted          {totals.accepted_before:,} -> {totals.accepted_after:,}\n"
        f"  gaps              {totals.gaps_before:,} -> {totals.gaps_after:,}\n"
        f"  payloads          {totals.payloads_before:,} -> {totals.payloads_after:,}"
    )


def _conditions(scenario: Scenario) -> str:
    conditions = [f"{key}={to_json(value)}" for key, value in scenario.settings.items()]
    if intervention := scenario.intervention:
        conditions.append(f"{intervention.mode} {intervention.signature}")
    if not conditions:
        return "as recorded"
    return f"with {', '.join(conditions)}"


def _changes(changes: Sequence[ChangedAttempt]) -> str:
    rows = []
    # The table may be cut short, so the good fixes lost come first, and then the other changed verdicts.
    for change in sorted(changes, key=lambda change: (not change.good_fix_lost, not change.verdict_changed)):
        row = (
            change.target,
            short_name(change.rule),
            change.attempt.number if change.attempt else None,
            _judgement(change.recorded),
            _judgement(change.replayed),
            "good fix lost" if change.good_fix_lost else None,
        )
        rows.append(row)
    return _first_rows(("Target", "Rule", "No", "Recorded", "Replayed", "Note"), rows)


def _judgement(judgement: Judgement) -> str:
    text = f"{judgement.verdict} {judgement.mode}"
    if judgement.scanner_gap_detected:
        text += ", gap"
    return text


def _effect_of_stopping(totals: ReplayTotals) -> str:
    if not totals.attempts_saved:
        return "No attempt follows a gap, so the history does not show what stopping at one saves or costs."
    return (
        f"Stopping at a gap would have saved {counted(totals.attempts_saved, 'attempt')} "
        f"(time: {duration(totals.seconds_saved)}) "
        f"and cost {counted(totals.late_successes_lost, 'late success', 'late successes')}."
    )


def _stops(stops: Sequence[GapStop]) -> str:
    rows = []
    # Those that would have cost a fix come first, and then those that would have saved the most.
    for stop in sorted(stops, key=lambda stop: (stop.late_success is None, -stop.attempts_saved)):
        late_success = None
        if stop.late_success is not None:
            late_success = f"attempt {stop.late_success}"
        rule = short_name(stop.rule)
        time_saved = duration(stop.seconds_saved)
        rows.append((stop.target, rule, stop.at_attempt, stop.attempts_saved, time_saved, late_success))
    return _first_rows(("Target", "Rule", "Stop at", "Attempts saved", "Time saved", "Late success"), rows)


def _caveats(caveats: Sequence[Caveat]) -> str:
    lines = ["The history cannot tell:"]
    for caveat in caveats:
        lines.append(f"  {counted(caveat.attempts, 'attempt')}: {caveat.message}")
    return "\n".join(lines)


def _first_rows(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    text = Table(columns, rows[:_ROWS_SHOWN]).as_text()
    if len(rows) > _ROWS_SHOWN:
        text += f"\nand {len(rows) - _ROWS_SHOWN:,} more; --json has them all"
    return text
