import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option, reading, target_option, warn_if_unknown
from harness.core import names
from harness.core.text import inert
from harness.report import attempts


@click.command()
@click.option("--rule", metavar="RULE", help="Only this rule, by any of its names.")
@target_option
@config_options
@json_option
def history(rule: str | None, target: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """List the recorded attempts, oldest first."""
    with reading(configuration.load(config, db)) as stored:
        found = stored.attempts(target and inert(target), stored.rules.lookup(inert(rule)) if rule else None)
        if not found:
            warn_if_unknown(stored, target)
        if rule and not found:
            output.note(
                f"No attempts of {rule}{names.suggestions(rule, dict.fromkeys(stored.rules.ids(), ()))}"
            )
    if as_json:
        output.show_document(attempts=found)
    elif found:
        output.show(attempts.table(found).as_text())
    elif not rule:
        output.show("No attempts are recorded.")
