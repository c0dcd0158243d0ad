"""`replay` for a person."""

from collections.abc import Sequence

from harness.core.document import to_json
from harness.core.names import short_name
from harness.core.text import counted
from harness.report.figures import NO_ATTEMPTS, duration
from harness.report.tables import Table
from harness.tuning.replay import Change, Replay, Ruling, Stop, Tally
from harness.tuning.scenario import Scenario

_ROWS_SHOWN = 30


def as_text(scenario: Scenario, replay: Replay) -> str:
    if not replay.totals.attempts:
        return NO_ATTEMPTS
    caveats = [f"  {counted(caveat.attempts, 'attempt')}: {caveat.message}" for caveat in replay.cannot_tell]
    blocks = [
        _summary(scenario, replay.totals),
        _shortened(_changes(replay.changes)),
        _stopping(replay.totals),
        _shortened(_stops(replay.stops)),
        "\n".join(["The history cannot tell:", *caveats]) if caveats else "",
    ]
    return "\n\n".join(filter(None, blocks))


def _summary(scenario: Scenario, totals: Tally) -> str:
    changes = [f"{key}={to_json(value)}" for key, value in scenario.settings.items()]
    if given := scenario.intervention:
        changes.append(f"{given.mode} {given.signature}")
    facts = {
        "verdicts changed": f"{totals.verdicts_changed:,}",
        "modes changed": f"{totals.modes_changed:,}",
        "good fixes lost": f"{totals.good_fixes_lost:,}",
        "accepted": f"{totals.accepted_before:,} -> {totals.accepted_after:,}",
        "gaps": f"{totals.gaps_before:,} -> {totals.gaps_after:,}",
        "payloads": f"{totals.payloads_before:,} -> {totals.payloads_after:,}",
    }
    how = f"with {', '.join(changes)}" if changes else "as recorded"
    heading = f"Replayed {counted(totals.attempts, 'attempt')} {how}"
    return "\n".join([heading, *(f"  {name:<18}{text}" for name, text in facts.items())])


def _changes(changes: Sequence[Change]) -> Table:
    gravest_first = sorted(
        changes,
        key=lambda change: (not change.good_fix_lost, change.recorded.verdict is change.replayed.verdict),
    )
    return Table(
        ("Target", "Rule", "No", "Recorded", "Replayed", "Note"),
        [
            (
                *(change.target, short_name(change.rule), change.attempt.number if change.attempt else None),
                *(_ruling(change.recorded), _ruling(change.replayed)),
                "good fix lost" if change.good_fix_lost else None,
            )
            for change in gravest_first
        ],
    )


def _ruling(ruling: Ruling) -> str:
    return f"{ruling.verdict} {ruling.mode}" + (", gap" if ruling.scanner_gap_detected else "")


def _stopping(totals: Tally) -> str:
    if not totals.attempts_saved:
        return "No attempt follows a gap, so the history does not show what stopping at one saves or costs."
    return (
        f"Stopping at a gap would have saved {counted(totals.attempts_saved, 'attempt')} "
        f"(time: {duration(totals.seconds_saved)}) "
        f"and cost {counted(totals.late_successes_lost, 'late success', 'late successes')}."
    )


def _stops(stops: Sequence[Stop]) -> Table:
    return Table(
        ("Target", "Rule", "Stop at", "Attempts saved", "Time saved", "Late success"),
        [
            (
                *(stop.target, short_name(stop.rule), stop.at_attempt, stop.attempts_saved),
                duration(stop.seconds_saved),
                stop.late_success and f"attempt {stop.late_success}",
            )
            for stop in sorted(stops, key=lambda stop: (stop.late_success is None, -stop.attempts_saved))
        ],
    )


def _shortened(table: Table) -> str:
    if not table.rows:
        return ""
    more = len(table.rows) - _ROWS_SHOWN
    text = Table(table.columns, table.rows[:_ROWS_SHOWN]).as_text()
    return f"{text}\nand {more:,} more; --json has them all" if more > 0 else text
