import click

from harness import config as configuration
from harness.cli.options import FILE, config_options, reading, target_option
from harness.core.text import inert


@click.command()
@click.option(
    "--run",
    "run_id",
    metavar="ID",
    help="`last`, an id, or the start of one. [default: each target's latest]",
)
@click.option(
    "--out", required=True, type=FILE, metavar="FILE", help="Where to write the page; - for stdout."
)
@target_option
@config_options
def html(run_id: str | None, out: str, target: str | None, config: str | None, db: str | None) -> None:
    """Write the report of a run as one page that needs no network."""
    from harness.clock import now
    from harness.report import files, gather, page

    settings = configuration.load(config, db)
    with reading(settings) as history:
        reports = gather.require(history, now(), target and inert(target), run_id)
    files.write(out, page.as_html(reports, now()).encode(), sources=files.sources_of(settings, config))
