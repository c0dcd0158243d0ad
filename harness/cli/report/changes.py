"""`harness report changes`."""

import click

from harness import clock
from harness import config as configuration
from harness.cli import output
from harness.cli.options import as_stored, config_options, json_option, reading, target_option
from harness.cli.report.scope import latest_run_option
from harness.core.masking import masked


@click.command()
@latest_run_option
@target_option
@click.option("--reverted", is_flag=True, help="Add what the fixes did that were taken back.")
@click.option("--format", "format_", type=click.Choice(["text", "markdown", "json"]), default="text")
@config_options
@json_option
def changes(
    run_id: str | None,
    target: str | None,
    reverted: bool,
    format_: str,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """List what each fix really changed on the host, with diffs, for a change board."""
    from harness.queries import reports
    from harness.queries.changes import changes_in
    from harness.report import changes as rendering

    target = as_stored(target)
    with reading(configuration.load(config, db)) as history:
        find = reports.require if target else reports.find
        of_runs = find(history, clock.now(), target, run_id, runs_first=True)
        found = [changes_in(report, reverted=reverted) for report in of_runs]
    if as_json or format_ == "json":
        output.show_document(targets=found)
    elif format_ == "markdown":
        output.show(rendering.as_markdown(masked(found)))
    else:
        output.show(rendering.as_text(found))
