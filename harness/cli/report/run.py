import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option, reading, target_option
from harness.core.text import inert


@click.command()
@click.option(
    "--run",
    "run_id",
    metavar="ID",
    help="`last`, an id, or the start of one. [default: each target's latest]",
)
@target_option
@config_options
@json_option
def run(run_id: str | None, target: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """Tell what a run changed, and what it left for a person."""
    from harness.clock import now
    from harness.report import gather, terminal

    with reading(configuration.load(config, db)) as history:
        find = gather.require if target else gather.gather
        reports = find(history, now(), target and inert(target), run_id)
    if as_json:
        output.show_document(targets=reports)
    else:
        output.show(terminal.as_text(reports))
