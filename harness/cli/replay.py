"""`harness replay`"""

from pathlib import Path

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import (
    FILE,
    as_stored,
    config_options,
    json_option,
    reading,
    target_option,
    warn_if_unknown,
)
from harness.tuning.replay import files, text
from harness.tuning.replay.compare import UNREAD, compare
from harness.tuning.replay.load import SETTABLE_KEYS, load, presets


@click.command()
@click.option(
    "--scenario",
    "source",
    type=FILE,
    metavar="FILE",
    help=f"A scenario, or a preset: {', '.join(presets())}.",
)
@click.option(
    "--set",
    "assignments",
    metavar="KEY=VALUE",
    multiple=True,
    help=f"Change the policy: {', '.join(SETTABLE_KEYS)}.",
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
    scenario = load(source, assignments)
    with reading(configuration.load(config, db)) as history:
        comparison = compare(history.attempts_by_rule(as_stored(target), unread=UNREAD), scenario)
        if not comparison.totals.attempts:
            warn_if_unknown(history, target)
    if out:
        files.write(out, scenario, comparison)
    if as_json:
        output.show_document(
            **files.public_part(scenario),
            totals=comparison.totals,
            changes=comparison.changes,
            stops=comparison.stops,
            cannot_tell=comparison.cannot_tell,
        )
    else:
        output.show(text.as_text(scenario, comparison))
