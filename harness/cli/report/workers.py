"""`harness report workers`"""

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option, reading, target_option, warn_if_unknown
from harness.cli.report.scope import run_option
from harness.tuning.episodes import read_episodes
from harness.tuning.scores import text
from harness.tuning.scores.grades import UNREAD, GroupBy, grade
from harness.tuning.selection import select


@click.command()
@click.option("--by", type=click.Choice([by.value for by in GroupBy]), default="worker", show_default=True)
@target_option
@run_option
@config_options
@json_option
def workers(
    by: str, target: str | None, run: str | None, config: str | None, db: str | None, as_json: bool
) -> None:
    """Score each worker or model, and name the change to its prompt that would help."""
    settings = configuration.load(config, db)
    budget = settings.run.rule_attempts
    with reading(settings) as history:
        selection = select(history, target, run)
        grades = grade(read_episodes(history, selection, unread=UNREAD), GroupBy(by), budget)
        if not grades:
            warn_if_unknown(history, target)
    if as_json:
        output.show_document(by=by, assumed_budget=budget, workers=grades)
    else:
        output.show(text.as_text(grades, GroupBy(by), budget))
