from pathlib import Path

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import FILE, config_options, json_option, reading, target_option, warn_if_unknown
from harness.core.text import inert
from harness.tuning import bundle
from harness.tuning import replay as replaying
from harness.tuning import scenario as scenarios
from harness.tuning.text import replay as replay_report


@click.command()
@click.option(
    "--scenario",
    "source",
    type=FILE,
    metavar="FILE",
    help=f"A scenario, or a preset: {', '.join(scenarios.presets())}.",
)
@click.option(
    "--set",
    "assignments",
    metavar="KEY=VALUE",
    multiple=True,
    help=f"Change the policy: {', '.join(scenarios.KEYS)}.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the effective config, a manifest and a table of rules here.",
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
    """Judge the recorded attempts again, to see what another policy would have done."""
    scenario = scenarios.load(source, assignments)
    with reading(configuration.load(config, db)) as history:
        result = replaying.replay(history.attempts_by_rule(target and inert(target)), scenario)
        if not result.totals.attempts:
            warn_if_unknown(history, target)
    if out:
        bundle.write(out, scenario, result)
    if as_json:
        output.show_document(
            **bundle.heading(scenario),
            totals=result.totals,
            changes=result.changes,
            stops=result.stops,
            cannot_tell=result.cannot_tell,
        )
    else:
        output.show(replay_report.as_text(scenario, result))
