"""`harness replay`: the command, its text output, and the files of `--out`."""

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import astuple

from harness import config as configuration
from harness.cli import output
from harness.cli.options import (
    FILE,
    config_options,
    escape_name,
    json_option,
    read_history,
    target_option,
    warn_if_unknown_target,
)
from harness.core.attempt import SCHEMA
from harness.core.names import short_name
from harness.core.text import pluralize, to_json
from harness.errors import HarnessError
from harness.reports.text import NO_ATTEMPTS, Cell, Table, duration
from harness.tuning.replay import (
    UNUSED_FIELDS,
    ChangedAttempt,
    Comparison,
    GapStop,
    Judgement,
    ReplayTotals,
    RuleTotals,
    replay_and_compare,
)
from harness.tuning.scenario import SETTABLE_KEYS, InterventionTable, Scenario, load, presets

_ROWS_SHOWN = 30

_SCENARIO_HELP = """\
A scenario is a TOML or JSON file with the keys of --set. It may also fix a value for every attempt:

\b
  [intervention]
  mode = "hard_interventional"
  [[intervention.targets]]
  target_kind = "feature_node"
  name = "journal"
  value = "noisy"

\b
  target_kind   name      value
  feature_node  health    ok, failed or unchecked
                rule      a scan result, such as pass
                journal   clean, noisy or unchecked
  latent_node   mode      a mode, such as passed
                approach  any text
                gap       true or false
  target        (none)    ACCEPT or REVERT

Whatever follows from a fixed value is recomputed, except that `target` only overwrites the final verdict. The
presets noisy-journal, one-approach and keep-everything are an example of each kind, in that order.
"""


@click.command(epilog=_SCENARIO_HELP)
@click.option(
    "--scenario",
    "source",
    type=FILE,
    metavar="FILE",
    help=f"A scenario file (see below), or a preset: {', '.join(presets())}.",
)
@click.option(
    "--set",
    "assignments",
    metavar="KEY=VALUE",
    multiple=True,
    help=f"Change a setting, overriding the scenario. May be repeated. Keys: {', '.join(SETTABLE_KEYS)}. "
    "policy.order exists only here: journal-first, in place of rule-first, lets new journal noise revert a "
    "passing fix.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write effective-config.json, which runs the scenario again, and two files to share: manifest.json "
    "and rules.csv, which names your targets. Those two give an intervention only as its mode and a SHA-256, "
    "which a reader could reverse by trying the few possible values.",
)
@target_option
@config_options
@json_option
def replay(
    source: str | None,
    assignments: tuple[str, ...],
    out: Path | None,
    target: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Judge the recorded attempts again, to see what another policy would have done.

    Each attempt is judged under its stored policy, except for the keys that you set. The output lists the
    judgements that change, what stopping at each scanner gap would have saved or lost, and what the history
    cannot tell: it has only the recorded attempts, though another verdict would have led to others.
    """
    scenario = load(source, assignments)
    with read_history(configuration.load(config, db)) as history:
        attempts_by_rule = history.attempts_by_rule(escape_name(target), unread=UNUSED_FIELDS)
        comparison = replay_and_compare(attempts_by_rule, scenario)
        if not comparison.totals.attempts:
            warn_if_unknown_target(history, target)
    if out:
        _write_files(out, scenario, comparison)
    if as_json:
        output.show_document(
            **_shareable_settings(scenario),
            totals=comparison.totals,
            changes=comparison.changes,
            stops=comparison.stops,
            cannot_tell=comparison.cannot_tell,
        )
    else:
        output.show(_format_comparison(scenario, comparison))


def _format_comparison(scenario: Scenario, comparison: Comparison) -> str:
    if not comparison.totals.attempts:
        return NO_ATTEMPTS
    blocks = [_format_overview(scenario, comparison.totals)]
    if comparison.changes:
        blocks.append(_format_changes(comparison.changes))
    blocks.append(_format_savings(comparison.totals))
    if comparison.stops:
        blocks.append(_format_stops(comparison.stops))
    if comparison.cannot_tell:
        lines = [
            f"  {pluralize(caveat.attempts, 'attempt')}: {caveat.message}"
            for caveat in comparison.cannot_tell
        ]
        blocks.append("\n".join(["The history cannot tell:", *lines]))
    return "\n\n".join(blocks)


def _format_overview(scenario: Scenario, totals: ReplayTotals) -> str:
    return (
        f"Replayed {pluralize(totals.attempts, 'attempt')} {_format_conditions(scenario)}\n"
        f"  verdicts changed  {totals.verdicts_changed:,}\n"
        f"  modes changed     {totals.modes_changed:,}\n"
        f"  good fixes lost   {totals.good_fixes_lost:,}\n"
        f"  accepted          {totals.accepted_before:,} -> {totals.accepted_after:,}\n"
        f"  gaps              {totals.gaps_before:,} -> {totals.gaps_after:,}\n"
        f"  payloads          {totals.payloads_before:,} -> {totals.payloads_after:,}"
    )


def _format_conditions(scenario: Scenario) -> str:
    conditions = [f"{key}={to_json(value)}" for key, value in scenario.settings.items()]
    if intervention := scenario.intervention:
        conditions.append(f"{intervention.mode} {intervention.signature}")
    if not conditions:
        return "as recorded"
    return f"with {', '.join(conditions)}"


def _format_changes(changes: Sequence[ChangedAttempt]) -> str:
    rows = []
    # The table may be cut short, so the good fixes lost come first, and then the other changed verdicts.
    for change in sorted(changes, key=lambda change: (not change.good_fix_lost, not change.verdict_changed)):
        row = (
            change.target,
            short_name(change.rule),
            change.attempt.number if change.attempt else None,
            _format_judgement(change.recorded),
            _format_judgement(change.replayed),
            "good fix lost" if change.good_fix_lost else None,
        )
        rows.append(row)
    return _truncated_table(("Target", "Rule", "No", "Recorded", "Replayed", "Note"), rows)


def _format_judgement(judgement: Judgement) -> str:
    text = f"{judgement.verdict} {judgement.mode}"
    if judgement.scanner_gap_detected:
        text += ", gap"
    return text


def _format_savings(totals: ReplayTotals) -> str:
    if not totals.attempts_saved:
        return "No attempt follows a gap, so the history does not show what stopping at one saves or costs."
    return (
        f"Stopping at a gap would have saved {pluralize(totals.attempts_saved, 'attempt')} "
        f"(time: {duration(totals.seconds_saved)}) "
        f"and cost {pluralize(totals.late_successes_lost, 'late success', 'late successes')}."
    )


def _format_stops(stops: Sequence[GapStop]) -> str:
    rows = []
    # Those that would have cost a fix come first, and then those that would have saved the most.
    for stop in sorted(stops, key=lambda stop: (stop.late_success is None, -stop.attempts_saved)):
        late_success = None
        if stop.late_success is not None:
            late_success = f"attempt {stop.late_success}"
        rule = short_name(stop.rule)
        time_saved = duration(stop.seconds_saved)
        rows.append((stop.target, rule, stop.at_attempt, stop.attempts_saved, time_saved, late_success))
    return _truncated_table(
        ("Target", "Rule", "Stop at", "Attempts saved", "Time saved", "Late success"), rows
    )


def _truncated_table(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    text = Table(columns, rows[:_ROWS_SHOWN]).as_text()
    if len(rows) > _ROWS_SHOWN:
        text += f"\nand {len(rows) - _ROWS_SHOWN:,} more; --json has them all"
    return text


def _write_files(folder: Path, scenario: Scenario, comparison: Comparison) -> None:
    """Write the files of `--out`. Only the config holds the fixed values, and no file holds a script."""
    manifest = {
        "schema": SCHEMA,
        **_shareable_settings(scenario),
        "totals": comparison.totals,
        "cannot_tell": comparison.cannot_tell,
    }
    files = {
        "effective-config.json": to_json(scenario, indent=2),
        "manifest.json": to_json(manifest, indent=2),
        "rules.csv": _rules_table(comparison.rules, scenario.intervention).as_csv(),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise HarnessError("output_unwritable", f"cannot write {error.filename}: {error.strerror}") from None


def _shareable_settings(scenario: Scenario) -> dict[str, object]:
    """Return what the manifest and `--json` say of a scenario: its settings and its signature."""
    members: dict[str, object] = {"set": scenario.settings}
    if intervention := scenario.intervention:
        members["intervention"] = {"mode": intervention.mode, "signature": intervention.signature}
    return members


def _rules_table(rules: Sequence[RuleTotals], intervention: InterventionTable | None) -> Table:
    columns = ["target", "rule", *ReplayTotals.__struct_fields__]
    rows = [[rule.target, rule.rule, *astuple(rule.totals)] for rule in rules]
    if intervention:
        # On every row, so that none passes for an observation once it is pasted into another table.
        columns += ["intervention_mode", "intervention_signature"]
        for row in rows:
            row += [intervention.mode, intervention.signature]
    return Table(columns, rows)
