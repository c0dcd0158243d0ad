import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option, reading, target_option
from harness.core import streak
from harness.report import gaps as gap_report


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
    with reading(configuration.load(config, db)) as history:
        found = [gap for trail in history.trails_with_gaps(target) for gap in streak.gaps(trail)]
    found = sorted(
        (gap for gap in found if everything or gap.status is streak.GapStatus.OPEN),
        key=lambda gap: (gap.status, gap.target, gap.detected_at),
    )
    if as_json or form == "json":
        output.show_document(gaps=found)
    else:
        render = {"table": gap_report.as_text, "csv": gap_report.as_csv, "markdown": gap_report.as_markdown}
        output.show(render[form](found))
