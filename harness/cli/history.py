"""`harness history`."""

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import (
    config_options,
    escape_name,
    json_option,
    read_history,
    suggest_rules,
    target_option,
    warn_if_unknown_target,
)
from harness.core.masking import masked
from harness.core.text import escape_controls
from harness.reports.attempts import table
from harness.reports.lookup import merge_matching_rules
from harness.reports.text import NO_ATTEMPTS


@click.command()
@click.option("--rule", metavar="RULE", help="Only these rules: a name, reference or pattern.")
@target_option
@config_options
@json_option
def history(rule: str | None, target: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """List the recorded attempts, oldest first."""
    with read_history(configuration.load(config, db)) as stored:
        known_rule = None
        if rule:
            known_rule = merge_matching_rules(stored, escape_controls(rule))
        attempts = stored.attempts(escape_name(target), known_rule)
        if not attempts:
            warn_if_unknown_target(stored, target)
            if rule:
                output.note(f"No attempts of {rule}{suggest_rules(stored, rule)}")

    if as_json:
        output.show_document(attempts=attempts)
    elif attempts:
        output.show(table(masked(attempts)).as_text())
    elif not rule:
        output.show(NO_ATTEMPTS)
