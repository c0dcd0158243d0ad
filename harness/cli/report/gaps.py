import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option, reading, target_option
from harness.core.evidence import Notice
from harness.core.text import inert, listed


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
    from harness.evaluator.evidence import now
    from harness.report import gaps as gap_report
    from harness.report import gather

    with reading(configuration.load(config, db), mention_empty=True) as history:
        target = target and inert(target)
        found = gap_report.find(history, now(), target, resolved=everything)
        if target and not found and (known := gather.targets(history)) and target not in known:
            message = f"the history has no target {target}; it has {listed(known, 20)}"
            output.warn([Notice("target_unknown", message)])
    if as_json or form == "json":
        output.show_document(gaps=found)
    else:
        render = {"table": gap_report.as_text, "csv": gap_report.as_csv, "markdown": gap_report.as_markdown}
        output.show(render[form](found))
