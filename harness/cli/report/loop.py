"""`harness report loop`"""

import click
from msgspec.structs import asdict

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option, reading, target_option, warn_if_unknown
from harness.cli.report.scope import run_option
from harness.tuning.selection import select
from harness.tuning.symptoms import text
from harness.tuning.symptoms.checks import find_symptoms
from harness.tuning.symptoms.measures import measure, read_without_evidence


@click.command()
@target_option
@run_option
@config_options
@json_option
def loop(target: str | None, run: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """Show where the attempts, time and tokens went, and the symptoms that this reveals."""
    with reading(configuration.load(config, db)) as history:
        selection = select(history, target, run)
        episodes = read_without_evidence(history, selection)
        measures = measure(history, selection, episodes)
        if not measures.attempts:
            warn_if_unknown(history, target)
    symptoms = find_symptoms(measures, episodes)
    if as_json:
        output.show_document(**asdict(measures), symptoms=symptoms)
    else:
        output.show(text.as_text(measures, symptoms))
