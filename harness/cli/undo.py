"""`harness undo`"""

import click

from harness import config as configuration
from harness import signals
from harness.cli import output, picking
from harness.cli.options import config_options, json_option, target_option
from harness.core.names import short_name
from harness.core.secrets import mask
from harness.core.text import inert, listed, one_line
from harness.store.database import Database


@click.command()
@click.argument("attempt_id", metavar="[ATTEMPT]", required=False)
@click.option("--rule", metavar="RULE", help="All its accepted fixes, in place of ATTEMPT.")
@click.option("--reason", metavar="TEXT", help="Why.")
@click.option(
    "--restore", is_flag=True, help="First restore the snapshot of an undo that broke off, however old."
)
@click.option("--keep", is_flag=True, help="Keep the host as an undo that broke off left it, and go on.")
@target_option
@config_options
@json_option
def undo(
    attempt_id: str | None,
    rule: str | None,
    reason: str | None,
    restore: bool,
    keep: bool,
    target: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Take an accepted fix off its host, under a checkpoint and the health checks, and withdraw it."""
    from harness.loop.checkpoints import Leftover
    from harness.loop.undo import undo_fixes

    if restore and keep:
        raise click.UsageError("give only one of --restore and --keep")
    flags = {Leftover.RESTORE: restore, Leftover.KEEP: keep}
    leftover = next((choice for choice, is_given in flags.items() if is_given), None)
    signals.interrupt_on_endings()
    reason = mask(inert((reason or "").strip()))
    settings = configuration.load(config, db)
    with Database(settings.db, settings.history.timeout) as database:
        with database.read() as history:
            attempts = picking.to_undo(history, picking.accepts(history, attempt_id, target, rule))
        plan = undo_fixes(settings, database, attempts, reason, leftover)
    attempt = attempts[0]
    if as_json:
        output.show_document(
            target=attempt.target,
            rule=attempt.rule,
            attempt=attempt.attempt,
            attempts=[each.attempt for each in attempts],
            undone=plan.undone,
            left=plan.left,
            broke=plan.broke,
        )
        return
    fixes = listed([picking.described(each) for each in attempts], last="and")
    lines = [f"Undid {fixes}."]
    if not plan.commands:
        lines = [f"Nothing of {fixes} is on the host. It is withdrawn."]
    lines += [*plan.undone, *(f"left: {what}" for what in plan.left)]
    lines += [f"now fails too: {short_name(rule)}" for rule in plan.broke]
    output.show("\n  ".join(map(one_line, lines)))
