"""`harness undo`"""

import click

from harness import config as configuration
from harness import signals
from harness.cli import output, picking
from harness.cli.options import config_options, json_option, target_option
from harness.core.secrets import mask
from harness.core.text import inert, one_line
from harness.store.database import Database


@click.command()
@click.argument("attempt_id", metavar="[ATTEMPT]", required=False)
@click.option("--rule", metavar="RULE", help="Its latest accepted fix, in place of ATTEMPT.")
@click.option("--reason", metavar="TEXT", help="Why.")
@target_option
@config_options
@json_option
def undo(
    attempt_id: str | None,
    rule: str | None,
    reason: str | None,
    target: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Take an accepted fix off its host, under a checkpoint and the health checks, and withdraw it."""
    from harness.loop.undo import undo_fix

    signals.interrupt_on_endings()
    reason = mask(inert((reason or "").strip())) or "It was undone."
    settings = configuration.load(config, db)
    with Database(settings.db, settings.history.timeout) as database:
        with database.read() as history:
            found = picking.accepts(history, attempt_id, target, rule)
        attempt = ([each for each in found if each.accepted] or found)[-1]
        plan = undo_fix(settings, database, attempt, reason)
    if as_json:
        output.show_document(
            target=attempt.target,
            rule=attempt.rule,
            attempt=attempt.attempt,
            undone=plan.undone,
            left=plan.left,
        )
        return
    lines = [f"Undid {picking.described(attempt)}."]
    if not plan.commands:
        lines = [f"Nothing of {picking.described(attempt)} is on the host. It is withdrawn."]
    lines += [*plan.undone, *(f"left: {what}" for what in plan.left)]
    output.show("\n  ".join(map(one_line, lines)))
