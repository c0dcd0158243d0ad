import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option, reading, target_option, warn_if_unknown
from harness.core.text import inert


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
    from harness.clock import now
    from harness.report import gaps as gap_report

    with reading(configuration.load(config, db), mention_empty=True) as history:
        found = gap_report.find(history, now(), target and inert(target), resolved=everything)
        if not found:
            warn_if_unknown(history, target)
    if as_json or form == "json":
        output.show_document(gaps=found)
    else:
        render = {"table": gap_report.as_text, "csv": gap_report.as_csv, "markdown": gap_report.as_markdown}
        output.show(render[form](found))
