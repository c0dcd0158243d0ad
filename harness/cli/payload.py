"""`harness payload`: what the architect would get for a rule."""

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import attempts_of, config_options, json_option, reading
from harness.core.payload import as_it_stands
from harness.tuning.advice import advise_on
from harness.workers.prompts import architect_prompt


@click.command()
@click.option("--rule", required=True, metavar="RULE", help="The rule, by any of its names.")
@click.option("--target", metavar="NAME", help="The target. [default: the config's, else `default`]")
@config_options
@json_option
def payload(rule: str, target: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """Show what the architect would be told of a rule now: a prompt, or the payload with --json."""
    settings = configuration.load(config, db)
    with reading(settings) as history:
        attempts = attempts_of(history, settings, target, rule)
        current = as_it_stands(attempts, settings.decision_policy, advise_on)
    if as_json:
        output.show_json(current)
    else:
        output.show(architect_prompt(current))
