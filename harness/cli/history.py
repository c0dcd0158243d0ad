"""`harness history`."""

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import (
    as_stored,
    closest_rules,
    config_options,
    json_option,
    reading,
    target_option,
    warn_if_unknown,
)
from harness.core.masking import masked
from harness.core.text import inert
from harness.report.attempts import table
from harness.report.figures import NO_ATTEMPTS


@click.command()
@click.option("--rule", metavar="RULE", help="Only these rules: a name, reference or pattern.")
@target_option
@config_options
@json_option
def history(rule: str | None, target: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """List the recorded attempts, oldest first."""
    from harness.queries.rule_names import all_named

    with reading(configuration.load(config, db)) as stored:
        known_rule = None
        if rule:
            known_rule = all_named(stored, inert(rule))
        attempts = stored.attempts(as_stored(target), known_rule)
        if not attempts:
            warn_if_unknown(stored, target)
            if rule:
                output.note(f"No attempts of {rule}{closest_rules(stored, rule)}")

    if as_json:
        output.show_document(attempts=attempts)
    elif attempts:
        output.show(table(masked(attempts)).as_text())
    elif not rule:
        output.show(NO_ATTEMPTS)
