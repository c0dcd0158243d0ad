"""`harness report drift`."""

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
def drift(run_id: str | None, target: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """Tell what passed last time and has failed since, and why."""
    from harness.queries import reports
    from harness.queries.target_report import drifts_in
    from harness.report.drift import as_text

    target = as_stored(target)
    with reading(configuration.load(config, db), mention_empty=True) as history:
        find = reports.require if target else reports.find
        found = drifts_in(find(history, clock.now(), target, run_id))
    if as_json:
        output.show_document(targets=found)
    else:
        output.show(as_text(found))
