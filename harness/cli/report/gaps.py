"""`harness report gaps`."""

import click

from harness import clock
from harness import config as configuration
from harness.cli import output
from harness.cli.options import (
    as_stored,
    config_options,
    json_option,
    reading,
    target_option,
    warn_if_unknown,
)
from harness.core.masking import masked


@click.command()
@click.option("--all", "everything", is_flag=True, help="Add the gaps that an ACCEPT has resolved.")
@target_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "markdown"]),
    default="table",
    show_default=True,
)
@config_options
@json_option
def gaps(
    everything: bool, target: str | None, form: str, config: str | None, db: str | None, as_json: bool
) -> None:
    """List the rules on which the scanner rejects approach after approach."""
    from harness.queries.gaps import find
    from harness.report.gaps import as_csv, as_markdown, as_text

    with reading(configuration.load(config, db), mention_empty=True) as history:
        found = find(history, clock.now(), as_stored(target), resolved=everything)
        if not found:
            warn_if_unknown(history, target)
    if as_json or form == "json":
        output.show_document(gaps=found)
    elif form == "csv":
        output.show(as_csv(masked(found)))
    elif form == "markdown":
        output.show(as_markdown(masked(found)))
    else:
        output.show(as_text(found))
