"""`harness report html`."""

import click

from harness import clock
from harness import config as configuration
from harness.cli import files
from harness.cli.options import FILE, as_stored, config_options, reading, target_option
from harness.cli.report.scope import latest_run_option
from harness.core.masking import masked


@click.command()
@latest_run_option
@click.option(
    "--out", required=True, type=FILE, metavar="FILE", help="Where to write the page; - for stdout."
)
@target_option
@config_options
def html(run_id: str | None, out: str, target: str | None, config: str | None, db: str | None) -> None:
    """Write the report of a run as one page that needs no network."""
    from harness.queries import reports
    from harness.report import page

    settings = configuration.load(config, db)
    now = clock.now()
    with reading(settings) as history:
        found = reports.require(history, now, as_stored(target), run_id)
    files.write(out, page.as_html(masked(found), now).encode(), inputs=files.inputs_of(settings, config))
