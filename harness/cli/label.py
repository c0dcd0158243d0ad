"""`harness label`"""

import click

from harness import config as configuration
from harness.cli import output, picking
from harness.cli.options import config_options, json_option, target_option
from harness.clock import now
from harness.core.annotations import Label
from harness.core.text import inert, one_line
from harness.store.database import Database


@click.command()
@click.argument("attempt_id", metavar="ATTEMPT")
@click.argument("view", type=click.Choice(["agree", "disagree"]))
@click.option("--note", metavar="TEXT", help="Why.")
@click.option("--rule", metavar="RULE", help="Only this rule, where several share the id.")
@target_option
@config_options
@json_option
def label(
    attempt_id: str,
    view: str,
    note: str | None,
    rule: str | None,
    target: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Record whether you agree with a verdict. ATTEMPT is an id from `harness history`, or its start."""
    settings = configuration.load(config, db)
    with Database(settings.db, settings.history.timeout) as database:
        # Reading first means that a mistyped id or --db does not create a history.
        with database.read() as history:
            attempt = picking.by_id(history, attempt_id, target, rule)
        assert attempt.attempt
        new_label = Label(
            time=now(),
            target=attempt.target,
            rule=attempt.rule,
            attempt=attempt.attempt.id,
            agrees=view == "agree",
            note=note and inert(note),
        )
        with database.write() as history:
            history.labels.append(new_label)
    if as_json:
        output.show_document(label=new_label)
    else:
        output.show(
            one_line(f"You {view} with {attempt.verdict} ({attempt.mode}) for {picking.described(attempt)}.")
        )
