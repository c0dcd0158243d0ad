"""`harness report run`."""

import click

from harness import clock
from harness import config as configuration
from harness.cli import output
from harness.cli.options import as_stored, config_options, json_option, reading, target_option
from harness.cli.report.scope import latest_run_option


@click.command()
@latest_run_option
@target_option
@config_options
@json_option
def run(run_id: str | None, target: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """Tell what a run changed, and what it left for a person."""
    from harness.queries import reports
    from harness.report import terminal

    target = as_stored(target)
    with reading(configuration.load(config, db)) as history:
        # An empty history is no error, but a target that it lacks is probably mistyped.
        if target:
            found = reports.require(history, clock.now(), target, run_id)
        else:
            found = reports.find(history, clock.now(), target, run_id)
    if as_json:
        output.show_document(targets=found)
    else:
        output.show(terminal.as_text(found))
