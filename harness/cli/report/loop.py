import click
from msgspec.structs import asdict

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option, reading, target_option, warn_if_unknown
from harness.cli.report.scope import run_option
from harness.tuning.episodes import scope_of
from harness.tuning.measures import measure
from harness.tuning.symptoms import symptoms
from harness.tuning.text import loop as loop_report


@click.command()
@target_option
@run_option
@config_options
@json_option
def loop(target: str | None, run: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """Show where the attempts, time and tokens went, and the symptoms that this reveals."""
    with reading(configuration.load(config, db)) as history:
        measures, worked = measure(history, scope_of(history, target, run))
        if not measures.attempts:
            warn_if_unknown(history, target)
    found = symptoms(measures, worked)
    if as_json:
        output.show_document(**asdict(measures), symptoms=found)
    else:
        output.show(loop_report.as_text(measures, found))
